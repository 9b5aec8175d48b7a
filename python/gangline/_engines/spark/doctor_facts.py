"""What the doctor needs to know of a Spark application: the `setting` of docs/runs.md."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gangline._engines.spark.capacity import Capacity
from gangline._private_api import pyspark_internals

_TWIN_MS = 10_000  # between the starts of applications that one launcher has submitted
_ANSWER_SECONDS = 5

_answers: dict[object, dict[str, Any]] = {}


def _find_cluster_sign(context: Any) -> str:
    """Why a local master is likely to be a mistake, or ""."""
    for key in ("spark.executor.instances", "spark.cores.max"):
        if pyspark_internals.live_conf(context).get(key):
            return f"{key} is set, which only a cluster heeds"
    folder = os.environ.get("SPARK_CONF_DIR") or f"{os.environ.get('SPARK_HOME')}/conf"
    with contextlib.suppress(OSError):
        defaults = Path(folder, "spark-defaults.conf").read_text(errors="replace")
        if found := re.search(r"(?m)^\s*spark\.master[\s=:]+(?!local)([a-z]\S*)", defaults):
            return f"spark-defaults.conf names the master {found[1]}"
    command = str(pyspark_internals.jvm(context).System.getProperty("sun.java.command"))
    if found := re.search(r"--master[ =](?!local)(\S+)", command):
        return f"spark-submit was given --master {found[1]}"
    names = [name for name in ("CONTAINER_ID", "YARN_CONF_DIR") if os.environ.get(name)]
    return f"{names[0]} is set, so there is a YARN" if names else ""


@contextlib.contextmanager
def _yarn_client(context: Any) -> Iterator[Any]:
    yarn = pyspark_internals.jvm(context).org.apache.hadoop.yarn
    client = yarn.client.api.YarnClient.createYarnClient()
    client.init(yarn.conf.YarnConfiguration(pyspark_internals.hadoop_configuration(context)))
    client.start()
    try:
        yield client
    finally:
        client.stop()


def _find_twins(context: Any) -> dict[str, Any]:
    """In YARN's cluster mode the driver has none of mpirun's variables."""
    api = pyspark_internals.jvm(context).org.apache.hadoop.yarn.api
    with _yarn_client(context) as client:
        own = client.getApplicationReport(
            api.records.ApplicationId.fromString(context.applicationId)
        )
        request = api.protocolrecords.GetApplicationsRequest.newInstance()
        request.setStartRange(own.getStartTime() - _TWIN_MS, own.getStartTime() + _TWIN_MS)
        twins = sorted(
            other.getApplicationId().toString()
            for other in client.getApplications(request)
            if (other.getName(), other.getUser()) == (own.getName(), own.getUser())
            and not 0 < other.getFinishTime() < own.getStartTime()
        )
    sign = f"{', '.join(twins[:8])} have the same name and user, and were submitted together"
    return {"copies": len(twins), "sign": sign} if len(twins) > 1 else {}


def _count_nodes(context: Any) -> dict[str, Any]:
    if context.master == "yarn":
        with _yarn_client(context) as client:
            return {"hosts": client.getYarnClusterMetrics().getNumActiveNodeManagers()}
    spark = pyspark_internals.jvm(context).org.apache.spark
    address = spark.rpc.RpcAddress.fromSparkURL(context.master.partition(",")[0])
    rpc = pyspark_internals.scheduler_backend(context).rpcEnv()
    master = rpc.setupEndpointRef(address, "Master")
    request = getattr(getattr(spark.deploy, "DeployMessages$RequestMasterState$"), "MODULE$")
    any_class = pyspark_internals.jvm(context).scala.reflect.ClassTag.AnyRef()
    workers = master.askSync(request, any_class).workers()
    return {"hosts": len({worker.host() for worker in workers if worker.isAlive()})}


def _ask(question: Callable[[Any], dict[str, Any]], context: Any) -> dict[str, Any]:
    """Once for each application. A cluster may refuse, and its client take minutes to give up."""
    key = question, context.applicationId
    if key not in _answers:
        answer = _answers[key] = {}

        def ask() -> None:
            with contextlib.suppress(Exception):
                answer.update(question(context))

        thread = threading.Thread(target=ask, daemon=True)
        thread.start()
        thread.join(_ANSWER_SECONDS)
    return _answers[key]


def describe(context: Any, capacity: Capacity) -> dict[str, Any]:
    setting: dict[str, Any] = {"driver": socket.gethostname()}
    if capacity.is_local:
        sign = _find_cluster_sign(context)
        return {**setting, "master": context.master, **({"cluster_sign": sign} if sign else {})}
    setting["hosts"] = len({one.location.rpartition("_")[0] for one in capacity.executors})
    if setting["hosts"] < 2 and context.master.startswith(("yarn", "spark:")):
        setting.update(_ask(_count_nodes, context))
    mode = pyspark_internals.live_conf(context).get("spark.submit.deployMode")
    if context.master == "yarn" and mode == "cluster":
        setting.update(_ask(_find_twins, context))
    return setting
