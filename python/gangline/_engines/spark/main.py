"""The engine of `--on spark`, which the executable starts with its socket on descriptor 3."""

from __future__ import annotations

import os
import socket
import tempfile

from gangline._engines.spark import cluster
from gangline._engines.spark.engine import Engine

_LOG_TAIL = 1 << 16


class _LoggingEngine(Engine):
    def explain(self, error: Exception) -> str:
        """Why a JVM did not start is only in its output."""
        if "gateway" not in str(error).lower():
            return super().explain(error)
        log = os.pread(2, _LOG_TAIL, max(os.fstat(2).st_size - _LOG_TAIL, 0))
        return cluster.explain(log.decode(errors="replace")) or super().explain(error)


def _main() -> None:
    line = socket.socket(fileno=3)
    line.set_inheritable(False)
    # Spark's log would drown the tasks' output, and keep a detached client's pipes open.
    if path := os.environ.get("GANGLINE_SPARK_LOG"):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), 2)
    else:
        with tempfile.TemporaryFile() as log:
            os.dup2(log.fileno(), 2)
    engine = _LoggingEngine(line, None, None)
    engine.serve()
    if engine.session is not None:
        engine.session.stop()


if __name__ == "__main__":
    _main()
