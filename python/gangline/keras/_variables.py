"""Reading variables' values for a later return to them, here or on another rank."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gangline._core.errors import MismatchError
from gangline.keras._sync_state import backing, is_seed


def distinct(variables: Sequence[Any]) -> list[Any]:
    return list({id(variable): variable for variable in variables}.values())


def read(variables: Sequence[Any]) -> list[Any]:
    """This copies nothing. TensorFlow does, if it changes a variable while its value is held."""
    return [backing(variable).value() for variable in variables]


def read_to_host(variables: Sequence[Any]) -> list[Any]:
    with tf.device("/CPU:0"):
        return [tf.identity(value) for value in read(variables)]


def assign(variables: Sequence[Any], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values):
        backing(variable).assign(value)


@contextlib.contextmanager
def undoing(variables: Sequence[Any]) -> Iterator[None]:
    """If an op fails, they get their present values back."""
    before = read(variables)
    try:
        yield
    except tf.errors.OpError:
        assign(variables, before)
        raise


def adopt(variables: Sequence[Any], values: Sequence[Any]) -> None:
    """Assign another rank's values. A random layer keeps its own seed, and takes only the count of
    its draws, which is the same on every rank."""
    if [tuple(one.shape) for one in variables] != [tuple(one.shape) for one in values]:
        raise MismatchError("the state to go on from is that of another model or optimizer")
    for variable, value in zip(variables, values):
        if is_seed(variable):
            value = [variable.numpy()[0], np.asarray(value)[1]]
        backing(variable).assign(value)


class Pickler(pickle.Pickler):
    """Stores dense tensors as NumPy arrays, straight from their memory."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, tf.Tensor):
            return NotImplemented
        is_plain = value.dtype.is_numeric and value.dtype != tf.bfloat16 and value.shape.rank
        array = np.asarray(memoryview(value)) if is_plain else np.asarray(value.numpy())
        return array.__reduce_ex__(5)
