"""The estimator: it checks the DataFrame, writes it to the store, and trains a gang on that."""

from __future__ import annotations

import contextlib
import math
import numbers
import time
import uuid
import warnings
from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.sql import functions as sql
from pyspark.sql import types

from gangline import fs
from gangline._client.frames import spark_frame, stage
from gangline._client.frames.store import claim
from gangline._core import pickling
from gangline._frames import writer
from gangline._frames.pieces import Piece
from gangline._private_api import keras_internals
from gangline.horovod.spark.common.backend import SparkBackend
from gangline.horovod.spark.common.store import Store
from gangline.horovod.spark.keras import _columns, _serialization, _training
from gangline.horovod.spark.keras._model import KerasModel
from gangline.horovod.spark.keras._stage import Stage

_COUNTS = (
    "num_proc",
    "epochs",
    "batch_size",
    "val_batch_size",
    "train_steps_per_epoch",
    "validation_steps_per_epoch",
    "backward_passes_per_step",
)

# These tune Petastorm, which is not used.
_NO_EFFECT = (
    "shuffle_buffer_size",
    "partitions_per_process",
    "train_reader_num_workers",
    "val_reader_num_workers",
    "reader_pool_type",
    "compress_sparse_cols",
    "mp_start_method",
)
_UNSUPPORTED = (
    "data_module",
    "continuous_cols",
    "categorical_cols",
    "transformation_edit_fields",
    "transformation_removed_fields",
)


def _for_spark(path: str) -> str:
    return path if "://" in path else f"file://{path}"


class KerasEstimator(Estimator, Stage):
    """Fits a Keras model to a DataFrame on Spark's executors; see docs/horovod.md."""

    __module__ = "gangline.horovod.spark.keras"

    _DEFAULTS: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(
            (
                "num_proc",
                "backend",
                "store",
                "model",
                "optimizer",
                "loss",
                "loss_weights",
                "metrics",
                "custom_objects",
                "callbacks",
                "checkpoint_callback",
                "feature_cols",
                "label_cols",
                "label_shapes",
                "sample_weight_col",
                "validation",
                "val_batch_size",
                "train_steps_per_epoch",
                "validation_steps_per_epoch",
                "gradient_compression",
                "random_seed",
                "run_id",
                "transformation_fn",
                "backend_env",
                *_NO_EFFECT,
                *_UNSUPPORTED,
            )
        ),
        "batch_size": 32,
        "epochs": 1,
        "verbose": 1,
        "shuffle": True,
        "inmemory_cache_all": False,
        "use_gpu": True,
        "backward_passes_per_step": 1,
    }
    _SPELLINGS: ClassVar[dict[str, str]] = {
        "InMemoryCacheAll": "inmemory_cache_all",
        "ShufflingBufferSize": "shuffle_buffer_size",
        "TrainReaderNumWorker": "train_reader_num_workers",
        "ValReaderNumWorker": "val_reader_num_workers",
    }

    def __init__(self, **values: Any) -> None:
        Stage.__init__(self, **values)

    def fit_on_parquet(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            "Gangline does not implement fit_on_parquet; write "
            "estimator.fit(spark.read.parquet(store.get_train_data_path()))"
        )

    def _freeze(self) -> dict[str, Any]:
        """A model's own optimizer, loss and metrics serve where the estimator has none."""
        values, model = super()._freeze(), self.getModel()
        optimizer = values["optimizer"] or getattr(model, "optimizer", None)
        if optimizer is not None:
            optimizer = (
                _serialization.library_of(model).optimizers.get(optimizer)
                if isinstance(optimizer, str)
                else optimizer
            )
            kind = type(optimizer)
            values["optimizer"] = (
                kind.__base__ if "_gangline_exchange" in vars(optimizer) else kind,
                optimizer.get_config(),
            )
        values["metrics"] = _serialization.freeze_metrics(
            values["metrics"] or keras_internals.given_metrics(model)
        )
        values["loss"] = values["loss"] or _serialization._map(
            lambda one: one, getattr(model, "loss", None)
        )
        return values

    def _thaw(self, values: dict[str, Any]) -> None:
        with (
            _serialization.scope_of(values["model"])
            if values["model"]
            else contextlib.nullcontext()
        ):
            metrics = _serialization.thaw_metrics(values["metrics"])
            kind, config = values["optimizer"] or (None, None)
            optimizer = kind and kind.from_config(config)
        super()._thaw({**values, "optimizer": optimizer, "metrics": metrics})

    def _check(self) -> None:
        values = self._values()
        for name in ("model", "store", "feature_cols", "label_cols", "optimizer", "loss"):
            if not (values[name] or getattr(values["model"], name, None)):
                raise ValueError(f"KerasEstimator needs {name}=")
        for name in ("feature_cols", "label_cols"):
            if isinstance(values[name], str):
                raise ValueError(f'{name} takes a list; write {name}=["{values[name]}"]')
        if values["num_proc"] and values["backend"]:
            raise ValueError("pass num_proc or backend, not both")
        for name in _COUNTS:
            count = values[name]
            if count is not None and not (isinstance(count, numbers.Integral) and int(count) > 0):
                raise ValueError(f"{name} is {count!r}; it takes a whole number from 1")
        for name in filter(values.get, _UNSUPPORTED):
            raise NotImplementedError(
                f"Gangline does not implement {name}; "
                "prepare the columns in Spark, and name them in feature_cols"
            )
        for name in filter(values.get, _NO_EFFECT):
            warnings.warn(f"gangline: {name} has no effect", stacklevel=4)

    def _held_out(self, frame: Any) -> Any:
        validation = self.getValidation()
        if isinstance(validation, str):
            _columns.type_of(frame, validation, "validation")
            return sql.coalesce(_columns.named(validation).cast("double") > 0, sql.lit(False))
        if not 0 <= (validation or 0) < 1:
            raise ValueError(
                f"validation is {validation}; it takes a share below 1, or a column's name"
            )
        return sql.rand(self.getRandomSeed()) < (validation or 0)

    def _stage(self, frame: Any, uses: dict[str, str], folder: str) -> tuple[list[Piece], Any]:
        """The pieces, whose key says whether they are held out; and a DataFrame of their files.
        The rows are mixed on their way, since each rank gets a stretch of them."""
        flat = [_columns.flatten(frame, name, use) for name, use in uses.items()]
        table = spark_frame.by_place(frame.select(*flat, self._held_out(frame)))
        schema, seed = table.schema, self.getRandomSeed()
        if self.getShuffle():
            keyed = table.withColumn("key", sql.rand(None if seed is None else seed + 1))
            keyed = keyed.repartition("key")
        else:
            keyed = table.withColumn("key", sql.monotonically_increasing_id())
        table = keyed.sortWithinPartitions(schema.names[-1], "key").drop("key")
        pieces = stage.write(table, writer.Plan(folder, schema.names, [len(flat)], 1))
        if not any(piece.key == (False,) for piece in pieces):
            raise ValueError("there are no rows to train on")
        files = [_for_spark(str(piece.source)) for piece in pieces]
        return pieces, frame.sparkSession.read.schema(schema).parquet(*files)

    def _prepare(self, frame: Any, folder: str) -> dict[str, Any]:
        model, features, labels = self.getModel(), self.getFeatureCols(), self.getLabelCols()
        weights = [self.getSampleWeightCol()] if self.getSampleWeightCol() else []
        uses = {
            name: use
            for use, names in (
                ("sample_weight_col", weights),
                ("label_cols", labels),
                ("feature_cols", features),
            )
            for name in names
        }
        pieces, staged = self._stage(frame, uses, folder)
        widths = _columns.measure(staged, list(uses))
        train, validation = (
            [(piece.source, piece.digest.rows) for piece in pieces if piece.key == (is_held_out,)]
            for is_held_out in (False, True)
        )
        if self.getValidation() and not validation:
            raise ValueError(f"validation={self.getValidation()!r} leaves no rows to validate on")
        inputs = _columns.plan_inputs(model, features, widths)
        _columns.check_kinds(frame, inputs, "feature_cols")
        outputs = _serialization.measure_outputs(model, inputs)
        losses = _serialization.look_up(self.getLoss() or model.loss, self.getCustomObjects())
        targets = _columns.plan_labels(
            model, outputs, labels, widths, losses, self.getLabelShapes()
        )
        _columns.check_kinds(frame, targets, "label_cols")
        for name in weights:
            if widths[name] != 1 or "string" in _columns.type_of(frame, name, "").simpleString():
                raise ValueError(f'sample_weight_col names "{name}", which is not one number a row')
        return {
            "columns": {
                name: (_columns.type_to_read(field.dataType), widths[name])
                for name, field in zip(uses, staged.schema)
            },
            "train": train,
            "held_out": validation,
            "inputs": inputs,
            "widths": [math.prod(shape) for shape in outputs],
            "labels": targets,
        }

    def _fit(self, frame: Any) -> KerasModel:
        self._check()
        store = (
            self.getStore() if isinstance(self.getStore(), Store) else Store.create(self.getStore())
        )
        run_id = self.getRunId() or f"keras_{time.strftime('%Y%m%d-%H%M%S')}_{uuid.uuid4().hex[:6]}"
        backend = self.getBackend() or SparkBackend(self.getNumProc())
        with claim(frame.sparkSession, store.get_train_data_path("staged")) as folder:
            plan = self._prepare(frame, folder)
            order = {
                **self._freeze(),
                **plan,
                "backend": None,
                "checkpoint": store.get_checkpoint_path(run_id),
            }
            model = _serialization.unpack(
                order["model"]
            )  # if it cannot be loaded, before any training
            if store.saving_runs():
                fs.makedirs(store.get_run_path(run_id))
            weights, history = backend.run(
                _training.train, (pickling.Deferred(order),), env=self.getBackendEnv()
            )[0]
        model.set_weights(weights)
        labels = self.getLabelCols()
        arrays = [
            number
            for number, name in enumerate(labels)
            if isinstance(_columns.type_of(frame, name, "label_cols"), types.ArrayType)
        ]
        sources = {name: at for at, slot in enumerate(plan["labels"]) for name in slot["columns"]}
        return KerasModel(
            history=history,
            model=model,
            feature_columns=self.getFeatureCols(),
            label_columns=labels,
            custom_objects=order["model"]["parts"],
            run_id=run_id,
            _metadata={
                "features": self.getFeatureCols(),
                "inputs": plan["inputs"],
                "widths": plan["widths"],
                "arrays": arrays,
                "sources": [sources[name] for name in labels],
            },
        )
