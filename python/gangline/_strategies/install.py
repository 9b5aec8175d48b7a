"""Patching Keras for a strategy, once in a process, whichever copy of this folder asks first."""

from __future__ import annotations

import importlib
import re

import keras

_OLDEST_KERAS = (3, 10)


def is_supported() -> bool:
    version = tuple(map(int, re.findall(r"\d+", keras.__version__)[:2]))
    return version >= _OLDEST_KERAS and keras.backend.backend() == "tensorflow"


def patch_keras(module: str) -> bool:
    """Apply the patches of "mirrored" or "parameter_server", and say whether this Keras allows it.

    It runs no op, so the strategy can still be made afterwards.
    """
    if not is_supported():
        return False
    mark = f"_gangline_{module}"
    if mark not in vars(keras):
        importlib.import_module(f".{module}", __package__).patch()
        setattr(keras, mark, True)
    return True
