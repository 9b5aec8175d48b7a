"""What a format provides, and how those whose files count their rows are divided."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from gangline.data._table.part import Part, decoding

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

Path = tuple[str, ...]  # of a column: its name, and those of the struct's fields below it
Shard = tuple[int, int]

CHUNK = 4 << 20
_FIRST_ROWS, _MOST_UNEVEN_ROWS, _MOST_ROWS = 16, 2048, 1 << 17
_FILES_AT_ONCE = 8


def submit(
    pool: ThreadPoolExecutor, function: Callable[..., _Result], *given: Any
) -> Future[_Result]:
    """Pools take no work once the main thread has returned, though another may still train."""
    try:
        return pool.submit(function, *given)
    except RuntimeError:
        done: Future[_Result] = Future()
        done.set_result(function(*given))
        return done


def for_each(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Several at a time, since each may wait for a server."""
    pool = ThreadPoolExecutor(_FILES_AT_ONCE)
    try:
        return [future.result() for future in [submit(pool, function, one) for one in items]]
    finally:
        pool.shutdown(cancel_futures=True)


def without_columns(rows: int) -> Any:
    return pa.record_batch([pa.nulls(rows)], ["\0"])


def _measure(array: Any) -> tuple[int, int, bool]:
    """Its bytes without its dictionaries; those that they will add; and whether its rows vary."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        size = array.indices.nbytes
        if pa.types.is_primitive(kind.value_type) or not len(array.dictionary):
            return size, 0, False
        if "string" not in str(kind.value_type) and "binary" not in str(kind.value_type):
            return size, len(array) * array.dictionary.nbytes // len(array.dictionary), False
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return size, pc.sum(lengths, min_count=0).as_py(), False
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return array.nbytes, 0, False
    if "dictionary<" not in str(kind) or not hasattr(array, "flatten") or pa.types.is_map(kind):
        return array.nbytes, 0, True
    inner = array.flatten() if pa.types.is_struct(kind) else [array.flatten()]
    sizes, added, _ = zip(*map(_measure, inner))
    return sum(sizes), sum(added), True


class ChunkSizer:
    """How many rows to decode at once, and how many of those make a chunk.

    Nothing tells the size of a row before it is decoded. So the batches start small and grow as far
    as fits; and where the next rows may be far larger, they stay at a number that would do no harm.
    """

    def __init__(self, least_row_bytes: int, is_exact: bool) -> None:
        self._most = min(max(CHUNK // least_row_bytes, 1), _MOST_ROWS)
        self._is_exact = is_exact
        self.rows = self.chunk_rows = self._most if is_exact else min(_FIRST_ROWS, self._most)

    def note(self, batch: Any) -> None:
        if self._is_exact or not batch.num_rows or not batch.num_columns:
            return
        sizes, added, varies = zip(*map(_measure, batch.columns))

        def fitting(size: int, most: int) -> int:
            return min(max(CHUNK * int(batch.num_rows) // max(size, 1), 1), most, self._most)

        most = _MOST_UNEVEN_ROWS if any(varies) else _MOST_ROWS
        self.rows = min(16 * self.rows, fitting(sum(sizes), most))
        self.chunk_rows = fitting(sum(sizes + added), _MOST_UNEVEN_ROWS if any(added) else most)


class Want(NamedTuple):
    """What to decode."""

    paths: Sequence[Path]
    sizer: ChunkSizer
    uses_threads: bool


class Piece(NamedTuple):
    """Of some groups of a file, so many of the rows that are kept, after the first `skip`."""

    part: Part
    groups: range
    skip: int
    rows: int

    @property
    def weight(self) -> int:
        """Every format's pieces have one, by which they take turns in a shuffle."""
        return self.rows


class Format:
    name: str  # for messages

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        schemas: dict[bytes, Any] = {}

        def inspect(part: Part) -> None:
            with decoding(part, self.name):
                self.inspect(part)
            part.schema = part.schema.remove_metadata()
            part.schema = schemas.setdefault(part.schema.serialize().to_pybytes(), part.schema)

        for_each(inspect, parts)

    def inspect(self, part: Part) -> None:
        """Fill in the rest of the part."""
        raise NotImplementedError

    def decode(self, part: Part, groups: range, want: Want) -> Iterator[Any]:
        """Record batches of all rows of those groups, with at least the wanted columns."""
        raise NotImplementedError

    def _groups(self) -> Iterator[tuple[Part, int, int]]:
        """Each has its file, its number, and the count of its rows that are kept."""
        for part in self.parts:
            starts = itertools.accumulate(part.group_rows, initial=0)
            for number, (start, rows) in enumerate(zip(starts, part.group_rows)):
                yield part, number, part.count_kept(start, rows)

    def count(self, shard: Shard) -> int:
        return sum(piece.rows for piece in self.plan(shard, 0))

    def plan(self, shard: Shard, least_rows: int) -> list[Any]:
        """The pieces of a shard. The shards are even to a row, so they may divide a group. Small
        groups are joined until they have `least_rows`."""
        groups = list(self._groups())
        total = sum(rows for _, _, rows in groups)
        begin, end = (total * index // shard[1] for index in (shard[0], shard[0] + 1))
        pieces: list[Piece] = []
        starts = itertools.accumulate((rows for _, _, rows in groups), initial=0)
        for start, (part, number, rows) in zip(starts, groups):
            count = min(start + rows, end) - max(start, begin)
            if count <= 0:
                continue
            last = pieces[-1] if pieces else None
            if last and last.part is part and last.rows < least_rows:
                joined = range(last.groups.start, number + 1)
                pieces[-1] = Piece(part, joined, last.skip, last.rows + count)
            else:
                pieces.append(Piece(part, range(number, number + 1), max(begin - start, 0), count))
        return pieces

    def read(self, piece: Any, want: Want) -> Iterator[Any]:
        """Record batches of a piece's rows."""
        part, groups, skip, left = piece
        position = sum(part.group_rows[: groups.start])
        with decoding(part, self.name):
            for batch in self.decode(part, groups, want):
                want.sizer.note(batch)
                rows = batch.num_rows
                if part.kept is not None:
                    batch = batch.filter(pa.array(part.keeps(position, rows)))
                position += rows
                skipped = min(skip, batch.num_rows)
                batch = batch.slice(skipped, left)
                skip, left = skip - skipped, left - batch.num_rows
                while batch.num_rows:
                    size = min(want.sizer.chunk_rows, batch.num_rows)
                    yield batch.slice(0, size)
                    batch = batch.slice(size)
                if not left:
                    return
            raise OSError("it has fewer rows than it says")
