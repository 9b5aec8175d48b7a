"""Answering `import horovod...` with our modules themselves, so that each is there only once."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ABSENT = {
    "horovod.mxnet": "MXNet",
    "horovod.ray": "Ray",
    "horovod.data": "its data loaders",
    "horovod.tensorflow.data": "its data service",
    "horovod.spark.torch": "TorchEstimator; train with horovod.spark.run",
    "horovod.spark.lightning": "Lightning's estimator; train with horovod.spark.run",
}


class Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "horovod":
            return None
        if name in _ABSENT:
            raise ModuleNotFoundError(
                f"Gangline's Horovod does not implement {_ABSENT[name]}", name=name
            )
        is_ours = importlib.util.find_spec(f"gangline.{name}")
        return ModuleSpec(name, self) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"gangline.{module.__name__}")
