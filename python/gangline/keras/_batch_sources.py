"""Where a rank's batches come from: its own data, its rows of shared arrays, or rank 0."""

from __future__ import annotations

import itertools
import math
import pickle
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline._core import collectives, task
from gangline._datasets import untuned
from gangline._private_api.keras_internals import can_convert_arrays, get_data_adapter
from gangline.keras import _batches

_DEFAULT_BATCH = 32  # Keras's
_PEEKED_BATCHES, _PEEKED_ROWS, _PEEKED_BYTES = 64, 4096, 256 << 20


def is_arrays(data: Any) -> bool:
    return bool(can_convert_arrays(data))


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
        self._x = data[0]
        self._adapter = _adapt(data, options)
        self._dataset = () if self._adapter is None else untuned(self._adapter.get_tf_dataset())
        self._begun: Iterator[Any] | None = None  # a pass whose first batches have been looked at
        self.length: int | None = 0 if self._adapter is None else self._adapter.num_batches

    def __iter__(self) -> Iterator[Any]:
        begun, self._begun = self._begun, None
        return begun or map(_batches.unwrap, iter(self._dataset))

    def tell(self, event: str) -> None:
        if self._adapter is not None:
            getattr(self._adapter, event)()

    def peek(self) -> list[Any]:
        """Its first batches, which the next pass still gives."""
        batches: Iterator[Any]
        if isinstance(self._x, keras.utils.PyDataset):  # whose passes cannot begin early
            indices = itertools.count() if self.length is None else range(self.length)
            batches = (keras.tree.lists_to_tuples(self._x[index]) for index in indices)
        else:
            batches = iter(self)
        first, rows, size = [], 0, 0
        for batch in itertools.islice(batches, _PEEKED_BATCHES):
            first.append(batch)
            rows += _batches.count_samples(batch)
            size += sum(4 * math.prod(filter(None, leaf.shape)) for leaf in _batches.leaves(batch))
            if rows >= _PEEKED_ROWS or size >= _PEEKED_BYTES:
                break
        if not isinstance(self._x, keras.utils.PyDataset):
            self._begun = itertools.chain(first, batches)
        return first


class Dealt:
    """Rank 0 reads all of the data, and deals its batches to the ranks in turn."""

    def __init__(self, source: Own) -> None:
        self._source = source
        length = collectives.broadcast(-1 if source.length is None else source.length)
        self.length = None if length < 0 else math.ceil(length / task.size())

    def __iter__(self) -> Iterator[Any]:
        """It gives None to a rank whose turn comes after the last batch."""
        rank, size = task.rank(), task.size()
        batches: Iterator[Any] = iter(self._source if rank == 0 else ())
        while True:
            taken = list(itertools.islice(batches, size))
            others = [pickle.dumps(batch, pickle.HIGHEST_PROTOCOL) for batch in taken[1:]]
            count, others = _batches.send((len(taken), others), 0)
            if count == 0:
                return
            if rank >= count:
                yield None
            else:
                yield pickle.loads(others[rank - 1]) if rank else taken[0]

    def tell(self, event: str) -> None:
        if task.rank() == 0:
            self._source.tell(event)


class Sliced:
    """This rank's slice of each batch that one process would take from arrays that all ranks have.

    The order of the rows is the one that Keras chooses on rank 0.
    """

    def __init__(self, data: tuple[Any, ...], **options: Any) -> None:
        self._data = data
        self._rows = rows = _batches.count_samples(data)
        sizes = collectives.allgather(options["batch_size"] or _DEFAULT_BATCH)
        if options["steps_per_epoch"] and not options["batch_size"]:
            whole = math.ceil(rows / options["steps_per_epoch"])
            sizes = np.diff(np.arange(task.size() + 1) * whole // task.size())
        self._batch_size = max(int(sizes.sum()), 1)
        self._begin, self._size = int(sizes[: task.rank()].sum()), int(sizes[task.rank()])
        self._options = {**options, "batch_size": self._size, "shuffle": False}
        self.length: int | None = math.ceil(rows / self._batch_size)

        self._shuffler = None
        if options.get("shuffle") and options["shuffle"] != "batch" and rows:
            self._shuffler = Own((np.arange(rows), None, None), batch_size=rows, shuffle=True)
        self._order = np.arange(rows)
        self._own: Own | None = None

    def __iter__(self) -> Iterator[Any]:
        if self._shuffler is not None:
            order = collectives.broadcast(np.asarray(next(iter(self._shuffler))))
            if not np.array_equal(order, self._order):
                self._order, self._own = order, None
        if self._own is None:
            places = np.arange(self._rows) % self._batch_size - self._begin
            rows = self._order[(places >= 0) & (places < self._size)]
            self._own = Own(_batches.select_rows(self._data, rows), **self._options)
        return iter(self._own)

    def tell(self, event: str) -> None:
        if self._shuffler is not None:
            self._shuffler.tell(event)
