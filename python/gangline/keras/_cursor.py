"""A place in the data, and bringing a reader to it.

A `Place` is the same on every rank, and is part of the state that a lost rank's replacement gets.
A `Cursor` is one process's reader. It may be behind the place: it is new, or another has read so
far. It then goes through the same events, with the random numbers that the first reader had.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import random
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gangline.keras import _batch_sources, _batches, _tf_data
from gangline.keras._pass import Pass

PASS = "pass"
_CATCH_UP_SECONDS = 10


@dataclasses.dataclass
class Place:
    """`events` are the calls of the data's `on_epoch_begin` and `on_epoch_end`, and each PASS."""

    events: list[str] = dataclasses.field(default_factory=list)
    taken: int = 0  # steps of the latest pass
    is_open: bool = False  # the next batch comes from that pass, and not from a new one
    has_data: bool = False  # any step has been taken
    dealer: int = 0  # the rank that reads for all, if one does
    order: Any = None  # of the rows in this pass, if the data is shared arrays
    # By reader: the states of the global generators at some events, and its pass's first batch.
    draws: dict[int, dict[int, Any]] = dataclasses.field(default_factory=dict)
    firsts: dict[int, Any] = dataclasses.field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        draws = {reader: dict(states) for reader, states in self.draws.items()}
        return {**vars(self), "events": [*self.events], "draws": draws, "firsts": {**self.firsts}}

    def last_pass(self) -> int:
        """Its position among the events, or -1."""
        return next((i for i in reversed(range(len(self.events))) if self.events[i] == PASS), -1)


def _get_generators() -> Any:
    numpy_state: Any = np.random.get_state()
    return random.getstate(), (numpy_state[0], numpy_state[1].tobytes(), *numpy_state[2:])


def _set_generators(states: Any) -> None:
    python_state, (name, keys, *rest) = states
    random.setstate(python_state)
    numpy_state: Any = name, np.frombuffer(keys, np.uint32), *rest
    np.random.set_state(numpy_state)


def _digest(batch: Any) -> tuple[int, int | None]:
    """Of a batch, and of its labels, which show the order even if the inputs are augmented."""
    labels = batch[1] if isinstance(batch, tuple) and len(batch) > 1 else None
    return _batches.fingerprint(batch), None if labels is None else _batches.fingerprint(labels)


class Cursor:
    def __init__(self, source: _batch_sources.Own, reader: int, width: int = 1) -> None:
        """`reader` is its key in a place, and each step takes `width` batches."""
        self._source, self._reader, self._width = source, reader, width
        x = source.x
        self._runs_python = not _batch_sources.is_arrays(x) and (
            not isinstance(x, tf.data.Dataset) or _tf_data.may_hide_randomness(x)
        )
        self.can_rewind = not isinstance(x, Iterator)
        self._applied = 0  # of the events
        self._batches = Pass(())
        self._held: list[Any] = []  # for step `_index`, in case that must be taken again
        self._index = -1
        self._draws: dict[int, Any] = {}  # since the last pass but one
        self._first: Any = None

    def _begin_pass(self, is_latest: bool) -> None:
        self._batches, self._index = Pass(()), -1
        if is_latest:
            self._batches = iter(self._source)
            self._advance()
            self._first = _digest(self._held[0]) if self._held else None
        elif isinstance(self._source.x, tf.data.Dataset):
            next(iter(self._source), None)  # which moves its shuffles on to their next order

    def _advance(self) -> None:
        self._held = list(itertools.islice(self._batches, self._width))
        self._index += 1

    def _apply(self, place: Place, at: int, is_latest: bool) -> None:
        before = place.draws.get(self._reader, {}).get(at)
        if before:
            _set_generators(before)
        elif self._runs_python:
            before = _get_generators()
        if place.events[at] == PASS:
            self._begin_pass(is_latest)
        else:
            self._source.tell(place.events[at])
        if before and (place.events[at] == PASS or before != _get_generators()):
            self._draws[at] = before

    def follow(self, place: Place) -> None:
        """Apply the events that are new to it."""
        latest = place.last_pass()
        for at in range(self._applied, len(place.events)):
            self._applied = at + 1
            self._apply(place, at, at == latest and place.is_open)

    def take(self, place: Place) -> list[Any]:
        """The batches of the next step. They are fewer, or none, at the end of the pass."""
        if self._applied < len(place.events):
            self.follow(place)
        if place.taken - self._index > 1:  # after a run
            passed = min(place.taken - self._index - 1, self._batches.stacked // self._width)
            self._batches.drop(passed * self._width)
            self._index += passed
        while self._index < place.taken and self._held:
            self._advance()
        return self._held

    def offer(self, steps: int) -> int:
        """For how many steps, from the one last taken, it can give one stack of batches."""
        if len(self._held) < self._width:
            return 1
        return self._batches.offer(self._held, steps * self._width) // self._width

    def stack(self, steps: int, later: int) -> Any:
        return self._batches.stack(self._held, steps * self._width, later * self._width)

    def catch_up(self, place: Place) -> None:
        """Leave the data as a finished call did. An endless dataset draws a new order for each of
        its repeats, so it must be read as far; but only the order of a later call is at stake."""
        x = self._source.x
        is_dataset = isinstance(x, tf.data.Dataset)
        repeats = is_dataset and x.cardinality() < 0 and bool(_tf_data.shuffle_seeds(x))
        place.is_open = (place.is_open and repeats) or not self.can_rewind
        deadline = time.monotonic() + (_CATCH_UP_SECONDS if self.can_rewind else math.inf)
        self.follow(place)
        while self._index < place.taken and self._held and time.monotonic() < deadline:
            self._advance()

    def report(self, place: Place) -> Any:
        """For `note`, at the start of a pass."""
        self.take(place)
        known = place.draws.get(self._reader, {})
        self._draws = {at: states for at, states in self._draws.items() if at not in known}
        return self._reader, self._draws, self._first

    @staticmethod
    def note(place: Place, report: Any) -> None:
        reader, draws, place.firsts[report[0]] = report
        known, latest = {**place.draws.get(reader, {}), **draws}, place.last_pass()
        place.draws[reader] = {
            at: states for at, states in known.items() if at == latest or place.events[at] != PASS
        }

    def repeats_order(self, place: Place) -> bool:
        """Whether its pass begins as that of the reader which came to this place did."""
        self.follow(place)
        theirs = place.firsts.get(self._reader)
        if not place.is_open or not place.taken or theirs is None:
            return True
        if self._first is None:
            return False
        return bool(self._first[0] == theirs[0] or None is not self._first[1] == theirs[1])

    def pass_over(self, place: Place) -> None:
        """Assume that the steps so far were taken from this pass, without reading them."""
        self._index = place.taken
