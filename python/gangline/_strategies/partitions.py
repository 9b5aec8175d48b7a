"""Keras's variables when a `variable_partitioner` has cut them into shards on several servers.

To Keras each stays one variable, and so does each of its optimizer's slots. A saved model is
therefore the same as one that was never partitioned.
"""

from __future__ import annotations

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras.src import ops as keras_ops
from keras.src.backend import Variable
from keras.src.optimizers.base_optimizer import BaseOptimizer
from tensorflow.python.distribute import parameter_server_strategy_v2

from . import patching
from .patching import Hook, Method, hook

ShardedVariable = tf.__internal__.distribute.ShardedVariable
_CHECKPOINT_KEY = "VARIABLE_VALUE"  # under which `tf.train.Checkpoint` keeps any variable

# These update each element by itself, so each server can update its own shard. Any other optimizer
# is run on the worker, on the whole variable.
_ELEMENTWISE = tuple(
    getattr(keras.optimizers, name)
    for name in "SGD Adam AdamW RMSprop Adagrad Adadelta Adamax Nadam Ftrl Lion".split()  # noqa: SIM905
)


def _is_sharded(variable: Any) -> bool:
    return isinstance(getattr(variable, "_value", None), ShardedVariable)


def _bounds(sharded: Any) -> list[tuple[int, int]]:
    stops = list(itertools.accumulate(shard.shape[0] for shard in sharded.variables))
    return list(zip([0, *stops], stops))


def _join_gradients(sharded: Any, parts: list[Any]) -> Any:
    if all(part is None for part in parts):
        return None
    if not all(isinstance(part, tf.IndexedSlices) for part in parts):
        return tf.concat([tf.convert_to_tensor(part) for part in parts], axis=0)
    indices = [part.indices + start for part, (start, _) in zip(parts, _bounds(sharded))]
    values = tf.concat([part.values for part in parts], axis=0)
    return tf.IndexedSlices(
        values, tf.concat(indices, axis=0), tf.constant(sharded.shape.as_list())
    )


def _cut_gradient(gradient: Any, start: int, stop: int) -> Any:
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient[start:stop]
    is_inside = (gradient.indices >= start) & (gradient.indices < stop)
    shape = tf.constant([stop - start, *gradient.values.shape[1:]])
    return tf.IndexedSlices(gradient.values[is_inside], gradient.indices[is_inside] - start, shape)


def _gradient(original: Method, tape: Any, target: Any, sources: Any, *args: Any, **kw: Any) -> Any:
    flat = tf.nest.flatten(sources)
    shards = [list(one._value.variables) if _is_sharded(one) else one for one in flat]
    found = original(tape, target, shards, *args, **kw)
    joined = [
        _join_gradients(one._value, gradient) if _is_sharded(one) else gradient
        for one, gradient in zip(flat, found)
    ]
    return tf.nest.pack_sequence_as(sources, joined)


def _take(original: Method, table: Any, indices: Any, axis: int | None = None) -> Any:
    """An embedding's rows are looked up on its servers. Keras would fetch the whole table."""
    if not isinstance(table, Variable) or axis != 0 or not isinstance(indices, tf.Tensor):
        return original(table, indices, axis=axis)
    flat = tf.reshape(indices, [-1])
    found = table._value.sparse_read(tf.where(flat < 0, flat + table.shape[0], flat))
    shape = tf.concat([tf.shape(indices), tf.constant(table.shape[1:].as_list(), tf.int32)], axis=0)
    found = tf.ensure_shape(tf.reshape(found, shape), indices.shape + table.shape[1:])
    return table._maybe_autocast(found)


def _update_shards(optimizer: Any, gradient: Any, sharded: Any, learning_rate: Any) -> None:
    """While a shard is updated, the optimizer's slots stand for their own shards of those rows."""
    slots = [one for one in optimizer.variables if _is_sharded(one) and one.shape == sharded.shape]
    index = optimizer._get_variable_index(sharded)
    for at, (shard, bounds) in enumerate(zip(sharded.variables, _bounds(sharded))):
        part = _cut_gradient(gradient, *bounds)
        with contextlib.ExitStack() as stack:
            for slot in slots:
                stack.enter_context(mock.patch.dict(vars(slot), _value=slot._value.variables[at]))
            stack.enter_context(
                mock.patch.dict(vars(optimizer), _get_variable_index=lambda _: index)
            )
            stack.enter_context(tf.device(shard.device))
            optimizer.update_step(part, shard, learning_rate)


def _update(original: Method, optimizer: Any, strategy: Any, pairs: Any, rate: Any) -> None:
    for gradient, variable in pairs:
        if isinstance(variable, ShardedVariable) and type(optimizer) in _ELEMENTWISE:
            _update_shards(optimizer, gradient, variable, rate)
        else:
            original(optimizer, strategy, [(gradient, variable)], rate)


def list_hooks() -> list[Hook]:
    return [
        hook(tf.GradientTape, "gradient", step=_gradient),
        hook(keras_ops, "take", step=_take),
    ]


def _update_whole(
    original: Method,
    extended: Any,
    variable: Any,
    update: Method,
    args: Any,
    kwargs: Any,
    group: bool,
) -> Any:
    if isinstance(variable, ShardedVariable):
        return update(variable, *args, **kwargs)
    return original(extended, variable, update, args, kwargs, group)


def _add_slot(original: Method, optimizer: Any, reference: Any, *args: Any, **kwargs: Any) -> Any:
    if not _is_sharded(reference):
        return original(optimizer, reference, *args, **kwargs)
    # Shards go to the servers in turn. Starting from the same one puts each beside its weights.
    first = tf.DeviceSpec.from_string(reference._value.variables[0].device).task
    with mock.patch.object(optimizer._distribution_strategy.extended, "_variable_count", first):
        return BaseOptimizer.add_variable_from_reference(optimizer, reference, *args, **kwargs)


def _to_array(original: Method, variable: Any, dtype: Any = None, **_: Any) -> Any:
    return np.asarray(variable._value.numpy(), dtype)


def _to_checkpoint(original: Method, variable: Any) -> dict[str, Any]:
    return {_CHECKPOINT_KEY: tf.convert_to_tensor(variable._value)}


def _from_checkpoint(original: Method, variable: Any, restored: dict[str, Any]) -> Any:
    variable._value.assign(restored[_CHECKPOINT_KEY])
    return tf.no_op()


def export_whole(original: Method, model: Any, *args: Any, **kwargs: Any) -> Any:
    """Export copies of the variables that are in one piece each, and on the chief, whose folder the
    servers may not share. A new thread is in no scope."""

    def export() -> Any:
        with contextlib.ExitStack() as stack:
            for variable in model.variables:
                whole = tf.Variable(variable.numpy(), variable.trainable, name=variable.name)
                stack.enter_context(mock.patch.dict(vars(variable), _value=whole))
            return original(model, *args, **kwargs)

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(export).result()


def _is_partitioned(optimizer: Any) -> bool:
    extended = optimizer._distribution_strategy.extended
    return getattr(extended, "_variable_partitioner", None) is not None


def patch() -> None:
    extended = parameter_server_strategy_v2.ParameterServerStrategyV2Extended
    optimizer = keras.optimizers.Optimizer
    patching.patch_method(optimizer, "add_variable_from_reference", _add_slot, _is_partitioned)
    patching.patch_method(optimizer, "_distributed_tf_update_step", _update, _is_partitioned)
    patching.patch_method(extended, "_update", _update_whole, lambda _: True)
    patching.patch_method(Variable, "__array__", _to_array, _is_sharded)
    patching.patch_method(Variable, "_serialize_to_tensors", _to_checkpoint, _is_sharded)
    patching.patch_method(Variable, "_restore_from_tensors", _from_checkpoint, _is_sharded)
