"""What a task knows of the ranks that are with it, in a job that can lose some."""

from __future__ import annotations

import functools
import json
import os
from typing import Any, NamedTuple

from gangline._core import collectives, native, task

# Empty if a loss ends the run. Otherwise "restart", "elastic", or "late" in a task that was started
# beside others that are training under `distribute` already.
_MODE = os.environ.get("GANGLINE_RECOVERY", "") if task._in_job() else ""

IS_RECOVERABLE = bool(_MODE)
IS_ELASTIC = _MODE in ("elastic", "late")
IS_LATE = _MODE == "late"


class Roster(NamedTuple):
    """One generation of the collectives. Ranks are those that the tasks were started with."""

    ranks: tuple[int, ...]  # of its members, in their order
    index: int  # type: ignore[assignment]  # this task's place among them
    coming: tuple[int, ...] = ()  # absent, but on their way
    is_ending: bool = False  # the tasks are being stopped
    is_spoiled: bool = False  # because the script failed on one


@functools.cache
def own_rank() -> int:
    """The rank that this task was started with. `gangline.rank()` may change after a loss."""
    return task._number("GANGLINE_RANK", 0)


@functools.lru_cache(maxsize=1)
def _read_roster(communicator: int, generation: int) -> Roster:
    text = native.library().gang_roster(communicator)
    if not text:
        return Roster((own_rank(),), 0)
    told = json.loads(text)
    ranks, coming = tuple(told["ranks"]), tuple(told["coming"])
    return Roster(ranks, told["rank"], coming, told["is_ending"], told["is_spoiled"])


def roster() -> Roster:
    """It joins the other ranks, if this process has not yet."""
    if collectives.State.is_alone:
        return Roster((own_rank(),), 0)
    return _read_roster(collectives._communicator(), collectives.State.departures)


def has_newcomer() -> bool:
    """Whether an absent rank waits to join. Only the first member learns of it."""
    return bool(roster().coming and native.library().gang_has_newcomer(collectives._communicator()))


def has_lost_a_rank() -> bool:
    """Whether that is why a collective has failed, however a framework has wrapped the error."""
    return bool(native.library().gang_sets_have_lost_a_rank())


def tell_standing(**fields: Any) -> None:
    """Send the coordinator a "standing" message; see src/wire/messages.def."""
    if IS_RECOVERABLE:
        native.call("gang_task_stand", json.dumps(fields).encode())
