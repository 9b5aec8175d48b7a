"""`gangline.keras.strategy`. The patches that it applies to Keras are in gangline/_strategies."""

from __future__ import annotations

import warnings
from typing import Any

import keras
import tensorflow as tf

from gangline._errors import Error
from gangline._strategies import install

_made: list[Any] = []


def mend_keras() -> bool:
    """Patch Keras for every MultiWorkerMirroredStrategy, and say whether this Keras allows it."""
    return install.patch_keras("mirrored")


def strategy(**options: Any) -> Any:
    """Return this process's MultiWorkerMirroredStrategy, under which Keras's `fit` works.

    The first call makes it, from `options` and TF_CONFIG, and must come before any TensorFlow op.
    Create the model inside its `scope()`. `batch_size` is that of all workers together.
    """
    if _made:
        if options:
            warnings.warn("gangline: the strategy exists, and keeps its options", stacklevel=2)
        return _made[0]
    if not mend_keras():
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
    return _made[0]
