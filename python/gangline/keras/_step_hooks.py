"""Watching a `train_step` that we did not write: its calls to optimizers, and what it assigns.

The hooks are on the classes, since a custom step may reach its optimizers from anywhere. They are
in place only while the step's Python code runs, and act only on the thread that runs it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from gangline._private_api import tensorflow_internals
from gangline._private_api.keras_internals import Variable

_ABSENT = object()

Apply = Callable[[list[Any]], None]
OnApply = Callable[[Any, list[Any], list[Any], Apply], None]


@contextlib.contextmanager
def patched(owner: type, name: str, replacement: Any) -> Iterator[None]:
    previous = vars(owner).get(name, _ABSENT)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if previous is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, previous)


def definers(base: type, name: str) -> set[type]:
    """A class, and those of its descendants that have a method of their own by this name."""
    children: list[type] = base.__subclasses__()
    below = (kind for child in children for kind in definers(child, name))
    return {base, *(kind for kind in below if name in vars(kind))}


def _intercept(original: Any, ours: Callable[..., Any], thread: int) -> Any:
    """AutoGraph converts the original if it would have without the hook, and never `ours`."""

    @tf.autograph.experimental.do_not_convert
    def route(status: Any, args: Any, kwargs: Any) -> Any:
        converted = tensorflow_internals.convert_as(original, status)
        if threading.get_ident() != thread:
            return converted(*args, **kwargs)
        return ours(converted, *args, **kwargs)

    def hook(*args: Any, **kwargs: Any) -> Any:
        return route(tensorflow_internals.autograph_status(), args, kwargs)

    return hook


@contextlib.contextmanager
def intercepting(hooks: Sequence[tuple[Any, str, Callable[..., Any]]]) -> Iterator[None]:
    """On this thread, a call to each `owner.name` goes to `ours(original, ...)`."""
    thread = threading.get_ident()
    made = [(at, name, _intercept(getattr(at, name), ours, thread)) for at, name, ours in hooks]
    with contextlib.ExitStack() as stack:
        for hook in made:
            stack.enter_context(patched(*hook))
        yield


def _optimizer_classes() -> list[type]:
    classes = [keras.optimizers.Optimizer]
    for known in classes:
        classes.extend(known.__subclasses__())
    return [classes[0], *{kind for kind in classes[1:] if "apply" in vars(kind)}]


@contextlib.contextmanager
def watching(on_apply: OnApply, assigned: dict[int, Any]) -> Iterator[None]:
    """Route each outermost `apply` through `on_apply(optimizer, gradients, variables, apply)`.

    Only the outermost: a `LossScaleOptimizer` skips its inner one when its gradients overflow, so
    they must be the same on every rank by then. Variables that are assigned outside any optimizer
    are added to `assigned`.
    """
    thread = threading.get_ident()
    inside = False

    def is_ours() -> bool:
        return threading.get_ident() == thread and not inside

    def wrap_apply(original: Any) -> Any:
        def apply(self: Any, grads: Any, *args: Any, **kwargs: Any) -> None:
            nonlocal inside
            if not is_ours():
                original(self, grads, *args, **kwargs)
                return
            inside = True
            try:
                given = args[0] if args else kwargs.get("trainable_variables")
                variables = list(given) if isinstance(given, Sequence) else []
                on_apply(
                    self, list(grads), variables, lambda new: original(self, new, *args, **kwargs)
                )
            finally:
                inside = False

        return apply

    def wrap_assign(original: Any) -> Any:
        def assign(self: Any, *args: Any, **kwargs: Any) -> Any:
            if is_ours():
                assigned[id(self)] = self
            return original(self, *args, **kwargs)

        return assign

    hooks = [(kind, "apply", wrap_apply(getattr(kind, "apply"))) for kind in _optimizer_classes()]  # noqa: B009
    for name in ("assign", "assign_add", "assign_sub"):
        hooks.append((Variable, name, wrap_assign(getattr(Variable, name))))
    with contextlib.ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(patched(*hook))
        yield
