"""Exchanges between the ranks in the middle of a step, through which gradients flow.

A step's gradients are averaged with each rank's `share` as its weight. So whatever flows back into
one rank's rows from a value of the whole batch is divided by that share here, and the average then
comes out as the sum over all rows. A rank with a share of 0 contributes nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from gangline._core import constants, native
from gangline._private_api.keras_internals import get_keras_mask, set_keras_mask
from gangline.keras import _members
from gangline.tensorflow import _ops

_SUM, _MEAN = native.op_number("sum"), native.op_number("mean")


def if_active(value: Any, share: Any) -> Any:
    """What a spare batch gives may be NaN, which a factor of 0 would not remove."""
    return tf.where(share > 0, value, tf.zeros_like(value))


def add_up(value: Any, share: Any) -> Any:
    """The sum of a tensor over the ranks that have rows. It has no gradient."""
    own = tf.stop_gradient(if_active(value, share))
    return _ops.submit_fused(constants.ALLREDUCE, [own], "step/sum", op=_SUM)()[0]


def average(value: Any, share: Any) -> Any:
    """The mean of a tensor over the ranks, weighted by their shares. It has no gradient."""
    own = [tf.stop_gradient(value)]
    return _ops.submit_fused(constants.ALLREDUCE, own, "step/mean", op=_MEAN, weight=share)()[0]


def add_up_for_own_rows(value: Any, share: Any) -> Any:
    """`add_up`, for a sum that each rank goes on to use with its own rows. Its gradient is then
    different on each, so the backward pass has an exchange too."""

    @tf.custom_gradient
    def exchange(own: Any) -> tuple[Any, Callable[[Any], Any]]:
        def backward(gradient: Any) -> Any:
            return tf.math.divide_no_nan(average(gradient, share), tf.cast(share, own.dtype))

        return add_up(own, share), backward

    return exchange(value)


def _scale_gradient(value: Any, factor: Any) -> Any:
    factor = tf.cast(factor, value.dtype)
    return tf.custom_gradient(lambda x: (tf.identity(x), lambda gradient: gradient * factor))(value)


def _is_rows(leaf: Any) -> bool:
    return isinstance(leaf, tf.Tensor) and bool(leaf.shape.rank)


def has_rows(structure: Any) -> bool:
    return any(map(_is_rows, keras.tree.flatten(structure)))


def can_gather(structure: Any) -> bool:
    """Strings, and sparse and ragged tensors, cannot be."""
    for leaf in keras.tree.flatten(structure):
        if isinstance(leaf, (tf.SparseTensor, tf.RaggedTensor)):
            return False
        if isinstance(leaf, tf.Tensor) and leaf.shape.rank is None:
            return False
        if _is_rows(leaf) and not (leaf.dtype.is_numeric or leaf.dtype.is_bool):
            return False
    return True


def _submit_values(flat: Any, name: str) -> _ops.Waiter:
    """As bytes, so that every type travels."""
    dtype = flat.dtype
    as_bytes = tf.cast(flat, tf.uint8) if dtype.is_bool else tf.bitcast(flat, tf.uint8)
    waiter = _ops.submit_gather(as_bytes, name)
    return lambda: tf.cast(waiter(), dtype) if dtype.is_bool else tf.bitcast(waiter(), dtype)


class Gathered:
    """Every rank's rows of the tensors in a structure, and of their masks.

    The ranks' tensors may differ past their first axis, as sequences do that were padded batch by
    batch. Those make no one batch, and are not joined. `sizes` is of this rank's batch and of the
    whole one, where the trace knows them.
    """

    def __init__(self, structure: Any, share: Any, sizes: tuple[int | None, int | None]) -> None:
        self._structure, self._share, self._sizes = structure, share, sizes
        self._leaves = keras.tree.flatten(structure)
        self._places = [at for at, leaf in enumerate(self._leaves) if _is_rows(leaf)]
        tensors = [self._leaves[at] for at in self._places]
        masks = {at: get_keras_mask(self._leaves[at]) for at in self._places}
        self._masked = [at for at, mask in masks.items() if _is_rows(mask)]
        self._own = tensors + [masks[at] for at in self._masked]

        is_active = share > 0
        shapes = [tf.shape(one, tf.int64) * tf.cast(is_active, tf.int64) for one in self._own]
        header = tf.concat([[tf.cast(is_active, tf.int64)], *shapes], 0)
        table = _ops.submit_gather(header[None], "step/shapes")
        waiters = [
            _submit_values(
                tf.reshape(tf.stop_gradient(one), [-1])[: tf.reduce_prod(shape)], f"step/rows.{i}"
            )
            for i, (one, shape) in enumerate(zip(self._own, shapes))
        ]
        flags, *self._shapes = tf.split(table(), [1, *(one.shape.rank for one in self._own)], 1)
        self._values = [waiter() for waiter in waiters]
        self._are_active = flags[:, 0] > 0
        self._are_alike = tf.reduce_all(
            [
                tf.reduce_all((each[:, 1:] == tf.reduce_max(each[:, 1:], 0)) | (flags == 0))
                for each in self._shapes
            ]
        )

    def _whole_shape(self, number: int) -> Any:
        shapes = self._shapes[number]
        return tf.concat([tf.reduce_sum(shapes[:, :1], 0), tf.reduce_max(shapes[:, 1:], 0)], 0)

    def _rebuild(self, tensors: list[Any]) -> Any:
        own_rows, rows = self._sizes
        are_fixed = all(own.shape.is_fully_defined() for own in self._own)
        for tensor, own in zip(tensors, self._own):
            if not tf.executing_eagerly():
                is_known = are_fixed and own.shape[0] == own_rows
                tensor.set_shape([rows if is_known else None, *own.shape[1:]])
        leaves = list(self._leaves)
        for at, tensor in zip(self._places, tensors):
            leaves[at] = tensor
        for at, mask in zip(self._masked, tensors[len(self._places) :]):
            set_keras_mask(leaves[at], mask)
        return keras.tree.pack_sequence_as(self._structure, leaves)

    def _join(self, number: int) -> Any:
        own, everyones, are_alike = self._own[number], self._values[number], self._are_alike
        sizes = tf.reduce_prod(self._shapes[number], 1)
        index = _members.traced_index()
        start, size = tf.reduce_sum(sizes[:index]), sizes[index]
        shape = tf.where(are_alike, self._whole_shape(number), tf.shape(own, tf.int64))
        own = tf.reshape(own, [-1])
        if own.dtype.is_floating:
            factor = tf.where(are_alike, tf.math.reciprocal_no_nan(self._share), 1)
            own = _scale_gradient(own, factor)
        parts = (
            everyones[: tf.where(are_alike, start, 0)],
            own[: tf.where(are_alike, size, tf.size(own, tf.int64))],
            everyones[tf.where(are_alike, start + size, tf.reduce_sum(sizes)) :],
        )
        return tf.reshape(tf.concat(parts, 0), shape)

    def joined(self) -> Any:
        """The structure for the whole batch, whose gradient flows into this rank's rows. It is for
        a computation that every rank does alike. If there is no one batch, it has only those rows.
        """
        return self._rebuild([self._join(number) for number in range(len(self._own))])

    def for_each_batch(self, action: Callable[[Any], object]) -> None:
        """Call it with the structure for the whole batch; or if there is none, with each rank's."""
        wholes = [self._whole_shape(number) for number in range(len(self._own))]
        if not tf.executing_eagerly() and all(o.shape[1:].is_fully_defined() for o in self._own):
            action(self._rebuild(list(map(tf.reshape, self._values, wholes))))
            return
        tables = tf.cond(
            self._are_alike,
            lambda: [shape[None] for shape in wholes],
            lambda: [tf.boolean_mask(shapes, self._are_active) for shapes in self._shapes],
        )

        def take(index: Any) -> list[Any]:
            tensors = []
            for values, shapes in zip(self._values, tables):
                start = tf.reduce_sum(tf.reduce_prod(shapes[:index], 1))
                end = start + tf.reduce_prod(shapes[index])
                tensors.append(tf.reshape(values[start:end], shapes[index]))
            action(self._rebuild(tensors))
            return [index + 1]

        count = tf.shape(tables[0])[0]
        tf.while_loop(lambda index: index < count, take, [tf.constant(0)], parallel_iterations=1)
