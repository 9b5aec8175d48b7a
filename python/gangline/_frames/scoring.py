"""Applying models to rows, for `gangline.predict`."""

from __future__ import annotations

import hashlib
import importlib
import io
import os
import socket
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gangline import fs
from gangline._core import pickling
from gangline._core.errors import Error
from gangline._frames import keys
from gangline._frames.columns import Columns

Score = Callable[[Any, Any], Any]

_ROWS_IN_A_CALL = 1024  # of a Keras model


def find_model(value: Any) -> Any:
    """The value itself, or the one entry of it that can predict."""
    entries = value.values() if isinstance(value, Mapping) else value
    candidates = entries if isinstance(value, (Mapping, list, tuple)) else [value]
    found = [one for one in candidates if hasattr(one, "predict")]
    if len(found) != 1:
        raise Error(
            f"the {type(value).__name__} holds {len(found)} objects with a predict method, and "
            "not one; give gangline.predict a function, score(value, rows)"
        )
    return found[0]


def _to_matrix(cells: Any) -> Any:
    """A row for each cell, which may be a list or one of Spark ML's vectors."""
    if pd.api.types.is_numeric_dtype(cells):
        is_plain = isinstance(cells.dtype, np.dtype)
        return np.asarray(cells if is_plain else cells.astype("float64")).reshape(-1, 1)
    rows = [cell.toArray() if hasattr(cell, "toArray") else cell for cell in cells]
    try:
        return np.array(
            [np.array(row.tolist()) if isinstance(row, np.ndarray) else row for row in rows]
        ).reshape(len(rows), -1)
    except ValueError:
        raise Error(f'the feature "{cells.name}" has a null, or lists of several lengths') from None


def _feed_input(tensor: Any, matrices: Sequence[Any]) -> Any:
    joined = np.concatenate(matrices, axis=1)
    shape = (
        [-1 if size is None else size for size in tensor.shape[1:]] if tensor is not None else [-1]
    )
    dtype = str(getattr(tensor, "dtype", "float32"))
    try:
        shaped = joined.reshape(len(joined), *shape).astype(object if "string" in dtype else dtype)
    except ValueError as error:
        raise Error(f"the features do not fit the model's input {tensor}: {error}") from None
    return importlib.import_module("tensorflow").constant(shaped) if "string" in dtype else shaped


def _call_keras(model: Any, rows: Any) -> Any:
    """Eagerly, since tracing a graph takes longer than most groups do."""
    matrices = {name: _to_matrix(cells) for name, cells in rows.items()}
    tensors = getattr(model, "inputs", None) or [None]
    structure = getattr(model, "input", None)
    named = (
        structure
        if isinstance(structure, dict)
        else {one.name: one for one in tensors if one is not None}
    )
    inputs: Any
    if len(tensors) == 1 and not isinstance(structure, dict):
        inputs = _feed_input(tensors[0], list(matrices.values()))
    elif named.keys() == matrices.keys():
        fed = {name: _feed_input(tensor, [matrices[name]]) for name, tensor in named.items()}
        inputs = fed if isinstance(structure, dict) else list(fed.values())
    else:
        raise Error(
            f"the model's inputs are {list(named)}, and features has {list(matrices)}; use "
            "the same names, or give a score function"
        )
    output = model(inputs, training=False)
    if isinstance(output, (dict, list, tuple)):
        raise Error("the model has several outputs; give a score function that chooses one")
    return importlib.import_module("keras").ops.convert_to_numpy(output)


def score_by_predict(value: Any, rows: Any) -> Any:
    """The default `score`."""
    model = find_model(value)
    if not isinstance(model, getattr(sys.modules.get("keras"), "Model", ())):
        return model.predict(rows)
    starts = range(0, len(rows), _ROWS_IN_A_CALL)
    return np.concatenate(
        [_call_keras(model, rows.iloc[at : at + _ROWS_IN_A_CALL]) for at in starts]
    )


def _to_arrow(values: Any) -> Any:
    if values.ndim > 1 and values[0].size != 1:
        offsets = np.arange(len(values) + 1, dtype="int32") * values[0].size
        return pa.ListArray.from_arrays(offsets, _to_arrow(values.reshape(-1)))
    flat = values.reshape(-1)
    return pa.array(
        flat.astype("float64") if flat.dtype.kind == "f" else flat, from_pandas=flat.dtype == object
    )


def _find_order(labels: Any, index: Any, group: str) -> Any:
    """Where each row's prediction is. `score` may have sorted the rows, with their index."""
    if index.is_(labels) or set(index) != set(labels):
        return slice(None)
    may_be_new = index.equals(pd.RangeIndex(len(index))) and not index.equals(labels)
    if may_be_new or not labels.is_unique:
        raise Error(
            f"the index of score's result does not say which of the rows{group} is which; leave "
            "the rows in their order, and return an array"
        )
    return index.get_indexer(labels)


def apply(score: Score, value: Any, rows: Any, group: str) -> Any:
    """An Arrow array with a prediction for each row. `group` follows "rows" in a message."""
    labels = rows.index
    given = score(value, rows)
    values = np.asarray(
        given,
        dtype=object if isinstance(given, list) and given and isinstance(given[0], str) else None,
    )
    if values.ndim == 0 or len(values) != len(labels):
        count = (
            f"one {type(given).__name__}" if values.ndim == 0 else f"{len(values):,} predictions"
        )
        raise Error(
            f"score gave {count} for {len(labels):,} rows{group}; it must give one for each row"
        )
    index = given.index if isinstance(given, (pd.Series, pd.DataFrame)) else rows.index
    return _to_arrow(values[_find_order(labels, index, group)])


def convert(predictions: Any, kind: Any, group: str) -> Any:
    try:
        return predictions.cast(kind)
    except pa.ArrowException as error:
        raise Error(
            f"the predictions for the rows{group} are {predictions.type}, and the column is of "
            f"{kind}: {error}; give gangline.predict an output_type"
        ) from None


def name_group(names: Iterable[str], key: keys.Key) -> str:
    return f" of the group {dict(zip(names, key))!r:.200}" if key else ""


class Plan(NamedTuple):
    """What Spark's Python workers need."""

    id: str
    columns: Columns  # those that `score` gets
    places: list[int]  # of those
    key_names: list[str]
    key_places: list[int]
    shipped: Any
    """`Shipped`, or a broadcast of it."""


class Shipped(NamedTuple):
    score: bytes
    modules: bytes  # a zip of the user's
    values: dict[str, str | bytes]  # by the digest of the key: a pickle, or its path


_held: dict[str, Any] = {}  # a worker outlives its task, and keeps its latest value


def _install_modules(archive: bytes) -> None:
    """In place of any older version that this worker has imported."""
    from pyspark import SparkFiles

    name = f"gangline-modules-{hashlib.sha256(archive).hexdigest()[:16]}.zip"
    path = Path(SparkFiles.getRootDirectory(), name).absolute()
    files = zipfile.ZipFile(io.BytesIO(archive)).namelist()
    if not files or _held.get("modules") == path:
        return
    if not path.exists():
        with fs.open(path, "wb") as file:
            file.write(archive)
    packages = {file.partition("/")[0].removesuffix(".py") for file in files}
    for module in [one for one in sys.modules if one.partition(".")[0] in packages]:
        del sys.modules[module]
    sys.path.insert(0, str(path))
    _held["modules"] = path


def _load(source: str | bytes) -> Any:
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else fs.open(source, "rb") as file:
            return pickling.load_returned(file)
    except Exception as error:
        raise Error(
            f"cannot load a model on {socket.gethostname()}: {type(error).__name__}: {error}"
        ) from error


class _Scorer:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._shipped = plan, getattr(plan.shipped, "value", plan.shipped)
        threads = os.environ.get("OMP_NUM_THREADS", "1")  # Spark's, for a task
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", threads)
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        _install_modules(self._shipped.modules)
        self._score = _load(self._shipped.score)

    def _find_value(self, digest: str) -> Any:
        if _held.get("owner") != (self._plan.id, digest):
            _held.update(owner=None, value=None)
            _held.update(value=_load(self._shipped.values[digest]), owner=(self._plan.id, digest))
        return _held["value"]

    def predict(self, key: keys.Key, batch: Any, kind: Any = None) -> Any:
        digest, group = keys.digest(key), name_group(self._plan.key_names, key)
        if digest not in self._shipped.values:
            return pa.nulls(len(batch), kind)
        rows = self._plan.columns.to_pandas(batch.select(self._plan.places))
        predictions = apply(self._score, self._find_value(digest), rows, group)
        return predictions if kind is None else convert(predictions, kind, group)


def score_partition(plan: Plan, kind: Any, batches: Iterable[Any]) -> Iterator[Any]:
    """For `mapInArrow`: the same batches, which are sorted by key, with one more column."""
    scorer = _Scorer(plan)
    for batch in filter(len, batches):
        parts = [
            scorer.predict(key, rows, kind) for key, rows in keys.split(batch, plan.key_places)
        ]
        names = [*batch.schema.names, "prediction"]
        yield pa.RecordBatch.from_arrays([*batch.columns, pa.concat_arrays(parts)], names=names)


def find_type(plan: Plan, batches: Iterable[Any]) -> Any:
    """The Arrow type of the predictions for a few rows of one key; or their `Error`."""
    for batch in [batch for batch in batches if len(batch)][:1]:
        try:
            return _Scorer(plan).predict(keys.read(batch, plan.key_places, 0), batch).type
        except Error as error:
            return Error(str(error))
    return None


class Census(NamedTuple):
    needed: list[str]  # the digests of the keys that have a model
    sample: int | None  # Spark's hash of one of them
    missing_keys: int
    missing_rows: int
    examples: list[keys.Key]  # of those
    kinds: set[tuple[int, str | None]]  # that each place of the keys has


def take_census(known: frozenset[str], batches: Iterable[Any]) -> Census:
    """Each row is a distinct key, and then its number of rows and its hash."""
    found = Census([], None, 0, 0, [], set())
    sample, missing_keys, missing_rows = None, 0, 0
    for batch in batches:
        for *key, rows, hashed in zip(*(column.to_pylist() for column in batch.columns)):
            found.kinds.update(enumerate(map(keys.kind_of, key)))
            if (digest := keys.digest(tuple(key))) in known:
                found.needed.append(digest)
                sample = hashed
            else:
                missing_keys, missing_rows = missing_keys + 1, missing_rows + rows
                found.examples.extend([tuple(key)][: 3 - len(found.examples)])
    return found._replace(sample=sample, missing_keys=missing_keys, missing_rows=missing_rows)
