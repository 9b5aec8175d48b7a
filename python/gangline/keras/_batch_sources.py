"""Reading what `fit` was given, in this process, as Keras would."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from gangline._datasets import untuned
from gangline._private_api.keras_internals import can_convert_arrays, get_data_adapter
from gangline.keras import _batches, _tf_data
from gangline.keras._pass import Pass

_PEEKED_BATCHES, _PEEKED_ROWS, _PEEKED_BYTES = 64, 4096, 256 << 20


def is_arrays(data: Any) -> bool:
    return bool(can_convert_arrays(data))


def is_fixed(x: Any) -> bool:
    """Whether its batches cannot depend on the training so far, so that they may be read early."""
    return is_arrays(x) or (isinstance(x, tf.data.Dataset) and not _tf_data.may_see_state(x))


def _adapt(data: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Keras's adapter for (x, y, sample_weight); or None if that is empty, which Keras refuses."""
    x, y, sample_weight = data
    if is_arrays(data) and _batches.count_samples(data) == 0:
        return None
    if isinstance(x, keras.utils.PyDataset) and x.num_batches == 0:
        return None
    if isinstance(x, Iterator) and not isinstance(x, tf.data.Iterator):
        first = list(itertools.islice(x, 1))
        if not first:
            return None
        x = (batch for batch in itertools.chain(first, x))
    return get_data_adapter(x=x, y=y, sample_weight=sample_weight, **options)


class Own:
    """All of some data, as Keras reads it. `options` are those of Keras's data adapters."""

    def __init__(self, data: tuple[Any, ...], **options: Any) -> None:
        self.x = data[0]
        self._adapter = _adapt(data, options)
        self._dataset = () if self._adapter is None else untuned(self._adapter.get_tf_dataset())
        self._begun: Pass | None = None  # one whose first batches have been looked at
        self.length: int | None = 0 if self._adapter is None else self._adapter.num_batches

    def __iter__(self) -> Pass:
        begun, self._begun = self._begun, None
        return begun or Pass(self._dataset)

    def tell(self, event: str) -> None:
        if self._adapter is not None:
            getattr(self._adapter, event)()

    def peek(self) -> list[Any]:
        """Its first batches, which the next pass still gives."""
        batches: Iterator[Any]
        if isinstance(self.x, keras.utils.PyDataset):  # whose passes cannot begin early
            indices = itertools.count() if self.length is None else range(self.length)
            batches = (keras.tree.lists_to_tuples(self.x[index]) for index in indices)
        else:
            batches = iter(self)
        first, rows, size = [], 0, 0
        for batch in itertools.islice(batches, _PEEKED_BATCHES):
            first.append(batch)
            rows += _batches.count_samples(batch)
            size += sum(4 * math.prod(filter(None, leaf.shape)) for leaf in _batches.leaves(batch))
            if rows >= _PEEKED_ROWS or size >= _PEEKED_BYTES:
                break
        if isinstance(batches, Pass):
            batches.put_back(first)
            self._begun = batches
        return first
