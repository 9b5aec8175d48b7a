"""The interface of spark-tensorflow-distributor."""

from __future__ import annotations

import importlib
import math
import os
import pickle
from collections.abc import Callable
from typing import Any

import gangline
from gangline._client import job
from gangline._core import pickling
from gangline.spark import _context


def _train(deferred: bytes, gpus: int, own_strategy: bool) -> Any:
    """The function is unpickled last: a model in its closure would start TensorFlow."""
    if gpus:
        count = gpus // gangline.size() + (gangline.rank() < gpus % gangline.size())
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(
            os.environ["CUDA_VISIBLE_DEVICES"].split(",")[:count]
        )
    _context.patch_keras()
    if own_strategy:
        function, kwargs = pickle.loads(deferred)
        value = function(**kwargs)
    else:
        tf = importlib.import_module("tensorflow")
        with tf.distribute.MultiWorkerMirroredStrategy().scope():
            function, kwargs = pickle.loads(deferred)
            value = function(**kwargs)
    return value if gangline.rank() == 0 else None


class MirroredStrategyRunner:
    """Runs a function in a `MultiWorkerMirroredStrategy`'s scope, on the active Spark session.

    `num_slots` counts GPUs, or with `use_gpu=False` tasks. With `local_mode` it runs on the
    driver's machine. With `use_custom_strategy` the function makes its own strategy.
    """

    __module__ = "gangline.spark"

    def __init__(
        self,
        *,
        num_slots: int,
        local_mode: bool = False,
        use_gpu: bool = True,
        gpu_resource_name: str = "gpu",
        use_custom_strategy: bool = False,
    ) -> None:
        if num_slots <= 0:
            raise ValueError(f"num_slots is {num_slots}, and must be at least 1")
        if local_mode and not use_gpu and num_slots > 1:
            raise ValueError("in local mode with no GPU there is one slot; pass num_slots=1")
        self._gpus = num_slots if use_gpu else 0
        self._own_strategy = use_custom_strategy
        self._options: dict[str, Any] = {"workers": 1, "gpus": self._gpus}
        if local_mode:
            return

        spark = importlib.import_module("pyspark.sql").SparkSession.builder.getOrCreate()
        key = f"spark.task.resource.{gpu_resource_name}.amount"
        each = int(float(spark.conf.get(key, "0"))) if use_gpu else 0
        if use_gpu and each < 1:
            raise ValueError(
                f"use_gpu=True needs a whole GPU for each task; set {key}, or pass use_gpu=False"
            )
        tasks = math.ceil(num_slots / (each or 1))
        self._options = {
            "workers": tasks,
            "gpus": each,
            "on": spark,
            "spark": {"gpu_resource": gpu_resource_name},
        }

    def get_num_tasks(self) -> int:
        """How many Spark tasks it trains in."""
        return int(self._options["workers"])

    def run(self, train_fn: Callable[..., Any], **kwargs: Any) -> Any:
        """Call `train_fn(**kwargs)` in each task, and return the value of the first."""
        arguments = (pickling.Deferred((train_fn, kwargs)), self._gpus, self._own_strategy)
        return gangline.run(_train, arguments, name=job.default_name(train_fn), **self._options)[0]
