"""Gangline: run TensorFlow and Keras work on several workers, from one job description."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

# A package that was shipped may meet any Python, so this file keeps to the syntax of 3.6.
if sys.version_info < (3, 9):  # noqa: UP036
    raise ImportError(
        f"Gangline's Python package needs Python 3.9 or later, and {sys.executable} is "
        f"Python {sys.version.split()[0]}"
    )

from gangline._core.errors import (
    DataError,
    DataWarning,
    Error,
    JobError,
    MismatchError,
    PeerError,
    StallError,
    StorageError,
)
from gangline._core.task import local_rank, local_size, log, rank, size

if TYPE_CHECKING:
    from gangline._client.adaptive import adaptive_search
    from gangline._client.frames.predict import predict
    from gangline._client.results import Trial, Trials, results
    from gangline._client.run import run
    from gangline._client.search_space import Range, grid, random_search
    from gangline._client.status import doctor, logs, outputs, show, status
    from gangline._client.sweep import Halving, sweep
    from gangline._core.collectives import (
        Pending,
        allgather,
        allgather_async,
        allreduce,
        allreduce_async,
        barrier,
        broadcast,
        broadcast_async,
        init,
        transport,
    )

__version__ = "0.1.0"  # the build reads it here

__all__ = [
    "DataError",
    "DataWarning",
    "Error",
    "Halving",
    "JobError",
    "MismatchError",
    "PeerError",
    "Pending",
    "Range",
    "StallError",
    "StorageError",
    "Trial",
    "Trials",
    "adaptive_search",
    "allgather",
    "allgather_async",
    "allreduce",
    "allreduce_async",
    "barrier",
    "broadcast",
    "broadcast_async",
    "doctor",
    "grid",
    "init",
    "local_rank",
    "local_size",
    "log",
    "logs",
    "outputs",
    "predict",
    "random_search",
    "rank",
    "results",
    "run",
    "show",
    "size",
    "status",
    "sweep",
    "transport",
]

_SUBMODULES = ("data", "fs", "horovod", "keras", "spark", "tensorflow")  # not an engine

# The module of each public name that is imported on first use. The rest are the collectives.
_HOMES = {
    "adaptive_search": "_client.adaptive",
    "predict": "_client.frames.predict",
    "run": "_client.run",
    **dict.fromkeys(("doctor", "logs", "outputs", "show", "status"), "_client.status"),
    **dict.fromkeys(("Range", "grid", "random_search"), "_client.search_space"),
    **dict.fromkeys(("Halving", "sweep"), "_client.sweep"),
    **dict.fromkeys(("Trial", "Trials", "results"), "_client.results"),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a worker starts quickly, and even where there is no NumPy."""
    if name in _SUBMODULES:
        return importlib.import_module(f"gangline.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'gangline' has no attribute {name!r}")
    home = _HOMES.get(name, "_core.collectives")
    module = importlib.import_module(f"gangline.{home}")
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
