"""Which batch each member takes in a step: its own, its rows of shared arrays, or one that it is
dealt. Each way can go on from any `Place`, and the last two with any number of members."""

from __future__ import annotations

import itertools
import math
import pickle
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline._core import collectives, recovery, task
from gangline.keras import _batches, _members
from gangline.keras._batch_sources import Own
from gangline.keras._cursor import Cursor, Place

_ONE_READER = -1  # the key of whichever rank reads for all
_HEAD_ROWS = 1 << 14  # that are copied first, so that training goes on soon after a change


def _cuts(rows: int, parts: int) -> Any:
    return np.arange(parts + 1) * rows // parts


class Separate:
    """Each rank reads its own data."""

    def __init__(self, source: Own) -> None:
        self.cursor = Cursor(source, recovery.own_rank())

    def reads(self, place: Place) -> bool:
        return True

    def fetch(self, place: Place) -> Any:
        return next(iter(self.cursor.take(place)), None)


def _redivide(batches: list[Any], parts: int) -> list[Any] | None:
    """None if they cannot be joined, as when each is padded to a length of its own."""

    def join(*leaves: Any) -> Any:
        return None if leaves[0] is None else tf.concat(leaves, 0)

    try:
        whole = keras.tree.map_structure(join, *batches)
    except (tf.errors.InvalidArgumentError, TypeError, ValueError):
        return None
    rows = _batches.count_samples(whole)
    cuts = _cuts(rows, min(parts, rows))
    return [_batches.select_rows(whole, np.arange(*ends)) for ends in zip(cuts, cuts[1:])]


class Dealt:
    """One rank reads all of the data, and in each step deals a batch for each of the ranks."""

    def __init__(self, source: Own) -> None:
        self.cursor = Cursor(source, _ONE_READER, task.size())

    def reads(self, place: Place) -> bool:
        return place.dealer == recovery.own_rank()

    def fetch(self, place: Place) -> Any:
        """It gives None to a member whose turn comes after the last batch."""
        roster = recovery.roster()
        dealer = roster.ranks.index(place.dealer)
        taken: list[Any] | None = self.cursor.take(place) if self.reads(place) else []
        if taken and len(taken) > len(roster.ranks):
            taken = _redivide(taken, len(roster.ranks))
        packed = taken and [
            None if at == dealer else pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)
            for at, batch in enumerate(taken)
        ]
        packed = _batches.send(packed, dealer)
        if packed is None:
            raise _members.Regroup(range(task.size()))
        if roster.index >= len(packed):
            return None
        return taken[dealer] if taken else pickle.loads(packed[roster.index])


class Sliced:
    """Each member takes its slice of the batch that one process would, from arrays that all have.

    The order of the rows is the one that Keras chooses on the first member.
    """

    def __init__(self, data: tuple[Any, ...], sizes: list[int], **options: Any) -> None:
        """`sizes` has each rank's part of a batch."""
        self._data, self._sizes = data, sizes
        self._rows = rows = _batches.count_samples(data)
        self._batch_size = max(sum(sizes), 1)
        self._options = {**options, "shuffle": False}
        self.length = math.ceil(rows / self._batch_size)
        self._shuffles = bool(options.get("shuffle") and options["shuffle"] != "batch" and rows)
        indices = np.arange(rows if self._shuffles else 0)
        self.cursor = Cursor(Own((indices, None, None), batch_size=rows, shuffle=True), _ONE_READER)
        self._kept: tuple[Any, Any, Own] | None = None  # a whole pass, by its order and slice
        self._batches: Iterator[Any] = iter(())
        self._next: Any = None  # the pass, step and slice that `_batches` comes to next

    def reads(self, place: Place) -> bool:
        return False

    def _own_slice(self) -> tuple[int, int]:
        index, count = _members.index(), _members.count()
        is_whole = count == len(self._sizes)
        cuts = np.cumsum([0, *self._sizes]) if is_whole else _cuts(self._batch_size, count)
        return int(cuts[index]), int(cuts[index + 1])

    def _open(self, order: Any, start: int, stop: int, part: tuple[int, int]) -> Own:
        positions = np.arange(start, min(stop, self._rows))
        within = positions % self._batch_size
        positions = positions[(within >= part[0]) & (within < part[1])]
        rows = positions if order is None else order[positions]
        options = {**self._options, "batch_size": part[1] - part[0]}
        return Own(_batches.select_rows(self._data, rows), **options)

    def _read(self, place: Place, part: tuple[int, int]) -> Iterator[Any]:
        order, start = place.order, place.taken * self._batch_size
        if start:
            self._kept = None
            cut = start + math.ceil(_HEAD_ROWS / self._batch_size) * self._batch_size
            spans = (start, cut), (cut, self._rows)
            return itertools.chain.from_iterable(self._open(order, *one, part) for one in spans)
        if not (self._kept and np.array_equal(self._kept[0], order) and self._kept[1] == part):
            self._kept = None
            self._kept = order, part, self._open(order, 0, self._rows, part)
        return iter(self._kept[2])

    def fetch(self, place: Place) -> Any:
        if self._shuffles and not place.taken:
            place.order = collectives.broadcast(
                np.asarray(_batches.leaves(self.cursor.take(place))[0])
            )
        latest, generation = place.last_pass(), collectives.State.departures
        if self._next != (latest, place.taken, generation):
            self._batches = self._read(place, self._own_slice())
        self._next = latest, place.taken + 1, generation
        return next(self._batches, None)
