"""Reading tables, lines and TFRecord files in typed batches.

A path is a file, a folder, a pattern, or a list of those: local, on HDFS or on an object store.
Compression is known by its content.
Every reader takes these options:

- `batch_size`: by default 65,536 rows, or 1,024 of TFRecord, and no more than fit in 32 MiB.
- `shard=(index, count)`: which part to read. In a job, the default is this rank's, and every rank
  must name the same files. If each names its own, give `shard=(0, 1)`.
- `shuffle=True`, `seed=`: a new order for each pass, which the seed repeats.
- `equal_batches=True`: every shard gives the same number of batches, and no record is dropped.
  In a job, every rank must make the reader.
- `threads`: how many to read with.

`csv`, `lines` and `tfrecord` also take these:

- `skip_bad_rows=True`: skip and count them, where they would be errors.
- `split="scan"`: find the shards from each file's start, where a guess has proved wrong.
- `record_limit` and `buffer_size`, both in bytes.
"""

from __future__ import annotations

import ctypes
import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any

from gangline._core import constants, native
from gangline.data import _options
from gangline.data._binding import Dataset, Ragged, Request
from gangline.data._reader import Reader, count_records, warn

__all__ = [
    "Ragged",
    "Reader",
    "arrow",
    "count",
    "csv",
    "json_lines",
    "lines",
    "orc",
    "parquet",
    "tfrecord",
]

_LAYOUT = tuple(inspect.signature(_options.layout).parameters)
_TABLE_FORMATS = ("parquet", "orc", "arrow", "json_lines")
_BATCH_ROWS, _BATCH_RECORDS, _BATCH_BYTES = 65536, 1024, 32 << 20


def _request(
    kind: str,
    path: Any,
    shard: Any,
    batch_size: int | None = 1,
    *,
    shuffle: bool = False,
    seed: int | None = None,
    skip_bad_rows: bool = False,
    split: str = "guess",
    record_limit: int | None = None,
    buffer_size: int | None = None,
    threads: int | None = None,
    **unknown: Any,
) -> Request:
    if unknown:
        raise TypeError(f"there is no option {next(iter(unknown))!r}; see help(gangline.data)")
    if seed is not None and not shuffle:
        raise ValueError("seed goes with shuffle=True")
    if not isinstance(shuffle, bool):
        raise TypeError(f"shuffle is {shuffle!r}; give shuffle=True, and a number as seed")
    sizes = {"record_limit": record_limit, "buffer_size": buffer_size, "threads": threads}
    if batch_size is None:
        batch_size = _BATCH_RECORDS if kind == "tfrecord" else _BATCH_ROWS
        sizes["batch_bytes"] = _BATCH_BYTES
    return {
        "format": _options.choose("format", kind, constants.DATA_FORMATS),
        "paths": _options.paths(path),
        "shard": _options.shard(shard),
        "batch_size": _options.whole("batch_size", batch_size, 1),
        "shuffle": shuffle,
        "seed": _options.whole("seed", seed or 0, 0),
        "skip_bad_rows": bool(skip_bad_rows),
        "split_by_scan": _options.choose("split", split, {"guess": False, "scan": True}),
        **{key: _options.whole(key, size, 1) for key, size in sizes.items() if size is not None},
    }


def _check_is_list(name: str, listed: Any) -> None:
    if isinstance(listed, str) or (listed is not None and len(listed) == 0):
        raise TypeError(f"{name} is {listed!r}; it takes a list of one or more")


def _table_request(
    kind: str,
    path: Any,
    shard: Any,
    batch_size: int | None = 1,
    *,
    columns: Any = None,
    types: Any = None,
    fill: Any = None,
    version: int | None = None,
    **options: Any,
) -> Request:
    _check_is_list("columns", columns)
    for name in options.keys() & {"skip_bad_rows", "split", "record_limit", "buffer_size"}:
        raise TypeError(f"{name} goes with csv, lines and tfrecord, and not with {kind}")
    request = _request("detect", path, shard, batch_size, **options)
    if not request["paths"]:
        raise ValueError("there is no path to read")
    return {**request, "table": _options.table(kind, columns, types, fill, version)}


def _count_table(kind: str, path: Any, shard: Any, **options: Any) -> tuple[int, int]:
    """Its rows, and the bytes of its files."""
    from gangline.data._table.stream import open_table

    request = _table_request(kind, path, shard, **options)
    table = open_table(request)
    rows = table.count((request["shard"]["index"], request["shard"]["count"]))
    return rows, sum(part.entry.size for part in table.parts)


def _detect_table_format(paths: Sequence[str]) -> str | None:
    found = ctypes.c_char_p()
    for path in paths[:1]:
        native.call("gang_table_format_detect", os.fsencode(path), ctypes.byref(found))
    return found.value.decode() if found.value else None


def count(
    path: Any,
    *,
    format: str = "detect",
    shard: tuple[int, int] = (0, 1),
    encoding: str | None = None,
    progress: bool | None = None,
    **options: Any,
) -> int:
    """The number of lines, TFRecord records, or rows of Parquet, Delta, ORC or Arrow; in a job too,
    of all.

    With `format="json_lines"` it leaves out blank lines. With `format="csv"` it counts a table's
    rows, less its header, comments and blank rows, and takes `csv`'s options for how the table is
    written.

    A long count shows a progress bar in a terminal or a notebook, unless `progress` says otherwise.
    """
    layout = {key: options.pop(key) for key in _LAYOUT if key in options}
    if layout and str(format).lower() != "csv":
        raise TypeError(f'{next(iter(layout))} goes with format="csv"')
    path, kind = _options.paths(path), str(format).lower()
    _options.choose("format", kind, dict.fromkeys([*constants.DATA_FORMATS, *_TABLE_FORMATS], 0))
    kind = (kind == "detect" and _detect_table_format(path)) or kind
    if kind in _TABLE_FORMATS:
        return _count_table(kind, path, shard, **options)[0]
    request = {
        **_request(format, path, shard, **options),
        **_options.layout(**layout),
        "encoding": _options.encoding(encoding),
        "only_counts": True,
    }
    dataset = Dataset(request)
    for line in dataset.warnings.splitlines():
        warn(line)
    return count_records(dataset, request, progress)


def lines(
    path: Any,
    batch_size: int | None = None,
    shard: tuple[int, int] | None = None,
    *,
    encoding: str | None = None,
    equal_batches: bool = False,
    **options: Any,
) -> Reader:
    """Batches of lines, without their endings, as arrays of str; of bytes if that is `encoding`."""
    request = _request("lines", path, shard, batch_size, **options)
    return Reader({**request, "encoding": _options.encoding(encoding)}, None, equal_batches)


def csv(
    path: Any,
    batch_size: int | None = None,
    shard: tuple[int, int] | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    types: Any = None,
    fill: Mapping[Any, Any] | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: Any = (),
    quote: str | None = '"',
    escape: str | None = "detect",
    comment: str | None = "detect",
    skip_lines: int = 0,
    skip_empty_rows: bool | None = None,
    encoding: str | None = None,
    equal_batches: bool = False,
    **options: Any,
) -> Reader:
    """Batches of a table's rows, as {column's name: array}. What is not given is detected.

    `columns` selects, by name or position. `types` is one type for all, a list by position, or a
    dict; `fill` gives the values of cells that have none. `names` replaces the header's names;
    with no header they are "column_0" and so on. `missing` lists more ways to write that a cell
    has no value, and `escape` is what stands before a quote inside quotes. Folders named
    key=value give columns too.

    Making the reader reads up to 256 MiB of the files, to find the types.
    """
    _check_is_list("columns", columns)
    _check_is_list("names", names)
    request = {
        **_request("csv", path, shard, batch_size, **options),
        **_options.column_types(types, fill),
        "columns": [] if columns is None else list(map(_options.column, columns)),
        "names": [] if names is None else list(map(str, names)),
        **_options.layout(
            header=header,
            separator=separator,
            decimal=decimal,
            thousands=thousands,
            missing=missing,
            quote=quote,
            escape=escape,
            comment=comment,
            skip_lines=skip_lines,
            skip_empty_rows=skip_empty_rows,
        ),
        "encoding": _options.encoding(encoding),
    }
    return Reader(request, (), equal_batches)


def tfrecord(
    path: Any,
    features: Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    shard: tuple[int, int] | None = None,
    *,
    equal_batches: bool = False,
    **options: Any,
) -> Reader:
    """Batches of `tf.train.Example`s as {feature's name: array}, with their checksums verified.

    A feature is a `tf.io.FixedLenFeature`, `FixedLenSequenceFeature`, `VarLenFeature` or
    `RaggedFeature`; or, with no need of TensorFlow, a type, (type, shape) or (type, shape,
    default), where a shape of None is ragged. It may name a feature list of a `SequenceExample`.
    With no `features`, a batch is an array of whole records.
    """
    if features is not None and not (isinstance(features, Mapping) and features):
        raise TypeError(f"features is {features!r}; it takes a dict of one or more, by name")
    described = [_options.feature(name, spec) for name, spec in (features or {}).items()]
    request = _request("tfrecord", path, shard, batch_size, **options)
    request["columns"] = [column for column, _ in described]
    return Reader(request, [shape for _, shape in described] or None, equal_batches)


def parquet(
    path: Any,
    batch_size: int | None = None,
    columns: Sequence[str | int] | None = None,
    *,
    shard: tuple[int, int] | None = None,
    types: Any = None,
    fill: Mapping[Any, Any] | None = None,
    version: int | None = None,
    equal_batches: bool = False,
    **options: Any,
) -> Reader:
    """Batches of the rows of Parquet files or of a Delta table, as {column's name: array}.

    `columns` selects, by name or position, and only those are fetched. A struct gives columns such
    as "address.city". `types` is one type for all, or a dict, where (type, shape) makes a column of
    lists dense. `fill` gives the values of nulls, which are otherwise NaN, "" or an error.
    `version` is that of a Delta table; by default the latest. Folders named key=value give columns.
    """
    given = {"columns": columns, "types": types, "fill": fill, "version": version, **options}
    return Reader(_table_request("parquet", path, shard, batch_size, **given), (), equal_batches)


def orc(
    path: Any,
    batch_size: int | None = None,
    columns: Sequence[str | int] | None = None,
    *,
    shard: tuple[int, int] | None = None,
    equal_batches: bool = False,
    **options: Any,
) -> Reader:
    """As `parquet`, for ORC files."""
    request = _table_request("orc", path, shard, batch_size, columns=columns, **options)
    return Reader(request, (), equal_batches)


def arrow(
    path: Any,
    batch_size: int | None = None,
    columns: Sequence[str | int] | None = None,
    *,
    shard: tuple[int, int] | None = None,
    equal_batches: bool = False,
    **options: Any,
) -> Reader:
    """As `parquet`, for Arrow IPC files or streams, and Feather."""
    request = _table_request("arrow", path, shard, batch_size, columns=columns, **options)
    return Reader(request, (), equal_batches)


def json_lines(
    path: Any,
    batch_size: int | None = None,
    columns: Sequence[str | int] | None = None,
    *,
    shard: tuple[int, int] | None = None,
    equal_batches: bool = False,
    **options: Any,
) -> Reader:
    """As `parquet`, for files with a JSON object on each line."""
    request = _table_request("json_lines", path, shard, batch_size, columns=columns, **options)
    return Reader(request, (), equal_batches)
