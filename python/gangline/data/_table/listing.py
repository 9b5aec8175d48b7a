"""The files of a table that is only a folder, and the columns that their folders give."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from gangline import fs
from gangline._core.errors import DataError
from gangline.data._table.format import for_each
from gangline.data._table.part import Part

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_MOST_KEYS = 64
_MARKERS = "_delta_log", "metadata", ".hoodie", "_spark_metadata"
# How the values of a key must all be written to have that type. An id such as 007 stays text.
_KEY_TYPES = [
    (r"0|-?[1-9]\d*", pa.int64()),
    (r"-?(0|[1-9]\d{0,14})(\.\d+(E-?\d+)?|(\.\d+)?e[-+]\d+)?", pa.float64()),
    (r"true|false", pa.bool_()),
    (r"\d{4}-\d\d-\d\d", pa.date32()),
]


def _folders_above(path: str) -> Iterator[str]:
    """But for a file system's root."""
    start = re.match(r"(\w+:(//[^/]*)?)?", path)
    assert start
    root = start.end() + (not start[2] or path.lower().startswith(("hdfs", "webhdfs", "file")))
    while len(path := path.rpartition("/")[0]) >= max(root, 1):
        yield path


def _names_in(folder: str) -> list[str]:
    try:
        return fs.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _has(folder: str, name: str) -> bool:
    try:
        return fs.exists(f"{folder}/{name}")
    except PermissionError:  # the user's rights may end below that folder
        return False


def _find_markers(folder: str) -> set[str]:
    """One listing does for a partition, of which there are many. Another folder may be huge."""
    if "=" in folder.rpartition("/")[2]:
        return set(_MARKERS).intersection(_names_in(folder))
    return {name for name in _MARKERS if _has(folder, name)}


def _refuse_other_tables(folder: str, markers: set[str]) -> None:
    """Their folders also have the files of old versions, and of writes that failed."""
    if "_delta_log" in markers:
        raise DataError(
            f"{folder} is a Delta table, whose log says which of its files count; give "
            "gangline.data.parquet that folder, and no other path"
        )
    described = _names_in(f"{folder}/metadata") if "metadata" in markers else []
    is_iceberg = any(".metadata.json" in name for name in described)
    if is_iceberg or ".hoodie" in markers:
        raise DataError(
            f"{folder} is {'an Iceberg' if is_iceberg else 'a Hudi'} table, which Gangline does "
            "not read; have Spark write it as Parquet or Delta"
        )


def _list_committed(folder: str) -> set[str]:
    """The names of the files that a streaming query has finished, by its log."""
    names: set[str] = set()
    for name in fs.listdir(f"{folder}/_spark_metadata"):
        if re.fullmatch(r"\d+(\.compact)?", name):
            with fs.open(f"{folder}/_spark_metadata/{name}") as log:
                paths = [json.loads(line)["path"] for line in log if line.startswith("{")]
            names.update(unquote(path.rpartition("/")[2]) for path in paths)
    return names


def _find_files(paths: Sequence[str]) -> list[fs.Entry]:
    found = (entry for path in paths for entry in fs.list_entries("gang_fs_find_files", path))
    files = [entry for entry in found if entry.size]
    parents = dict.fromkeys(entry.path.rpartition("/")[0] + "/" for entry in files)
    folders = list(dict.fromkeys(one for parent in parents for one in _folders_above(parent)))
    for folder, markers in zip(folders, for_each(_find_markers, folders)):
        _refuse_other_tables(folder, markers)
        if "_spark_metadata" in markers:
            committed, inside = _list_committed(folder), folder + "/"
            files = [
                one
                for one in files
                if not one.path.startswith(inside) or one.path.rpartition("/")[2] in committed
            ]
    return files


def _read_keys(files: Sequence[fs.Entry], first_path: str) -> list[dict[str, str | None]]:
    """Only the folders below the named one count, as for CSV."""
    common = os.path.commonprefix([first_path + "/", *(one.path for one in files)])  # noqa: RUF071
    root = common.rfind("/") + 1
    found = []
    for entry in files:
        pairs = (folder.partition("=") for folder in entry.path[root:].split("/")[:-1])
        values = {unquote(key): unquote(value) for key, sign, value in pairs if key and sign}
        found.append({key: None if one == _NO_VALUE else one for key, one in values.items()})
    return found


def _to_typed(values: list[str | None]) -> Any:
    texts = pa.array(values, pa.string())
    for pattern, kind in _KEY_TYPES:
        if all(re.fullmatch(pattern, value) for value in set(values) if value is not None):
            with contextlib.suppress(pa.ArrowInvalid):
                if len((typed := texts.cast(kind)).unique()) == len(texts.unique()):
                    return typed
    return texts


def list_parts(paths: Sequence[str]) -> list[Part]:
    files = _find_files(paths)
    written = _read_keys(files, paths[0])
    keys = list(dict.fromkeys(key for one in written for key in one))
    if len(keys) > _MOST_KEYS:
        raise DataError(f"{paths[0]}: key=value folders give at most {_MOST_KEYS} columns")
    typed = {key: _to_typed([one.get(key) for one in written]) for key in keys}
    return [Part(entry, {key: typed[key][i] for key in keys}) for i, entry in enumerate(files)]
