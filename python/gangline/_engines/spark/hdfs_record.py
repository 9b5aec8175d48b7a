"""Keeping a run's record on HDFS, when the driver is in a YARN container that will be thrown away.

It goes where the YARN engine's would; see java/.../Home.java and src/journal/replication_log.h.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import warnings
from collections.abc import Iterator
from typing import IO, Any

from gangline._engines.spark import cluster, settings
from gangline._private_api import pyspark_internals

_PAUSE_SECONDS = 0.5
_LAST_COPY_SECONDS = 600


def is_thrown_away(session: Any) -> bool:
    if session is None or settings.is_connect(session):
        return False
    context = getattr(session, "sparkContext", session)
    if pyspark_internals.is_stopped(context) or context.master != "yarn":
        return False
    return bool(pyspark_internals.live_conf(context).get("spark.submit.deployMode") == "cluster")


def _create(context: Any, run: str) -> Any:
    fs = pyspark_internals.jvm(context).org.apache.hadoop.fs
    home = os.environ.get("GANGLINE_HDFS_HOME") or ".gangline"
    folder = fs.Path(f"{home}/runs/{context.applicationId}")
    store = folder.getFileSystem(pyspark_internals.hadoop_configuration(context))
    store.mkdirs(folder, fs.permission.FsPermission("700"))
    file = store.createFile(store.makeQualified(fs.Path(folder, f"{run}.0.tape")))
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
