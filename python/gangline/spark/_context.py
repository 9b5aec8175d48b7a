"""What a function written for TensorFlowOnSpark finds in its task."""

from __future__ import annotations

import dataclasses
import getpass
import importlib
import importlib.util
import pickle
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gangline._core.errors import Error
from gangline._private_api import pyspark_internals
from gangline.spark import TFNode

_PATCHES = "gangline.keras._strategy"


def patch_keras() -> None:
    """Make `fit` work under the strategy that the function may make, if its Keras needs that."""
    if not importlib.util.find_spec("tensorflow"):
        return
    version = importlib.import_module("keras").__version__
    problem = f"gangline: Keras {version} cannot `fit` on several workers"
    try:
        if version.startswith("3.") and not importlib.import_module(_PATCHES).patch_keras():
            warnings.warn(problem, stacklevel=2)
    except Error as too_old:  # the function may have no use for `fit`
        warnings.warn(f"{problem}: {too_old}", stacklevel=2)


@dataclasses.dataclass
class Context:
    """The `ctx` that the function is given."""

    defaultFS: str
    working_dir: str
    num_workers: int = 0
    executor_id: int = 0
    job_name: str = ""
    task_index: int = 0
    cluster_spec: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    mgr: Iterator[Any] | None = None  # the rows that this task is fed

    @property
    def worker_num(self) -> int:
        return self.executor_id

    def absolute_path(self, path: str) -> str:
        """The path as a URL, on Spark's default file system."""
        if "://" in path:
            return path
        start = self.working_dir if self.defaultFS == "file://" else f"/user/{getpass.getuser()}"
        return f"{self.defaultFS}{Path(start, path)}"

    def release_port(self) -> None:
        """There is nothing to do: TensorFlow can bind the port that is held for it."""

    def start_cluster_server(self, num_gpus: int = 1, rdma: bool = False) -> tuple[Any, Any]:
        """Return the `ClusterSpec`, and this task's `tf.distribute.Server`."""
        if rdma:
            raise ValueError("TensorFlow 2 has no RDMA transport; pass rdma=False")
        tf = importlib.import_module("tensorflow")
        cluster = tf.train.ClusterSpec(self.cluster_spec)
        return cluster, tf.distribute.Server(cluster, self.job_name, self.task_index)

    def get_data_feed(self, *args: Any, **kwargs: Any) -> TFNode.DataFeed:
        return TFNode.DataFeed(self.mgr, *args, **kwargs)

    def export_saved_model(self, *args: Any, **kwargs: Any) -> None:
        TFNode.export_saved_model(*args, **kwargs)

    def _call(self, deferred: bytes) -> Any:
        function, tf_args = pickle.loads(deferred)
        if isinstance(tf_args, list):
            sys.argv = tf_args
        return function(tf_args, self)


def on_driver(sc: Any) -> Context:
    context = getattr(sc, "sparkContext", sc)
    default = pyspark_internals.hadoop_configuration(context).get("fs.defaultFS")
    file_system = "file://" if default.startswith("file:") else default.rstrip("/")
    return Context(file_system, str(Path.cwd()))
