"""A rank's batches, taken in step with those of the other ranks."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gangline._core import collectives, constants, recovery, task
from gangline._core.errors import MismatchError
from gangline.keras import _batches, _members
from gangline.keras._cursor import PASS, Cursor, Place
from gangline.keras._division import Dealt, Separate, Sliced
from gangline.keras._pace import Pace


class Phase(enum.IntEnum):
    """What a rank is doing, as a message names it."""

    STARTING_FIT = 0
    STARTING_EVALUATE = 1
    TRAINING = 2
    EVALUATING = 3
    ENDING_AN_EPOCH = 4
    ENDING_A_CALL = 5
    DISTRIBUTING_A_MODEL = 6


class Wish(enum.IntFlag):
    """What one rank asks of all, between two steps."""

    NONE = 0
    STOP = 1  # as a callback does
    SNAPSHOT = 2
    TERMINATE = 4  # it has had SIGTERM
    ADMIT = 8  # an absent rank waits to join


class Votes(NamedTuple):
    counts: list[int]  # of each member's samples
    wishes: int  # all of theirs
    pace: int  # the least of theirs


def vote(phase: Phase, samples: int = 0, wish: int = 0, pace: int = 1) -> Votes:
    votes = collectives.allgather(np.array([[phase, samples, wish, pace]], np.int64)).tolist()
    wishes = 0
    for index, (theirs, _, their_wish, _) in enumerate(votes):
        wishes |= their_wish
        if theirs != phase:
            own, other = (Phase(one).name.lower().replace("_", " ") for one in (phase, theirs))
            raise MismatchError(
                f"rank {recovery.own_rank()} is {own} while rank {recovery.roster().ranks[index]} "
                f"is {other}; every rank must make the same calls to fit and evaluate, with the "
                "same numbers of epochs and steps"
            )
    return Votes([one[1] for one in votes], wishes, min(one[3] for one in votes))


class Turn(NamedTuple):
    """One step's batch here, and how many rows each member has. With none, it is a spare."""

    batch: Any
    counts: list[int]


@dataclasses.dataclass
class Run:
    """Several steps with the same counts, whose batches are stacked on a new first axis."""

    batches: Any
    counts: list[int]
    steps: int
    finished: int = 0  # of those, if the next one fails


@contextlib.contextmanager
def _waiting_for_input() -> Iterator[None]:
    began = time.monotonic_ns()
    yield
    task.count(constants.GAUGE_INPUT_TIME, time.monotonic_ns() - began)


class Feed:
    """The turns of one data set. Its passes begin and end on all members alike, since a pass lasts
    until every member's batches have run out."""

    def __init__(
        self, phase: Phase, division: Separate | Dealt | Sliced, length: int | None
    ) -> None:
        self.phase, self.length = phase, length
        self._division = division
        self.place = Place(dealer=_members.head())
        self.keeps_place = True  # or a loss sets it back to the start of a pass, as in validation
        self.pace = Pace()
        self.agreed_pace = 1  # at the last vote
        self._spare: Any = None
        self._next: Turn | None = None

    def tell(self, event: str) -> None:
        self.place.events.append(event)
        if self._division.reads(self.place):
            self._division.cursor.follow(self.place)

    def close_pass(self) -> None:
        """The next turn is the first of a new pass."""
        self.place.is_open, self._next = False, None

    def _fetch(self) -> Any:
        place = self.place
        if not place.is_open:
            place.events.append(PASS)
            place.is_open, place.taken = True, 0
        if not place.taken and self.keeps_place and not isinstance(self._division, Sliced):
            own = self._division.cursor.report(place) if self._division.reads(place) else None
            for report in filter(None, _batches.gather_objects(own)):
                Cursor.note(place, report)
        return self._division.fetch(place)

    def look_ahead(self, wish: int) -> int:
        """Fetch the next turn, and return all members' wishes. One vote does both."""
        with _waiting_for_input():
            batch = self._fetch() if self._next is None else self._next.batch
        rows = 0 if batch is None else _batches.count_samples(batch)
        counts, wishes, self.agreed_pace = vote(self.phase, rows, wish, self.pace.steps)
        self._next = Turn(batch, counts)
        return wishes

    def peek(self) -> Turn | None:
        """The next turn, which stays so until `advance`; or None at the end of the pass."""
        if self._next is None:
            self.look_ahead(0)
        assert self._next is not None
        batch, counts = self._next
        if not any(counts):
            if not self.place.has_data:
                raise ValueError("no rank has any data")
            return None
        has_own = counts[_members.index()] > 0
        if self._spare is None:
            lender = next(index for index, count in enumerate(counts) if count)
            # A made-up batch might not be valid input.
            lent = _batches.send(batch, lender) if 0 in counts else None
            self._spare = batch if has_own else lent
        return Turn(batch if has_own else self._spare, counts)

    def peek_run(self, most: int, later: int) -> Run | None:
        """The next turn and those after it, if all members have several to give. Every member calls
        it, each with the `most` that it could take."""
        assert self._next is not None
        counts = self._next.counts
        if not all(counts):
            return None
        with _waiting_for_input():
            offered = self._division.offer(self.place, most)
        steps = int(collectives.allreduce(offered, "min"))
        if steps == 1:
            return None
        with _waiting_for_input():
            return Run(self._division.stack(self.place, steps, later), counts, steps)

    def advance(self, steps: int) -> None:
        self.place.taken += steps
        self.place.has_data, self._next = True, None

    def move_to(self, place: dict[str, Any]) -> None:
        self.place = Place(**Place(**place).as_dict())

    def read_ahead(self) -> None:
        """Bring this rank's reader to the place, which may take as long as reading that far."""
        cursor = self._division.cursor
        if self._division.reads(self.place) and cursor.repeats_order(self.place):
            cursor.take(self.place)

    def catch_up(self) -> None:
        """Leave the data as a finished call did, in case the script goes on to use it again."""
        self.place.dealer = _members.head()  # who will read it then
        if self._division.reads(self.place):
            self._division.cursor.catch_up(self.place)

    def reconnect(self, is_stream: bool, has_stopped: bool) -> bool:
        """Every member calls it when the members have changed. It returns False if the rest of the
        pass cannot be told from the part that is done. A stream then just goes on."""
        self._spare = self._next = None
        place, ranks = self.place, recovery.roster().ranks
        usual = place.dealer
        if usual not in ranks:
            place.dealer = ranks[0]
        if not self.keeps_place:
            self.close_pass()
            return True
        cursor = self._division.cursor
        try:
            is_lost = self._division.reads(place) and not cursor.repeats_order(place)
            if not collectives.allreduce(is_lost, "max"):
                return True
            if usual != place.dealer and usual in recovery.roster().coming and not has_stopped:
                raise _members.Regroup([usual])
        except BaseException:
            place.dealer = usual
            raise
        if is_lost and is_stream:
            cursor.pass_over(place)
        return is_stream or not collectives.allreduce(cursor.can_rewind, "min")
