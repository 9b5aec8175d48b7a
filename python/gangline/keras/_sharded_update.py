"""Updating each large weight once in the gang, and not once on each rank.

The gradients are reduce-scattered, each rank updates its slice with a twin of the optimizer, and
the slices are gathered. The twin works only within a run of steps: it takes its slices of the state
at the start, and all gather them at the end. So whatever looks at the optimizer finds it whole.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from gangline._core import constants, native
from gangline._private_api import keras_internals
from gangline.keras import _members, _optimizers
from gangline.tensorflow import _ops

LEAST_RANKS = 4  # with fewer, its copies and its second round take back what it saves
LEAST_ELEMENTS = 1 << 18  # of a weight that is worth two exchanges of its own
LEAST_STEPS = 8  # of a run that wins back the gathering of the state

_MEAN = native.op_number("mean")


def choose_weights(variables: Sequence[Any], gradients: Sequence[Any]) -> list[int]:
    """The positions of those to slice. A sparse gradient is less traffic than its weight is."""
    if _members.count() < LEAST_RANKS:
        return []
    return [
        at
        for at, (variable, gradient) in enumerate(zip(variables, gradients))
        if isinstance(gradient, tf.Tensor)
        and variable.constraint is None
        and math.prod(variable.shape) >= max(LEAST_ELEMENTS, _members.count())
    ]


def _own_span(variable: Any) -> slice:
    """The elements that a reduce-scatter gives to this rank."""
    index, (each, extra) = _members.index(), divmod(math.prod(variable.shape), _members.count())
    return slice(index * each + min(index, extra), (index + 1) * each + min(index + 1, extra))


def _make_slice(variable: Any) -> Any:
    span = _own_span(variable)
    return keras.Variable("zeros", (span.stop - span.start,), variable.dtype, name="slice")


def _load(pairs: Sequence[tuple[Any, Any]]) -> None:
    """Each pair is a variable and its counterpart in the twin, which may be a slice of it."""
    for whole, part in pairs:
        value = whole.value.read_value()
        is_sliced = whole.shape != part.shape
        part.value.assign(tf.reshape(value, [-1])[_own_span(whole)] if is_sliced else value)


def _store(pairs: Sequence[tuple[Any, Any]], name: str) -> None:
    waiters = {
        at: _ops.submit_gather(part.value.read_value(), f"{name}.{at}")
        for at, (whole, part) in enumerate(pairs)
        if whole.shape != part.shape
    }
    for at, (whole, part) in enumerate(pairs):
        value = tf.reshape(waiters[at](), whole.shape) if at in waiters else part.value.read_value()
        whole.value.assign(value)


class ShardedUpdate:
    def __init__(self, optimizer: Any, variables: Sequence[Any], chosen: list[int]) -> None:
        """The optimizer has been built, for just these variables."""
        self._chosen = chosen
        parts = [_make_slice(one) if at in chosen else one for at, one in enumerate(variables)]
        twin = type(optimizer).from_config(optimizer.get_config())
        exempt = (not keras_internals.decays_weight(optimizer, one) for one in variables)
        twin.exclude_from_weight_decay([one for one, is_so in zip(parts, exempt) if is_so])
        twin.build(parts)
        self._weights = [(variables[at], parts[at]) for at in chosen]
        state = list(zip(optimizer.variables, twin.variables))
        self._slots = [pair for pair in state if len(pair[0].shape)]
        self._scalars = [pair for pair in state if not len(pair[0].shape)]  # such as `iterations`
        self.is_sound = len(optimizer.variables) == len(twin.variables)  # the script has added none
        self._apply = _optimizers.compile_update(lambda given: twin.apply(given, parts), parts)

    def stepped(self) -> list[Any]:
        """The optimizer's own variables that change in each step, and not only at `close`."""
        return [whole for whole, _ in self._scalars]

    def open(self) -> None:
        _load(self._slots)

    def submit(self, gradients: list[Any], share: Any) -> dict[int, _ops.Waiter]:
        """For each chosen weight's position, what gives this rank's slice of the average."""
        return {
            at: _ops.submit_one(
                constants.REDUCESCATTER,
                tf.reshape(gradients[at], [-1]),
                f"slices.{at}",
                op=_MEAN,
                weight=share,
            )
            for at in self._chosen
        }

    def apply(self, gradients: list[Any]) -> None:
        """The model may have assigned a weight, and may read the count of steps."""
        _load(self._weights + self._scalars)
        self._apply(gradients)
        _store(self._weights + self._scalars, "weights")

    def close(self) -> None:
        _store(self._slots, "slots")
