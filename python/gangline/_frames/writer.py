"""What an executor does with one partition of a DataFrame that is being staged.

The rows come sorted by key, and their last column is a hash of each. Every group gets row groups
of its own, and many small groups share a file. A file's name has the task's attempt, so a retried
or speculated task overwrites nothing, and only the pieces that Spark collects count.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import pickle
import socket
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext

from gangline import fs
from gangline._core.errors import Error
from gangline._frames import keys
from gangline._frames.pieces import Digest, Piece

MARKER = "_gangline"  # an empty file, by which a host knows that it sees the driver's folder
_ROW_GROUP_BYTES = 16 << 20
_FILE_BYTES = 256 << 20  # after which a file takes no further group


class Plan(NamedTuple):
    folder: str | None  # with none, the files are sent to the driver
    names: list[str]
    key_places: list[int]
    groups_in_file: int


def act_as_executor() -> None:
    """Toward HDFS, whatever this process's account is."""
    if os.environ.get("SPARK_USER"):
        os.environ.setdefault("HADOOP_USER_NAME", os.environ["SPARK_USER"])


def find_obstacle(folder: str, writes: bool = False) -> str | None:
    """Why this host cannot use the folder. Unchecked, it might write to a disk of its own."""
    act_as_executor()
    try:
        if not fs.exists(f"{folder}/{MARKER}"):
            return f"{socket.gethostname()} does not have it"
        if writes:
            fs.open(f"{folder}/{MARKER}-{TaskContext.get().taskAttemptId()}", "wb").close()
    except (OSError, Error, ImportError) as error:
        return f"on {socket.gethostname()}, {error}"
    return None


class _File:
    def __init__(self, sink: Any, plan: Plan, stack: contextlib.ExitStack) -> None:
        self._sink, self._plan, self._stack = sink, plan, stack
        self._writer: Any = None
        self._row_groups = 0

    def _write(self, batches: list[Any]) -> None:
        table = pa.Table.from_batches(batches)
        table = table.remove_column(len(self._plan.names)).rename_columns(self._plan.names)
        if self._writer is None:
            writer = pq.ParquetWriter(self._sink, table.schema, write_statistics=False)
            self._writer = self._stack.enter_context(writer)
        self._writer.write_table(table, row_group_size=len(table))
        self._row_groups += 1

    def add(self, key: keys.Key, batches: Iterable[Any]) -> Piece:
        first, digest, size, written = self._row_groups, Digest(), 0, 0
        waiting = []
        for batch in batches:
            hashes = batch.column(len(self._plan.names))
            digest = digest.followed_by(Digest.of(hashes.to_numpy()))
            size += batch.nbytes - hashes.nbytes
            waiting.append(batch)
            if size - written >= _ROW_GROUP_BYTES:
                self._write(waiting)
                waiting, written = [], size
        if waiting:
            self._write(waiting)
        return Piece(key, "", range(first, self._row_groups), size, digest)


def _find_groups(batches: Iterable[Any], places: list[int]) -> Iterator[tuple[Any, Iterator[Any]]]:
    runs = (run for batch in batches for run in keys.split(batch, places))
    for _, own in itertools.groupby(runs, lambda run: keys.digest(run[0])):
        key, first = next(own)
        yield key, itertools.chain([first], (rows for _, rows in own))  # noqa: B031


def _write_file(plan: Plan, name: str, groups: Iterable[Any]) -> list[Piece]:
    """It takes as many of the groups as fit."""
    path, memory = f"{plan.folder}/{name}", io.BytesIO()
    pieces = []
    with contextlib.ExitStack() as stack:
        sink = stack.enter_context(fs.open(path, "wb")) if plan.folder else memory
        file = _File(sink, plan, stack)
        for key, batches in groups:
            pieces.append(file.add(key, batches))
            if len(pieces) == plan.groups_in_file or sink.tell() > _FILE_BYTES:
                break
    source = path if plan.folder else memory.getvalue()
    return [piece._replace(source=source) for piece in pieces]


def write_partition(plan: Plan, batches: Iterable[Any]) -> Iterator[Any]:
    """For `mapInArrow`. It gives a row for each file, with that file's pieces, pickled."""
    if plan.folder and (obstacle := find_obstacle(plan.folder)):
        raise Error(f"an executor cannot see the store: {obstacle}")
    task = TaskContext.get()
    groups = _find_groups(batches, plan.key_places)
    for number, first in enumerate(groups):
        name = f"part-{task.partitionId():07}-{number:06}-{task.taskAttemptId()}.parquet"
        yield as_row(_write_file(plan, name, itertools.chain([first], groups)))


def as_row(value: Any) -> Any:
    """For the driver; see `collect` in _client/frames/executors.py."""
    return pa.record_batch([pa.array([pickle.dumps(value)], pa.binary())], names=["pickled"])
