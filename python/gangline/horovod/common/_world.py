"""This process's place among the ranks, between `init` and `shutdown`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from gangline._core import collectives, constants, native, task


class Place(NamedTuple):
    rank: int
    size: int
    local_rank: int
    local_size: int
    cross_rank: int
    cross_size: int
    is_homogeneous: bool


class World:
    place: Place | None = None


# Each is called when the ranks may have come to differ in how many calls they have made.
on_realignment: list[Callable[[], None]] = []
on_leaving: list[Callable[[], None]] = []


def place() -> Place:
    if World.place is None:
        raise ValueError("Horovod has not been initialized; use hvd.init().")
    return World.place


def realign() -> None:
    for callback in on_realignment:
        callback()


def _milliseconds(name: str) -> int:
    try:
        return min(int(float(os.environ.get(name) or 0) * 1000), 2**31 - 1)
    except ValueError:
        raise ValueError(f"{name} is {os.environ[name]!r}; it takes a number of seconds") from None


def enter() -> None:
    """A task with its own GPUs counts as a host, so that `local_rank` numbers one that it sees."""
    library, world = native.library(), collectives._communicator()
    limits = (_milliseconds(f"HOROVOD_STALL_{kind}_TIME_SECONDS") for kind in ("CHECK", "SHUTDOWN"))
    library.gang_set_timeouts(world, *limits)
    rank, size = library.gang_rank(world), library.gang_size(world)
    hosts = collectives.allgather(
        int(os.environ.get("GROUP_RANK", 0)), name="horovod.hosts"
    ).tolist()
    task.count(constants.GAUGE_OPERATIONS, -1)  # that was not the script's doing
    sizes = {host: hosts.count(host) for host in dict.fromkeys(hosts)}
    local_rank = hosts[:rank].count(hosts[rank])
    across = [host for host, count in sizes.items() if count > local_rank]
    World.place = Place(
        rank,
        size,
        local_rank,
        sizes[hosts[rank]],
        across.index(hosts[rank]),
        len(across),
        len(set(sizes.values())) == 1,
    )
    if task._in_job():  # in an elastic job, what the launcher has set may be out of date
        os.environ.update(
            GANGLINE_RANK=str(rank), GANGLINE_SIZE=str(size), HOROVOD_HOSTNAME=os.uname().nodename
        )
        os.environ.update(
            {f"HOROVOD_{key.upper()}": str(getattr(World.place, key)) for key in Place._fields[:-1]}
        )
    realign()


def leave() -> None:
    World.place = None
    collectives.leave()
    for callback in on_leaving:
        callback()
