"""The methods that `distribute` puts on a model."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from gangline._core import task
from gangline._core.errors import Error, PeerError
from gangline._private_api import keras_internals
from gangline.keras import _batches, _members
from gangline.keras._evaluate import KERAS_EVALUATE, Evaluate
from gangline.keras._feed import Phase, Turn, vote
from gangline.keras._fit import KERAS_FIT, Fit
from gangline.keras._loop import LoopCallbacks
from gangline.keras._loop_call import bind
from gangline.keras._session import session
from gangline.keras._trainer import Trainer


def fit(trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
    return session().perform(Fit(trainer, bind(KERAS_FIT, args, kwargs)))


def evaluate(trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
    arguments = bind(KERAS_EVALUATE, args, kwargs)
    events = arguments["callbacks"]
    if isinstance(events, LoopCallbacks) and isinstance(events.listener, Fit):
        return events.listener.validate(arguments)
    # `fit` passes this, and it arrives here if a subclass has an `evaluate` of its own.
    arguments.pop(keras_internals.CACHED_VALIDATION_KEYWORD, None)
    call = Evaluate(trainer, arguments)
    try:
        return session().perform(call)
    except PeerError as error:
        if call.is_set_up:
            raise
        # Scripts often end with `if rank == 0: model.evaluate(...)`.
        warnings.warn(f"gangline: evaluating on this rank alone ({error})", stacklevel=2)
        return KERAS_EVALUATE(trainer.model, **arguments)


def train_on_batch(
    trainer: Trainer,
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    return_dict: bool = False,
) -> Any:
    """`keras.Model.train_on_batch`, with each rank's own batch."""
    session().seal()
    if _members.count() < task.size():
        raise Error("train_on_batch needs every rank's batch, and the job has gone on with fewer")
    if class_weight is not None:
        if sample_weight is not None:
            raise ValueError("pass sample_weight or class_weight, not both")
        sample_weight = keras_internals.class_weight_to_sample_weights(y, class_weight)
    batch = _batches.to_tensors((x, y, sample_weight))
    counts = vote(Phase.TRAINING, _batches.count_samples(batch)).counts
    if not any(counts):
        raise ValueError("no rank has any data")
    trainer.model.reset_metrics()
    trainer.is_long = False
    logs = keras_internals.pythonify_logs(trainer.steppers[True].take(Turn(batch, counts)))
    return logs if return_dict else keras_internals.logs_as_list(trainer.model, logs)


def using_weights(trainer: Trainer, method: Callable[..., Any], saves: bool) -> Callable[..., Any]:
    """Wrap a method that uses the weights, which after a skipped call may not be the right ones."""

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not trainer.is_stale:
            if saves:
                session().changes.note_save(trainer.model)
            else:
                session().note_use(trainer)
            return method(*args, **kwargs)
        if saves and tf.io.gfile.exists(str(args[0] if args else kwargs.get("filepath"))):
            return None  # an earlier attempt has saved them
        raise Error(
            "the weights of this point in the script were too large to keep, so it cannot be "
            "run again from a snapshot; set `snapshots: off`"
        )

    return wrapper
