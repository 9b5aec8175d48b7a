"""A table: its files and its columns, and a pass over one shard of it as chunks of a few MiB."""

from __future__ import annotations

import hashlib
import importlib
import os
import random
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from gangline._core.errors import DataError
from gangline.data._table import columns, convert, delta, listing
from gangline.data._table.columns import UNKNOWN, Column
from gangline.data._table.format import CHUNK, ChunkSizer, Format, Shard, Want, submit
from gangline.data._table.part import Part, RangedFile

_FORMATS = {"parquet": "Parquet", "orc": "Orc", "arrow": "Ipc", "json_lines": "JsonLines"}

# These decide the order of a shuffled pass, so none depends on the machine.
_LEAST_PIECE = 1 << 20
_MOST_OPEN = 8  # pieces
_DECODING_BUDGET = 128 << 20  # for all that are open
_COLUMN_BYTES = 4 << 20  # what decoding a column may hold: a page, a dictionary and a buffer


def _load_format(kind: str) -> Any:
    module = importlib.import_module(f"{__package__}.{'ipc' if kind == 'arrow' else kind}")
    return getattr(module, _FORMATS[kind])


def _count_threads() -> int:
    granted = os.environ.get("OMP_NUM_THREADS", "") if "GANGLINE_RUN" in os.environ else ""
    return min(len(os.sched_getaffinity(0)), int(granted) if granted.isdigit() else 16) or 1


def _schema_of_keys(part: Part) -> Any:
    return pa.schema((key, value.type) for key, value in part.partition.items())


class Table:
    """It does not change once it is made, so any number of passes may run at once."""

    def __init__(self, paths: Sequence[str], options: Mapping[str, Any]) -> None:
        self.path, self._options = paths[0], options
        self._schema = None  # a Delta table's own
        if options["version"] is None:
            self.parts = listing.list_parts(paths)
        else:
            self.parts, self._schema = delta.read_version(paths[0].rstrip("/"), options["version"])
        self._format: Format = _load_format(options["format"])(self.parts)
        self.columns: list[Column] = []

    def _list_all_columns(self) -> list[Column]:
        if self._schema is not None:
            return columns.list_columns(self._schema, self.path, delta.stored_name)
        distinct = {id(part.schema): part for part in reversed(self.parts)}.values()
        ordered = sorted(distinct, key=lambda part: part.path)
        found = columns.unify(columns.list_columns(part.schema, part.path) for part in ordered)
        stored = {column.path[0].lower() for column in found}
        keys = columns.list_columns(_schema_of_keys(self.parts[0]), self.path) if ordered else []
        return found + [key for key in keys if key.name.lower() not in stored]

    def choose_columns(self) -> None:
        """A count needs none of this."""
        if not self.parts and self._schema is None:
            raise DataError(
                f"{self.path} holds no files, but for any that are empty or start with . or _"
            )
        try:
            self.columns = columns.choose(self._list_all_columns(), self._options)
        except DataError as error:
            raise DataError(f"{self.path}: {error}") from None
        for column in self.columns:
            if UNKNOWN in column.sizes:
                self._measure(column)

    def _measure(self, column: Column) -> None:
        """The size of a vector, or of a list in a list, is that of the first in the table."""
        want = Want([column.path], ChunkSizer(1, False), False)
        for piece in self._format.plan((0, 1), 0):
            for batch in self._format.read(piece, want):
                for depth, size in enumerate(convert.measure(batch, piece.part, column)):
                    if column.sizes[depth] == UNKNOWN:
                        column.sizes[depth] = size
                if UNKNOWN not in column.sizes:
                    return
        column.sizes = [1 if size == UNKNOWN else size for size in column.sizes]

    @property
    def fixed_row_bytes(self) -> int:
        """What a row takes at least."""
        sizes = (
            8
            if one.is_ragged
            else one.width * (8 if one.is_string else np.dtype(one.type).itemsize)
            for one in self.columns
        )
        return max(sum(sizes), 1)

    @property
    def has_fixed_rows(self) -> bool:
        return not any(column.is_ragged or column.is_string for column in self.columns)

    def estimate_row_bytes(self) -> int:
        """From the first rows."""
        pieces = [] if self.has_fixed_rows else self._format.plan((0, 1), 0)
        first = next((one for piece in pieces for one in self._read(piece, False)), None)
        return max(first.nbytes // len(first), 1) if first is not None else self.fixed_row_bytes

    def digest(self) -> str:
        """It leaves out the table's folder, since each rank may have a copy of its own."""
        facts = [
            (part.path.rpartition("/")[2], part.entry.size, [*map(str, part.partition.values())])
            for part in self.parts
        ]
        running = hashlib.blake2b(ascii((facts, self._options["version"])).encode(), digest_size=16)
        for part in self.parts[:1]:
            with RangedFile(part.entry) as file:
                running.update(file.read(4096))
                file.seek(max(part.entry.size - 4096, 0))
                running.update(file.read(4096))
        return running.hexdigest()

    def count(self, shard: Shard) -> int:
        return self._format.count(shard)

    @property
    def stream_schema(self) -> Any:
        return pa.schema((column.name, convert.stream_type(column)) for column in self.columns)

    def _read(self, piece: Any, uses_threads: bool) -> Iterator[Any]:
        sizer, schema = ChunkSizer(self.fixed_row_bytes, self.has_fixed_rows), self.stream_schema
        want = Want([column.path for column in self.columns], sizer, uses_threads)
        for batch in self._format.read(piece, want):
            if batch.num_rows:
                arrays = [convert.convert(batch, piece.part, one) for one in self.columns]
                yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    def _count_open_pieces(self) -> int:
        largest = max((part.group_bytes for part in self.parts), default=0)
        held = min(2 * largest, len(self.columns) * _COLUMN_BYTES) + 3 * min(largest, CHUNK)
        return min(max(_DECODING_BUDGET // max(held, 1), 1), _MOST_OPEN)

    def chunks(self, shard: Shard, seed: str | None, threads: int | None) -> Iterator[Any]:
        """Several pieces are open at once, and each decodes one chunk ahead. With a seed, they are
        taken in a random order, and take turns; so a batch has rows from all over the table."""
        pieces = self._format.plan(shard, _LEAST_PIECE // self.fixed_row_bytes)
        draw = random.Random(seed)
        if seed is not None:
            draw.shuffle(pieces)
        threads = threads or _count_threads()
        width = self._count_open_pieces()
        pool = ThreadPoolExecutor(width if "://" in self.path else min(width, threads))
        waiting = iter(pieces)
        opened: list[tuple[Iterator[Any], Future[Any], int]] = []

        def advance(chunks: Iterator[Any], weight: int) -> tuple[Iterator[Any], Future[Any], int]:
            return chunks, submit(pool, next, chunks, None), weight

        try:
            while True:
                while len(opened) < width and (piece := next(waiting, None)):
                    opened.append(advance(self._read(piece, threads > width), piece.weight))
                if not opened:
                    return
                weights = [weight for _, _, weight in opened]
                turn = 0 if seed is None else draw.choices(range(len(opened)), weights)[0]
                chunks, future, weight = opened[turn]
                if (chunk := future.result()) is None:
                    del opened[turn]
                else:
                    opened[turn] = advance(chunks, weight)
                    yield chunk
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
