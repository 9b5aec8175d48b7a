"""Running Gangline's own code in Spark's Python workers, where it need not be installed."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import pickle
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from gangline._client import staging
from gangline._core.errors import Error
from gangline._engines.spark import cluster, settings

_supplied: weakref.WeakSet[Any] = weakref.WeakSet()  # contexts, and sessions of Spark Connect


@functools.cache
def _write_zip() -> tuple[Path, Any]:
    """Its path, and what keeps that until this process ends. Spark knows a file by its name."""
    content, folder = staging.pack_importable(), tempfile.TemporaryDirectory()
    path = Path(folder.name, f"gangline-{hashlib.sha256(content).hexdigest()[:16]}.zip")
    path.write_bytes(content)
    return path, folder


def supply(session: Any) -> None:
    """Make `import gangline` work in the session's later tasks."""
    owner = session if settings.is_connect(session) else session.sparkContext
    if owner in _supplied:
        return
    path = str(_write_zip()[0])
    if owner is session:
        session.addArtifacts(path, pyfile=True)
    else:
        before = list(sys.path)
        owner.addPyFile(path)
        sys.path[:] = before  # the driver has the real package
    _supplied.add(owner)


def supply_active_session() -> None:
    """If this process is a driver, and so may be pickling something of ours for a UDF."""
    sessions = getattr(sys.modules.get("pyspark.sql"), "SparkSession", None)
    if session := sessions and sessions.getActiveSession():
        supply(session)


def require_arrow() -> None:
    for name in ("pandas", "pyarrow"):
        if not importlib.util.find_spec(name):
            raise Error(
                f"a DataFrame needs {name}, here and on the executors: {sys.executable} -m pip "
                f"install {name}"
            )


def map_batches(frame: Any, function: Callable[[Iterable[Any]], Iterator[Any]], schema: Any) -> Any:
    supply(frame.sparkSession)

    def gangline_task(batches: Iterable[Any]) -> Iterator[Any]:  # Spark's pages show its name
        return function(batches)

    return frame.mapInArrow(gangline_task, schema)


def collect(frame: Any, function: Callable[[Iterable[Any]], Iterator[Any]]) -> list[Any]:
    """The values that the function gives with `writer.as_row`, in the order of the partitions.

    An `Error` of ours comes without Spark's stack traces round it.
    """
    try:
        rows = map_batches(frame, function, "pickled binary").collect()
    except Exception as error:
        if f"\n{Error.__module__}.Error: " in str(error):
            raise Error(cluster.explain(str(error))) from None
        raise
    return [pickle.loads(row.pickled) for row in rows]


def ask_partitions(frame: Any, function: Callable[[Iterable[Any]], Any]) -> list[Any]:
    """What the function returns for each partition."""

    def answer(batches: Iterable[Any]) -> Iterator[Any]:
        from gangline._frames import writer

        value = function(batches)
        list(batches)  # or Spark would not reuse its Python worker
        yield writer.as_row(value)

    return collect(frame, answer)
