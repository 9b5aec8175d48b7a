"""Counting, comparing, splitting and sending the nests of arrays that Keras takes as data."""

from __future__ import annotations

import io
import pickle
import zlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline._core import collectives
from gangline._private_api import keras_internals
from gangline.keras import _members
from gangline.keras._sync_state import checksum


def leaves(data: Any) -> list[Any]:
    return [leaf for leaf in keras.tree.flatten(data) if leaf is not None]


def pack(like: Any, new_leaves: Sequence[Any]) -> Any:
    """The reverse of `leaves`."""
    given = iter(new_leaves)
    return keras.tree.map_structure(lambda leaf: None if leaf is None else next(given), like)


def count_samples(data: Any) -> int:
    """The length of the first array, as Keras counts a batch."""
    first = leaves(data)[0]
    return int(first.shape[0]) if len(first.shape) else 1


def unwrap(batch: Any) -> Any:
    """A dataset cannot hold None, so Keras's adapters put an empty Optional in its place."""
    return keras.tree.map_structure(
        lambda leaf: None if isinstance(leaf, tf.experimental.Optional) else leaf, batch
    )


def fingerprint(data: Any) -> int:
    running = 0
    for leaf in tf.nest.flatten(data, expand_composites=True):
        if hasattr(leaf, "tocsr"):  # SciPy's sparse matrices
            matrix = leaf.tocsr()
            running ^= fingerprint((matrix.data, matrix.indices, matrix.indptr))
        elif leaf is not None:
            array = np.asarray(leaf)
            running = checksum(array, zlib.crc32(repr(array.shape).encode(), running))
    return running


def _take_sparse_rows(tensor: Any, first: int, stride: int) -> Any:
    kept = tf.sparse.retain(tensor, tensor.indices[:, 0] % stride == first)
    indices = tf.concat([kept.indices[:, :1] // stride, kept.indices[:, 1:]], axis=1)
    rows = len(range(first, tensor.shape[0], stride))
    return tf.SparseTensor(indices, kept.values, [rows, *tensor.shape[1:]])


def take_rows(data: Any, first: int, stride: int) -> Any:
    """Every `stride`th row. Unshuffled, the ranks' batches then make up one larger batch."""

    def take(leaf: Any) -> Any:
        if isinstance(leaf, tf.SparseTensor):
            return _take_sparse_rows(leaf, first, stride)
        rows = leaf.tocsr() if hasattr(leaf, "tocsr") else getattr(leaf, "iloc", leaf)
        return None if leaf is None else rows[first::stride]

    return keras.tree.map_structure(take, data)


def select_rows(data: Any, rows: Any) -> Any:
    """The rows that an array of indices lists, in its order."""

    def select(leaf: Any) -> Any:
        if isinstance(leaf, tf.SparseTensor):
            wrapper = keras_internals.to_tensorflow_sparse_wrapper(leaf)
            return keras_internals.slice_tensorflow_sparse_wrapper(wrapper, tf.constant(rows))
        if tf.is_tensor(leaf):
            return tf.gather(leaf, rows)
        if leaf is None or isinstance(leaf, np.ndarray):
            return None if leaf is None else leaf[rows]
        if hasattr(leaf, "iloc") or hasattr(leaf, "tocsr"):
            return leaf.iloc[rows] if hasattr(leaf, "iloc") else leaf.tocsr()[rows]
        return np.asarray(leaf)[rows]

    return keras.tree.map_structure(select, data)


def to_tensors(batch: Any) -> Any:
    def convert(leaf: Any) -> Any:
        return leaf if leaf is None or tf.is_tensor(leaf) else tf.convert_to_tensor(leaf)

    return keras.tree.map_structure(convert, batch)


def _pickle(value: Any) -> Any:
    return np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)


def send(value: Any, sender: int) -> Any:
    """Return the sender's value on every rank."""
    is_sender = _members.index() == sender
    received = collectives.allgather(_pickle(value) if is_sender else np.zeros(0, np.uint8))
    return value if is_sender else pickle.loads(received)


def gather_objects(value: Any) -> list[Any]:
    """Return every rank's value."""
    stream = io.BytesIO(collectives.allgather(_pickle(value)))
    return [pickle.load(stream) for _ in range(_members.count())]
