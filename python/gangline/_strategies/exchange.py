"""Adding up and gathering tensors among the replicas, from within a step.

Both are made of all-reduces. TensorFlow's own gather needs a merge call, which cannot be made in a
nested `tf.function`, nor in the branches of loss scaling and gradient accumulation.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

_BYTES = [bytes([number]) for number in range(256)]


def replica() -> int:
    return int(tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group))


def add_up(tensors: list[Any]) -> list[Any]:
    """Sum over all replicas, in one exchange for each type."""
    sums = list(tensors)
    for dtype in dict.fromkeys(one.dtype for one in tensors if one is not None):
        chosen = [at for at, one in enumerate(tensors) if one is not None and one.dtype == dtype]
        totals = tf.distribute.get_replica_context().all_reduce("SUM", [sums[at] for at in chosen])
        for at, total in zip(chosen, totals):
            sums[at] = total
    return sums


def scaled(value: Any, forward: Any, backward: Any) -> Any:
    """Multiply a value by one factor, and its gradient by another."""
    forward, backward = (tf.cast(factor, value.dtype) for factor in (forward, backward))
    return tf.custom_gradient(lambda x: (x * forward, lambda gradient: gradient * backward))(value)


def _shaped_like(tensor: Any, own: Any) -> Any:
    """In a trace, a size that is static is so on every replica. Eagerly, each has its own."""
    return tensor if tf.executing_eagerly() else tf.ensure_shape(tensor, own.shape)


def _to_numbers(tensor: Any) -> Any:
    """As a vector, of a type that every all-reduce takes."""
    if tensor.dtype == tf.string:
        tensor = tf.io.decode_raw(tf.io.serialize_tensor(tensor), tf.uint8)
    if tensor.dtype.is_complex:
        tensor = tf.stack([tf.math.real(tensor), tf.math.imag(tensor)])
    narrow = tf.float32 if tensor.dtype.is_floating or tensor.dtype.size < 4 else tf.int64
    wide = tf.float64 if tensor.dtype == tf.float64 else narrow
    return tf.reshape(tf.cast(tf.stop_gradient(tensor), wide), [-1])


def _from_numbers(numbers: Any, shape: Any, like: Any) -> Any:
    if like.dtype == tf.string:
        data = tf.strings.reduce_join(tf.gather(_BYTES, tf.cast(numbers, tf.int32)))
        numbers = tf.io.parse_tensor(data, tf.string)
    if like.dtype.is_complex:
        numbers = tf.complex(*tf.split(numbers, 2))
    return _shaped_like(tf.reshape(tf.cast(numbers, like.dtype), shape), like)


def _gather_dense(tensors: list[Any]) -> list[list[Any]]:
    """For each tensor, that of each replica. Each writes its own into a buffer of zeros."""
    me, replicas = replica(), tf.distribute.get_replica_context().num_replicas_in_sync
    vectors = [_to_numbers(tensor) for tensor in tensors]
    layouts = [
        tf.concat([tf.shape(vector, tf.int64), tf.shape(tensor, tf.int64)], 0)[None]
        for tensor, vector in zip(tensors, vectors)
    ]
    layouts = add_up([tf.pad(one, [[me, replicas - me - 1], [0, 0]]) for one in layouts])
    sizes = [layout[:, 0] for layout in layouts]
    buffers = add_up(
        [
            tf.pad(vector, [[tf.reduce_sum(size[:me]), tf.reduce_sum(size[me + 1 :])]])
            for vector, size in zip(vectors, sizes)
        ]
    )
    return [
        [
            _from_numbers(numbers, layout[at, 1:], tensor)
            for at, numbers in enumerate(tf.split(buffer, size, num=replicas))
        ]
        for tensor, layout, size, buffer in zip(tensors, layouts, sizes, buffers)
    ]


def gather(value: Any, backward: Any = None) -> list[Any]:
    """Each replica's copy of a nest of tensors, with their masks. Any other leaf stays as it is.

    Gradients flow only into this replica's own tensors, multiplied by `backward`.
    """
    flat = [_as_tensor(leaf) for leaf in tf.nest.flatten(value)]
    both = (flat, [get_keras_mask(leaf) if tf.is_tensor(leaf) else None for leaf in flat])
    parts = tf.nest.flatten(both, expand_composites=True)
    places = [at for at, part in enumerate(parts) if tf.is_tensor(part)]
    gathered = dict(zip(places, _gather_dense([parts[at] for at in places])))
    for at in places:
        has_gradient = backward is not None and parts[at].dtype.is_floating
        if has_gradient:
            gathered[at][replica()] = scaled(parts[at], 1, backward)

    copies = []
    for index in range(tf.distribute.get_replica_context().num_replicas_in_sync):
        theirs = [gathered[at][index] if at in gathered else part for at, part in enumerate(parts)]
        leaves, masks = tf.nest.pack_sequence_as(both, theirs, expand_composites=True)
        copies.append(tf.nest.pack_sequence_as(value, list(map(_with_mask, leaves, masks))))
    return copies


def _as_tensor(leaf: Any) -> Any:
    is_variable = tf.is_tensor(leaf) and hasattr(leaf, "assign")
    return tf.convert_to_tensor(leaf) if is_variable else leaf


def _with_mask(tensor: Any, mask: Any) -> Any:
    if mask is not None:
        set_keras_mask(tensor, mask)
    return tensor


def has_mask(value: Any) -> bool:
    tensors = filter(tf.is_tensor, tf.nest.flatten(value))
    return any(get_keras_mask(tensor) is not None for tensor in tensors)


def _pad_alike(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """Sequences that each replica has padded to its own longest."""
    longest = tf.reduce_max([tf.shape(part)[1:] for part in parts], axis=0)

    def pad(part: Any) -> Any:
        after = tf.concat([[0], longest - tf.shape(part)[1:]], 0)
        blank = tf.zeros([], part.dtype)
        padded = tf.pad(part, tf.stack([0 * after, after], 1), constant_values=blank)
        return _shaped_like(padded, part)

    return tuple(map(pad, parts))


def _concatenate(*parts: Any) -> Any:
    if not tf.is_tensor(parts[0]):
        return parts[0]
    if isinstance(parts[0], tf.SparseTensor):
        return tf.sparse.concat(0, list(parts))
    masks = [get_keras_mask(part) for part in parts]
    inner = parts[0].shape[1:]
    are_alike = inner.is_fully_defined() and all(part.shape[1:] == inner for part in parts)
    if isinstance(parts[0], tf.Tensor) and not are_alike:
        parts = _pad_alike(parts)
    return _with_mask(tf.concat(parts, 0), _concatenate(*masks))


def join(copies: list[Any]) -> Any:
    """The rows of all that `gather` returned, in the order of the replicas."""
    return tf.nest.map_structure(_concatenate, *copies)
