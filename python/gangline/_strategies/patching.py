"""Two kinds of patch: lasting ones for one kind of strategy, and hooks while a step is traced."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import keras
import tensorflow as tf
from keras.src import backend as keras_backend

from .._datasets import untuned

Method = Callable[..., Any]
Hook = contextlib.AbstractContextManager[Any]


def patch_method(kind: type, name: str, ours: Method, applies: Callable[[Any], bool]) -> None:
    """Where `applies(self)`, a call to the method goes to `ours(original, self, ...)`."""
    owner = next(base for base in kind.__mro__ if name in vars(base))
    original = vars(owner)[name]

    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self, kind) and applies(self):
            return ours(original, self, *args, **kwargs)
        return original(self, *args, **kwargs)

    setattr(owner, name, tf.autograph.experimental.do_not_convert(method))


def in_scope(original: Method, model: Any, *args: Any, **kwargs: Any) -> Any:
    with model.distribute_strategy.scope():
        return original(model, *args, **kwargs)


class _Place(threading.local):
    """The part of a step that this thread is in, such as "step" or "loss". Each replica runs on a
    thread of its own, and the hooks leave all other threads alone."""

    name = ""


_place = _Place()


@contextlib.contextmanager
def within(name: str) -> Iterator[None]:
    previous, _place.name = _place.name, name
    try:
        yield
    finally:
        _place.name = previous


def hook(owner: Any, name: str, **by_place: Method) -> Hook:
    """In each place that is named, a call goes to `ours(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        ours = by_place.get(_place.name)
        return ours(original, *args, **kwargs) if ours else original(*args, **kwargs)

    return mock.patch.object(owner, name, tf.autograph.experimental.do_not_convert(hooked))


def hook_overrides(base: type, name: str, **by_place: Method) -> list[Hook]:
    """Hook a class's method, and that of each of its descendants which has its own."""
    kinds = [base]
    for kind in kinds:
        kinds.extend(type.__subclasses__(kind))
    owners = {kind for kind in kinds if kind is base or name in vars(kind)}
    return [hook(owner, name, **by_place) for owner in owners]


@contextlib.contextmanager
def all_of(hooks: list[Hook]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for one in hooks:
            stack.enter_context(one)
        yield


def create_eagerly(original: Method, *args: Any) -> None:
    """For variables that a step makes while it is traced."""
    with tf.init_scope():
        original(*args)


def require_in_scope(strategy: Any, variables: list[Any]) -> None:
    for variable in variables:
        if not strategy.extended.variable_created_in_scope(variable.value):
            raise ValueError(
                f"{variable.path} was made outside the strategy's scope; create the model, its "
                "optimizer and its metrics inside `with strategy.scope():`"
            )


def build(model: Any, element_spec: Any) -> None:
    def as_symbol(spec: Any) -> Any:
        return keras.KerasTensor([None, *spec.shape[1:]], spec.dtype.name)

    x = keras.utils.unpack_x_y_sample_weight(element_spec)[0]
    are_dense = all(isinstance(spec, tf.TensorSpec) for spec in tf.nest.flatten(x))
    # If only its own step knows how to call it, or sizes are unknown, the first step builds it.
    with contextlib.suppress(Exception), model.distribute_strategy.scope():
        if are_dense:
            keras_backend.compute_output_spec(model, tf.nest.map_structure(as_symbol, x))


def prepare(original: Method, model: Any, iterator: Any = None, **_: Any) -> None:
    """Keras would build the model from a batch that is then lost. Callbacks may need it built."""
    if iterator is not None and not model.built:
        build(model, iterator._distributed_dataset.element_spec)
    optimizer_variables = getattr(model.optimizer, "variables", [])
    require_in_scope(model.distribute_strategy, [*model.weights, *optimizer_variables])


def build_optimizer(model: Any) -> None:
    """Ahead of a trace, which would lose what it assigns to its variables as it builds them. Only a
    custom step knows which weights its optimizers are for."""
    is_stock = type(model).train_step is keras.Model.train_step
    is_built = all(layer.built for layer in model._flatten_layers())
    optimizer, weights = model.optimizer, model.trainable_weights
    if is_stock and is_built and weights and optimizer is not None and not optimizer.built:
        with (
            model.distribute_strategy.scope(),
            keras_backend.name_scope(optimizer.name, caller=optimizer),
        ):
            optimizer.build(weights)


@functools.cache
def say_once(text: str) -> None:
    print(f"gangline: {text}", file=sys.stderr)


# Stands in for the strategy where a process acts by itself.
_ALONE = types.SimpleNamespace(
    run=lambda function, args: function(*args),
    experimental_distribute_dataset=untuned,
)


def predict_alone(original: Method, model: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(x, tf.distribute.DistributedDataset):
        raise TypeError("a process predicts by itself, so pass a dataset that is not distributed")
    own = model._distribute_strategy
    with model.distribute_strategy.scope():
        vars(model)["_distribute_strategy"] = _ALONE
        try:
            return original(model, x, *args, **kwargs)
        finally:
            vars(model)["_distribute_strategy"] = own
