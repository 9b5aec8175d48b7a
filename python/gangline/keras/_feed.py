"""A rank's batches, taken in step with those of the other ranks."""

from __future__ import annotations

import enum
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gangline._core import collectives, constants, task
from gangline._core.errors import MismatchError
from gangline._private_api.keras_internals import DataAdapter
from gangline.keras import _batches


class Phase(enum.IntEnum):
    """What a rank is doing, as a message names it."""

    STARTING_FIT = 0
    STARTING_EVALUATE = 1
    TRAINING = 2
    EVALUATING = 3
    ENDING_AN_EPOCH = 4
    ENDING_FIT = 5


def vote(phase: Phase, samples: int = 0, stop: bool = False) -> tuple[Any, bool]:
    """Return every rank's number of samples, and whether any wants to stop."""
    votes = collectives.allgather(np.array([[phase, samples, stop]], np.int64)).tolist()
    for rank, (theirs, _, _) in enumerate(votes):
        if theirs != phase:
            raise MismatchError(
                f"rank {task.rank()} is {phase.name.lower().replace('_', ' ')} while rank {rank} "
                f"is {Phase(theirs).name.lower().replace('_', ' ')}; every rank must make the same "
                "calls to fit and evaluate, with the same numbers of epochs and steps"
            )
    return [count for _, count, _ in votes], any(wish for _, _, wish in votes)


class Turn(NamedTuple):
    """One step's batch on this rank, and how many rows each rank has. With none, it is a spare."""

    batch: Any
    counts: list[int]


class Feed(DataAdapter):
    """What Keras's `fit` and `evaluate` are given in place of the data. Keras begins and ends the
    passes over it, on all ranks alike, since a pass lasts until every rank's batches have run out.

    `source` is one of those of _batch_sources.py.
    """

    def __init__(self, phase: Phase, source: Any) -> None:
        self.phase, self.source = phase, source
        self.spare: Any = None
        lengths = collectives.allgather(-1 if source.length is None else int(source.length))
        self._length = int(lengths.max()) if lengths.min() >= 0 else None

    @property
    def num_batches(self) -> int | None:
        return self._length

    def get_tf_dataset(self) -> Feed:
        """Keras only iterates it, and hands the iterator to our step."""
        return self

    def __iter__(self) -> Pass:
        return Pass(self)

    def on_epoch_begin(self) -> None:
        self.source.tell("on_epoch_begin")

    def on_epoch_end(self) -> None:
        self.source.tell("on_epoch_end")


class Pass:
    """An iterator of turns. It reads nothing until it is first asked."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._batches: Iterator[Any] | None = None
        self._next: Turn | None = None

    def look_ahead(self, wants_stop: bool) -> bool:
        """Fetch the next turn, and return whether any rank wants to stop. One vote does both."""
        feed = self._feed
        began = time.monotonic_ns()
        if self._batches is None:
            self._batches = iter(feed.source)
        batch = next(self._batches, None) if self._next is None else self._next.batch
        task.count(constants.GAUGE_INPUT_TIME, time.monotonic_ns() - began)
        rows = 0 if batch is None else _batches.count_samples(batch)
        counts, stops = vote(feed.phase, rows, wants_stop)
        self._next = Turn(batch, counts)
        return stops

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Turn:
        feed = self._feed
        if self._next is None:
            self.look_ahead(False)
        assert self._next is not None
        batch, counts = self._next
        if not any(counts):
            if feed.spare is None:
                raise ValueError("no rank has any data")
            raise StopIteration
        self._next = None
        if feed.spare is None:
            lender = next(rank for rank, count in enumerate(counts) if count)
            # A made-up batch might not be valid input.
            lent = _batches.send(batch, lender) if 0 in counts else None
            feed.spare = batch if counts[task.rank()] else lent
        return Turn(batch if counts[task.rank()] else feed.spare, counts)
