"""Horovod's interface for Spark: `run` here, and the estimator in `keras`."""

from __future__ import annotations

import contextlib
import importlib
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gangline
from gangline import horovod
from gangline._engines.spark import settings
from gangline._private_api import pyspark_internals
from gangline.horovod.spark import common

_NO_EFFECT = ("nics", "extra_mpi_args", "executable", "max_num_proc", "max_np", "elastic_timeout")


def _session() -> Any:
    session = importlib.import_module("pyspark.sql").SparkSession.getActiveSession()
    if session is not None:
        return session
    context = pyspark_internals.active_context()
    if context is None:
        raise gangline.Error("there is no Spark session; make one before using horovod.spark")
    return importlib.import_module("pyspark.sql").SparkSession(context)


def _default_count() -> int:
    session = _session()
    if settings.is_connect(session):
        raise ValueError("under Spark Connect the number of slots is not known; pass num_proc=")
    context = session.sparkContext
    return max(
        int(context.defaultParallelism) // int(context.getConf().get("spark.task.cpus", "1")), 1
    )


def run(
    fn: Callable[..., Any],
    args: Iterable[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    num_proc: int | None = None,
    start_timeout: float | None = None,
    *,
    env: Mapping[str, str] | None = None,
    stdout: Any = None,
    stderr: Any = None,
    min_num_proc: int | None = None,
    reset_limit: int | None = None,
    **others: Any,
) -> list[Any]:
    """Call a function on `num_proc` ranks in Spark's executors, and return their values in order.

    `gangline.run`'s keywords, such as `restarts`, work too.
    """
    for key in ("use_mpi", "use_gloo", "verbose", "prefix_output_with_timestamp"):
        others.pop(key, None)
    for key in _NO_EFFECT:
        if others.pop(key, None) is not None:
            warnings.warn(f"gangline: {key} has no effect", stacklevel=2)
    keys = horovod._job_keys(
        num_proc or _default_count(),
        others.pop("min_np", None) or min_num_proc,
        start_timeout or float(os.environ.get("HOROVOD_SPARK_START_TIMEOUT") or 0) or None,
        reset_limit,
    )
    keys["env"].update(env or {})
    with contextlib.ExitStack() as stack:
        for redirect, stream in (
            (contextlib.redirect_stdout, stdout),
            (contextlib.redirect_stderr, stderr),
        ):
            if stream is not None:
                stack.enter_context(redirect(stream))
        return gangline.run(fn, args, kwargs=kwargs, on=_session(), **{**keys, **others})


def run_elastic(
    fn: Callable[..., Any],
    args: Iterable[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    num_proc: int | None = None,
    min_num_proc: int | None = None,
    **others: Any,
) -> list[Any]:
    """The same, going on with as few as `min_num_proc`. A rank that was lost has no value."""
    count = num_proc or _default_count()
    return run(fn, args, kwargs, count, min_num_proc=min_num_proc or count, **others)


def __getattr__(name: str) -> Any:
    if name == "keras":
        return importlib.import_module(f"{__name__}.keras")
    raise AttributeError(f"module 'horovod.spark' has no attribute {name!r}")
