"""What callbacks have gathered during a call, such as the best loss so far.

That is those of a callback's attributes which have changed since the call began. The others may be
meant for one rank, as a path is, so they never go to another.
"""

from __future__ import annotations

import collections
import contextlib
import io
import pickle
import types
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline._private_api import keras_internals
from gangline.keras._dataset_digest import is_users

_LARGE_BYTES = 1 << 20  # an array from this size up is taken as data that the callback only reads
_VARIABLES = (keras.Variable, tf.Variable)
_HOLDERS = (keras.Layer, keras.Metric, keras.Optimizer)
_LIVE = (*_VARIABLES, *_HOLDERS, keras.callbacks.Callback, keras.utils.PyDataset, tf.data.Dataset)
_FILE = "the file of a CSVLogger"  # which is no attribute's name
_SETTINGS = "the settings of its data"  # nor is this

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


def _members(value: Any, depth: int = 2) -> list[Any]:
    """What a nest such as ({"a": x}, y) holds."""
    if not depth or not isinstance(value, (tuple, list, dict)):
        return [value]
    parts = value.values() if isinstance(value, dict) else value
    return [member for part in parts for member in _members(part, depth - 1)]


def _is_large(value: Any) -> bool:
    shape = getattr(value, "shape", None) if hasattr(type(value), "shape") else None
    return isinstance(shape, (tuple, tf.TensorShape)) and 4 * _count(shape) >= _LARGE_BYTES


def _count(shape: Any) -> int:
    return int(tf.TensorShape(shape).num_elements() or 0)


def _put(holder: Any, name: str, value: Any) -> None:
    """In place where it can, since the script may hold the same object and read it after `fit`."""
    own = vars(holder).get(name)
    if type(own) is not type(value):
        vars(holder)[name] = value
    elif isinstance(own, (list, collections.deque, dict, set)):
        own.clear()
        (own.update if isinstance(own, (dict, set)) else own.extend)(value)
    elif isinstance(own, np.ndarray) and (own.shape, own.flags.writeable) == (value.shape, True):
        own[...] = value
    elif _is_plain_object(own):
        for inner, part in vars(value).items():
            _put(own, inner, part)
    else:
        vars(holder)[name] = value


def _is_plain_object(value: Any) -> bool:
    """Whether its attributes are all of its state."""
    kinds = type(value).__mro__[:-1]
    is_ours = all(is_users(kind) or kind is types.SimpleNamespace for kind in kinds)
    return is_ours and hasattr(value, "__dict__")


def _settings_of(callback: Any) -> dict[tuple[str, str], Any]:
    """The plain attributes of the PyDatasets that it holds."""
    return {
        (name, setting): value
        for name, held in vars(callback).items()
        if isinstance(held, keras.utils.PyDataset)
        for setting, value in vars(held).items()
        if isinstance(value, (int, float, str))
    }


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
        nests = {name: _members(one) for name, one in vars(callback).items()}
        self._constants = {name: nest for name, nest in nests.items() if any(map(_is_large, nest))}
        self._first = self._read_attributes()
        self._settings: dict[tuple[str, str], Any] = {}  # those that it has changed

    @contextlib.contextmanager
    def watch_data(self) -> Iterator[None]:
        """Around an event. What the data changes in itself is not noted, since that is replayed."""
        before = _settings_of(self.callback).items()
        yield
        self._settings.update(_settings_of(self.callback).items() - before)

    def _is_constant(self, name: str, value: Any) -> bool:
        first = self._constants.get(name)
        return first is not None and list(map(id, first)) == list(map(id, _members(value)))

    def _read_attributes(self) -> State:
        if isinstance(self.callback, (keras.callbacks.ProgbarLogger, keras.callbacks.CSVLogger)):
            return {}
        state = {}
        for name, value in vars(self.callback).items():
            if name in keras_internals.CALLBACK_LINKS or self._is_constant(name, value):
                continue
            state[name] = _dump(value)
        return state

    def read(self) -> State:
        state = self._read_attributes()
        if isinstance(self.callback, keras.callbacks.CSVLogger):
            with contextlib.suppress(tf.errors.NotFoundError):
                state[_FILE] = tf.io.gfile.GFile(self.callback.filename, "rb").read()
        if self._settings:
            state[_SETTINGS] = pickle.dumps(self._settings)
        return {name: one for name, one in state.items() if self._first.get(name) != one}

    def restore_data(self, changes: State) -> None:
        self._settings = pickle.loads(changes[_SETTINGS]) if _SETTINGS in changes else {}
        for (name, setting), value in self._settings.items():
            setattr(getattr(self.callback, name), setting, value)

    def restore(self, changes: State) -> None:
        self.restore_data(changes)
        own = self._read_attributes()
        for name, dumped in {**self._first, **changes}.items():
            if name == _FILE:
                _reopen_log(self.callback, dumped)
            elif dumped and name != _SETTINGS and own.get(name, b"") not in (None, dumped):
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
