"""The records of the calls that a script has finished, from which it can be run again quickly."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline.keras._call import State

_MOST_BYTES = 512 << 20  # of the states that models have had before their last
_SMALL_BYTES = 1 << 20  # a callback's state up to this size is always kept, as History's is


def _measure(value: Any) -> int:
    leaves = keras.tree.flatten(value)
    arrays = [one for one in leaves if isinstance(one, (tf.Tensor, np.ndarray))]
    size = sum(int(np.prod(one.shape)) * 4 for one in arrays)
    return size + sum(len(one) for one in leaves if isinstance(one, bytes))


def _slim(record: State) -> State:
    states = record.get("callbacks", {})
    kept = {key: one for key, one in states.items() if _measure(one) <= _SMALL_BYTES}
    return {**record, "variables": None, "callbacks": kept}


class Records:
    """The script may save or use a model between two calls, so a record has the model's variables.
    Past a limit the oldest give those up, and have None there, but never a model's last."""

    def __init__(self, records: list[State] | None = None) -> None:
        self.all: list[State] = []
        self._last: dict[int, int] = {}  # each model's last record with variables
        self._earlier: dict[int, int] = {}  # the sizes of the others that have them
        for record in records or ():
            self.add(record)

    def add(self, record: State) -> None:
        self.all.append(record)
        if not record.get("variables"):
            return
        before, self._last[record["model"]] = self._last.get(record["model"]), len(self.all) - 1
        if before is not None:
            earlier = self.all[before]
            self._earlier[before] = _measure([earlier["variables"], earlier.get("callbacks")])
        while sum(self._earlier.values()) > _MOST_BYTES:
            oldest = min(self._earlier)
            del self._earlier[oldest]
            self.all[oldest] = _slim(self.all[oldest])
