"""The file that takes a function and its data to the tasks.

    header | each group's blob | the other blobs | index

A blob is a pickle and its arrays' memory. Every task needs everything after the groups, so that
part is fetched once on each machine, and mapped. The tasks there then share one copy of the arrays,
until they write to them.
"""

from __future__ import annotations

import array
import contextlib
import fcntl
import mmap
import os
import pickle
import socket
import struct
import sys
import tempfile
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

from gangline._core import native, pickling
from gangline._core.errors import Error
from gangline._private_api import pyspark_internals

_HEADER = struct.Struct("<QQQ")  # where the shared stretch starts, where the index does, the end
_ALIGNMENT = 64
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

Blob = list[tuple[int, int]]  # the start and end of a pickle, and then of each of its buffers


_scratch: list[str] = []  # the folder that this run's tasks share on this machine, if there is one


class Unreadable(Error):
    """The payload refers to data that this machine cannot reach, so no trial here could run."""


class Blobs:
    """A list of blobs that takes little memory, since a sweep may have very many."""

    def __init__(self, blobs: Iterable[Blob]) -> None:
        self._numbers, self._starts = array.array("Q"), array.array("Q", [0])
        for blob in blobs:
            self._numbers.extend(number for stretch in blob for number in stretch)
            self._starts.append(len(self._numbers))

    def __getitem__(self, place: int) -> Blob:
        own = self._numbers[self._starts[place] : self._starts[place + 1]]
        return list(zip(own[::2], own[1::2]))


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.imports: set[str] = set()
        file.write(bytes(_HEADER.size))

    def _align(self) -> int:
        self.file.write(bytes(-self.file.tell() % _ALIGNMENT))
        return self.file.tell()

    def _add(self, value: Any, what: str) -> Blob:
        buffers: list[pickle.PickleBuffer] = []
        try:
            pickled = pickling.dumps(value, self.imports, buffers.append)
        except Exception as error:
            raise TypeError(
                f"cannot send {what} from {socket.gethostname()} to the workers: {error}; make "
                "such objects inside the function"
            ) from error
        pieces = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
        return [(start := self._align(), start + self.file.write(piece)) for piece in pieces]

    def write(
        self,
        call: Any,
        what: str,
        params: Iterable[Any] = (),
        groups: Iterable[Any] = (),
        lists: Any = None,
        **index: Any,
    ) -> None:
        index["groups"] = Blobs(self._add(group, "the data") for group in groups)
        shared = self._align()
        index["call"] = self._add(call, what)
        index["lists"] = self._add(lists, "the search's lists")
        index["params"] = Blobs(self._add(one, f"the parameters {one!r:.200}") for one in params)
        index["uses_pyspark"] = any(name.startswith("pyspark") for name in self.imports)
        index["python"] = _PYTHON
        index_start = self.file.tell()
        pickle.dump(index, self.file, protocol=4)
        header = _HEADER.pack(shared, index_start, self.file.tell())
        self.file.seek(0)
        self.file.write(header)
        self.file.flush()


def _map(file: IO[bytes]) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


def _fetch(start: int, end: int, folder: str | None = None) -> memoryview:
    """Fetch these bytes from the coordinator. With a `folder`, tasks share one copy in it."""
    with contextlib.ExitStack() as stack:
        if folder:
            file: IO[bytes] = stack.enter_context(Path(folder, "payload").open("a+b"))
            fcntl.flock(file, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # the mapping would keep the lock
        else:
            file = stack.enter_context(tempfile.TemporaryFile())
        there = start + os.fstat(file.fileno()).st_size
        native.call("gang_task_fetch", file.fileno(), there, end - there)
        return _map(file)


def _unpickle(memory: memoryview, base: int, blob: Blob) -> Any:
    pickled, *buffers = (memory[start - base : end - base] for start, end in blob)
    return pickle.loads(pickled, buffers=buffers)


def share(name: str, make: Callable[[], Any]) -> Any:
    """The value that the first of this machine's tasks makes, and that the others then map."""
    if not _scratch:
        return make()
    path = Path(_scratch[0], name)
    with path.with_suffix(".lock").open("ab") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not path.exists():
            with path.with_suffix(".part").open("wb") as file:
                Writer(file).write(make(), "the data")
            path.with_suffix(".part").rename(path)
    with path.open("rb") as file:
        memory = _map(file)
    index = pickle.loads(memory[_HEADER.unpack(memory[: _HEADER.size])[1] :])
    return _unpickle(memory, 0, index["call"])


class Reader:
    """A task's view of the file. Opening it runs none of the user's code."""

    def __init__(self) -> None:
        self._whole: memoryview | None = None
        with (
            contextlib.suppress(OSError),
            Path(os.environ.pop("GANGLINE_PAYLOAD", "")).open("rb") as file,
        ):
            self._whole = _map(file)
        self._start, index_start, end = _HEADER.unpack(self._read(0, _HEADER.size))
        scratch = os.environ.pop("GANGLINE_SCRATCH", None)
        _scratch[:] = [scratch] if scratch else []
        self._shared = self._read(self._start, end, scratch)
        self.index: dict[str, Any] = pickle.loads(self._shared[index_start - self._start :])
        if self.index["python"] != _PYTHON:
            raise Error(
                f"it comes from Python {self.index['python']}, and {sys.executable} is {_PYTHON}"
            )
        # What only the job's `env` has put on PYTHONPATH comes before the caller's libraries.
        given = set(os.environ.get("PYTHONPATH", "").split(os.pathsep)) - set(self.index["path"])
        given = {os.path.abspath(folder) for folder in given if folder}  # noqa: PTH100
        first = [folder for folder in sys.path if folder in given] if self.index["path"] else []
        sys.path[:] = dict.fromkeys([*first, *self.index["path"], *sys.path])

    def _read(self, start: int, end: int, folder: str | None = None) -> memoryview:
        return _fetch(start, end, folder) if self._whole is None else self._whole[start:end]

    def load(self, blob: Blob) -> Any:
        base, memory = self._start, self._shared
        if blob[0][0] < self._start:
            base, memory = blob[0][0], self._read(blob[0][0], blob[-1][1])
        return _unpickle(memory, base, blob)

    def load_call(self) -> Any:
        """Unpickle the function and its arguments, and set up what it had in the caller."""
        spark_files = os.environ.get("GANGLINE_SPARK_FILES")
        if spark_files and self.index["uses_pyspark"]:
            pyspark_internals.point_spark_files_at(spark_files)
        call = self.load(self.index["call"])
        variables = getattr(call[0], "__globals__", {})
        if variables.get("__name__") == "__main__":  # multiprocessing finds functions there
            sys.modules["gangline._program"] = sys.modules["__main__"]
            sys.modules["__main__"] = types.ModuleType("__main__")
            vars(sys.modules["__main__"]).update(variables, __spec__=None)
        return call


def explain_load_failure(error: Exception) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return (
            f"No module named {error.name!r} on {socket.gethostname()}, in {sys.executable}; "
            "install it there"
        )
    return f"cannot load the function on {socket.gethostname()}: {type(error).__name__}: {error}"
