"""`balance=True`: faster ranks take more rows of the same combined batch.

Each rank fetches its batch as it always does, and rows then move between the ranks, in order. So
nothing that reads, divides or resumes the data has to know.
"""

from __future__ import annotations

import contextlib
import time
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gangline._core import collectives, constants, task
from gangline.keras import _batches, _members
from gangline.keras._rank0_warning import notice
from gangline.tensorflow import _ops

_REVIEW_SECONDS, _LEAST_REVIEWED_STEPS = 0.5, 3
_MEMORY = 0.5  # how much the earlier speeds count at a review
_LEAST_GAIN = 0.03  # for which the portions change, since a new size may need a new trace
# Of an even portion. The first keeps rows for a BatchNormalization, and the second bounds memory.
_SMALLEST, _LARGEST = 0.25, 2.0


def portions_for(speeds: Any) -> Any:
    """In proportion to the speeds, as far as the bounds allow. They add up to 1."""
    portions, even = speeds / speeds.sum(), 1 / len(speeds)
    for _ in range(32):
        portions = np.clip(portions / portions.sum(), _SMALLEST * even, _LARGEST * even)
    return portions / portions.sum()


def cuts_for(portions: Any, rows: int) -> Any:
    """Where each rank's rows begin, and the last one's end. Each has at least one."""
    ranks = np.arange(len(portions) + 1)
    spare = np.maximum(portions * rows - 1, 1e-9)
    return ranks + np.rint(np.cumsum([0, *spare]) / spare.sum() * (rows - ranks[-1])).astype(int)


def _describe(leaves: list[Any], rows: int, axis: int) -> int:
    """A number that is equal where rows can move between batches; or -1 if they cannot at all."""
    for leaf in leaves:
        is_numbers = leaf.dtype.is_floating or leaf.dtype.is_integer or leaf.dtype.is_bool
        if not (isinstance(leaf, tf.Tensor) and is_numbers and leaf.shape[axis:][:1] == [rows]):
            return -1
    kinds = [(leaf.dtype.name, tuple(leaf.shape[axis + 1 :])) for leaf in leaves]
    return zlib.crc32(repr(kinds).encode())


def _swap(leaf: Any, axis: int) -> Any:
    return tf.experimental.numpy.swapaxes(leaf, 0, axis) if axis else leaf


def _seconds_held_up() -> float:
    gauges = constants.GAUGE_WAITING_TIME, constants.GAUGE_MOVING_TIME
    return sum(map(task.read_gauge, gauges)) / 1e9


class Balancer:
    """Every member makes the same calls of it. A new one is needed when the members change."""

    def __init__(self) -> None:
        self._speeds: Any = None  # in rows a second, by member
        self._portions: Any = None  # or None, while they are even
        self._is_settled = False  # the sizes have had a step, which may have had to be traced
        self._due = _LEAST_REVIEWED_STEPS
        self._steps, self._rows, self._busy, self._seconds = 0, 0, 0.0, 0.0  # since the last review

    def shift(self, batch: Any, counts: list[int], axis: int = 0) -> tuple[Any, list[int]]:
        """The batch and the counts once the rows, which are on that axis, have moved."""
        if self._steps >= self._due:
            self._review()
        if self._portions is None or not all(counts):
            return batch, counts
        index, leaves = _members.index(), _batches.leaves(batch)
        old, new = np.cumsum([0, *counts]), cuts_for(self._portions, sum(counts))
        if (old == new).all():
            return batch, counts
        kinds = collectives.allgather(_describe(leaves, counts[index], axis))
        if kinds.min() < 0 or (kinds != kinds[0]).any():
            notice(
                "balance=True leaves a step as it is if its batches have strings, or sparse or "
                "ragged tensors, or shapes that differ between the ranks"
            )
            return batch, counts
        splits = np.diff(np.clip(new, old[index], old[index + 1]))
        waiters = [
            _ops.submit_one(constants.ALLTOALL, _swap(leaf, axis), "", splits=splits)
            for leaf in leaves
        ]
        moved = [_swap(waiter(), axis) for waiter in waiters]
        return _batches.pack(batch, moved), np.diff(new).tolist()

    @contextlib.contextmanager
    def timing(self, counts: list[int], steps: int) -> Iterator[None]:
        """For the steps themselves. Their time in the collectives is not this rank's doing."""
        began, held_up = time.monotonic(), _seconds_held_up()
        yield
        if self._is_settled and all(counts):
            seconds = time.monotonic() - began
            self._seconds += seconds
            self._busy += seconds - (_seconds_held_up() - held_up)
            self._rows += counts[_members.index()] * steps
            self._steps += steps
        self._is_settled = True

    def _review(self) -> None:
        own = self._rows / max(self._busy, self._seconds / 20), self._seconds / self._steps
        speeds, step_seconds = collectives.allgather(np.array([own])).T
        self._steps, self._rows, self._busy, self._seconds = 0, 0, 0.0, 0.0
        self._due = max(int(_REVIEW_SECONDS / step_seconds.max()), _LEAST_REVIEWED_STEPS)
        if self._speeds is not None:
            speeds = _MEMORY * self._speeds + (1 - _MEMORY) * speeds
        self._speeds, better = speeds, portions_for(speeds)
        present = 1 / len(speeds) if self._portions is None else self._portions
        if (better / speeds).max() < (1 - _LEAST_GAIN) * (present / speeds).max():
            self._portions, self._is_settled = better, False
