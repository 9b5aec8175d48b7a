"""Taking an RDD's rows to the workers, for TensorFlowOnSpark's `InputMode.SPARK`.

The driver writes them to a temporary file, which travels with the function. So no shared storage is
needed, and no process holds them all in memory.
"""

from __future__ import annotations

import dataclasses
import itertools
import mmap
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from gangline._core import pickling

_BLOCK_ROWS = 64


@dataclasses.dataclass
class Feed:
    """Row i is in share i % workers, and each share is a series of pickled lists in `data`."""

    data: Any
    shares: list[list[slice]]
    count: int
    epochs: int

    def rows_for(self, worker: int) -> Iterator[Any]:
        """The dealing goes on from one epoch into the next, so workers differ by a row at most."""
        for epoch in range(self.epochs):
            for block in self.shares[(worker - epoch * self.count) % len(self.shares)]:
                yield from pickle.loads(memoryview(self.data)[block])


def deal(rows: Iterable[Any], workers: int, epochs: int) -> Feed:
    feed, rest = Feed(b"", [[] for _ in range(workers)], 0, epochs), iter(rows)
    with tempfile.TemporaryFile() as file:
        while some := list(itertools.islice(rest, _BLOCK_ROWS * workers)):
            feed.count += len(some)
            for worker, share in enumerate(feed.shares):
                start = file.tell()
                file.write(pickling.dumps(some[worker::workers]))
                share.append(slice(start, file.tell()))
        file.flush()
        if feed.count:
            feed.data = pickle.PickleBuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return feed
