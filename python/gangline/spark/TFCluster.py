"""TensorFlowOnSpark's `TFCluster`."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import gangline
from gangline._client import job
from gangline._core import pickling
from gangline.spark import _context, _feed, _unsupported

__all__ = ["InputMode", "TFCluster", "run"]

_DEFAULT_EPOCHS = 10


class InputMode:
    TENSORFLOW = 0
    SPARK = 1


class TFCluster:
    """A job that has ended; or with `InputMode.SPARK`, one that `train` will run."""

    def __init__(self, start: Callable[[_feed.Feed], object] | None, workers: int) -> None:
        self._start, self._is_fed, self._workers = start, start is not None, workers

    def train(
        self, dataRDD: Any, num_epochs: int = 0, feed_timeout: float = 600, qname: str = "input"
    ) -> None:
        """Run the job, and deal these rows to its workers `num_epochs` times; 0 means 10."""
        if not self._is_fed:
            raise ValueError("train needs input_mode=TFCluster.InputMode.SPARK in TFCluster.run")
        start, self._start = self._start, None  # so that after an error, `shutdown` runs nothing
        if start is None:
            raise NotImplementedError(_unsupported.explain("a second cluster.train"))
        if qname != "input":
            raise NotImplementedError(_unsupported.explain("a second queue"))
        if hasattr(dataRDD, "foreachRDD"):
            raise NotImplementedError(_unsupported.explain("training on a stream"))
        if not hasattr(dataRDD, "toLocalIterator"):
            raise TypeError(f"train takes an RDD, not {type(dataRDD).__name__}")
        if num_epochs < 0:
            raise ValueError(f"num_epochs is {num_epochs}, and cannot be negative")
        start(_feed.deal(dataRDD.toLocalIterator(), self._workers, num_epochs or _DEFAULT_EPOCHS))

    def inference(self, dataRDD: Any, feed_timeout: float = 600, qname: str = "input") -> NoReturn:
        self._start = None
        raise NotImplementedError(_unsupported.explain("cluster.inference"))

    def shutdown(self, ssc: Any = None, grace_secs: float = 0, timeout: float = 0) -> None:
        """There is nothing to stop. A job that still waits for `train` runs now, with no rows."""
        start, self._start = self._start, None
        if start:
            start(_feed.deal([], self._workers, 0))

    def tensorboard_url(self) -> None:
        """No TensorBoard is started."""


def _node(
    deferred: bytes, context: _context.Context, counts: dict[str, int], feed: _feed.Feed | None
) -> None:
    config = json.loads(os.environ["TF_CONFIG"])
    context.cluster_spec = config["cluster"]
    context.job_name, context.task_index = config["task"]["type"], config["task"]["index"]
    earlier = list(counts.values())[: list(counts).index(context.job_name)]
    context.executor_id = sum(earlier) + context.task_index
    if feed and context.job_name not in ("ps", "evaluator"):
        first = context.num_workers - counts["worker"] if context.job_name == "worker" else 0
        context.mgr = feed.rows_for(first + context.task_index)  # the chief is worker 0
    _context.patch_keras()
    context._call(deferred)


def run(
    sc: Any,
    map_fun: Callable[[Any, Any], Any],
    tf_args: Any,
    num_executors: int,
    num_ps: int = 0,
    tensorboard: bool = False,
    input_mode: int = InputMode.TENSORFLOW,
    log_dir: str | None = None,
    driver_ps_nodes: bool = False,
    master_node: str | None = None,
    reservation_timeout: float = 600,
    queues: Any = None,
    eval_node: bool = False,
    release_port: bool = True,
) -> TFCluster:
    """Call `map_fun(tf_args, ctx)` in `num_executors` tasks, and return when the job has ended.

    With `InputMode.SPARK` this returns at once, and the cluster's `train` does that.
    """
    if input_mode not in (InputMode.TENSORFLOW, InputMode.SPARK):
        raise ValueError(f"input_mode is {input_mode!r}; it takes InputMode.TENSORFLOW or SPARK")
    if driver_ps_nodes:
        raise ValueError(_unsupported.explain("driver_ps_nodes"))
    if tensorboard:
        warnings.warn(
            f"gangline starts no TensorBoard; run `tensorboard --logdir {log_dir or 'DIR'}`",
            stacklevel=2,
        )
    counts = {
        "ps": num_ps,
        master_node or "chief": int(bool(master_node)),
        "evaluator": int(eval_node),
    }
    counts["worker"] = counts.pop("worker", 0) + num_executors - sum(counts.values())
    context = _context.on_driver(sc)
    context.num_workers = num_executors - num_ps - int(eval_node)
    if context.num_workers < 1:
        raise ValueError(f"num_executors is {num_executors}, which leaves none to be a worker")

    def start(feed: _feed.Feed | None) -> None:
        gangline.run(
            _node,
            (pickling.Deferred((map_fun, tf_args)), context, counts, feed),
            on=sc,
            name=job.default_name(map_fun),
            roles={role: {"replicas": count} for role, count in counts.items() if count},
            timeouts={"start": reservation_timeout},
        )

    if input_mode == InputMode.SPARK:
        return TFCluster(start, context.num_workers)
    start(None)
    return TFCluster(None, context.num_workers)
