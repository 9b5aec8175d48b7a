"""What a job says to the Spark engine, and the session that is made from it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from gangline._private_api import pyspark_internals

_SECRET = re.compile("(?i)secret|password|token|key|credential")


def is_connect(session: Any) -> bool:
    return any(".connect." in kind.__module__ for kind in type(session).__mro__)


def has_one_host(session: Any) -> bool:
    return str(session.conf.get("spark.master", "")).startswith("local")


def list_ignored(
    job: dict[str, Any], settings: dict[str, Any], place: Callable[..., str], has_session: bool
) -> list[str]:
    """Return a warning for each key that will have no effect."""
    warnings = [
        f"{place(f'spark.{key}')}: ignored, since there is a session already"
        for key in settings
        if has_session and key != "gpu_resource"
    ]
    unused: list[str] = []
    for name, role in job["roles"].items():
        unused += [place(key, name) for key in ("image", "labels") if role[key]]
    reason = "has no effect on Spark, whose executors are set up by its own settings"
    return warnings + [f"{where}: {reason}" for where in unused]


def make_session(name: str, settings: dict[str, Any], warnings: list[str]) -> Any:
    from pyspark import SparkConf
    from pyspark.sql import SparkSession

    address = {f"spark.{key}": settings[key] for key in ("master", "remote") if key in settings}
    conf = {**settings.get("conf", {}), **address}
    if "conf" in settings and "spark.remote" not in conf:
        # What the JVM starts with is on its command line, so the secrets come afterwards.
        public = [(key, value) for key, value in conf.items() if not _SECRET.search(key)]
        pyspark_internals.start_jvm(SparkConf().setAll(public))
    builder = SparkSession.builder.appName(f"gangline {name}")
    for key, value in conf.items():
        builder = builder.config(key, value)
    session = builder.getOrCreate()
    if not address and not is_connect(session) and session.sparkContext.master == "local[*]":
        warnings.append(
            "Spark has no master set, so it runs on this machine; write "
            "spark: {master: URL} in the job file, or set spark.master in spark-defaults.conf"
        )
    return session
