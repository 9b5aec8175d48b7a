"""The collectives of Python's objects, which are the same for every framework."""

from __future__ import annotations

from typing import Any

from gangline._core import constants, native
from gangline.horovod.common import _objects, _world
from gangline.horovod.common.process_sets import (
    ProcessSet,
    communicator,
    global_process_set,
    root_within,
)


def broadcast_object(
    obj: Any,
    root_rank: int = 0,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Return the object of `root_rank`, which must be picklable."""
    is_root = root_within(process_set, root_rank) == process_set.rank()
    return _objects.broadcast(obj, is_root, communicator(process_set), name)


def allgather_object(
    obj: Any, name: str | None = None, process_set: ProcessSet = global_process_set
) -> list[Any]:
    """Return every rank's object, in order."""
    return _objects.gather(obj, communicator(process_set), name)


def barrier(process_set: ProcessSet = global_process_set) -> None:
    """Return when every rank of the set has called it."""
    operation = native.Operation(constants.BARRIER, name=b"horovod.barrier")
    native.call("gang_perform", communicator(process_set), operation)


def join(device: int = -1) -> int:
    """Say that this rank has run out of data, and wait until all have; return the last to do so.

    Meanwhile it adds zeroes to the others' all-reduces.
    """
    last = native.call("gang_join", communicator(global_process_set))
    _world.realign()
    return last
