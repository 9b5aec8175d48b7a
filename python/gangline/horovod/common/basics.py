"""Starting, and asking who we are. Every framework's module has all of this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gangline._core import task
from gangline.horovod.common import _timeline, _world
from gangline.horovod.common import process_sets as _sets
from gangline.horovod.common._ops import Adasum, Average, Max, Min, Product, Sum
from gangline.horovod.common._timeline import start_timeline, stop_timeline
from gangline.horovod.common.exceptions import HorovodInternalError
from gangline.horovod.common.functions import barrier
from gangline.horovod.common.process_sets import (
    ProcessSet,
    add_process_set,
    global_process_set,
    remove_process_set,
)

__all__ = [
    "Adasum",
    "Average",
    "HorovodInternalError",
    "Max",
    "Min",
    "ProcessSet",
    "Product",
    "Sum",
    "add_process_set",
    "barrier",
    "ccl_built",
    "cross_rank",
    "cross_size",
    "cuda_built",
    "ddl_built",
    "global_process_set",
    "gloo_built",
    "gloo_enabled",
    "init",
    "is_homogeneous",
    "is_initialized",
    "local_rank",
    "local_size",
    "mpi_built",
    "mpi_enabled",
    "mpi_threads_supported",
    "nccl_built",
    "rank",
    "remove_process_set",
    "rocm_built",
    "shutdown",
    "size",
    "start_timeline",
    "stop_timeline",
]


def _enter(process_sets: Sequence[Any]) -> None:
    _world.enter()
    global_process_set.ranks = list(range(size()))
    try:
        for process_set in process_sets:
            add_process_set(process_set)
    except ValueError:
        _world.leave()
        raise


def init(comm: Any = None, process_sets: Any = None) -> None:
    """Join the job's other ranks. Outside a job, this process is rank 0 of 1."""
    if comm and not (isinstance(comm, Sequence) and list(comm) == list(range(task.size()))):
        raise NotImplementedError("init takes no comm of MPI, or of some ranks; use process_sets=")
    if not is_initialized():
        _enter([] if process_sets in (None, "dynamic") else process_sets)
        _timeline.start_if_asked()


def shutdown() -> None:
    """Leave the other ranks. `init` joins them anew."""
    stop_timeline()
    _world.leave()


def _regroup(process_sets: Sequence[ProcessSet]) -> None:
    _world.leave()
    _enter(process_sets)


def is_initialized() -> bool:
    return _world.World.place is not None


def rank() -> int:
    return _world.place().rank


def size() -> int:
    return _world.place().size


def local_rank() -> int:
    """Among the ranks of this host; or 0 for a task that sees only GPUs of its own."""
    return _world.place().local_rank


def local_size() -> int:
    return _world.place().local_size


def cross_rank() -> int:
    """This host's place among those that have this local rank."""
    return _world.place().cross_rank


def cross_size() -> int:
    return _world.place().cross_size


def is_homogeneous() -> bool:
    """Whether all hosts have as many ranks."""
    return _world.place().is_homogeneous


def _never(verbose: bool = False) -> bool:
    """The collectives are Gangline's own, and none of these."""
    return False


mpi_built = mpi_enabled = mpi_threads_supported = gloo_built = gloo_enabled = _never
nccl_built = ddl_built = ccl_built = cuda_built = rocm_built = _never


def _get_process_set_ids_and_ranks() -> dict[int, list[int]]:
    return {number: one.ranks for number, one in _sets.added.items()}
