"""Which batch each member takes in a step: its own, its rows of shared arrays, or one that it is
dealt. Each way can go on from any `Place`, and the last two with any number of members.

After `fetch`, `offer` says for how many steps this member could have its batches in one stack, and
`stack` gives that, for as many as all have offered. `later` is as `Pass.stack` takes it.
"""

from __future__ import annotations

import math
import pickle
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline._core import collectives, recovery, task
from gangline.keras import _batches, _members
from gangline.keras._array_table import TablePass, make_table
from gangline.keras._batch_sources import Own
from gangline.keras._cursor import Cursor, Place
from gangline.keras._pass import Pass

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

    def offer(self, place: Place, steps: int) -> int:
        return self.cursor.offer(steps)

    def stack(self, place: Place, steps: int, later: int) -> Any:
        return self.cursor.stack(steps, later)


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

    def _deal(self, place: Place, taken: list[Any] | None) -> Any:
        """The dealer gives what is for each member, or None if that cannot be done."""
        roster = recovery.roster()
        dealer = roster.ranks.index(place.dealer)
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

    def fetch(self, place: Place) -> Any:
        """It gives None to a member whose turn comes after the last batch."""
        taken = self.cursor.take(place) if self.reads(place) else []
        count = _members.count()
        return self._deal(place, _redivide(taken, count) if len(taken) > count else taken)

    def offer(self, place: Place, steps: int) -> int:
        if _members.count() < task.size():
            return 1
        return self.cursor.offer(steps) if self.reads(place) else steps

    def stack(self, place: Place, steps: int, later: int) -> Any:
        if not self.reads(place):
            return self._deal(place, [])
        whole, count = self.cursor.stack(steps, later), task.size()
        return self._deal(place, [_batches.take_rows(whole, at, count) for at in range(count)])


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
        self._table = make_table(data, max(*sizes, 1), self._options)
        self._batches: Pass | TablePass = Pass(())
        self._held: Any = None
        self._key: Any = None  # the pass and the generation that `_batches` is for
        self._steps = range(0)  # those that it has yet to give

    def reads(self, place: Place) -> bool:
        return False

    def _own_slice(self) -> tuple[int, int]:
        index, count = _members.index(), _members.count()
        is_whole = count == len(self._sizes)
        cuts = np.cumsum([0, *self._sizes]) if is_whole else _cuts(self._batch_size, count)
        return int(cuts[index]), int(cuts[index + 1])

    def _own_rows(self, place: Place, stop: int, part: tuple[int, int]) -> Any:
        """Their numbers, from the place's step up to `stop`."""
        size = self._batch_size
        positions = np.arange(place.taken * size, min(stop * size, self._rows))
        within = positions % size
        positions = positions[(within >= part[0]) & (within < part[1])]
        return positions if place.order is None else place.order[positions]

    def _copy_rows(self, place: Place, stop: int, part: tuple[int, int]) -> Own:
        kept, self._kept = self._kept, None
        if kept and not place.taken and np.array_equal(kept[0], place.order) and kept[1] == part:
            self._kept = kept
            return kept[2]
        del kept
        rows = _batches.select_rows(self._data, self._own_rows(place, stop, part))
        source = Own(rows, **{**self._options, "batch_size": part[1] - part[0]})
        self._kept = None if place.taken else (place.order, part, source)
        return source

    def _begin_reading(self, place: Place, is_sudden: bool) -> None:
        part, stop = self._own_slice(), self.length
        if self._table and part[1] > part[0]:
            rows = self._own_rows(place, stop, part)
            self._batches = TablePass(self._table, rows, part[1] - part[0])
        else:
            if place.taken and is_sudden:
                stop = place.taken + math.ceil(_HEAD_ROWS / self._batch_size)
            self._batches = iter(self._copy_rows(place, stop, part))
        self._steps = range(place.taken, stop)

    def fetch(self, place: Place) -> Any:
        if self._shuffles and not place.taken:
            place.order = collectives.broadcast(
                np.asarray(_batches.leaves(self.cursor.take(place))[0])
            )
        if place.taken >= self.length:
            return None
        key = place.last_pass(), collectives.State.departures
        passed = place.taken - self._steps.start  # in a run
        is_sudden = key != self._key or not 0 <= passed <= self._batches.stacked
        if is_sudden or place.taken not in self._steps:
            self._batches = Pass(())  # which frees its rows
            self._begin_reading(place, is_sudden)
        else:
            self._batches.drop(passed)
        self._key, self._steps = key, range(place.taken + 1, self._steps.stop)
        self._held = next(self._batches, None)
        return self._held

    def offer(self, place: Place, steps: int) -> int:
        return self._batches.offer([self._held], steps)

    def stack(self, place: Place, steps: int, later: int) -> Any:
        return self._batches.stack([self._held], steps, later)
