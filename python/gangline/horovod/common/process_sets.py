"""Collectives among some of the ranks."""

from __future__ import annotations

import ctypes
import itertools
import operator
from collections.abc import Iterable
from typing import Any

from gangline._core import collectives, native
from gangline.horovod.common import _objects, _world

__all__ = ["ProcessSet", "add_process_set", "global_process_set", "remove_process_set"]


class ProcessSet:
    """Some ranks, by their numbers in the whole job. It is of use once it has been added."""

    mpi_comm = None

    def __init__(self, ranks_or_comm: Iterable[int]) -> None:
        self.process_set_id: int | None = None
        try:
            self.ranks = sorted(map(operator.index, ranks_or_comm))
        except TypeError:
            raise ValueError("a ProcessSet takes a list of ranks; there is no MPI here") from None

    def included(self) -> bool | None:
        return None if self.process_set_id is None else _world.place().rank in self.ranks

    def size(self) -> int | None:
        return None if self.process_set_id is None else len(self.ranks)

    def rank(self) -> int | None:
        """This process's, within the set."""
        if self.process_set_id is None:
            return None
        if not self.included():
            raise ValueError(f"rank {_world.place().rank} is not a member of {self}")
        return self.ranks.index(_world.place().rank)

    def __repr__(self) -> str:
        return (
            f"ProcessSet(process_set_id={self.process_set_id}, ranks={self.ranks}, mpi_comm=None)"
        )


global_process_set = ProcessSet([])
global_process_set.process_set_id = 0
added: dict[int, ProcessSet] = {0: global_process_set}


def id_of(process_set: ProcessSet) -> int:
    _world.place()
    if process_set.process_set_id is None or process_set.process_set_id not in added:
        raise ValueError(f"{process_set} has not been added; see hvd.add_process_set")
    return process_set.process_set_id


def communicator(process_set: ProcessSet) -> int:
    return native.call("gang_set_find", id_of(process_set))


def root_within(process_set: ProcessSet, root_rank: int) -> int:
    id_of(process_set)
    if root_rank not in process_set.ranks:
        raise ValueError(f"root_rank is {root_rank}, and the ranks are {process_set.ranks}")
    return process_set.ranks.index(root_rank)


def add_process_set(process_set: ProcessSet | Iterable[int]) -> ProcessSet:
    """Every rank must call it, with the same ranks."""
    _world.place()
    fresh = process_set if isinstance(process_set, ProcessSet) else ProcessSet(process_set)
    asked = _objects.gather(fresh.ranks, collectives._communicator(), "horovod.sets")
    if any(ranks != fresh.ranks for ranks in asked):
        raise ValueError(f"the ranks add different process sets: {asked}")
    if any(known.ranks == fresh.ranks for known in added.values()):
        raise ValueError(f"there is already a process set of the ranks {fresh.ranks}")
    number = next(number for number in itertools.count() if number not in added)
    ranks: Any = (ctypes.c_int * len(fresh.ranks))(*fresh.ranks)
    native.call("gang_set_add", number, ranks, len(ranks))
    fresh.process_set_id, added[number] = number, fresh
    return fresh


def remove_process_set(process_set: ProcessSet) -> bool:
    """Every rank must call it. Returns whether there was such a set; the global one stays."""
    if not process_set.process_set_id:
        return False
    collectives.barrier()
    native.library().gang_set_remove(process_set.process_set_id)
    kept = added.pop(process_set.process_set_id)
    kept.process_set_id = process_set.process_set_id = None
    return True


def _forget() -> None:
    for number in list(added)[1:]:
        added.pop(number).process_set_id = None


_world.on_leaving.append(_forget)
