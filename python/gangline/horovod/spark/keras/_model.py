"""The fitted model, which predicts in Spark's own Python workers."""

from __future__ import annotations

import hashlib
import math
import sys
import types
from collections.abc import Iterator
from typing import Any, ClassVar

import pandas as pd
from pyspark import cloudpickle
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as sql

from gangline._client import staging
from gangline._engines.spark import settings
from gangline.horovod.spark.keras import _columns, _serialization
from gangline.horovod.spark.keras._stage import Stage

_RESULT = "__gangline_prediction"


def _by_value(function: Any) -> Any:
    """A copy that is pickled whole, since those workers need not have Gangline."""
    return types.FunctionType(function.__code__, {"__name__": "__main__"}, function.__name__)


def _pickle_for_workers(packed: _serialization.Packed) -> bytes:
    """With Spark's own pickler, which they have, and with the code of the user's modules."""
    names = {getattr(part, "__module__", None) or "" for part in packed["parts"].values()}
    files = staging.find_modules(names)
    own = {file.partition("/")[0].removesuffix(".py") for file in files} & sys.modules.keys()
    modules = [sys.modules[name] for name in own - cloudpickle.list_registry_pickle_by_value()]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(packed))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _make_predictor(
    shipped: Any, key: str, inputs: list[Any], names: list[str], schema: str
) -> Any:
    unpack, like = _by_value(_serialization.unpack), _by_value(_serialization.like)

    def predict(tables: Any) -> Any:
        import contextlib
        import os
        import pickle
        import sys
        import types

        import numpy as np
        import pandas as pd
        import tensorflow as tf

        kept = vars(sys.modules.setdefault("_gangline_model", types.ModuleType("_gangline_model")))
        if kept.get("key") != key:  # the worker outlives a task, and so does its last model
            with contextlib.suppress(RuntimeError):  # TensorFlow may have started already
                tf.config.set_visible_devices([], "GPU")  # or the first worker would fill them
                threads = int(os.environ.get("OMP_NUM_THREADS", "1"))  # Spark's, for a task
                tf.config.threading.set_intra_op_parallelism_threads(threads)
            kept.update(model=unpack(pickle.loads(getattr(shipped, "value", shipped))), key=key)
        model, flatten = kept["model"], tf.nest.flatten
        for table in tables:
            columns = {name: table.iloc[:, number] for number, name in enumerate(names)}
            arrays = []
            for slot in inputs:
                try:
                    joined = np.concatenate(
                        [np.stack(columns[name].tolist()) for name in slot["columns"]], 1
                    )
                    shaped = joined.reshape(len(table), *slot["shape"])
                    arrays.append(tf.cast(tf.constant(shaped), slot["dtype"]))
                except ValueError:
                    raise ValueError(
                        f"{', '.join(slot['columns'])}: a row is null, "
                        f"or does not fit the shape {slot['shape']}"
                    ) from None
            parts = [
                flatten(
                    model.predict_on_batch(
                        like(model, "input", [array[at : at + 1024] for array in arrays])
                    )
                )
                for at in range(0, len(table), 1024)
            ]
            outputs = (
                np.concatenate(part).astype("float64").reshape(len(table), -1)
                for part in zip(*parts)
            )
            yield pd.DataFrame(
                {f"o{number}": list(output) for number, output in enumerate(outputs)}
            )

    predict.__annotations__ = {"tables": Iterator[pd.DataFrame], "return": Iterator[pd.DataFrame]}
    predict.__module__ = "__main__"
    return sql.pandas_udf(predict, schema)


class KerasModel(Model, Stage):
    """Adds a column for each label: a double where the output is one number, else a vector, or an
    array if the label was one. `getModel()` gives the Keras model, and `getHistory()` its logs."""

    __module__ = "gangline.horovod.spark.keras"

    _DEFAULTS: ClassVar[dict[str, Any]] = dict.fromkeys(
        (
            "history",
            "model",
            "feature_columns",
            "label_columns",
            "custom_objects",
            "run_id",
            "outputCols",
            "_metadata",
        )
    )
    _SPELLINGS: ClassVar[dict[str, str]] = {
        "OutputCols": "outputCols",
        "LabelColoumns": "label_columns",
    }

    def __init__(self, **values: Any) -> None:
        Stage.__init__(self, **values)

    def getOutputCols(self) -> list[str]:
        return list(
            self.getOrDefault("outputCols")
            or [f"{name}__output" for name in self.getLabelColumns()]
        )

    def fit(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(
            "this model has been fitted; for predictions write model.transform(df), and to train "
            "it further estimator.setModel(model.getModel()).fit(df)"
        )

    def _plan(self, frame: Any, features: list[Any]) -> dict[str, Any]:
        """What the estimator has noted; or for a model from elsewhere, what a first row shows."""
        plan: dict[str, Any] | None = self.getOrDefault("_metadata")
        names = self.getFeatureColumns()
        if plan and plan["features"] == names:
            return plan
        sizes = frame.select([sql.size(column) for column in features]).first() or [1] * len(names)
        inputs = _columns.plan_inputs(self.getModel(), names, dict(zip(names, sizes)))
        widths = [
            math.prod(shape) for shape in _serialization.measure_outputs(self.getModel(), inputs)
        ]
        return {**(plan or {"arrays": [], "sources": []}), "inputs": inputs, "widths": widths}

    def _transform(self, frame: Any) -> Any:
        names, outputs = self.getFeatureColumns(), self.getOutputCols()
        features = [_columns.flatten(frame, name, "feature_cols") for name in names]
        plan = self._plan(frame, features)
        _columns.check_kinds(frame, plan["inputs"], "feature_cols")
        widths = plan["widths"]
        is_split = len(widths) == 1 < len(outputs)  # several labels were joined for the one output
        if len(outputs) != len(widths) and not (is_split and widths[0] == len(outputs)):
            raise ValueError(
                f"the model has {len(widths)} outputs, of {widths} values, "
                f"and setOutputCols has {len(outputs)} names"
            )

        pickled = _pickle_for_workers(_serialization.pack(self.getModel(), self.getCustomObjects()))
        session = frame.sparkSession
        shipped = (
            pickled if settings.is_connect(session) else session.sparkContext.broadcast(pickled)
        )
        schema = ", ".join(f"o{number} array<double>" for number in range(len(widths)))
        predictor = _make_predictor(
            shipped, hashlib.sha256(pickled).hexdigest(), plan["inputs"], list(names), schema
        )
        frame = frame.withColumn(
            _RESULT,
            predictor(
                sql.struct([column.alias(f"c{number}") for number, column in enumerate(features)])
            ),
        )
        for number, name in enumerate(outputs):
            source = 0 if is_split else (plan["sources"] or range(len(widths)))[number]
            values = sql.col(_RESULT)[f"o{source}"]
            if is_split or widths[source] == 1:
                values = values[number if is_split else 0]
            elif number not in plan["arrays"]:
                values = array_to_vector(values)
            frame = frame.withColumn(name, values)
        return frame.drop(_RESULT)
