"""Digests of what a call was given, by which a script that is run again is known to be the same."""

from __future__ import annotations

import functools
import glob
import inspect
import json
import os
import re
import types
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline._private_api import keras_internals
from gangline.keras import _batch_sources, _batches, _dataset_digest, _saving

_MOST_BYTES_READ = 256 << 20  # of a data set's files; past that, their sizes stand for them
_MOST_PATHS = 1000  # in one table; a longer one is not looked up on the disk
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}|\"shared_object_id\": \d+")


def _of_text(text: str) -> int:
    """A task's folder differs from host to host."""
    portable = _ADDRESS.sub("", text).replace(f"{Path.cwd()}/", "")
    return zlib.crc32(portable.encode(errors="replace"))


def _describe_code(code: types.CodeType) -> Any:
    inner = [_describe_code(one) for one in code.co_consts if isinstance(one, types.CodeType)]
    values = [one for one in code.co_consts if isinstance(one, (int, float, str))]
    return code.co_code.hex(), code.co_names, values, inner


def _describe(value: Any) -> Any:
    """For what JSON cannot hold. Only the user's own code is looked into."""
    if isinstance(value, types.FunctionType):
        is_users = not value.__code__.co_filename.startswith(_dataset_digest.LIBRARIES)
        return _describe_code(value.__code__) if is_users else value.__name__
    kind = value if isinstance(value, type) else type(value)
    methods = [one for one in vars(kind).values() if isinstance(one, types.FunctionType)]
    return kind.__name__, methods if _dataset_digest.is_users(kind) else []


def _config_of(part: Any) -> Any:
    try:
        return part.get_config()
    except Exception:  # a subclass need not have one
        return None


def of_model(model: Any) -> int:
    layers = keras_internals.all_layers(model)
    loss, compiled = getattr(model, "loss", None), keras_internals.compile_arguments(model)
    optimizer = _config_of(model.optimizer) or {}
    if isinstance(optimizer.get("learning_rate"), float):  # a variable, so part of the state
        optimizer["learning_rate"] = None
    facts = [
        [(tuple(one.shape), one.dtype, one.trainable) for one in model.weights],
        [(layer, _config_of(layer)) for layer in layers if layer is not model],
        [model, loss, _config_of(loss), model.optimizer, optimizer],
        [compiled.get(name) for name in ("loss_weights", "metrics", "weighted_metrics")],
    ]
    return _of_text(json.dumps(facts, default=_describe, skipkeys=True))


def of_weights(model: Any) -> tuple[int, int]:
    """And of the learning rate, which a file of weights may hold too."""
    rate = keras_internals.given_learning_rate(model.optimizer)
    weights = _batches.fingerprint([variable.numpy() for variable in model.weights])
    return weights, _batches.fingerprint([rate.numpy()] if hasattr(rate, "assign") else [])


def _describe_callback(callback: Any) -> Any:
    """Its code, and the numbers that it was given. A text is often a path with the time in it."""
    if isinstance(callback, keras.callbacks.LearningRateScheduler):
        recipe = _dataset_digest.recipe_of(callback.schedule)
        return list(map(repr, recipe.facts)), list(map(_describe_code, recipe.codes))
    is_builtin = type(callback).__module__.startswith("keras.")
    kinds = (int, float, types.FunctionType, *[str] * is_builtin)
    names = inspect.signature(type(callback).__init__).parameters
    given = {name: one for name in names if isinstance(one := vars(callback).get(name), kinds)}
    return callback, {**given, "verbose": None, "mode": None}


def of_callbacks(callbacks: Iterable[Any]) -> int:
    facts = [_describe_callback(one) for one in callbacks if not _saving.is_writer(one)]
    return _of_text(json.dumps(facts, default=_describe))


def of_arguments(arguments: dict[str, Any], callbacks: Iterable[str]) -> int:
    return _of_text(repr((sorted(arguments.items()), list(callbacks))))


@functools.lru_cache(maxsize=4096)
def _read_file(path: str, size: int, changed: int) -> int:
    running = 0
    with open(path, "rb") as file:  # noqa: PTH123
        while chunk := file.read(1 << 20):
            running = zlib.crc32(chunk, running)
    return running


def _of_files(names: Iterable[str]) -> list[Any]:
    """Of the local files among some texts. A text may be a pattern."""
    paths = [
        path
        for name in names
        if 0 < len(name) < 4096 and "\0" not in name
        for path in (sorted(glob.glob(name)) if "/" in name or "." in name else ())  # noqa: PTH207
    ]
    facts = [(path, os.stat(path)) for path in paths if os.path.isfile(path)]  # noqa: PTH113, PTH116
    if sum(one.st_size for _, one in facts) > _MOST_BYTES_READ:
        return [one.st_size for _, one in facts]
    readable = [(path, one) for path, one in facts if os.access(path, os.R_OK)]
    return [_read_file(path, one.st_size, one.st_mtime_ns) for path, one in readable]


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, (str, bytes, PurePath)):
            yield os.fsdecode(value)


def of_data(data: tuple[Any, ...]) -> int:
    """`data` is (x, y, sample_weight). A dataset is not run for this."""
    if _batch_sources.is_arrays(data):
        return _batches.fingerprint(data)
    recipe = _dataset_digest.recipe_of(data[0])
    facts = list(map(repr, [*recipe.facts, *map(_describe_code, recipe.codes)]))
    names: list[str] = []
    for column in (column for table in recipe.tables for column in table):
        if isinstance(column, np.memmap) and column.filename:  # which may be far larger than memory
            facts.append(repr((column.shape, column.dtype)))
            names.append(glob.escape(os.fspath(column.filename)))
            continue
        is_dense = isinstance(column, (list, np.ndarray, tf.Tensor))
        cells = (
            np.asarray(column, object if isinstance(column, list) else None) if is_dense else None
        )
        if cells is not None and cells.ndim == 1 and cells.dtype.kind in "OSU":
            facts.append(repr(cells.tolist()))
            names += _texts(cells if len(cells) <= _MOST_PATHS else ())
        else:
            facts.append(repr(_batches.fingerprint(column)))
    return _of_text(repr((facts, _of_files(names))))
