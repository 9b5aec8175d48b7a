"""Sending Python values between a MultiWorkerMirroredStrategy's workers, on its collectives.

The values are pickled. A peer that can reach these collectives can already run any graph here.
"""

from __future__ import annotations

import collections
import functools
import pickle
from typing import Any

import numpy as np
import tensorflow as tf

_FIRST_GROUP_KEY = 1 << 24  # TensorFlow counts its own from 1
_WORDS_AT_FIRST = 512  # enough for most values, which then take one exchange


def _encode(value: Any) -> Any:
    """As 64-bit words, since the collectives take no bytes. The first word is their number."""
    data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    words = np.zeros(2 + len(data) // 8, np.int64)
    words[0] = len(words)
    words[1:].view(np.uint8)[: len(data)] = np.frombuffer(data, np.uint8)
    return words


def _decode(words: Any) -> Any:
    return pickle.loads(words[1:].data)  # which ignores the padding


def _resized(words: Any, size: int) -> Any:
    return np.pad(words[:size], (0, max(size - len(words), 0)))


class Channel:
    """Every worker must make the same calls, in the same order."""

    def __init__(self, strategy: Any) -> None:
        self.size: int = strategy.extended._num_workers
        self.index: int = strategy.extended._id_in_cluster
        self._uses: collections.Counter[int] = collections.Counter()

    def _keys(self, group: int) -> dict[str, int]:
        """Group 0 is all workers. Any other is the first worker and the worker of that index."""
        self._uses[group] += 1
        return {
            "group_size": 2 if group else self.size,
            "group_key": _FIRST_GROUP_KEY + group,
            "instance_key": self._uses[group],
        }

    def _gather(self, words: Any, size: int) -> Any:
        with tf.device("/device:CPU:0"):
            own = tf.constant(_resized(words, size)[None])
            return tf.raw_ops.CollectiveGatherV2(
                input=own, ordering_token=[], **self._keys(0)
            ).numpy()

    def gather(self, value: Any) -> list[Any]:
        """Each worker's value, on every worker."""
        if self.size == 1:
            return [value]
        words = _encode(value)
        gathered = self._gather(words, _WORDS_AT_FIRST)
        if (most := gathered[:, 0].max()) > _WORDS_AT_FIRST:
            gathered = self._gather(words, most)
        return [_decode(one) for one in gathered]

    def scatter(self, values: list[Any]) -> Any:
        """The first worker gives a value for each worker, and each gets its own."""
        with tf.device("/device:CPU:0"):
            if self.index:
                return _decode(self._receive(self._receive(1)[0]))
            for index, value in enumerate(values[1:], 1):
                words = _encode(value)
                for part in (words[:1], words):
                    tf.raw_ops.CollectiveBcastSendV2(input=tf.constant(part), **self._keys(index))
        return values[0]

    def _receive(self, size: int) -> Any:
        shape, keys = tf.constant([size], tf.int64), self._keys(self.index)
        return tf.raw_ops.CollectiveBcastRecvV2(shape=shape, T=tf.int64, **keys).numpy()


channel_of = functools.cache(Channel)
