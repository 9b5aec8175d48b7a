"""One file of a table, and reading its bytes."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gangline import fs
from gangline._core import native
from gangline._core.errors import DataError, Error, StorageError

_MOST_GAP = 64 << 10  # between two ranges that are fetched as one


@dataclasses.dataclass
class Part:
    entry: fs.Entry
    partition: dict[str, Any]  # a scalar of PyArrow's for each key
    kept: Any = None  # for a Delta table, whether each row is; the array may end early

    # These are known once its format has inspected it.
    schema: Any = None
    group_rows: Sequence[int] = ()  # in each row group, stripe or record batch, deleted or not
    group_bytes: int = 0  # about what decoding the largest of those takes, if that is known

    @property
    def path(self) -> str:
        return self.entry.path

    def keeps(self, first: int, count: int) -> Any:
        """Whether each of those rows is kept."""
        known = self.kept.slice(min(first, len(self.kept)), count).to_numpy(zero_copy_only=False)
        return np.pad(known, (0, count - len(known)), constant_values=True)

    def count_kept(self, first: int, count: int) -> int:
        return count if self.kept is None else int(self.keeps(first, count).sum())


@contextlib.contextmanager
def decoding(part: Part, what: str) -> Iterator[None]:
    """PyArrow raises OSError for a damaged file too, but with no errno."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except (OSError, pa.ArrowException) as error:
        if getattr(error, "errno", None):
            raise
        raise DataError(
            f"{part.path} cannot be read as {what}: {' '.join(str(error).split())[:500]}; if it is "
            "cut off or damaged, write it again, or leave out the file or the column"
        ) from None


class RangedFile(io.RawIOBase):
    """It fetches only the bytes that are asked for. It refuses a file that has changed."""

    _handle = None

    def __init__(self, entry: fs.Entry) -> None:
        self._handle, now = fs.open_handle(entry.path)
        if now != entry:
            self.close()
            raise StorageError(
                f"{entry.path} has changed since this reader was made; make a new one"
            )
        self._size, self._position = entry.size, 0
        self._held: list[tuple[int, Any]] = []

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def _fetch(self, offset: int, size: int) -> Any:
        buffer = pa.allocate_buffer(size)
        native.call("gang_fs_read", self._handle, offset, buffer.address, size, offset + size)
        return buffer

    def hold(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Fetch these (start, end), in as few requests as will do, in place of the last ones."""
        joined: list[list[int]] = []
        for start, end in sorted(ranges):
            if joined and start - joined[-1][1] <= _MOST_GAP:
                joined[-1][1] = max(joined[-1][1], end)
            elif 0 <= start < self._size:
                joined.append([start, end])
        self._held = [(one, self._fetch(one, min(end, self._size) - one)) for one, end in joined]

    def read_buffer(self, size: int = -1) -> Any:
        """PyArrow calls this in place of `read`."""
        offset, left = self._position, max(self._size - self._position, 0)
        size = left if size < 0 else min(size, left)
        self._position += size
        for start, buffer in self._held:
            if start <= offset and offset + size <= start + buffer.size:
                return buffer.slice(offset - start, size)
        return self._fetch(offset, size)

    def read(self, size: int = -1) -> bytes:
        return bytes(self.read_buffer(size).to_pybytes())

    def close(self) -> None:
        handle, self._handle = self._handle, None
        self._held = []
        native.library().gang_fs_close(handle)
        super().close()


@contextlib.contextmanager
def open_part(part: Part) -> Iterator[Any]:
    """A local file is read by PyArrow itself, which needs no lock of Python's."""
    with RangedFile(part.entry) as file:
        if "://" in part.path or part.path.lower().startswith(("file:", "hdfs:")):
            yield file
        else:
            with pa.OSFile(os.fsencode(part.path)) as local:
                yield local
