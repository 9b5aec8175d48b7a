"""What each rank does for `KerasEstimator.fit`.

A checkpoint is a .keras file that plain Keras loads, with one more member: gangline.json, which has
`format` (1), the number of `epochs` that are done, and their `history`.
"""

from __future__ import annotations

import json
import math
import pickle
import shutil
import socket
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import gangline
from gangline import fs
from gangline._private_api import keras_internals
from gangline.horovod.spark.keras import _serialization
from gangline.horovod.tensorflow import _optimizer
from gangline.horovod.tensorflow import keras as hvd

_FORMAT, _MEMBER = 1, "gangline.json"
_WRITERS = ("BackupAndRestore", "CSVLogger", "ModelCheckpoint", "TensorBoard")


def _copy(source: Any, target: Any) -> None:
    with fs.open(source, "rb") as reader, fs.open(target, "wb") as writer:
        shutil.copyfileobj(reader, writer, 1 << 20)


class _Recorder(hvd.callbacks._Callback):
    """Keeps the history, and on rank 0 the checkpoint."""

    def __init__(self, path: str | None, draft: Path) -> None:
        super().__init__()
        self._path, self._draft = path, draft
        self.progress: dict[str, Any] = {"format": _FORMAT, "epochs": 0, "history": {}}

    def resume(self, model: Any) -> None:
        if not self._path or not hvd.broadcast_object(fs.exists(self._path)):
            return
        _copy(self._path, self._draft)
        try:
            with zipfile.ZipFile(self._draft) as archive:
                self.progress = json.loads(archive.read(_MEMBER))
        except (KeyError, zipfile.BadZipFile):
            raise gangline.Error(
                f"{self._path} is no checkpoint of Gangline's; choose another run_id"
            ) from None
        if self.progress["format"] > _FORMAT:
            raise gangline.Error(
                f"{self._path} is from a newer Gangline; upgrade to resume from it"
            )
        try:
            model.load_weights(str(self._draft))
        except ValueError as error:
            raise gangline.Error(
                f"{self._path} is of another model; choose another run_id"
            ) from error
        if hvd.rank() == 0:
            print(f"resuming after epoch {self.progress['epochs']}, from {self._path}")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        values = {key: np.asarray(value).tolist() for key, value in logs.items()}
        for key, value in values.items():
            self.progress["history"].setdefault(key, []).append(value)
        self.progress["epochs"] = epoch + 1
        if hvd.rank() == 0:
            gangline.log(
                **{
                    "epoch": epoch + 1,
                    **{key: one for key, one in values.items() if isinstance(one, float)},
                }
            )
        if hvd.rank() == 0 and self._path:
            self.model.save(str(self._draft))
            with zipfile.ZipFile(self._draft, "a") as archive:
                archive.writestr(_MEMBER, json.dumps(self.progress))
            _copy(self._draft, self._path)
        self.model.stop_training = any(hvd.allgather_object(bool(self.model.stop_training)))


def _open_reader(
    order: dict[str, Any], files: list[tuple[str, int]], batch_size: int, seed: int | None
) -> tuple[Any, int]:
    """This rank's share, and its number of batches, which is the same on every rank."""
    rows = sum(count for _, count in files)
    shards = min(hvd.size(), rows)  # with fewer rows than ranks, some are shared
    stored = {f"c{place}": kind for place, kind in enumerate(order["columns"].values())}
    reader = gangline.data.parquet(
        [path for path, _ in files],
        batch_size,
        list(stored),
        shard=(hvd.rank() % shards, shards),
        types=stored,
        equal_batches=True,
        shuffle=seed is not None,
        seed=seed,
    )
    return reader, math.ceil(math.ceil(rows / shards) / batch_size)


def _read_transformed(order: dict[str, Any], reader: Any) -> Any:
    """The user's function may change a column's type, so each comes in the type of its use."""
    names, slots = list(order["columns"]), [*order["inputs"], *order["labels"]]
    uses = {name: slot["dtype"] for slot in slots for name in slot["columns"]}
    kinds = [uses.get(name, "float32").replace("bfloat16", "float32") for name in names]

    def generate() -> Iterator[Any]:
        for batch in reader:
            arrays = (array.reshape(len(array), -1) for array in batch.values())
            changed = _transform(order["transformation_fn"], dict(zip(names, arrays)))
            yield {
                stored: changed[name].astype(object if kind == "string" else kind)
                for stored, name, kind in zip(batch, names, kinds)
            }

    signature = {
        stored: tf.TensorSpec([None, None], kind) for stored, kind in zip(reader.columns, kinds)
    }
    return tf.data.Dataset.from_generator(generate, output_signature=signature)


def _make_dataset(
    order: dict[str, Any], files: Any, batch_size: int, seed: int | None, model: Any
) -> tuple[Any, int]:
    """One that has no end, and the steps of a pass."""
    reader, steps = _open_reader(order, files, batch_size, seed)
    stored, weight = dict(zip(order["columns"], reader.columns)), order["sample_weight_col"]

    def fill(slots: list[Any], batch: dict[str, Any]) -> Any:
        joined = (
            tf.concat([tf.cast(batch[stored[name]], slot["dtype"]) for name in slot["columns"]], 1)
            for slot in slots
        )
        return tuple(tf.reshape(rows, [-1, *slot["shape"]]) for rows, slot in zip(joined, slots))

    @tf.autograph.experimental.do_not_convert
    def arrange(batch: dict[str, Any]) -> Any:
        return (
            _serialization.like(model, "input", fill(order["inputs"], batch)),
            _serialization.like(model, "output", fill(order["labels"], batch)),
            *([tf.cast(batch[stored[weight]][:, 0], "float32")] if weight else []),
        )

    batches = _read_transformed(order, reader) if order["transformation_fn"] else reader.to_tf()
    if order["inmemory_cache_all"] and not order["transformation_fn"]:
        batches = batches.cache() if seed is None else batches.cache().shuffle(steps, seed)
    return batches.map(arrange).repeat().prefetch(2), steps


def _transform(function: Any, batch: dict[str, Any]) -> dict[str, Any]:
    import pandas as pd

    table = function(
        pd.DataFrame(
            {
                name: array[:, 0] if array.shape[1] == 1 else list(array)
                for name, array in batch.items()
            }
        )
    )
    return {name: np.stack(table[name].tolist()).reshape(len(table), -1) for name in batch}


def _compile(model: Any, order: dict[str, Any]) -> None:
    kind, config = order["optimizer"]
    optimizer = hvd.DistributedOptimizer(
        kind.from_config(config),
        compression=order["gradient_compression"] or hvd.Compression.none,
        backward_passes_per_step=order["backward_passes_per_step"],
        average_aggregated_gradients=True,
    )
    loss = _serialization.look_up(order["loss"], order["custom_objects"])
    recipes = _serialization.look_up(order["metrics"], order["custom_objects"])
    is_flat = isinstance(recipes, list) and not any(isinstance(one, list) for one in recipes)
    if recipes and is_flat and len(order["labels"]) > 1:  # Keras 3 wants them for each output
        recipes = _serialization.like(model, "output", [recipes] * len(order["labels"]))
    metrics = _serialization.thaw_metrics(recipes)
    model.compile(optimizer, loss, loss_weights=order["loss_weights"], metrics=metrics)
    _optimizer.build(model.optimizer, model.trainable_variables)


def _check_store(order: dict[str, Any]) -> None:
    try:
        fs.stat(order["train"][0][0])
    except OSError as error:
        raise gangline.Error(
            f"the executor on {socket.gethostname()} cannot see the store: {error}; "
            "on HDFS, it needs HADOOP_CONF_DIR"
        ) from None


def _fit(order: dict[str, Any], scratch: Path) -> Any:
    _check_store(order)
    model = _serialization.unpack(order["model"])
    seed = order["random_seed"]
    if seed is not None:
        _serialization.library_of(model).utils.set_random_seed(seed + hvd.rank())
    _compile(model, order)
    recorder = _Recorder(order["checkpoint"], scratch / "checkpoint.keras")
    recorder.resume(model)

    users = [
        one
        for one in order["callbacks"] or ()
        if hvd.rank() == 0 or not any(kind.__name__ in _WRITERS for kind in type(one).__mro__)
    ]
    best = order["checkpoint_callback"] if hvd.rank() == 0 else None
    if best:
        best.filepath = str(
            scratch / ("best.weights.h5" if best.save_weights_only else "best.keras")
        )
    callbacks = [
        hvd.callbacks.BroadcastGlobalVariablesCallback(0),
        hvd.callbacks.MetricAverageCallback(),
        *users,
        *([best] if best else []),
        recorder,
    ]

    for callback in callbacks:
        keras_internals.fit_callback_to_keras_2(callback)

    done = recorder.progress["epochs"]
    shuffling = int(np.random.default_rng(None if seed is None else [seed, done]).integers(2**31))
    dataset, steps = _make_dataset(
        order, order["train"], order["batch_size"], shuffling if order["shuffle"] else None, model
    )
    options = {}
    if order["held_out"]:
        batch_size = order["val_batch_size"] or order["batch_size"]
        held_out, held_out_steps = _make_dataset(order, order["held_out"], batch_size, None, model)
        options = {
            "validation_data": held_out,
            "validation_steps": order["validation_steps_per_epoch"] or held_out_steps,
        }
    if done < order["epochs"]:
        model.fit(
            dataset,
            epochs=order["epochs"],
            initial_epoch=done,
            shuffle=False,
            steps_per_epoch=order["train_steps_per_epoch"] or steps,
            verbose=2 if order["verbose"] and hvd.rank() == 0 else 0,
            callbacks=callbacks,
            **options,
        )
    if best and Path(best.filepath).exists():
        model.load_weights(best.filepath)
    return (model.get_weights(), recorder.progress["history"]) if hvd.rank() == 0 else None


def _choose_gpu(is_wanted: bool) -> None:
    """Unless Spark deals them out, each rank sees all that its host has."""
    gpus = tf.config.get_visible_devices("GPU")
    if not is_wanted:
        tf.config.set_visible_devices([], "GPU")
    elif len(gpus) > 1:
        tf.config.set_visible_devices(gpus[hvd.local_rank() % len(gpus)], "GPU")


def train(deferred: bytes) -> Any:
    """Rank 0 returns the weights and the history."""
    hvd.init()
    order = pickle.loads(deferred)
    _choose_gpu(order["use_gpu"])
    with (
        tempfile.TemporaryDirectory() as scratch,
        _serialization.scope_of(order["model"]),
    ):
        return _fit(order, Path(scratch))
