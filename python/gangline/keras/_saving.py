"""Writing a model's files once, and whole."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras

from gangline._atomic_save import atomically as atomically
from gangline._atomic_save import is_url

_WRITERS = (
    keras.callbacks.BackupAndRestore,
    keras.callbacks.CSVLogger,
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.ProgbarLogger,
    keras.callbacks.RemoteMonitor,
    keras.callbacks.TensorBoard,
    *([keras.callbacks.OrbaxCheckpoint] if hasattr(keras.callbacks, "OrbaxCheckpoint") else []),
)


def is_writer(callback: Any) -> bool:
    """Those that write files or report progress run on one rank alone."""
    return isinstance(callback, _WRITERS)


def in_turn(export: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `export`, which writes a folder, so that ranks with the same path take turns."""

    @functools.wraps(export)
    def wrapper(filepath: Any, *args: Any, **kwargs: Any) -> Any:
        if is_url(filepath):
            return export(filepath, *args, **kwargs)
        parent = Path(filepath).absolute().parent
        parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # some mounted stores have no locks
                folder = os.open(parent, os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
            return export(filepath, *args, **kwargs)

    return wrapper
