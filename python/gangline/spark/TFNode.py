"""TensorFlowOnSpark's `TFNode`: helpers for the function that runs in each task."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from gangline.spark import _unsupported

__all__ = ["DataFeed", "export_saved_model", "hdfs_path", "release_port", "start_cluster_server"]


def hdfs_path(ctx: Any, path: str) -> str:
    """The path as a URL, on Spark's default file system."""
    return str(ctx.absolute_path(path))


def start_cluster_server(ctx: Any, num_gpus: int = 1, rdma: bool = False) -> Any:
    """Return the `ClusterSpec`, and this task's `tf.distribute.Server`."""
    return ctx.start_cluster_server(num_gpus, rdma)


def release_port(ctx: Any) -> None:
    ctx.release_port()


def export_saved_model(sess: Any, export_dir: str, tag_set: str, signatures: Any) -> NoReturn:
    raise NotImplementedError(_unsupported.explain("TFNode.export_saved_model"))


class DataFeed:
    """This worker's rows of the RDD that `cluster.train` was given. `mgr` is `ctx.mgr`."""

    def __init__(
        self,
        mgr: Iterator[Any] | None,
        train_mode: bool = True,
        qname_in: str = "input",
        qname_out: str = "output",
        input_mapping: Mapping[str, str] | None = None,
    ) -> None:
        if mgr is None:
            raise ValueError(
                "this task is fed no rows; only the chief and the workers are, after "
                "TFCluster.run(..., input_mode=TFCluster.InputMode.SPARK).train(rdd)"
            )
        if qname_in != "input":
            raise NotImplementedError(_unsupported.explain("a second queue"))
        self._rows, self._mapping = mgr, input_mapping
        self.done_feeding = False

    def next_batch(self, batch_size: int) -> Any:
        """A list of that many rows, or at the end of fewer.

        With `input_mapping` it is a list for each tensor, by name. A row's fields are then those of
        the mapping's columns, in the order of their names.
        """
        rows = [] if self.done_feeding else list(itertools.islice(self._rows, batch_size))
        if len(rows) < batch_size:
            self.done_feeding = True
        if self._mapping is None:
            return rows
        return {
            self._mapping[column]: [row[field] for row in rows]
            for field, column in enumerate(sorted(self._mapping))
        }

    def should_stop(self) -> bool:
        """Whether `next_batch` has come to the end."""
        return self.done_feeding

    def terminate(self) -> None:
        """Leave the remaining rows unread."""
        self.done_feeding = True

    def batch_results(self, results: Any) -> NoReturn:
        raise NotImplementedError(_unsupported.explain("DataFeed.batch_results"))
