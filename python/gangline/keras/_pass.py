"""One pass over a dataset, whose next batches can also be had stacked, for a run of steps."""

from __future__ import annotations

import collections
import concurrent.futures
import functools
import os
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from gangline.keras import _batches

_LARGEST_STACK = 16 << 20  # bytes
_STRING_BYTES = 1024  # a guess, for the above
_GOING, _ENDED, _ODD = range(3)


@tf.function(autograph=False)
def _pull(iterator: Any, like: list[Any], most: Any) -> tuple[Any, ...]:
    """Read up to `most` batches, for as long as their leaves have the shapes of `like`.

    Returns them stacked on top of `like`, and whether an odd one came after them, and that one.
    """
    shapes = tf.concat(list(map(tf.shape, like)), 0)

    def take(count: Any, _: Any, lists: list[Any]) -> tuple[Any, ...]:
        optional = iterator.get_next_as_optional()

        def keep() -> tuple[Any, ...]:
            leaves = _batches.leaves(_batches.unwrap(optional.get_value()))
            fits = tf.reduce_all(tf.equal(tf.concat(list(map(tf.shape, leaves)), 0), shapes))
            written = [one.write(count, leaf) for one, leaf in zip(lists, leaves)]
            return count + tf.cast(fits, tf.int32), tf.where(fits, _GOING, _ODD), written

        return tuple(tf.cond(optional.has_value(), keep, lambda: (count, _ENDED, lists)))

    lists = [tf.TensorArray(one.dtype, most + 1, infer_shape=False).write(0, one) for one in like]
    count, state, lists = tf.while_loop(
        lambda count, state, _: tf.equal(state, _GOING) & (count <= most),
        take,
        (1, _GOING, lists),
        parallel_iterations=1,
    )
    has_odd = tf.equal(state, _ODD)
    odd = [one.read(tf.where(has_odd, count, 0)) for one in lists]
    return [one.gather(tf.range(count)) for one in lists], has_odd, odd


@functools.cache
def _helper() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(1, "gangline-input")


def most_in_a_stack(batches: Sequence[Any]) -> int:
    """How many like these may be stacked: none, unless they are dense and all have one shape."""
    nests = list(map(_batches.leaves, batches))
    if not all(isinstance(leaf, tf.Tensor) for leaves in nests for leaf in leaves):
        return 0
    if len({tuple(tuple(leaf.shape) for leaf in leaves) for leaves in nests}) != 1:
        return 0
    size = sum(
        leaf.shape.num_elements() * (_STRING_BYTES if leaf.dtype == tf.string else leaf.dtype.size)
        for leaf in nests[0]
    )
    return int(_LARGEST_STACK // max(size, 1))


class Pass:
    """What it has read and not yet given comes in this order: the stack, and then the singles."""

    def __init__(self, dataset: Any) -> None:
        self._iterator = iter(dataset)
        self._singles: collections.deque[Any] = collections.deque()
        self._like: Any = None  # a batch with the structure and the shapes of those in the stack
        self._stack: list[Any] = []  # for each leaf
        self._start = self._end = 0
        self._reading: concurrent.futures.Future[None] | None = None

    @property
    def stacked(self) -> int:
        if self._reading:
            reading, self._reading = self._reading, None
            reading.result()
        return self._end - self._start

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        if self.stacked:
            self._start += 1
            return _batches.pack(self._like, [one[self._start - 1] for one in self._stack])
        return self._singles.popleft() if self._singles else _batches.unwrap(next(self._iterator))

    def put_back(self, batches: list[Any]) -> None:
        """The first of the pass."""
        self._singles.extend(batches)

    def drop(self, count: int) -> None:
        """Pass over some of those that are stacked."""
        self._start += count

    @functools.cached_property
    def _puller(self) -> Any:
        """None if the leaves may differ in more than their lengths."""
        specs = keras.tree.flatten(self._iterator.element_spec)
        dense = [one for one in specs if isinstance(one, tf.TensorSpec)]
        if any(one.shape.rank is None for one in dense):
            return None
        return _pull.get_concrete_function(self._iterator, dense, tf.TensorSpec([], tf.int32))

    def _fill(self, count: int) -> None:
        missing = count - (self._end - self._start)
        if missing <= 0 or self._singles or not self._puller:
            return
        with tf.device("/CPU:0"):
            like = _batches.leaves(self._like)
            more, has_odd, odd = self._puller(self._iterator, like, tf.constant(missing))
            if self._start < self._end:
                left = (one[self._start :] for one in self._stack)
                more = [tf.concat([old, new[1:]], 0) for old, new in zip(left, more)]
        self._start = int(self._start == self._end)
        self._stack, self._end = more, int(more[0].shape[0])
        if has_odd:
            self._singles.append(_batches.pack(self._like, odd))

    def offer(self, last: Sequence[Any], most: int) -> int:
        """How many batches could be in one stack, beginning with those that it has given `last`."""
        most = min(most, most_in_a_stack(last))
        if most <= len(last):
            return len(last)
        if self.stacked < most - len(last):
            self._like = last[-1]
            self._fill(most - len(last))
        return min(most, len(last) + self.stacked)

    def stack(self, last: Sequence[Any], count: int, later: int) -> Any:
        """That many of those that it has offered. It has still to give or `drop` them.

        With a CPU to spare, it reads up to `later` more while the caller trains on these.
        """
        following = count - len(last)
        with tf.device("/CPU:0"):
            leaves = [
                tf.concat([tf.stack(firsts), one[self._start : self._start + following]], 0)
                for firsts, one in zip(zip(*map(_batches.leaves, last)), self._stack)
            ]
        if later and len(os.sched_getaffinity(0)) > 1:
            later = min(later, most_in_a_stack(last))
            self._reading = _helper().submit(self._fill, following + later)
        return _batches.pack(self._like, leaves)
