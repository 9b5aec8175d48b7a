"""Distributing an optimizer of Keras 3 or of tf_keras."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from gangline._private_api import keras_internals, tensorflow_internals
from gangline.horovod.tensorflow import _gradient_methods
from gangline.horovod.tensorflow._gradients import Accumulator, Reducer, backing


def _current_graph() -> Any:
    return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()


class Exchange:
    """What stands between an optimizer's caller and its update."""

    def __init__(self, reducer: Reducer, passes: int, averages: bool) -> None:
        self.reducer = reducer
        self.accumulator = Accumulator(passes, averages)
        self._is_inside = False
        self._computed: dict[int, Any] = {}  # for each variable, the graph that `compute` was in

    def compute(self, gradients: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
        """Reduce ahead of `apply`, which then takes whatever is made of these as it is."""
        if self.accumulator.passes > 1:  # only their total is reduced
            return list(gradients)
        self._computed.update({id(backing(one)): _current_graph() for one in variables})
        return self.reducer(gradients, variables)

    def forget_computed(self) -> None:
        """The gradients that come next do not stem from an earlier `compute`."""
        self._computed.clear()

    def _take_computed(self, variables: Sequence[Any]) -> bool:
        """Whether the gradients of these variables are to be taken as reduced."""
        keys = {id(backing(one)) for one in variables}
        if not keys <= self._computed.keys():
            return False
        if all(self._computed[key] is _current_graph() for key in keys):
            for key in keys:
                del self._computed[key]
            return True
        # Another function computed them, or merely looked at some; its later calls run no Python.
        # So reduce where a second time does no harm. Otherwise trust the script, as Horovod does.
        return not self.reducer.is_idempotent()

    def apply(
        self,
        optimizer: Any,
        gradients: Sequence[Any],
        variables: Sequence[Any],
        update: Callable[[list[Any]], Any],
    ) -> Any:
        """Only the outermost call counts. A LossScaleOptimizer skips its inner one when gradients
        overflow, so they must be the same on every rank by then."""
        if self._is_inside:
            return update(list(gradients))
        self._is_inside = True
        try:
            if self._take_computed(variables):
                return update(list(gradients))
            if self.accumulator.passes == 1:
                return update(self.reducer(gradients, variables))
            build(
                optimizer,
                [
                    one
                    for one, gradient in zip(variables, gradients)
                    if gradient is not None or hasattr(optimizer, "apply")
                ],
            )
            steps = keras_internals.step_counter(inner_of(optimizer))
            steps = optimizer.iterations if steps is None else steps
            self.accumulator.step(
                gradients,
                variables,
                lambda totals: update(self.reducer(totals, variables)),
                lambda: steps.assign_add(1),
            )
            return optimizer.iterations
        finally:
            self._is_inside = False


def inner_of(optimizer: Any) -> Any:
    return getattr(optimizer, "inner_optimizer", optimizer)


def exchange_of(optimizer: Any) -> Exchange | None:
    """The exchange of a distributed optimizer, or of the one that it wraps; else None."""
    for candidate in (optimizer, inner_of(optimizer)):
        exchange: Exchange | None = getattr(candidate, "__dict__", {}).get("_gangline_exchange")
        if exchange:
            return exchange
    return None


def build(optimizer: Any, variables: Sequence[Any]) -> None:
    """Create its variables, without taking a step."""
    with tf.init_scope():
        keras_internals.build_optimizer(optimizer, variables)


def hook(kind: type) -> tuple[str, Callable[..., Any]]:
    """The name of the method that updates, and a replacement for it that reduces first."""
    name = "apply" if hasattr(kind, "apply") else "apply_gradients"
    original = getattr(kind, name)

    def apply(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        exchange = exchange_of(self)
        if exchange is None or not len(grads := list(grads)):
            return original(self, grads, trainable_variables)
        if trainable_variables is None:
            variables = keras_internals.trained_variables(self)
        else:
            variables = list(trainable_variables)
        return exchange.apply(self, grads, variables, lambda new: original(self, new, variables))

    def apply_gradients(self: Any, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        exchange = exchange_of(self)
        if exchange is None or not (grads_and_vars := list(grads_and_vars)):
            return original(self, grads_and_vars, *args, **kwargs)
        gradients, variables = zip(*grads_and_vars)
        return exchange.apply(
            self,
            gradients,
            variables,
            lambda new: original(self, list(zip(new, variables)), *args, **kwargs),
        )

    replacement: Any = apply if name == "apply" else apply_gradients
    return name, tf.autograph.experimental.do_not_convert(functools.wraps(original)(replacement))


def _subclass(kind: Any, make_exchange: Callable[[], Exchange]) -> type:
    """It has its base's name and module, so what is saved loads in plain Keras."""

    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        kind.__init__(self, *args, **kwargs)
        vars(self)["_gangline_exchange"] = make_exchange()

    name, method = hook(kind)
    members = {
        "__init__": initialize,
        "__module__": kind.__module__,
        name: method,
        "register_local_var": lambda self, var: self._gangline_exchange.reducer.keep_local(var),
        "_agg_helper": property(lambda self: self._gangline_exchange.accumulator),
    }
    return type(kind.__name__, (kind,), {**members, **_gradient_methods.methods(kind)})


def _has_state(optimizer: Any) -> bool:
    """Whether it has been trained or loaded. A checkpoint may hold its values until it builds."""
    inner = inner_of(optimizer)
    if keras_internals.is_built(inner) or keras_internals.legacy_slots(inner):
        return True
    if tensorflow_internals.was_restored(optimizer):
        return True
    steps = keras_internals.step_counter(inner)
    return tf.executing_eagerly() and steps is not None and bool(steps.numpy())


def _duplicate(optimizer: Any) -> Any:
    """An optimizer with the same settings. It shares the other's variables if they hold state."""
    if _has_state(optimizer):
        result = object.__new__(type(optimizer))
        vars(result).update(vars(optimizer))
        return result
    result = type(optimizer).from_config(optimizer.get_config())
    keras_internals.copy_weight_decay_exclusions(optimizer, result)
    return result


def distribute(
    optimizer: Any, reducer: Reducer, passes: int, averages: bool, in_place: bool = False
) -> Any:
    """Unless `in_place`, it is a new one with the same settings and state."""
    if exchange_of(optimizer):
        raise ValueError("this optimizer is distributed already")
    if not hasattr(optimizer, "get_config") or not hasattr(optimizer, "apply_gradients"):
        raise ValueError(
            "DistributedOptimizer takes an optimizer of Keras or TensorFlow, "
            f"not {type(optimizer).__name__}"
        )

    def make_exchange() -> Exchange:
        return Exchange(copy.copy(reducer), passes, averages)

    result = optimizer if in_place else _duplicate(optimizer)
    vars(result)["_gangline_exchange"] = make_exchange()
    object.__setattr__(result, "__class__", _subclass(type(result), make_exchange))
    return result
