"""Reducing a table's rows to hashes, or to a few numbers each, to compare them between ranks.

A table is a list of columns, and a column is anything that Keras takes as an array.
"""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

_BYTES_AT_ONCE = 8 << 20
_FILES_READ = 256
_BYTES_OF_A_FILE = 64 << 10


def _mix(hashes: Any) -> Any:
    """The last steps of SplitMix64."""
    hashes = (hashes ^ hashes >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ hashes >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return hashes ^ hashes >> np.uint64(31)


def hash_bytes(values: Any) -> Any:
    digests = b"".join(hashlib.blake2b(value, digest_size=8).digest() for value in values)
    return np.frombuffer(digests, np.uint64)


def _hash_dense(array: Any) -> Any:
    if array.dtype.kind in "OSU":
        return hash_bytes(repr(row).encode() for row in array.tolist())
    hashes = np.zeros(len(array), np.uint64)
    row_bytes = array.nbytes // max(len(array), 1)
    word = np.dtype(np.uint32 if row_bytes % 4 == 0 else np.uint8)
    factors = _mix(np.arange(1, row_bytes // word.itemsize + 1, dtype=np.uint64))
    rows = max(1, _BYTES_AT_ONCE // max(row_bytes, 1))
    for start in range(0, len(array) if row_bytes else 0, rows):
        part = np.ascontiguousarray(array[start : start + rows])
        hashes[start : start + rows] = part.reshape(len(part), -1).view(word) @ factors
    return hashes


def _hash_scattered(rows: int, owners: Any, places: Any, values: Any) -> Any:
    hashes = np.zeros(rows, np.uint64)
    np.add.at(hashes, owners, _mix(_mix(_hash_dense(places)) + _hash_dense(values)))
    return hashes


def _hash_column(column: Any) -> Any:
    if hasattr(column, "tocoo"):  # SciPy's sparse matrices
        matrix = column.tocoo()
        return _hash_scattered(matrix.shape[0], matrix.row, matrix.col, matrix.data)
    if isinstance(column, tf.RaggedTensor):
        column = column.to_sparse()
    if isinstance(column, tf.SparseTensor):
        indices, values = column.indices.numpy(), column.values.numpy()
        return _hash_scattered(column.shape[0], indices[:, 0], indices[:, 1:], values)
    if hasattr(column, "columns") and len(set(column.dtypes)) > 1:
        return hash_rows([series for _, series in column.items()])
    return _hash_dense(np.asarray(column))


def count_rows(column: Any) -> int:
    return int(column.shape[0]) if hasattr(column, "shape") else len(column)


def hash_rows(table: list[Any]) -> Any:
    """One uint64 for each row."""
    hashes = np.zeros(count_rows(table[0]) if table else 0, np.uint64)
    for column in table:
        hashes = _mix(hashes + np.uint64(1)) ^ _mix(_hash_column(column))
    return hashes


def file_names(column: Any) -> list[Path] | None:
    """The paths, if this is a column of the names of local files."""
    is_strings = getattr(column, "dtype", None) in (tf.string, object) or isinstance(column, list)
    if not is_strings and getattr(getattr(column, "dtype", None), "kind", "") not in ("S", "U"):
        return None
    if isinstance(column, (tf.SparseTensor, tf.RaggedTensor)) or not count_rows(column):
        return None
    names = np.asarray(column, object).reshape(-1)
    try:
        first = Path(tf.compat.as_str_any(names[0]))
        return [Path(tf.compat.as_str_any(name)) for name in names] if first.is_file() else None
    except (OSError, ValueError):
        return None


def hash_files(paths: list[Path], one_in: int) -> Any:
    """Of the sizes and starts of about one file in `one_in`, chosen by their names alone. So the
    same files are known in another folder, and other files are known under the same path."""
    chosen = hash_bytes(path.name.encode(errors="replace") for path in paths) % np.uint64(one_in)

    def describe(path: Path) -> bytes:
        try:
            with path.open("rb") as file:
                start = file.read(_BYTES_OF_A_FILE)
            return b"%d " % path.stat().st_size + start
        except OSError:
            return path.name.encode(errors="replace")

    return hash_bytes(describe(path) for path, lot in zip(paths, chosen) if lot == 0)


def files_to_one(count: int) -> int:
    """The `one_in` for `hash_files`, where a rank has up to `count` files."""
    return count // _FILES_READ + 1


def numbers_of(table: list[Any], rows: Any, most: int) -> Any:
    """Some rows as a matrix of floats, with up to `most` of each column's numbers. Columns that are
    not dense numbers are left out."""
    parts = [np.zeros((len(rows), 0), np.float32)]
    for column in table:
        if isinstance(column, (tf.SparseTensor, tf.RaggedTensor)) or hasattr(column, "tocoo"):
            continue
        if hasattr(column, "select_dtypes"):
            column = column.select_dtypes("number")
        array = np.asarray(column)
        if array.dtype.kind in "biuf":
            width = array.size // len(array)
            places = np.unravel_index(
                np.linspace(0, width - 1, min(most, width)).astype(int), array.shape[1:] or (1,)
            )
            array = array if array.ndim > 1 else array[:, None]
            parts.append(array[(rows[:, None], *places)].astype(np.float32))
    return np.nan_to_num(np.concatenate(parts, 1), posinf=0, neginf=0)
