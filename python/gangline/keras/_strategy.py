"""`gangline.keras.strategy`. The patches that it applies to Keras are in gangline/_strategies."""

from __future__ import annotations

import functools
import warnings
import weakref
from typing import Any

import keras
import tensorflow as tf

from gangline._core import task
from gangline._core.errors import Error
from gangline._private_api import keras_internals, tensorflow_internals
from gangline._strategies import install
from gangline.keras import _batch_sources
from gangline.keras._whole_or_own import MODES, Divider

_made: list[Any] = []
_dividers: weakref.WeakKeyDictionary[Any, Divider] = weakref.WeakKeyDictionary()


def patch_keras() -> bool:
    """Patch Keras for every MultiWorkerMirroredStrategy, and say whether this Keras allows it."""
    return install.patch_keras("mirrored")


def _is_own(mode: str, model: Any, given: dict[str, Any], adapter: Any) -> bool:
    """Whether the data is each worker's own part, by the evidence that `distribute` goes by."""
    if mode != "auto" or task.size() != tensorflow_internals.count_workers(
        model.distribute_strategy
    ):
        return mode == "own"
    divider = _dividers.setdefault(model, Divider(mode, "gangline.keras.strategy("))
    what = "training" if "class_weight" in given else "evaluation"
    data = given["x"], given.get("y"), given.get("sample_weight")
    if _batch_sources.is_arrays(data):
        return not divider.for_arrays(what, data).is_whole

    def peek() -> list[Any]:
        taken = keras_internals.peeked_batches(adapter)  # a generator can be read only once
        if taken is not None:
            return taken
        return _batch_sources.Own(data).peek()

    return not divider.for_source(what, given["x"], peek)[0].is_whole


def strategy(data: str | None = None, **options: Any) -> Any:
    """Return this process's MultiWorkerMirroredStrategy, under which Keras's `fit` works.

    The first call makes it, from `options` and TF_CONFIG, and must come before any TensorFlow op.
    Create the model inside its `scope()`. `batch_size` is that of all workers together.

    `data` is as for `distribute`, and is "auto" unless given.
    """
    if data not in (None, *MODES):
        raise ValueError(f"data is {data!r}; it takes one of: {', '.join(MODES)}")
    if _made:
        if options or data:
            warnings.warn("gangline: the strategy exists, and keeps its options", stacklevel=2)
        return _made[0]
    if not patch_keras():
        raise Error(
            f"gangline.keras.strategy needs a recent Keras 3 on TensorFlow, such as 3.16, not "
            f"Keras {keras.__version__} on {keras.backend.backend()}"
        )
    try:
        _made.append(tf.distribute.MultiWorkerMirroredStrategy(**options))
    except RuntimeError as error:
        if "program startup" not in str(error):
            raise
        raise Error(
            "TensorFlow has already run an op, so it is too late to make the strategy; call "
            "gangline.keras.strategy() before creating any tensor, dataset, layer or model"
        ) from error
    if tensorflow_internals.count_workers(_made[0]) > 1:
        _made[0]._gangline_is_own = functools.partial(_is_own, data or "auto")
    return _made[0]
