"""Keras 3's `fit` on several workers: `model = gangline.keras.distribute(model)`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import keras
import tensorflow as tf

from gangline._core import task, versions
from gangline._core.errors import Error

# The modules below would fail on some name that an old release lacks.
# ruff: noqa: E402
versions.check(tf)
versions.check(keras)

from gangline.keras import _methods, _saving
from gangline.keras._call import Distribute
from gangline.keras._session import session
from gangline.keras._step_hooks import patched
from gangline.keras._strategy import strategy
from gangline.keras._trainer import Trainer
from gangline.keras._whole_or_own import MODES

__all__ = ["distribute", "strategy"]

_Model = TypeVar("_Model")
_SAVERS = "save", "save_weights", "export"
_READERS = "predict", "predict_on_batch", "get_weights"


def _check(model: Any) -> None:
    if not keras.__version__.startswith("3.") or keras.backend.backend() != "tensorflow":
        raise Error(
            f"gangline.keras needs Keras 3 on TensorFlow, not Keras {keras.__version__} on "
            f"{keras.backend.backend()}"
        )
    if not isinstance(model, keras.Model):
        raise TypeError(f"distribute takes a keras.Model, not {type(model).__name__}")
    if not model.compiled:
        raise ValueError("call model.compile(...) before gangline.keras.distribute(model)")
    if (
        tf.distribute.has_strategy()
        or model.distribute_strategy is not tf.distribute.get_strategy()
    ):
        raise ValueError("distribute takes the place of a tf.distribute strategy; remove that")


def _check_rows_can_move(trainer: Trainer) -> None:
    fixed = [one for one in getattr(trainer.model, "inputs", None) or () if one.shape[0]]
    for one in (*trainer.stateful_layers(), *fixed):
        raise ValueError(f"balance=True changes a rank's number of rows, and {one.name} fixes it")


def _beneath_override(model: Any, name: str, ours: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a subclass's own method on top, and have its `super()` call reach ours."""
    theirs, stock = getattr(type(model), name), getattr(keras.Model, name)
    if theirs is stock:
        return ours

    def base(self: Any, *args: Any, **kwargs: Any) -> Any:
        return ours(*args, **kwargs) if self is model else stock(self, *args, **kwargs)

    @functools.wraps(theirs)
    def call(*args: Any, **kwargs: Any) -> Any:
        with patched(keras.Model, name, base):
            return theirs(model, *args, **kwargs)

    return call


def _after(first: Callable[[], None], method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        first()
        return method(*args, **kwargs)

    return wrapper


def distribute(model: _Model, data: str = "auto", balance: bool = False) -> _Model:
    """Make a compiled model train on all of the job's ranks, and return it.

    Every rank must then make the same calls to `fit`, `evaluate` and `train_on_batch`. Their
    `batch_size` is per rank. The model's class does not change, so what it saves loads in plain
    Keras. With one rank, as outside a job, the model is left as it is.

    With `data="whole"`, what `fit` and `evaluate` are given is all of the data, and the ranks
    divide rank 0's between them. With `"own"`, it is this rank's part. `"auto"` finds out which.

    With `balance=True`, faster ranks take more rows of the same combined batch.
    """
    if data not in MODES:
        raise ValueError(f"data is {data!r}; it takes one of: {', '.join(MODES)}")
    _check(model)
    task.warn_if_alone()
    if task.is_service() or task.size() == 1 or "train_on_batch" in vars(model):
        return model

    trainer = Trainer(model, data, bool(balance))
    if balance:
        _check_rows_can_move(trainer)
    session().perform(Distribute(trainer))
    methods = {
        name: _beneath_override(model, name, functools.partial(getattr(_methods, name), trainer))
        for name in ("fit", "evaluate", "train_on_batch")
    }
    methods["compile"] = _after(trainer.note_compile, getattr(model, "compile"))  # noqa: B009
    for kind in ("train", "test"):
        name = f"make_{kind}_function"
        methods[name] = trainer.making(kind, getattr(model, name))
    methods["export"] = _saving.in_turn(getattr(model, "export"))  # noqa: B009
    for name in ("save", "save_weights"):
        methods[name] = _saving.atomically(getattr(model, name))
    for name in (*_SAVERS, *_READERS):
        method = methods.get(name) or getattr(model, name)
        methods[name] = _methods.using_weights(trainer, method, saves=name in _SAVERS)
    vars(model).update(methods)  # past Keras's and TensorFlow's tracking of attributes
    return model
