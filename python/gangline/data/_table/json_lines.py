"""JSON lines. The reader of lines in C divides and decompresses them, and PyArrow parses them."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gangline._core import constants
from gangline._core.errors import DataError
from gangline.data._binding import Dataset
from gangline.data._table.format import Format, Shard, Want, for_each, without_columns
from gangline.data._table.part import Part, RangedFile

_CHUNK = 2 << 20
_PIECE = 16 << 20
_MOST_SCANNED = 256 << 20  # as stored; of more, the types are found from samples
_SAMPLES = 64
_FILES_FOR_A_SHARD = 8  # from this many, shards take whole files


class Piece(NamedTuple):
    part: Part
    shard: Shard  # of that file

    @property
    def weight(self) -> int:
        return self.part.entry.size // self.shard[1] + 1


def _read_lines(piece: Piece) -> Iterator[Any]:
    """Arrays of binary."""
    index, count = piece.shard
    request = {
        "format": constants.DATA_FORMATS["lines"],
        "paths": [piece.part.path],
        "shard": {"index": index, "count": count},
        "batch_size": _CHUNK,
        "batch_bytes": _CHUNK,
        "threads": 1,
    }
    dataset = Dataset(request)
    RangedFile(piece.part.entry).close()  # the pieces fit together only if it has not changed
    for data, offsets in dataset.read_strings(request):
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        yield pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _count_objects(lines: Any) -> int:
    return int(pc.sum(pc.match_substring(lines, "{"), min_count=0).as_py())


def _explain(part: Part, lines: Any, cause: object) -> DataError:
    for line in filter(bytes.strip, lines.to_pylist()):
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(json.loads(line, parse_constant=int), dict):
                continue
        start = line[:80].decode(errors="replace")
        return DataError(f"{part.path} has a line that is not one JSON object: {start!r}")
    return DataError(
        f"{part.path}: {cause}; each field must have one type, and in a table of over "
        f"{_MOST_SCANNED >> 20} MiB, a rare field must be left out with columns="
    )


def _parse(part: Part, lines: Any, schema: Any = None, others: str = "infer") -> Any:
    _, offsets, data = lines.buffers()
    text = np.insert(np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64)[1:], 10)
    try:
        table = pyarrow.json.read_json(
            pa.py_buffer(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
        )
    except pa.ArrowInvalid as error:
        raise _explain(part, lines, error) from None
    rows = _count_objects(lines)
    if table.num_columns and table.num_rows != rows:
        raise _explain(part, lines, "its lines are not one object each")
    return table if table.num_columns else pa.table(without_columns(rows))


def _has_large_float(array: Any) -> bool:
    if pa.types.is_struct(array.type):
        return any(map(_has_large_float, array.flatten()))
    if pa.types.is_list(array.type):
        return _has_large_float(array.flatten())
    return bool(pa.types.is_floating(array.type) and (pc.max(pc.abs(array)).as_py() or 0) >= 2**53)


def _is_rounded(value: Any, kind: Any) -> bool:
    if isinstance(value, dict):
        return any(_is_rounded(value.get(field.name), field.type) for field in kind)
    if isinstance(value, list):
        return any(_is_rounded(one, kind.value_type) for one in value)
    return isinstance(value, int) and pa.types.is_floating(kind) and float(value) != value


def _refuse_rounding(part: Part, lines: Any, batch: Any) -> None:
    for field, column in zip(batch.schema, batch.columns):
        for line in lines.to_pylist() if _has_large_float(column) else ():
            if line.strip() and _is_rounded(json.loads(line).get(field.name), field.type):
                raise DataError(
                    f'{part.path}: "{field.name}" has an integer that a float would round, and '
                    "no integer type holds all of its values; save them as text, or leave it out "
                    "with columns="
                )


def _as_written(kind: Any) -> Any:
    """PyArrow takes some texts for timestamps."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_as_written(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_as_written(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _infer(part: Part, lines: Any) -> Any:
    """PyArrow would round an integer that needs all of 64 bits."""
    table, fields = _parse(part, lines), []
    for field, column in zip(table.schema, table.columns):
        if pa.types.is_floating(field.type) and pc.max(column).as_py() >= 2**63:
            with contextlib.suppress(DataError):
                _parse(part, lines, pa.schema([field.with_type(pa.uint64())]), "ignore")
                field = field.with_type(pa.uint64())
        fields += [field.with_type(_as_written(field.type))] * (field.name != "\0")
    return pa.schema(fields)


def _unify(schema: Any, other: Any, part: Part) -> Any:
    large = {one.name for both in (schema, other) for one in both if one.type == pa.uint64()}
    both = [
        pa.schema(
            one.with_type(pa.uint64()) if one.name in large and one.type == pa.int64() else one
            for one in fields
        )
        for fields in (schema, other)
    ]
    try:
        return pa.unify_schemas(both, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"{part.path} conflicts with earlier rows: {error}") from None


def _count_pieces(part: Part, shards: int) -> int:
    """For each shard. Only a plain file can be read from its middle."""
    if part.entry.size <= _PIECE * shards:
        return 1
    with RangedFile(part.entry) as file:
        is_plain = file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b'{"')
    return -(-part.entry.size // (_PIECE * shards)) if is_plain else 1


class JsonLines(Format):
    name = "JSON lines"

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._is_sampled = sum(part.entry.size for part in parts) > _MOST_SCANNED
        pieces = self.plan((0, 1), 0)
        if self._is_sampled:
            spread = np.unique(np.linspace(0, len(pieces) - 1, _SAMPLES).astype(int))
            pieces = [pieces[number] for number in spread]
        self._schema = pa.schema([])
        for piece, schema in zip(pieces, for_each(self._scan, pieces)):
            self._schema = _unify(self._schema, schema, piece.part)
        for part in parts:
            part.schema, part.group_bytes = self._schema, 4 * _CHUNK

    def _scan(self, piece: Piece) -> Any:
        schema = pa.schema([])
        for lines in itertools.islice(_read_lines(piece), 1 if self._is_sampled else None):
            schema = _unify(schema, _infer(piece.part, lines), piece.part)
        return schema

    def plan(self, shard: Shard, least_rows: int) -> list[Any]:
        (index, count), parts = shard, self.parts
        if len(parts) >= _FILES_FOR_A_SHARD * count:
            starts = list(itertools.accumulate((part.entry.size for part in parts), initial=0))
            owners = (start * count // starts[-1] for start in starts)
            parts, index, count = [p for p, one in zip(parts, owners) if one == index], 0, 1
        cut = ((part, _count_pieces(part, count)) for part in parts)
        return [
            Piece(part, (index * many + one, count * many))
            for part, many in cut
            for one in range(many)
        ]

    def count(self, shard: Shard) -> int:
        pieces = self.plan(shard, 0)
        return sum(for_each(lambda piece: sum(map(_count_objects, _read_lines(piece))), pieces))

    def read(self, piece: Any, want: Want) -> Iterator[Any]:
        names = {path[0] for path in want.paths}
        schema = pa.schema([field for field in self._schema if field.name in names])
        others = "error" if len(schema) == len(self._schema) else "ignore"
        for lines in _read_lines(piece):
            for batch in _parse(piece.part, lines, schema, others).to_batches():
                _refuse_rounding(piece.part, lines, batch)
                yield batch
