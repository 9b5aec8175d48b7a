"""Keeping a run's record and outputs on HDFS, when the driver's YARN container will be thrown away.

It goes where the YARN engine's would; see java/.../Home.java and src/journal/replication_log.h.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from gangline._engines.spark import cluster, settings
from gangline._private_api import pyspark_internals

_PAUSE_SECONDS = 0.5
_LAST_COPY_SECONDS = 600
_RETRY_SECONDS, _OUTAGE_SECONDS = 5, 15 * 60


def is_thrown_away(session: Any) -> bool:
    if session is None or settings.is_connect(session):
        return False
    context = getattr(session, "sparkContext", session)
    if pyspark_internals.is_stopped(context) or context.master != "yarn":
        return False
    return bool(pyspark_internals.live_conf(context).get("spark.submit.deployMode") == "cluster")


def _make_folder(context: Any, name: str) -> tuple[Any, Any]:
    """The file system, and the path of a private folder in Gangline's home there."""
    fs = pyspark_internals.jvm(context).org.apache.hadoop.fs
    folder = fs.Path(f"{os.environ.get('GANGLINE_HDFS_HOME') or '.gangline'}/{name}")
    store = folder.getFileSystem(pyspark_internals.hadoop_configuration(context))
    store.mkdirs(folder, fs.permission.FsPermission("700"))
    return store, store.makeQualified(folder)


def make_folder_on_hdfs(session: Any, name: str) -> str | None:
    """Its URL; or None unless Spark's default file system is HDFS, and the user may write there."""
    if settings.is_connect(session):
        return None
    from py4j.protocol import Py4JJavaError

    context = session.sparkContext
    with contextlib.suppress(Py4JJavaError):
        if pyspark_internals.hadoop_configuration(context).get("fs.defaultFS").startswith("hdfs:"):
            return str(_make_folder(context, name)[1].toString())
    return None


def _locate(context: Any, name: str) -> tuple[Any, Any]:
    """The file system, and the path of `name` in the application's folder, which this makes."""
    store, folder = _make_folder(context, f"runs/{context.applicationId}")
    return store, pyspark_internals.jvm(context).org.apache.hadoop.fs.Path(folder, name)


def _create(context: Any, run: str) -> Any:
    store, path = _locate(context, f"{run}.0.tape")
    file = store.createFile(path)
    return (file.replicate() if store.getScheme() == "hdfs" else file).build()


def _copy(context: Any, log: int, ending: threading.Event) -> None:
    out, offset, is_last = None, 0, False
    try:
        while not is_last:
            is_last = ending.wait(_PAUSE_SECONDS)
            while news := os.pread(log, 1 << 20, offset):
                run = re.search(rb'"id":"([\w-]+)"', news) if out is None else None
                if out is None and run is None:
                    break  # its first event is not whole yet
                out = _create(context, run[1].decode()) if run else out
                assert out is not None
                out.write(news)
                out.hflush()
                offset += len(news)
        if out is not None:
            out.close()
    except Exception as error:
        cause = cluster.explain(str(error))
        warnings.warn(f"the run's record is not whole on HDFS: {cause}", stacklevel=1)


@contextlib.contextmanager
def keeping(session: Any, log: IO[bytes]) -> Iterator[None]:
    """Copy the replication log that the executable writes to this file, as it grows."""
    ending = threading.Event()
    context = getattr(session, "sparkContext", session)
    thread = threading.Thread(target=_copy, args=(context, log.fileno(), ending), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join(_LAST_COPY_SECONDS)


class OutputStore:
    """Obeys "put" and "remove" of src/engine/bridge_messages.def, in order, on another thread."""

    def __init__(self, session: Any, send: Callable[..., None]) -> None:
        self._context = getattr(session, "sparkContext", session)
        self._send = send
        self._thread = ThreadPoolExecutor(1)
        self._closed = threading.Event()

    def obey(self, order: dict[str, Any]) -> None:
        self._thread.submit(self._put if order["type"] == "put" else self._remove, order)

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown()

    def _locate(self, order: dict[str, Any]) -> tuple[Any, Any]:
        return _locate(self._context, f"{order['run']}.outputs/{order['digest']}")

    def _copy(self, order: dict[str, Any]) -> None:
        store, path = self._locate(order)
        fs = pyspark_internals.jvm(self._context).org.apache.hadoop.fs
        store.copyFromLocalFile(fs.Path("file", None, str(Path(order["file"]).absolute())), path)

    def _put(self, order: dict[str, Any]) -> None:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                self._copy(order)
                refusal = None
                break
            except Exception as error:
                refusal = cluster.explain(str(error)) or repr(error)
            if time.monotonic() > deadline or self._closed.wait(_RETRY_SECONDS):
                break
        self._send(type="stored", digest=order["digest"], refusal=refusal)

    def _remove(self, order: dict[str, Any]) -> None:
        store, path = self._locate(order)
        store.delete(path, False)
