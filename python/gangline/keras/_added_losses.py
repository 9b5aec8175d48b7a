"""The losses that layers give to `add_loss`, which may be means over rows or sums.

Such a loss arrives as one number, so its rows cannot be gathered. Instead the model is run once on
a batch, and once on that batch twice over. A mean stays as it is, and a sum doubles.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline import _joining
from gangline._private_api import keras_internals
from gangline.keras import _batches, _members, _step_hooks
from gangline.keras._rank0_warning import notice

Key = tuple[int, int]  # a layer's place in the model, and how many losses it has added before
_TOLERANCE = 0.25  # in the power, for dropout and other random draws


class AddedLosses:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._layers: list[Any] = []
        self._counts: collections.Counter[int] = collections.Counter()
        self._powers: dict[Key, int] = {}  # of the number of rows, that each loss grows with
        self.were_seen = False
        self.are_in_doubt = False  # one has been 0 so far, as before a warm-up

    def findings(self) -> Any:
        return sorted(self._powers.items()), self.are_in_doubt

    def begin(self) -> None:
        """Call it before each forward pass."""
        self._layers = keras_internals.all_layers(self._model)
        self._counts.clear()

    def _next_key(self, layer: Any) -> Key:
        place = next((i for i, known in enumerate(self._layers) if known is layer), -1)
        self._counts[place] += 1
        return place, self._counts[place] - 1

    def weigh(self, layer: Any, losses: Any, share: Callable[[], Any]) -> list[Any]:
        """Scale them so that their mean over the ranks, by share, is that of the whole batch."""
        self.were_seen = True
        weighed = []
        for loss in keras.tree.flatten(losses):
            if power := self._powers.get(self._next_key(layer), 0):
                factor = tf.math.reciprocal_no_nan(share() ** power)
                loss = tf.convert_to_tensor(loss) * tf.cast(factor, loss.dtype)
            weighed.append(loss)
        return weighed

    def _run(self, x: Any, training: bool, results: list[Any]) -> dict[Key, float]:
        """The added losses of one forward pass, which leaves no trace. Keras's own losses are seen
        to elsewhere, so each gives what it gave in the first pass, which `results` keeps."""
        values: dict[Key, float] = {}
        earlier = list(results)

        def add_loss(original: Any, layer: Any, losses: Any) -> None:
            for loss in keras.tree.flatten(losses):
                values[self._next_key(layer)] = float(tf.reduce_sum(loss))

        def call_loss(original: Any, loss: Any, *args: Any, **kwargs: Any) -> Any:
            value = original(loss, *args, **kwargs)
            if value.shape.rank:
                return value
            results.append(value)
            return earlier.pop(0) if earlier else value

        self.begin()
        hooks: list[Any] = [(keras.Layer, "add_loss", add_loss)]
        hooks += [
            (kind, "__call__", call_loss) for kind in _step_hooks.definers(keras.Loss, "__call__")
        ]
        with _step_hooks.intercepting(hooks), keras.StatelessScope():
            _joining.forward(self._model, x, training)
        return values

    def _measure(self, x: Any, training: bool) -> dict[Key, float]:
        results: list[Any] = []
        try:
            once = self._run(x, training, results)
            twice = self._run(_joining.doubled(x), training, results) if once else {}
        except Exception:  # it has no `call`, or takes batches of one size
            return {}
        with np.errstate(all="ignore"):
            return {key: np.log2(np.divide(twice.get(key, 0), once[key])) for key in once}

    def find_powers(self, batch: Any, training: bool) -> bool:
        """Every rank calls it, once the model is built. Returns whether it found a loss to be no
        mean."""
        x = keras.utils.unpack_x_y_sample_weight(batch)[0]
        self.begin()
        measured = _batches.send(self._measure(x, training) if _members.index() == 0 else None, 0)
        new = {key: power for key, power in measured.items() if key not in self._powers}
        self.are_in_doubt = any(map(math.isnan, new.values()))
        for key, power in new.items():
            if math.isnan(power):
                continue
            is_whole = abs(power) < 2 + _TOLERANCE and abs(power - round(power)) <= _TOLERANCE
            self._powers[key] = round(power) if is_whole else 0
            if not is_whole:
                notice(
                    f"a loss that {self._layers[key[0]].name} adds is neither a mean nor a sum "
                    "over rows, so it is not that of the whole batch; make it the loss of an output"
                )
        return any(map(self._powers.get, new))
