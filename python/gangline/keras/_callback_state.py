"""What callbacks have gathered during a call, such as the best loss so far.

That is those of a callback's attributes which have changed since the call began. The others may be
meant for one rank, as a path is, so they never go to another.
"""

from __future__ import annotations

import contextlib
import io
import pickle
from typing import Any

import keras
import tensorflow as tf

from gangline._private_api import keras_internals

_LARGE_BYTES = 1 << 20  # an array from this size up is taken as data that the callback only reads
_VARIABLES = (keras.Variable, tf.Variable)
_HOLDERS = (keras.Layer, keras.Metric, keras.Optimizer)
_LIVE = (*_VARIABLES, *_HOLDERS, keras.callbacks.Callback, keras.utils.PyDataset, tf.data.Dataset)
_FILE = "the file of a CSVLogger"  # which is no attribute's name

State = dict[str, Any]  # an attribute's pickle by its name, or None if it has none


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _LIVE):
            raise pickle.PicklingError("a copy would not be the object that the script has")
        return NotImplemented


def _dump(value: Any) -> bytes | None:
    stream = io.BytesIO()
    try:
        _Pickler(stream, pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception:  # a file, a lock or a lambda, which each process makes for itself
        return None
    return stream.getvalue()


def _is_large(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_large, value))
    shape = getattr(value, "shape", None) if hasattr(type(value), "shape") else None
    return isinstance(shape, (tuple, tf.TensorShape)) and 4 * _count(shape) >= _LARGE_BYTES


def _count(shape: Any) -> int:
    return int(tf.TensorShape(shape).num_elements() or 0)


def _put(callback: Any, name: str, value: Any) -> None:
    """The script may hold the same list or dict, and read it after `fit`."""
    own = vars(callback).get(name)
    if type(own) is type(value) and isinstance(own, list):
        own[:] = value
    elif type(own) is type(value) and isinstance(own, (dict, set)):
        own.clear()
        own.update(value)
    else:
        vars(callback)[name] = value


def _reopen_log(logger: Any, text: bytes) -> None:
    """Cut a CSVLogger's file back to that text, and have it go on from there."""
    logger.on_train_end()
    with tf.io.gfile.GFile(logger.filename, "wb") as file:
        file.write(text)
    appends, logger.append, logger.append_header = logger.append, True, True
    logger.on_train_begin()
    logger.append = appends


class Tracked:
    """One callback. It is made before the callback's first event of the call."""

    def __init__(self, callback: Any) -> None:
        self.callback = callback
        self._constants = {name: one for name, one in vars(callback).items() if _is_large(one)}
        self._first = self._read_attributes()

    def _read_attributes(self) -> State:
        if isinstance(self.callback, (keras.callbacks.ProgbarLogger, keras.callbacks.CSVLogger)):
            return {}
        state = {}
        for name, value in vars(self.callback).items():
            is_constant = name in self._constants and self._constants[name] is value
            if name in keras_internals.CALLBACK_LINKS or is_constant:
                continue
            state[name] = _dump(value)
        return state

    def read(self) -> State:
        state = self._read_attributes()
        if isinstance(self.callback, keras.callbacks.CSVLogger):
            with contextlib.suppress(tf.errors.NotFoundError):
                state[_FILE] = tf.io.gfile.GFile(self.callback.filename, "rb").read()
        return {name: one for name, one in state.items() if self._first.get(name) != one}

    def restore(self, changes: State) -> None:
        own = self._read_attributes()
        for name, dumped in {**self._first, **changes}.items():
            if name == _FILE:
                _reopen_log(self.callback, dumped)
            elif dumped and own.get(name, b"") not in (None, dumped):
                _put(self.callback, name, pickle.loads(dumped))


def held_variables(callback: Any, model: Any) -> list[Any]:
    """Those of the callback's own, such as a weight that it anneals or a second model."""
    found = []
    for value in vars(callback).values():
        items = value.values() if isinstance(value, dict) else value
        for one in items if isinstance(value, (dict, list, tuple)) else [value]:
            if isinstance(one, _VARIABLES):
                found.append(one)
            elif isinstance(one, _HOLDERS) and one is not model:
                found += one.variables
    return found
