"""Where an estimator keeps its data and its checkpoints: a folder that every executor sees."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import Any

from gangline import fs

_HDFS = ("hdfs://", "webhdfs://", "swebhdfs://")


class Store:
    """Its paths are those of `gangline.fs`."""

    def __init__(
        self,
        prefix_path: Any,
        train_path: Any = None,
        val_path: Any = None,
        test_path: Any = None,
        runs_path: Any = None,
        save_runs: bool = True,
        storage_options: Any = None,
        checkpoint_filename: str | None = None,
        **others: Any,
    ) -> None:
        for key, value in {"storage_options": storage_options, **others}.items():
            if value is not None:
                warnings.warn(f"gangline: a store's {key} has no effect", stacklevel=2)
        self.prefix_path = self.get_full_path(prefix_path).rstrip("/")
        given = {
            "intermediate_train_data": train_path,
            "intermediate_val_data": val_path,
            "intermediate_test_data": test_path,
            "runs": runs_path,
        }
        self._train, self._val, self._test, self._runs = (
            self.get_full_path(path) if path else f"{self.prefix_path}/{name}"
            for name, path in given.items()
        )
        self._saves_runs, self._checkpoint = save_runs, checkpoint_filename or "checkpoint.keras"

    @staticmethod
    def create(prefix_path: Any, *args: Any, **kwargs: Any) -> Store:
        """The kind of store that the path is of."""
        is_hdfs = os.fspath(prefix_path).startswith(("hdfs:/", *_HDFS))
        return (HDFSStore if is_hdfs else FilesystemStore)(prefix_path, *args, **kwargs)

    def get_full_path(self, path: Any) -> str:
        raise NotImplementedError

    def get_train_data_path(self, idx: Any = None) -> str:
        return self._train if idx is None else f"{self._train}.{idx}"

    def get_val_data_path(self, idx: Any = None) -> str:
        return self._val if idx is None else f"{self._val}.{idx}"

    def get_test_data_path(self, idx: Any = None) -> str:
        return self._test if idx is None else f"{self._test}.{idx}"

    def saving_runs(self) -> bool:
        return self._saves_runs

    def get_runs_path(self) -> str:
        return self._runs

    def get_run_path(self, run_id: str) -> str:
        return f"{self._runs}/{run_id}"

    def get_checkpoint_filename(self) -> str:
        return self._checkpoint

    def get_checkpoint_path(self, run_id: str) -> str | None:
        return f"{self.get_run_path(run_id)}/{self._checkpoint}" if self._saves_runs else None

    def get_logs_subdir(self) -> str:
        return "logs"

    def get_logs_path(self, run_id: str) -> str | None:
        return f"{self.get_run_path(run_id)}/logs" if self._saves_runs else None

    def exists(self, path: str) -> bool:
        return fs.exists(path)

    def read(self, path: str) -> bytes:
        with fs.open(path, "rb") as file:
            return bytes(file.read())

    def write_text(self, path: str, text: str) -> None:
        with fs.open(path, "w") as file:
            file.write(text)

    def is_parquet_dataset(self, path: str) -> bool:
        return bool(fs.exists(path) and any(name.endswith(".parquet") for name in fs.listdir(path)))


class FilesystemStore(Store):
    """A folder that is mounted at one path on the driver and on every executor, or a URL that both
    Spark and fsspec know."""

    def get_full_path(self, path: Any) -> str:
        text = os.fspath(path).removeprefix("file://").removeprefix("file:")
        if text.startswith("dbfs:/"):
            text = "/dbfs/" + text.removeprefix("dbfs:").lstrip("/")
        if "://" in text:
            return str(text)
        return str(Path(text).expanduser().absolute())


LocalStore = DBFSLocalStore = FilesystemStore


class HDFSStore(Store):
    """A path with no scheme is on the default HDFS, or on that of `host` and `port`."""

    def __init__(
        self, prefix_path: Any, host: str | None = None, port: int | None = None, **kwargs: Any
    ) -> None:
        self._authority = f"{host}:{port}" if host and port else host or ""
        kwargs.pop("driver", None)
        super().__init__(prefix_path, **kwargs)

    def get_full_path(self, path: Any) -> str:
        text = re.sub("^hdfs:(?=/[^/])", "", os.fspath(path))
        if not text.startswith(("/", *_HDFS)):
            raise ValueError(f'write the path from the root, as in HDFSStore("/user/me/{text}")')
        return text if text.startswith(_HDFS) else f"hdfs://{self._authority}{text}"
