"""Counting, cutting and hashing the nests of tensors that Keras takes as batches."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf


def as_tensors(batch: Any) -> Any:
    """A dataset cannot hold None, so Keras's adapters put an empty Optional in its place."""

    def convert(leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, tf.experimental.Optional):
            return None
        return leaf if tf.is_tensor(leaf) else tf.convert_to_tensor(leaf)

    return tf.nest.map_structure(convert, batch)


def leaves(batch: Any) -> list[Any]:
    return [leaf for leaf in tf.nest.flatten(batch) if leaf is not None]


def map_leaves(function: Any, *batches: Any) -> Any:
    return tf.nest.map_structure(
        lambda *same: None if same[0] is None else function(*same), *batches
    )


def count(batch: Any) -> int:
    """The length of the first tensor, as Keras counts a batch."""
    first = leaves(batch)[0]
    return int(first.shape[0]) if first.shape.rank else 1


def cut(batch: Any, start: int, stop: int) -> Any:
    def cut_one(leaf: Any) -> Any:
        if isinstance(leaf, tf.SparseTensor):
            others = leaf.shape.as_list()[1:]
            return tf.sparse.slice(leaf, [start] + [0] * len(others), [stop - start, *others])
        return leaf[start:stop] if leaf.shape.rank else leaf

    return map_leaves(cut_one, batch)


def with_a_row(batch: Any) -> Any:
    """A batch of dense tensors that has no rows gets one of zeros."""

    def pad(leaf: Any) -> Any:
        if not leaf.shape.rank or leaf.shape[0]:
            return leaf
        paddings = [[0, tf.maximum(1 - tf.shape(leaf)[0], 0)]] + [[0, 0]] * (leaf.shape.rank - 1)
        padded = tf.pad(leaf, paddings, constant_values=tf.zeros([], leaf.dtype))
        return tf.ensure_shape(padded, [None, *leaf.shape[1:]])

    are_dense = all(isinstance(leaf, tf.Tensor) for leaf in leaves(batch))
    return map_leaves(pad, batch) if are_dense else batch


def divide(rows: int, parts: int) -> list[int]:
    return [rows // parts + (part < rows % parts) for part in range(parts)]


def hash_rows(tensor: Any) -> Any:
    return tf.fingerprint(tensor).numpy().view(np.uint64).ravel()


def digest(batch: Any) -> int:
    """Equal for equal batches, in any process."""
    tensors = tf.nest.flatten(leaves(batch), expand_composites=True)
    hashes = (int(hash_rows(tf.reshape(one, [1, -1]))[0]) for one in tensors if tf.size(one))
    return hash(tuple(hashes))


def specs_of(batch: Any) -> Any:
    return map_leaves(tf.type_spec_from_value, batch)


def common_specs(specs: list[Any]) -> Any:
    """Each size that differs between them is left open."""

    def merge(first: Any, *others: Any) -> Any:
        merged = first.most_specific_common_supertype(others)
        if merged is None:
            raise TypeError(f"the batches differ in more than size: {first} and {others}")
        return merged

    return map_leaves(merge, *specs)
