"""A model as bytes, for Keras 3 and tf_keras alike."""

from __future__ import annotations

import importlib
import tempfile
from pathlib import Path
from typing import Any, TypedDict

import tensorflow as tf

from gangline._core import pickling
from gangline._private_api import keras_internals


class Packed(TypedDict):
    library: str
    saved: bytes  # a .keras file
    parts: dict[str, Any]  # the user's classes and functions in it, by name


def library_of(model: Any) -> Any:
    is_old = any(kind.__module__.startswith("tf_keras") for kind in type(model).__mro__)
    return importlib.import_module("tf_keras" if is_old else "keras")


def pack(model: Any, custom_objects: dict[str, Any] | None) -> Packed:
    keras = library_of(model)
    if keras.__name__ == "keras":
        _, (saved, parts) = pickling.reduce_keras_model(keras, model)
    else:
        parts = {
            keras.saving.get_registered_name(part): part
            for part in map(type, keras_internals.all_layers(model))
            if not part.__module__.startswith("tf_keras")
        }
        with tempfile.TemporaryDirectory() as folder:
            model.save(f"{folder}/model.keras")
            saved = Path(folder, "model.keras").read_bytes()
    return {"library": keras.__name__, "saved": saved, "parts": {**parts, **(custom_objects or {})}}


def unpack(packed: Packed) -> Any:
    """It is not compiled. This travels to Spark's workers, so it uses nothing of Gangline's."""
    import importlib
    import tempfile

    with tempfile.NamedTemporaryFile(suffix=".keras") as file:
        file.write(packed["saved"])
        file.flush()
        keras = importlib.import_module(packed["library"])
        return keras.models.load_model(file.name, packed["parts"], compile=False, safe_mode=False)


def like(model: Any, side: str, values: Any) -> Any:
    """Arrange values, in the order of the model's inputs or outputs, as it takes them. This too
    travels to Spark's workers."""
    try:
        structure = getattr(model, side)
    except (AttributeError, ValueError):
        structure = None
    if isinstance(structure, dict):
        return dict(zip(sorted(structure), values))
    return (
        values[0]
        if len(values) == 1 and not isinstance(structure, (list, tuple))
        else tuple(values)
    )


class _MetricConfig:
    """A metric without its variables. Saved estimators name this class; see _core/old_names.py."""

    def __init__(self, original: Any) -> None:
        self.kind, self.config = type(original), original.get_config()


def _map(function: Any, nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _map(function, value) for key, value in nest.items()}
    return (
        [_map(function, one) for one in nest] if isinstance(nest, (list, tuple)) else function(nest)
    )


def look_up(nest: Any, custom_objects: dict[str, Any] | None) -> Any:
    """Keras 3's `compile` knows only its own losses and metrics by name."""
    known = custom_objects or {}
    return _map(lambda one: known.get(one, one) if isinstance(one, str) else one, nest)


def freeze_metrics(metrics: Any) -> Any:
    return _map(lambda one: _MetricConfig(one) if hasattr(one, "update_state") else one, metrics)


def thaw_metrics(metrics: Any) -> Any:
    return _map(
        lambda one: (
            one.kind.from_config(dict(one.config)) if isinstance(one, _MetricConfig) else one
        ),
        metrics,
    )


def measure_outputs(model: Any, inputs: list[Any]) -> list[list[int]]:
    """Each output's shape for one row. It builds a model that has not been built."""
    row = [tf.zeros([1, *slot["shape"]], slot["dtype"]) for slot in inputs]
    outputs = model(like(model, "input", row), training=False)
    return [list(output.shape[1:]) for output in tf.nest.flatten(outputs)]


def scope_of(packed: Packed) -> Any:
    """In which Keras finds the user's classes and functions by name."""
    return importlib.import_module(packed["library"]).utils.custom_object_scope(packed["parts"])
