"""The records of the calls that a script has finished, from which it can be run again quickly."""

from __future__ import annotations

import gc
import weakref
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline.keras._call import State

_MOST_BYTES = 1 << 30  # of the states that no live model has any more
_SMALL_BYTES = 1 << 20  # a callback's state up to this size is always kept, as History's is

_weights: dict[int, list[weakref.ref[Any]]] = {}  # by a model's serial number


def watch(serial: int, model: Any) -> None:
    """Its weights are watched and not the model, since another model may share its layers."""
    _weights[serial] = list(map(weakref.ref, model.weights))


def _has_gone(serial: int) -> bool:
    return serial in _weights and all(weight() is None for weight in _weights[serial])


def _measure(value: Any) -> int:
    leaves = keras.tree.flatten(value)
    arrays = [one for one in leaves if isinstance(one, (tf.Tensor, np.ndarray))]
    size = sum(int(np.prod(one.shape)) * 4 for one in arrays)
    return size + sum(len(one) for one in leaves if isinstance(one, bytes))


def _slim(record: State) -> State:
    callbacks = record.get("callbacks", {})
    states = callbacks.get("states", {})
    kept = {key: one for key, one in states.items() if _measure(one) <= _SMALL_BYTES}
    return {**record, "variables": None, "callbacks": {**callbacks, "states": kept}}


class Records:
    """The script may use a model between two calls, so a record has the model's variables. Past a
    limit, the oldest that the script has made no use of give those up, and have None there."""

    def __init__(self, records: list[State] | None = None) -> None:
        self.all: list[State] = []
        self._sizes: dict[int, int] = {}  # of the records that have variables
        self._last: dict[int, int] = {}  # each model's last of those
        for record in records or ():
            self.add(record)

    def add(self, record: State) -> None:
        if record.get("variables"):
            self._last[record["model"]] = len(self.all)
            states = record.get("callbacks", {}).get("states")
            self._sizes[len(self.all)] = _measure([record["variables"], states])
        self.all.append(record)

    def note_use(self, serial: int) -> None:
        if serial in self._last:
            self.all[self._last[serial]]["is_used"] = True

    def make_room(self) -> bool:
        """Returns False if the records that the script needs are past the limit by themselves."""
        if sum(self._sizes.values()) <= _MOST_BYTES:
            return True
        gc.collect()
        present = {number for serial, number in self._last.items() if not _has_gone(serial)}
        past = [number for number in self._sizes if number not in present]
        excess = sum(self._sizes[number] for number in past) - _MOST_BYTES
        for number in past:
            if excess > 0 and not self.all[number].get("is_used"):
                excess -= self._sizes.pop(number)
                self.all[number] = _slim(self.all[number])
        return excess <= 0
