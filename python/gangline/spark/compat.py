"""TensorFlowOnSpark's `compat`. TensorFlow is imported on use, since a driver may not need it."""

from __future__ import annotations

import importlib
import os
import tempfile
from typing import Any

__all__ = ["disable_auto_shard", "export_saved_model", "is_gpu_available"]


def _export(model: Any, folder: str) -> None:
    if isinstance(model, importlib.import_module("tensorflow").Module):  # as in Keras 2
        model.save(folder, save_format="tf")
    else:
        model.export(folder)


def export_saved_model(model: Any, export_dir: Any, is_chief: bool = False) -> None:
    """Write a SavedModel. Every worker calls this, and only the chief's is kept.

    The others export too, since reading a strategy's variables may take a collective.
    """
    if is_chief:
        folder = os.fsdecode(export_dir)  # which TensorFlow 1's exporters gave as bytes
        _export(model, folder)
        return
    with tempfile.TemporaryDirectory() as folder:
        _export(model, folder)


def disable_auto_shard(options: Any) -> None:
    """Set a `tf.data.Options` so that a strategy leaves each worker all of its dataset."""
    policies = importlib.import_module("tensorflow").data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policies.OFF


def is_gpu_available() -> bool:
    return bool(importlib.import_module("tensorflow").config.list_physical_devices("GPU"))
