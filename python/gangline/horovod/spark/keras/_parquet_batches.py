"""A rank's batches, from Parquet files in the store. It holds a few row groups at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from gangline import fs

_WINDOW_BYTES = 128 << 20  # how much is shuffled together


class Stretch(NamedTuple):
    """Some rows of one row group."""

    path: str
    group: int
    start: int
    end: int


def list_groups(folder: str) -> list[Stretch]:
    groups = []
    for path in (f"{folder}/{name}" for name in fs.listdir(folder) if name.endswith(".parquet")):
        with fs.open(path, "rb") as file:
            facts = pq.read_metadata(file)
        groups += [
            Stretch(path, number, 0, facts.row_group(number).num_rows)
            for number in range(facts.num_row_groups)
        ]
    return groups


class Rows:
    """The ranks' shares differ by at most one row, and all have the same number of batches."""

    def __init__(
        self, groups: Sequence[Stretch], rank: int, size: int, batch_size: int, keeps_all: bool
    ) -> None:
        total = sum(group.end for group in groups)
        first = total * rank // size
        # With fewer rows than ranks, some are shared.
        last = max(total * (rank + 1) // size, first + 1)
        self.steps = math.ceil(math.ceil(total / size) / batch_size)
        self._count = last - first
        starts = itertools.accumulate((group.end for group in groups), initial=0)
        cut = (
            group._replace(start=max(first - start, 0), end=min(last - start, group.end))
            for group, start in zip(groups, starts)
        )
        self._stretches = [stretch for stretch in cut if stretch.start < stretch.end]
        self._kept: dict[Stretch, list[Any]] = {}
        self._keeps_all = keeps_all

    def _read(self, stretch: Stretch) -> list[Any]:
        """Each column as an array with a row for each row."""
        if stretch in self._kept:
            return self._kept[stretch]
        with fs.open(stretch.path, "rb") as file:
            table = pq.ParquetFile(file).read_row_group(stretch.group, use_threads=False)
        table = table.slice(stretch.start, stretch.end - stretch.start)
        arrays = [
            column.combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(table), -1)
            for column in table.columns
        ]
        if (
            self._keeps_all
            or sum(array.nbytes for array in arrays) * len(self._stretches) < _WINDOW_BYTES
        ):
            self._kept[stretch] = arrays
        return arrays

    def _windows(self, random: Any) -> Iterator[list[Any]]:
        order = random.permutation(len(self._stretches)) if random else range(len(self._stretches))
        parts: list[list[Any]] = []
        for left, number in enumerate(order, 1 - len(order)):
            parts.append(self._read(self._stretches[number]))
            if left == 0 or sum(array.nbytes for part in parts for array in part) >= _WINDOW_BYTES:
                window, parts = [np.concatenate(column) for column in zip(*parts)], []
                rows = random.permutation(len(window[0])) if random else slice(None)
                yield [column[rows] for column in window]

    def batches(self, seed: Any) -> Iterator[list[Any]]:
        """Pass after pass, without end. With no seed they are not shuffled."""
        random = None if seed is None else np.random.default_rng(seed)
        windows = itertools.chain.from_iterable(self._windows(random) for _ in itertools.count())
        ready = next(windows)
        for step in itertools.cycle(range(self.steps)):
            size = max(self._count * (step + 1) // self.steps - self._count * step // self.steps, 1)
            while len(ready[0]) < size:
                ready = [np.concatenate(pair) for pair in zip(ready, next(windows))]
            yield [column[:size] for column in ready]
            ready = [column[size:] for column in ready]
