"""A table as a dataset of C's, whose passes call back for their rows; see src/data/arrow."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import itertools
import os
import secrets
import weakref
from collections.abc import Iterator
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import pyarrow as pa

from gangline import fs
from gangline._core import native, task
from gangline._core.errors import DataError
from gangline._fsspec.bridge import Failure
from gangline.data._binding import TYPES, Dataset, Request, Tally
from gangline.data._options import Steps
from gangline.data._table import delta
from gangline.data._table.columns import Column
from gangline.data._table.table import Table

_datasets: weakref.WeakValueDictionary[str, TableDataset] = weakref.WeakValueDictionary()
_in_graphs: set[TableDataset] = set()  # a graph may be copied, and outlive whatever made it
_openings: dict[str, int] = {}  # how many this rank's processes have made of each Delta table


class _Pass(ctypes.Structure):
    """The start of struct gang_pass."""

    _fields_ = (
        ("index", c_size_t),
        ("count", c_size_t),
        ("by_rank", c_bool),
        ("batch_size", c_size_t),
        ("shuffle", c_bool),
        ("seed", c_uint64),
        ("epoch", c_uint64),
    )


def _describe_failure(error: BaseException, failure: Failure) -> None:
    if isinstance(error, Exception):
        failure.set(*native.code_and_text(error))
    else:
        failure.set_interrupted(error)


def _reporting(chunks: Iterator[Any], failure: Failure) -> Iterator[Any]:
    """Through the stream, an exception would lose its class and gain a traceback."""
    try:
        yield from chunks
    except GeneratorExit:
        raise
    except BaseException as error:
        _describe_failure(error, failure)


@ctypes.CFUNCTYPE(c_int, c_char_p, POINTER(_Pass), c_void_p, POINTER(Failure))
def _open_stream(name: bytes, given: Any, address: int, failure: Any) -> int:
    try:
        dataset, one = _datasets.get(name.decode()), given[0]
        if dataset is None:
            raise ValueError("a table's to_tf() works only in the process that called it")
        shard = one.index, one.count or 1
        seed = f"{one.seed} {one.epoch} {one.index}" if one.shuffle else None
        chunks = _reporting(dataset.table.chunks(shard, seed, dataset.threads), failure[0])
        reader = pa.RecordBatchReader.from_batches(dataset.table.stream_schema, chunks)
        reader._export_to_c(address)
    except BaseException as error:
        _describe_failure(error, failure[0])
        return -1
    return 0


@functools.cache
def _attach() -> None:
    native.library().gang_arrow_attach(_open_stream)


def _offer(key: str, number: int) -> int:
    standing = ctypes.c_int64(number)
    native.call("gang_kvs_offer_number", key.encode(), ctypes.byref(standing))
    return standing.value


def _agree_on_version(folder: str, latest: int) -> int:
    """The first rank to make its n-th reader of a table decides for the n-th of the others."""
    table = hashlib.blake2b(os.fsencode(folder), digest_size=8).hexdigest()
    owner = f"rank {task.rank()} in attempt {os.environ.get('GANGLINE_ATTEMPT')}"
    token = secrets.randbits(62)
    numbers = itertools.count(_openings.get(table, 0))
    number = next(n for n in numbers if _offer(f"{n} of {table} by {owner}", token) == token)
    _openings[table] = number + 1
    return _offer(f"version {number} of {table}", latest)


def open_table(request: Request) -> Table:
    """It notes a Delta table's version in the request, so that a copy reads the same."""
    options, (folder, *others), shard = request["table"], request["paths"], request["shard"]
    folder = folder.rstrip("/")
    is_delta = options["format"] == "parquet" and not others and fs.exists(f"{folder}/{delta.LOG}")
    if options["version"] is not None and not is_delta:
        raise ValueError(f"version goes with a Delta table, and {folder} has no {delta.LOG}")
    if is_delta and options["version"] is None:
        options["version"] = latest = delta.find_latest(folder)
        is_divided = shard["count"] > 1 and not task.is_service()
        if is_divided and (shard["index"], shard["count"]) == (task.rank(), task.size()):
            options["version"] = _agree_on_version(folder, latest)
    return Table(request["paths"], options)


def _shape_of(column: Column) -> Any:
    """As `_options.feature` gives it."""
    if not column.is_ragged:
        return column.shape
    return Steps(column.shape, None) if column.shape else "int64"


class TableDataset(Dataset):
    def __init__(self, request: Request) -> None:
        _attach()
        self.table, self.threads = open_table(request), request.get("threads")
        self.table.choose_columns()
        columns = self.table.columns
        self._found = [[one.name, one.type, one.sizes] for one in columns]
        if request.get("found_columns", self._found) != self._found:
            raise DataError(
                f"the columns of {self.table.path} have changed since this reader was made; make "
                "a new one"
            )
        described = [
            {
                "name": one.name,
                "type": TYPES["int64" if one.is_time else one.type],
                "is_ragged": one.is_ragged,
                "width": one.width,
            }
            for one in columns
        ]
        request["stream"] = {
            "id": secrets.token_hex(8),
            "path": ascii(self.table.path)[1:-1],
            "digest": self.table.digest(),
            "columns": described,
        }
        _datasets[request["stream"]["id"]] = self
        super().__init__({"stream": request["stream"]})
        self.columns = [own._replace(type=one.type) for own, one in zip(self.columns, columns)]
        self.shapes = list(map(_shape_of, columns))

    def findings(self) -> Request:
        return {"found_columns": self._found, "row_size": self.table.estimate_row_bytes()}

    def keep_for_good(self) -> None:
        _in_graphs.add(self)

    def count(self, request: Request) -> Iterator[Tally]:
        yield Tally(self.table.count((request["shard"]["index"], request["shard"]["count"])))
