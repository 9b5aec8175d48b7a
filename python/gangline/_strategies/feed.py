"""Dealing batches to the replicas of a MultiWorkerMirroredStrategy, in place of TensorFlow.

TensorFlow has each worker read all of the data and keep every Nth piece, which loses rows unless
all read it in one order. Here the workers compare digests of each batch. From the first that
differs, the first worker alone reads on, and sends the others their rows.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from .._datasets import untuned
from . import pipelines, rows
from .channel import channel_of
from .patching import say_once


class Batch(NamedTuple):
    """One step's rows. All but `pieces` is the same on every worker."""

    pieces: list[Any]  # one for each of this worker's replicas
    specs: Any  # which every replica's piece fits
    can_join: bool  # the pieces differ in no size but their numbers of rows


def _common_specs(pieces: list[Any]) -> Any:
    return rows.common_specs([rows.specs_of(piece) for piece in pieces])


def _cut_up(batch: Any, sizes: list[int]) -> list[Any]:
    stops = list(itertools.accumulate(sizes))
    return [rows.cut(batch, start, stop) for start, stop in zip([0, *stops], stops)]


def _local_replicas(strategy: Any) -> int:
    return len(strategy.extended.worker_devices)


def deal_whole(strategy: Any, batches: Iterator[Any]) -> Iterator[Batch]:
    """From batches that are each for all workers together."""
    channel, local = channel_of(strategy), _local_replicas(strategy)
    is_sent = False
    while True:
        batch = None if is_sent and channel.index else rows.as_tensors(next(batches, None))
        digest, specs, by_worker = None, None, []
        if batch is not None:
            pieces = _cut_up(batch, rows.divide(rows.count(batch), local * channel.size))
            by_worker = [pieces[start : start + local] for start in range(0, len(pieces), local)]
            specs = None if channel.index else _common_specs(pieces)
            digest = None if is_sent or channel.size == 1 else rows.digest(batch)
        digests, (specs, *_) = zip(*channel.gather((digest, specs)))
        if specs is None:
            return
        is_sent = is_sent or len(set(digests)) > 1
        if is_sent and not channel.index and not hasattr(strategy, "_gangline_is_own"):
            say_once(
                "the workers' batches differ, so all divide those of the first; a dataset that is "
                "each worker's own part needs AutoShardPolicy.OFF"
            )
        yield Batch(
            channel.scatter(by_worker) if is_sent else by_worker[channel.index], specs, True
        )


def _inner_shapes(piece: Any) -> str:
    dense = (leaf for leaf in rows.leaves(piece) if not isinstance(leaf, tf.RaggedTensor))
    return repr([leaf.shape[1:].as_list() if leaf.shape.rank else [] for leaf in dense])


def _deal_own(strategy: Any, pieces: Iterator[Any]) -> Iterator[Batch]:
    """From pieces that are each for one replica. One that has run out gets pieces with no rows."""
    channel, local = channel_of(strategy), _local_replicas(strategy)
    while True:
        own = [piece for piece in itertools.islice(pieces, local) if piece is not None]
        told = [(rows.specs_of(one), _inner_shapes(one), rows.cut(one, 0, 0)) for one in own]
        everyones = list(itertools.chain(*channel.gather(told)))
        if not everyones:
            return
        specs, shapes, (empty, *_) = zip(*everyones)
        if len(everyones) < local * channel.size:
            specs += (rows.specs_of(empty),)
        own += [empty] * (local - len(own))
        yield Batch(own, rows.common_specs(list(specs)), len(set(shapes)) == 1)


def _cut_own(strategy: Any, batches: Iterator[Any]) -> Iterator[Any]:
    """As in TensorFlow, the size of a worker's own batches is that of all workers together."""
    first_replica = channel_of(strategy).index * _local_replicas(strategy)
    full = 0
    for batch in batches:
        count = rows.count(batch)
        full = max(full, count)
        sizes = rows.divide(full, strategy.num_replicas_in_sync)
        start = 0
        for size in sizes[first_replica:] + sizes[:first_replica]:
            if start < count:
                yield rows.cut(batch, start, min(start + size, count))
            start += size


def _from_first(strategy: Any, pieces: Iterator[Any]) -> Iterator[Any]:
    """The first worker deals out whole pieces. Each step has its hand, filled up with None."""
    channel, local = channel_of(strategy), _local_replicas(strategy)
    while True:
        hands = [[] if channel.index else list(itertools.islice(pieces, local))]
        hands += [list(itertools.islice(pieces, len(hands[0]))) for _ in range(channel.size - 1)]
        own = channel.scatter(hands)
        yield from own + [None] * (local - len(own))


class Feed:
    """Stands where Keras keeps its distributed dataset."""

    def __init__(self, strategy: Any, dataset: Any, is_own: bool, is_by_replica: bool) -> None:
        """`is_by_replica` says that each of the dataset's batches is for one replica."""
        self._strategy, self._dataset = strategy, untuned(dataset)
        self.element_spec = dataset.element_spec
        self._is_own, self._is_by_replica = is_own, is_by_replica

    def count_steps(self, adapter: Any) -> int | None:
        """An epoch lasts as long as the longest data. It may end sooner than this says."""
        channel = channel_of(self._strategy)
        cardinality = int(self._dataset.cardinality())
        is_remade = pipelines.is_without_shards(self._dataset)
        known = cardinality if cardinality >= 0 else None
        everyones: list[Any] = channel.gather(known if is_remade else adapter.num_batches)
        if None in everyones:
            return None
        most = int(max(everyones) if self._is_own else everyones[0])
        if self._is_by_replica:
            readers = 1 if self._is_own else channel.size
            return math.ceil(most / _local_replicas(self._strategy) / readers)
        return most * (channel.size if self._is_own else 1)

    def _read(self) -> Iterator[Any]:
        for batch in self._dataset:
            yield rows.as_tensors(batch)

    def __iter__(self) -> Iterator[Batch]:
        strategy, batches = self._strategy, self._read()
        if self._is_by_replica:
            return _deal_own(strategy, batches if self._is_own else _from_first(strategy, batches))
        if self._is_own:
            return _deal_own(strategy, _cut_own(strategy, batches))
        return deal_whole(strategy, batches)
