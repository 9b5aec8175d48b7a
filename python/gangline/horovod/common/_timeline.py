"""The trace of the collectives, which rank 0 writes."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import tempfile

from gangline import fs
from gangline._core import native
from gangline.horovod.common import _world

_cleanup = contextlib.ExitStack()
atexit.register(_cleanup.close)


def _upload(draft: str, path: str) -> None:
    with fs.open(draft, "rb") as source, fs.open(path, "wb") as target:
        shutil.copyfileobj(source, target)


def start_timeline(file_path: str, mark_cycles: bool = False) -> None:
    """Trace the collectives of every rank. On HDFS, the file appears when the trace ends."""
    stop_timeline()
    path = os.fspath(file_path) if _world.place().rank == 0 else None
    if path and "://" in path:
        path = _cleanup.enter_context(tempfile.NamedTemporaryFile()).name  # noqa: SIM115
        _cleanup.callback(_upload, path, file_path)
    native.call("gang_timeline_start", path and os.fsencode(path), mark_cycles)
    _cleanup.callback(native.library().gang_timeline_stop)


def stop_timeline() -> None:
    """End the trace, if there is one."""
    _cleanup.close()


def start_if_asked() -> None:
    path = os.environ.get("HOROVOD_TIMELINE", "")
    if path not in ("", "DYNAMIC"):
        start_timeline(path, os.environ.get("HOROVOD_TIMELINE_MARK_CYCLES", "0") not in ("", "0"))
