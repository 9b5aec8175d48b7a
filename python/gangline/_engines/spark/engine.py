"""The Spark engine: it answers the coordinator, as src/engine/bridge_messages.def describes."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import json
import platform
import re
import select
import socket
import sys
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gangline._client import staging
from gangline._core import constants, task, versions
from gangline._core.errors import Error
from gangline._engines.spark import hdfs_record, settings
from gangline._engines.spark.cluster import Cluster, Ended, Plan, explain
from gangline._private_api import pyspark_internals

_POLL_SECONDS = 0.01
_submitting = threading.Lock()  # Spark serves jobs in order, so two gangs must not ask by turns


def _connect_to(session: Any, gpu_resource: str) -> Cluster:
    """Each is imported only here, since it needs its own part of PySpark."""
    if settings.is_connect(session):
        from gangline._engines.spark.connect import Connect

        return Connect(session)
    from gangline._engines.spark.classic import Classic

    return Classic(getattr(session, "sparkContext", session), gpu_resource)


class Engine:
    """`session` is None to make one. `imports` are a function's, and None for a job of commands."""

    def __init__(self, line: socket.socket, session: Any, imports: set[str] | None) -> None:
        self._line = line
        self.session = session
        self._imports = imports
        self._cluster: Cluster | None = None
        self._plan: Plan = {}
        self._job: dict[str, Any] = {}
        self._places: dict[str, str] = {}
        self._live: set[int] = set()
        self._sending = threading.Lock()
        self._store: hdfs_record.OutputStore | None = None

    def _send(self, **message: Any) -> None:
        if "reason" in message:
            message["reason"] = task.clean_text(message["reason"])
        with self._sending:
            self._line.sendall(json.dumps(message).encode() + b"\n")

    def explain(self, error: Exception) -> str:
        return explain(str(error)) or repr(error)

    def _place(self, key: str, role: str = "") -> str:
        return self._places.get(f"roles.{role}.{key}") or self._places.get(key, key)

    def _find_users_files(self, files: dict[str, str]) -> staging.Entries:
        modules = staging.find_modules(self._imports or ())
        return {
            **{f"files/{name}": Path(path) for name, path in files.items()},
            **{f"modules/{name}": path for name, path in modules.items()},
        }

    def _fit(self, order: dict[str, Any], warnings: list[str]) -> int:
        self._job, self._places = order["job"], order["places"]
        given = order.get("settings", {})
        warnings += settings.list_ignored(self._job, given, self._place, self.session is not None)
        users = staging.pack(self._find_users_files(order["staging"]["files"]))
        if self.session is None and not importlib.util.find_spec("pyspark"):
            raise Error(
                f"the Spark engine needs PySpark, which {sys.executable} lacks; "
                "install the version that the cluster runs"
            )
        if order["planning"]:
            return 1
        if self.session is None:
            versions.check(importlib.import_module("pyspark"))
            self.session = settings.make_session(self._job["name"], given, warnings)

        gpu_resource = given.get("gpu_resource", "gpu")
        self._cluster = _connect_to(self.session, gpu_resource)
        gpus = float(self._cluster.setting(f"spark.task.resource.{gpu_resource}.amount") or 0)
        self._plan = {
            "gangline": staging.pack_gangline(),
            "version": hashlib.sha256(staging.pack_gangline()).hexdigest()[:16],
            "users": users,
            "artifacts": [
                self._cluster.ship(artifact) for artifact in order["staging"]["artifacts"]
            ],
            "token": uuid.uuid4().hex,
            "machine": platform.machine(),
            "is_local": bool(re.match(r"local($|\[)", self._cluster.setting("spark.master") or "")),
            "of_function": self._imports is not None,
            "gpu_resource": gpu_resource,
            "defaults": {"TF_FORCE_GPU_ALLOW_GROWTH": "true"} if 0 < gpus < 1 else {},
            "keeps_omp_threads": bool(self._cluster.setting("spark.executorEnv.OMP_NUM_THREADS")),
            "unreachable": "the executors must be able to connect to the driver, on any port",
            "unreachable_status": constants.EXIT_TIMEOUT,
        }
        return self._cluster.fit(self._job, self._place, warnings)

    def _answer_fit(self, order: dict[str, Any]) -> None:
        warnings: list[str] = []
        try:
            slots = self._fit(order, warnings)
            application = self._cluster.setting("spark.app.id") if self._cluster else None
            on_yarn = {"id": application} if str(application).startswith("application_") else {}
            setting = self._cluster.describe() if self._cluster else {}
            if hdfs_record.is_thrown_away(self.session):
                self._store = hdfs_record.OutputStore(self.session, self._send)
            facts = {"setting": setting, "has_store": self._store is not None, **on_yarn}
            self._send(type="fits", slots=slots, warnings=warnings, **facts)
        except Error as error:
            self._send(type="refused", reason=str(error))
        except Exception as error:
            self._send(type="refused", reason=f"cannot use Spark: {self.explain(error)}")

    def _start(self, cluster: Cluster, order: dict[str, Any]) -> None:
        slot, role = order["slot"], order["role"]
        if "secret" not in self._plan:
            self._plan["secret"] = order["secret"]  # it travels in the closure
            cluster.open(self._plan)
        title = (
            f"gangline {self._job['name']}: {'sweep' if 'sweep' in self._job else role} slot {slot}"
        )
        cluster.start(slot, role, order["arguments"], title)
        self._live.add(slot)

    def _report(self, ended: Ended) -> None:
        self._live.discard(ended.slot)
        if ended.cancelled:
            self._send(type="cancelled", reason=f"cancelled in Spark: {ended.reason}")
        self._send(type="ended", slot=ended.slot, reason=ended.reason, cause_code=ended.cause_code)

    def _obey(self, order: dict[str, Any]) -> None:
        if order["type"] == "fit" or self._cluster is None:
            self._answer_fit(order)
        elif order["type"] == "start":
            self._start(self._cluster, order)
        elif order["type"] == "stop":
            self._cluster.stop(order["slot"])
        elif self._store:
            self._store.obey(order)

    def _converse(self) -> None:
        unread = bytearray()
        while True:
            pause = _POLL_SECONDS * (1 + len(self._live) / 5) if self._live else None
            waiter = select.poll()
            waiter.register(self._line, select.POLLIN)
            if waiter.poll(pause and pause * 1000):
                chunk = self._line.recv(1 << 20)
                if not chunk:
                    return
                *lines, unread = (unread + chunk).split(b"\n")
                with _submitting if self._cluster else contextlib.nullcontext():
                    for line in lines:
                        self._obey(json.loads(line))
            for ended in self._cluster.poll() if self._cluster else ():
                self._report(ended)

    def serve(self) -> None:
        """Until the coordinator has gone."""
        with self._line:
            try:
                self._converse()
            except (BrokenPipeError, ConnectionResetError):
                pass
            except Exception as error:
                with contextlib.suppress(OSError):
                    self._send(type="broke", reason=f"Spark has failed: {self.explain(error)}")
            finally:
                if self._store:
                    self._store.close()
                if self._cluster:
                    self._cluster.close()


def find_session(session: Any) -> Any:
    """The one that is given, else the active one, else None."""
    pyspark: Any = sys.modules.get("pyspark.sql") and sys.modules["pyspark"]
    if pyspark:
        versions.check(pyspark)
    return pyspark.sql.SparkSession.getActiveSession() if session is None and pyspark else session


@contextlib.contextmanager
def serving(session: Any, imports: set[str]) -> Iterator[socket.socket]:
    """Run an engine, and give the coordinator's end of its socket.

    It has a thread of its own, since PySpark's handler for Ctrl-C calls the JVM, and would break a
    call of ours that it interrupted.
    """
    pyspark: Any = sys.modules.get("pyspark")
    near, far = socket.socketpair()
    inherits = (
        session is not None
        and not settings.is_connect(session)
        and pyspark_internals.active_context()
    )
    thread = (pyspark.InheritableThread if inherits else threading.Thread)(
        target=Engine(near, session, imports).serve, daemon=True
    )
    thread.start()
    try:
        with far:
            yield far
    finally:
        thread.join(timeout=30)
