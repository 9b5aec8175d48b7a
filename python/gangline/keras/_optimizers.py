"""What is known of Keras's optimizers. Of a subclass, or of any other, nothing is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from gangline._private_api import keras_internals
from gangline.keras import _step_hooks

# Each element of a weight is updated from that element of its gradient and of its own state.
_ELEMENTWISE = (
    *("SGD", "Adam", "AdamW", "Adadelta", "Adagrad"),
    *("Adamax", "Ftrl", "Lion", "Nadam", "RMSprop"),
)
# These go through all of a weight even for a sparse gradient, and in a way that XLA can compile.
_DENSE_FOR_SPARSE = "Adam", "AdamW"


def _is_one_of(optimizer: Any, names: Sequence[str]) -> bool:
    kinds = [getattr(keras.optimizers, name) for name in names]
    return type(optimizer) in kinds and not {"apply", "update_step"} & set(vars(optimizer))


def _is_built_in(thing: Any) -> bool:
    return type(thing).__module__.startswith("keras.")


def clips_norms(optimizer: Any) -> bool:
    return bool(optimizer.clipnorm or optimizer.global_clipnorm)


def is_elementwise(optimizer: Any) -> bool:
    return _is_one_of(optimizer, _ELEMENTWISE) and not clips_norms(optimizer)


def can_compile(optimizer: Any, variables: Sequence[Any], gradients: Sequence[Any]) -> bool:
    """Whether the update runs none of the script's code, and XLA has all of its ops."""
    if any(isinstance(one, tf.IndexedSlices) for one in gradients):
        is_known = _is_one_of(optimizer, _DENSE_FOR_SPARSE) and not clips_norms(optimizer)
    else:
        if _is_one_of(optimizer, ["LossScaleOptimizer"]):
            optimizer = optimizer.inner_optimizer
        is_known = _is_one_of(optimizer, _ELEMENTWISE)
    return (
        is_known
        and _is_built_in(keras_internals.given_learning_rate(optimizer))
        and all(one.constraint is None or _is_built_in(one.constraint) for one in variables)
        and not any(getattr(one, "overwrite_with_gradient", False) for one in variables)
    )


class _Rows(NamedTuple):
    """A sparse gradient, in a form that XLA can make dense without writing it out.

    Each row of the weight has a slot, in which its values are added up. The last slot stays zero.
    """

    values: Any
    indices: Any
    slot_of_value: Any
    slot_of_row: Any


def _to_rows(slices: Any, variable: Any) -> _Rows:
    """XLA compiles for each number of values, so zeroes bring that to a power of two."""
    count = tf.shape(slices.indices)[0]
    powers = tf.constant([1 << bits for bits in range(31)])
    padded = tf.reduce_min(tf.where(powers >= count, powers, powers[-1]))
    zeroes = tf.zeros([padded - count, *variable.shape[1:]], slices.values.dtype)
    indices = tf.pad(slices.indices, [[0, padded - count]])
    rows, slot_of_value = tf.unique(indices)
    slot_of_row = tf.tensor_scatter_nd_update(
        tf.fill(variable.shape[:1], padded), rows[:, None], tf.range(tf.size(rows))
    )
    return _Rows(tf.concat([slices.values, zeroes], 0), indices, slot_of_value, slot_of_row)


def compile_update(apply: Any, variables: Sequence[Any]) -> Any:
    """`apply`, under XLA, which fuses its many passes over each weight into one."""

    @tf.function(jit_compile=True, autograph=False)
    def update(given: list[Any]) -> None:
        sparse = {id(one.indices): one for one in given if isinstance(one, _Rows)}

        def make_dense(original: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(value, tf.IndexedSlices) and (rows := sparse.get(id(value.indices))):
                slots = tf.shape(rows.indices)[0] + 1
                sums = tf.math.unsorted_segment_sum(value.values, rows.slot_of_value, slots)
                value = tf.gather(sums, rows.slot_of_row)
            return original(value, *args, **kwargs)

        gradients = [
            tf.IndexedSlices(one.values, one.indices, tf.constant(list(variable.shape)))
            if isinstance(one, _Rows)
            else one
            for one, variable in zip(given, variables)
        ]
        with _step_hooks.intercepting([(tf, "convert_to_tensor", make_dense)] if sparse else []):
            apply(gradients)

    return lambda gradients: update(
        [
            _to_rows(one, variable) if isinstance(one, tf.IndexedSlices) else one
            for one, variable in zip(gradients, variables)
        ]
    )
