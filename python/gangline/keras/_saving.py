"""Writing a model's files once, and whole."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras

from gangline import _task

_WRITERS = (
    keras.callbacks.BackupAndRestore,
    keras.callbacks.CSVLogger,
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.ProgbarLogger,
    keras.callbacks.RemoteMonitor,
    keras.callbacks.TensorBoard,
    *([keras.callbacks.OrbaxCheckpoint] if hasattr(keras.callbacks, "OrbaxCheckpoint") else []),
)


def _is_url(filepath: Any) -> bool:
    """Hadoop also writes hdfs:/path. python/hook/gangline_keras.py takes files there whole."""
    return "://" in str(filepath) or bool(re.match("(s?web)?hdfs:/", str(filepath), re.IGNORECASE))


def callbacks_for_this_rank(callbacks: Any) -> list[Any]:
    """Those that write files or report progress run on rank 0 alone."""
    if isinstance(callbacks, keras.callbacks.CallbackList):
        callbacks = callbacks.callbacks
    listed = keras.tree.flatten(callbacks) if callbacks else []
    return [one for one in listed if _task.rank() == 0 or not isinstance(one, _WRITERS)]


def atomically(save: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `save` to write beside the file and then rename.

    A script may save on every rank or on one, so this cannot wait for the others. With a rename,
    ranks that write the same path, or one that is killed while writing, leave a whole file.
    """

    @functools.wraps(save)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not args and "filepath" not in kwargs:
            return save(**kwargs)  # a subclass's own, with other parameters
        filepath, *rest = args or [kwargs.pop("filepath")]
        overwrite = rest[0] if rest else kwargs.get("overwrite", True)
        path = Path(os.path.realpath(filepath)) if isinstance(filepath, (str, Path)) else None
        is_plain_file = path and path.suffix in (".keras", ".h5") and not _is_url(filepath)
        if not path or not is_plain_file or not overwrite or not path.parent.is_dir():
            return save(filepath, *rest, **kwargs)
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=path.parent) as folder:
            result = save(str(Path(folder, path.name)), *rest, **kwargs)
            for written in Path(folder).iterdir():  # sharded weights are several files
                written.replace(path.with_name(written.name))
        return result

    return wrapper


def in_turn(export: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `export`, which writes a folder, so that ranks with the same path take turns."""

    @functools.wraps(export)
    def wrapper(filepath: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_url(filepath):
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
