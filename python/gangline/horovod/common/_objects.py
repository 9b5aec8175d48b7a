"""Python's objects between the ranks of a communicator."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from gangline._core import collectives, constants

try:
    from cloudpickle import dumps
except ImportError:  # a command is shipped without it; only lambdas and local classes need it
    from pickle import dumps


def _gather_bytes(data: bytes, communicator: int, name: str | None) -> Any:
    return collectives._Call(
        constants.ALLGATHER, np.frombuffer(data, np.uint8), None, name
    ).perform(communicator)


def gather(value: Any, communicator: int, name: str | None) -> list[Any]:
    pickled = dumps(value)
    rest = _gather_bytes(len(pickled).to_bytes(8, "little") + pickled, communicator, name).data
    values = []
    while rest:
        end = 8 + int.from_bytes(rest[:8], "little")
        values.append(pickle.loads(rest[8:end]))
        rest = rest[end:]
    return values


def broadcast(value: Any, is_root: bool, communicator: int, name: str | None) -> Any:
    """The others add nothing to a gathering, and so need not know the size."""
    pickled = _gather_bytes(dumps(value) if is_root else b"", communicator, name)
    return value if is_root else pickle.loads(pickled.data)
