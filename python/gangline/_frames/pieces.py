"""Staged rows, and reading them in a trial or a rank."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import socket
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gangline import fs
from gangline._core import payload
from gangline._core.errors import Error
from gangline._frames.columns import Columns
from gangline._frames.keys import Key

_MODULUS = 2**64
_BASE = 0x9E3779B97F4A7C15
_BATCH_SIZE = 32  # Keras's own default


class Digest(NamedTuple):
    """Of some rows. It does not depend on how they were cut into batches and partitions."""

    rows: int = 0
    content: int = 0  # the sum of their hashes, which any order gives
    order: int = 0  # the same, with each multiplied by a power for its place

    @staticmethod
    def of(hashes: Any) -> Digest:
        unsigned = hashes.view(np.uint64)
        powers = np.full(len(unsigned), _BASE, np.uint64).cumprod()
        return Digest(len(unsigned), int(unsigned.sum()), int((unsigned * powers).sum()))

    def followed_by(self, other: Digest) -> Digest:
        order = self.order + pow(_BASE, self.rows, _MODULUS) * other.order
        content = self.content + other.content
        return Digest(self.rows + other.rows, content % _MODULUS, order % _MODULUS)


class Piece(NamedTuple):
    """The rows that one key has in one Parquet file."""

    key: Key
    source: str | bytes  # the file's path, or its content
    row_groups: range
    size: int  # in memory
    digest: Digest


@contextlib.contextmanager
def _reaching_store() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise payload.Unreadable(
            f"{socket.gethostname()} cannot see the rows that were staged in the store: {error}; "
            "store= takes HDFS, an object store, or a folder that all hosts have mounted"
        ) from None


def _read_piece(piece: Piece) -> Any:
    source = piece.source
    with (
        _reaching_store(),
        io.BytesIO(source) if isinstance(source, bytes) else fs.open(source, "rb") as file,
    ):
        return pq.ParquetFile(file, pre_buffer=False).read_row_groups(
            piece.row_groups, use_threads=False
        )


def read_frame(pieces: Sequence[Piece], columns: Columns, name: str = "the DataFrame") -> Any:
    if not pieces:
        return pd.DataFrame(columns=columns.names)
    size, memory = (
        sum(one.size for one in pieces),
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    )
    if size > memory:
        raise Error(
            f"{name} has {sum(one.digest.rows for one in pieces):,} rows ({size >> 20:,} MiB), and "
            f"{socket.gethostname()} has {memory >> 20:,} MiB; select fewer columns or rows"
        )
    return columns.to_pandas(pa.concat_tables(map(_read_piece, pieces)))


def read_shared_frame(pieces: Sequence[Piece], columns: Columns) -> Any:
    """The trials of one executor share a copy."""
    name = "-".join(str(pieces[0].source).split("/")[-2:])
    return payload.share(name, functools.partial(read_frame, pieces, columns))


@functools.cache
def _folder_for_copies() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _as_path(number: int, source: str | bytes) -> str:
    if isinstance(source, str):
        return source
    copy = Path(_folder_for_copies().name, f"part-{number:07}.parquet")
    copy.write_bytes(source)
    return str(copy)


def open_reader(sources: Sequence[str | bytes]) -> Any:
    """Of this rank's share."""
    from gangline import data

    with _reaching_store():
        return data.parquet(list(map(_as_path, range(len(sources)), sources)), _BATCH_SIZE)


def warm_up() -> None:
    """Set up in a slot's warm parent what each trial's first read would. It starts no thread."""
    file = io.BytesIO()
    pq.write_table(pa.table({"number": [0.0], "text": [""]}), file)
    piece = Piece((), file.getvalue(), range(1), 0, Digest())
    read_frame([piece], Columns(["number", "text"], "UTC", {}))
    fs.exists(os.devnull)
