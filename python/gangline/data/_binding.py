"""include/gangline/data.h, and copying its batches into NumPy arrays."""

from __future__ import annotations

import ctypes
import json
import weakref
from collections.abc import Iterator
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from gangline._core import constants, native

# By the names that users give them, which are those of NumPy and Python.
TYPES = {
    "str" if name == "text" else name: number for name, number in constants.COLUMN_TYPES.items()
}
_TYPE_NAMES = {number: name for name, number in TYPES.items()}
_MAKERS = {"str": "PyUnicode_FromStringAndSize", "bytes": "PyBytes_FromStringAndSize"}
_WAIT_MS = 100

Request = dict[str, Any]  # see src/data/reader_spec.h


class Ragged(NamedTuple):
    """Rows of any lengths: row r is `values[row_splits[r]:row_splits[r + 1]]`."""

    values: Any
    row_splits: Any


Ragged.__module__ = "gangline.data"


class Column(NamedTuple):
    name: str
    type: str
    is_ragged: bool
    width: int


class _Column(ctypes.Structure):
    """struct gang_column."""

    _fields_ = (
        ("name", c_char_p),
        ("position", c_size_t),
        ("type", c_int),
        ("fill", c_char_p),
        ("is_ragged", c_bool),
        ("width", c_size_t),
        ("reserved", c_uint64 * 2),
    )


class _Values(ctypes.Structure):
    """struct gang_values."""

    _fields_ = (
        ("data", c_void_p),
        ("count", c_size_t),
        ("offsets", c_void_p),
        ("splits", c_void_p),
    )


class _Batch(ctypes.Structure):
    """struct gang_batch."""

    _fields_ = (("rows", c_size_t), ("columns", POINTER(_Values)))


class Tally(ctypes.Structure):
    """struct gang_tally."""

    _fields_ = (
        *((name, c_uint64) for name in ("records", "bad_rows", "hollow_rows", "bytes", "of_bytes")),
        ("reserved", c_uint64 * 3),
    )


def encode(request: Request) -> bytes:
    return json.dumps(request).encode()


def _make_pass(request: Request) -> Any:
    """A struct gang_pass, which starts with a struct gang_shard."""
    room = (c_uint64 * 16)()
    native.call("gang_reader_spec_pass", encode(request), room)
    return room


def _copy(address: int | None, count: int, dtype: str) -> Any:
    array = np.empty(count, dtype)
    ctypes.memmove(array.ctypes.data, address or 0, array.nbytes)
    return array


def _to_array(column: Column, values: _Values, rows: int) -> Any:
    if column.type in _MAKERS:
        array = np.empty(values.count, object)
        make = getattr(ctypes.pythonapi, _MAKERS[column.type])
        native.holding_gil().gang_values_to_objects(
            byref(values), c_void_p(array.ctypes.data), make
        )
    else:
        array = _copy(values.data, values.count, column.type)
    if not column.is_ragged:
        return array
    return Ragged(array, _copy(values.splits, rows + 1, "int64") // column.width)


class Dataset:
    """struct gang_dataset."""

    shapes: list[Any] | None = None  # of its columns, where the files tell them

    def __init__(self, request: Request) -> None:
        library = native.library()
        self._handle = native.call("gang_reader_spec_open", encode(request))
        weakref.finalize(self, library.gang_dataset_close, self._handle).atexit = False
        count = c_size_t()
        first = ctypes.cast(
            library.gang_dataset_columns(self._handle, byref(count)), POINTER(_Column)
        )
        self.columns = [
            Column(one.name.decode(), _TYPE_NAMES[one.type], one.is_ragged, one.width)
            for one in first[: count.value]
        ]
        self.warnings = library.gang_dataset_warnings(self._handle).decode(errors="replace")

    def findings(self) -> Request:
        """What to add to the request, so that opening it again need not read through the files."""
        text = native.call("gang_reader_spec_findings", self._handle)
        try:
            return dict(json.loads(ctypes.string_at(text)))
        finally:
            native.library().gang_reader_spec_free(text)

    def check_shared(self, rank: int) -> None:
        """Raise an error if another rank has named other files in this one's place."""
        native.call("gang_dataset_check_shared", self._handle, rank)

    def keep_for_good(self) -> None:
        """Call it before the request goes into a graph."""

    def _batches(self, request: Request, tally: Tally) -> Iterator[_Batch]:
        library = native.library()
        reader = native.call("gang_reader_open", self._handle, _make_pass(request))
        batch = _Batch()
        try:
            while native.call("gang_reader_next", reader, byref(batch)):
                library.gang_reader_tally(reader, byref(tally))
                yield batch
            library.gang_reader_tally(reader, byref(tally))
        finally:
            library.gang_reader_close(reader)

    def read(self, request: Request, tally: Tally) -> Iterator[list[Any]]:
        """Yield each batch's columns, and keep `tally` up to date."""
        for batch in self._batches(request, tally):
            yield [
                _to_array(column, batch.columns[i], batch.rows)
                for i, column in enumerate(self.columns)
            ]

    def read_strings(self, request: Request) -> Iterator[tuple[Any, Any]]:
        """Yield the bytes and the offsets of each batch's first column."""
        for batch in self._batches(request, Tally()):
            offsets = _copy(batch.columns[0].offsets, batch.rows + 1, "int64")
            yield _copy(batch.columns[0].data, offsets[-1], "uint8"), offsets

    def count(self, request: Request) -> Iterator[Tally]:
        """Yield the tally ten times a second, and when it has finished."""
        count = native.call("gang_count_start", self._handle, _make_pass(request))
        tally = Tally()
        try:
            while not native.call("gang_count_wait", count, _WAIT_MS, byref(tally)):
                yield tally
            yield tally
        finally:
            native.library().gang_count_close(count)
