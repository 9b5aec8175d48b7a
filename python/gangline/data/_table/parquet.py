"""Parquet. A row group is decoded as a stream, so its size does not matter."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gangline.data._table import columns
from gangline.data._table.format import Format, Path, Want, without_columns
from gangline.data._table.part import Part, RangedFile, open_part

_KEPT_FOOTERS = 4 << 20  # in bytes as they are stored; parsed, they take several times that
_FETCHED_WHOLE = 32 << 20  # a piece up to this size is fetched at once, and a larger one in steps
_LEAST_STEP, _MOST_STEP = 16 << 10, 4 << 20  # for each column
_CHECKS = {"page_checksum_verification": True} if int(pa.__version__.split(".")[0]) >= 15 else {}


def _stored_paths(kind: Any, path: Path) -> Iterator[Path]:
    """For each of Parquet's own columns in a type, in their order, the path that needs it."""
    kind = columns.plain_type(kind)
    if pa.types.is_map(kind):
        yield from (path for i in (0, 1) for _ in _stored_paths(kind.field(0).type[i].type, path))
    elif columns.is_vector(kind):
        yield from [path] * kind.num_fields
    elif pa.types.is_struct(kind):
        for field in kind:
            yield from _stored_paths(field.type, (*path, field.name))
    elif columns.is_list(kind):
        yield from _stored_paths(kind.value_type, path)
    else:
        yield path


def _choose_columns(schema: Any, wanted: Sequence[Path]) -> list[int]:
    needed = {path[:length] for path in wanted for length in range(1, len(path) + 1)}
    stored = (path for field in schema for path in _stored_paths(field.type, (field.name,)))
    return [number for number, path in enumerate(stored) if path in needed]


def _ranges(footer: Any, groups: range, chosen: Sequence[int]) -> list[tuple[int, int]]:
    ranges = []
    for chunk in (footer.row_group(group).column(one) for group in groups for one in chosen):
        start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
        ranges.append((start, start + chunk.total_compressed_size))
    return ranges


def _open(file: Any, footer: Any = None, buffer_size: int = 0) -> Any:
    """In nanoseconds, an INT96 would overflow after the year 2262."""
    return pq.ParquetFile(
        file,
        metadata=footer,
        buffer_size=buffer_size,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        **_CHECKS,
    )


class Parquet(Format):
    name = "Parquet"

    def __init__(self, parts: Sequence[Part]) -> None:
        self._footers: dict[str, Any] = {}
        self._footer_bytes = 0
        self._lock = threading.Lock()
        super().__init__(parts)

    def _keep_footer(self, part: Part, footer: Any) -> None:
        with self._lock:
            if part.path in self._footers:
                return
            while self._footer_bytes > _KEPT_FOOTERS:
                self._footer_bytes -= self._footers.pop(next(iter(self._footers))).serialized_size
            self._footers[part.path] = footer
            self._footer_bytes += footer.serialized_size

    def inspect(self, part: Part) -> None:
        with open_part(part) as file:
            opened = _open(file)
        groups = list(map(opened.metadata.row_group, range(opened.num_row_groups)))
        part.schema = opened.schema_arrow
        part.group_rows = [group.num_rows for group in groups]
        part.group_bytes = max((group.total_byte_size for group in groups), default=0)
        self._keep_footer(part, opened.metadata)

    def decode(self, part: Part, groups: range, want: Want) -> Iterator[Any]:
        chosen = _choose_columns(part.schema, want.paths)
        if not chosen:
            yield from (without_columns(part.group_rows[group]) for group in groups)
            return
        with open_part(part) as file:
            footer = self._footers.get(part.path) or _open(file).metadata
            self._keep_footer(part, footer)
            step = min(max(_FETCHED_WHOLE // len(chosen), _LEAST_STEP), _MOST_STEP)
            if not isinstance(file, RangedFile):
                step = min(step, 16 * _LEAST_STEP)
            elif (ranges := _ranges(footer, groups, chosen)) and (
                sum(end - start for start, end in ranges) <= _FETCHED_WHOLE
            ):
                file.hold(ranges)
                step = 0
            reader = _open(file, footer, step).reader
            for batch in reader.iter_batches(want.sizer.rows, groups, chosen, want.uses_threads):
                yield batch
                reader.set_batch_size(want.sizer.rows)
