"""Telling whether what a layer gives to `add_loss` is a mean over its rows, or a sum.

It arrives as one number, so there are no rows to gather. But if the model is run on some rows, and
then on two copies of them, a mean stays as it is and a sum doubles. One that is 0, as before a
warm-up, could be either, and is measured again later.
"""

from __future__ import annotations

import collections
import math
from typing import Any

import keras
import tensorflow as tf

from .._joining import forward
from . import exchange, patching, probing, rows
from .channel import channel_of
from .patching import Method, hook

_LEAST_GROWTH_OF_A_SUM = 1.5  # dropout and other random draws blur the 1 and the 2


class AddedLosses:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._is_sum: dict[tuple[int, int], bool] = {}
        self._counts: collections.Counter[tuple[int, int]] = collections.Counter()
        self.were_seen = False
        self.are_in_doubt = False

    def _next_key(self, layer: Any, replica: int) -> tuple[int, int]:
        """The layer's place in the model, and how many losses it has added before in this pass."""
        layers = self._model._flatten_layers()
        place = next((at for at, known in enumerate(layers) if known is layer), -1)
        self._counts[replica, place] += 1
        return place, self._counts[replica, place]

    def hook(self, share: Method) -> patching.Hook:
        """In a step, scale each sum so that the replicas' mean, by share, is their total."""
        self._counts.clear()

        def add_loss(original: Method, layer: Any, losses: Any) -> None:
            self.were_seen = True
            for loss in keras.tree.flatten(losses):
                is_sum = self._is_sum.get(self._next_key(layer, exchange.replica()))
                factor = tf.math.reciprocal_no_nan(share())
                original(layer, loss * tf.cast(factor, loss.dtype) if is_sum else loss)

        return hook(keras.Layer, "add_loss", step=add_loss)

    def _run(self, x: Any, training: bool) -> dict[tuple[int, int], float]:
        """A forward pass that leaves no trace. A Keras loss is made that of the whole batch
        elsewhere, so here it counts as a constant."""
        values = {}

        def add_loss(original: Method, layer: Any, losses: Any) -> None:
            for loss in keras.tree.flatten(losses):
                values[self._next_key(layer, 0)] = float(tf.reduce_sum(loss))

        def call_loss(original: Method, *args: Any, **kwargs: Any) -> Any:
            value = original(*args, **kwargs)
            return value if value.shape.rank else tf.ones_like(value)

        hooks = [
            hook(keras.Layer, "add_loss", probe=add_loss),
            hook(keras.Loss, "__call__", probe=call_loss),
        ]
        self._counts.clear()
        with patching.all_of(hooks), probing.trying(self._model), keras.StatelessScope():
            forward(self._model, x, training)
        return values

    def _find_growths(self, piece: Any, training: bool) -> dict[tuple[int, int], float]:
        """That of a loss which is 0 is NaN."""
        x = keras.utils.unpack_x_y_sample_weight(piece)[0]
        try:
            once = self._run(x, training)
            twice = self._run(exchange.join([x, x]), training) if once else {}
        except (NotImplementedError, TypeError, ValueError, tf.errors.InvalidArgumentError):
            return {}  # only its own step knows how to call it
        return {
            key: twice.get(key, 0) / value if value else math.nan for key, value in once.items()
        }

    def measure(self, piece: Any, training: bool) -> bool:
        """Every worker calls it. Returns whether it has found sums that were not known before."""
        own = self._find_growths(piece, training) if rows.count(piece) else {}
        everyones = channel_of(self._model.distribute_strategy).gather(own)
        new = [pair for one in everyones for pair in one.items() if pair[0] not in self._is_sum]
        for key, growth in new:
            if not math.isnan(growth):
                self._is_sum.setdefault(key, growth > _LEAST_GROWTH_OF_A_SUM)
        self.are_in_doubt = any(key not in self._is_sum for key, _ in new)
        return any(self._is_sum.get(key) for key, _ in new)
