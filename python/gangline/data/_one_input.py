"""Lets a table's columns fill a Keras model that has one input.

A reader gives a dict of columns, as a model with an input for each needs. Only the model can tell
whether they should be joined, so this wraps `keras.Model.__call__`. It acts only on a dict with
exactly a reader's columns, and only for a model that would refuse that dict.
"""

from __future__ import annotations

import functools
import math
import sys
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

_orders: dict[frozenset[str], set[tuple[str, ...]]] = {}  # those of the readers with these columns
_models: weakref.WeakKeyDictionary[Any, tuple[str, ...]] = weakref.WeakKeyDictionary()


def stack(columns: Mapping[str, Any], dtype: Any = "float32") -> Any:
    """One matrix, with the columns side by side."""
    parts = []
    for name, column in columns.items():
        if not isinstance(column, tf.Tensor) or column.dtype == tf.string:
            kind = "text" if column.dtype == tf.string else "a list of any length"
            advice = "" if kind == "text" else f', or give types={{"{name}": ("float32", LENGTH)}}'
            raise ValueError(
                f'"{name}" is {kind}, so it cannot be joined into one input with the other '
                f"columns; leave it out with columns={advice}"
            )
        parts.append(tf.reshape(tf.cast(column, dtype), [-1, math.prod(column.shape[1:])]))
    return tf.concat(parts, 1)


def _takes_one_tensor(keras: Any, model: Any, names: Sequence[str]) -> bool:
    if isinstance(model, keras.Sequential) and not model.built:
        first = type(model.layers[0]) if model.layers else object
        may_take_dict = keras.layers.Lambda, keras.layers.Pipeline, keras.Model
        is_builtin = first.__module__.startswith("keras.") and first is not keras.utils.FeatureSpace
        return is_builtin and not issubclass(first, may_take_dict)
    try:
        given = model.inputs if isinstance(model, keras.Sequential) else model.input
    except (AttributeError, ValueError):  # a subclass, whose `call` may take anything
        return False
    inputs = keras.tree.flatten(given)
    return not isinstance(given, dict) and len(inputs) == 1 and inputs[0].name not in names


def _choose_order(model: Any, given: tuple[str, ...]) -> tuple[str, ...]:
    """A model keeps the order that it saw first, since validation data may have another."""
    orders = _orders[frozenset(given)]
    if set(_models.get(model, ())) != set(given):
        if given not in orders and len(orders) > 1:
            raise ValueError(
                f"readers have had the columns {', '.join(given)} in several orders; give this "
                "one's to_tf() stack=True"
            )
        _models[model] = given if given in orders else next(iter(orders))
    return _models[model]


def _join(keras: Any, model: Any, columns: Mapping[str, Any]) -> Any:
    if frozenset(columns) not in _orders or not _takes_one_tensor(keras, model, list(columns)):
        return columns
    names = _choose_order(model, tuple(columns))
    if len(names) == 1 and model.built:
        return columns[names[0]]
    tensors = {
        name: one if tf.is_tensor(one := columns[name]) else tf.constant(one) for name in names
    }
    if not model.built:
        are_integers = all(tensor.dtype.is_integer for tensor in tensors.values())
        return stack(tensors, tf.int64 if are_integers else tf.float32)
    [wanted] = model.inputs
    joined, shape = stack(tensors, wanted.dtype), tuple(wanted.shape[1:])
    if None not in shape and joined.shape[1] != math.prod(shape):
        raise ValueError(
            f"the model's input has {math.prod(shape)} values in a row, and the columns give "
            f"{joined.shape[1]}: {', '.join(names)}; choose them with columns="
        )
    return joined if None in shape else tf.reshape(joined, [-1, *shape])


@functools.cache
def _patch(keras: Any) -> None:
    original = keras.Model.__call__

    @functools.wraps(original)
    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], dict):
            values = args[0].values()
            if not any(isinstance(value, keras.KerasTensor) for value in values):
                args = _join(keras, model, args[0]), *args[1:]
        return original(model, *args, **kwargs)

    keras.Model.__call__ = call


def register(names: Sequence[str]) -> None:
    """These columns, in this order, are a model's inputs."""
    keras = sys.modules.get("keras")  # TensorFlow has imported it
    if keras and keras.__version__.startswith("3.") and keras.backend.backend() == "tensorflow":
        _orders.setdefault(frozenset(names), set()).add(tuple(names))
        _patch(keras)
