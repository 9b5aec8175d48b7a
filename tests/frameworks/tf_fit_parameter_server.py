"""Keras's `fit` under ParameterServerStrategy, in a Python that lacks Gangline's package.

It runs as a chief, workers and two servers, and prints the weights that fit y = 2a - 3b.
"""

import json
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

sys.modules["gangline"] = None  # so that importing it fails
resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
if resolver.task_type != "chief":
    tf.distribute.Server(
        resolver.cluster_spec(), resolver.task_type, resolver.task_id, "grpc"
    ).join()

partitioner = tf.distribute.experimental.partitioners.MinSizePartitioner(64, max_shards=2)
strategy = tf.distribute.ParameterServerStrategy(resolver, variable_partitioner=partitioner)
X = np.random.default_rng(0).normal(size=(203, 2)).astype("float32")
Y = X @ np.float32([[2], [-3]])


def make_rows():
    return tf.data.Dataset.from_tensor_slices((X, Y))


class Largest(keras.Metric):
    def __init__(self):
        super().__init__(name="largest")
        self.largest = self.add_variable((), "zeros")
        self.rows = self.add_variable((), "zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.largest.assign(tf.maximum(self.largest, tf.reduce_max(y_true)))
        self.rows.assign(self.rows + tf.cast(tf.shape(y_true)[0], tf.float32))

    def result(self):
        return {"largest": tf.identity(self.largest), "rows": tf.identity(self.rows)}


def line():
    with strategy.scope():
        model = keras.Sequential([keras.layers.Dense(1, use_bias=False)])
        model.compile(keras.optimizers.SGD(0.05), "mse", metrics=[Largest()])
    return model


def fit_with_callbacks():
    def backup():
        return keras.callbacks.BackupAndRestore("backup", delete_checkpoint=False)

    model = line()
    callbacks = [
        keras.callbacks.ModelCheckpoint("checkpoint.keras"),
        backup(),
    ]
    endless = make_rows().shuffle(203).repeat().batch(16)
    options = {"steps_per_epoch": 30, "shuffle": False, "verbose": 0}
    history = model.fit(endless, epochs=2, validation_data=(X, Y), callbacks=callbacks, **options)
    assert history.history["rows"] == [480, 480]
    assert history.history["val_rows"] == [203, 203]
    assert history.history["val_largest"] == [Y.max()] * 2
    assert model.optimizer.iterations.numpy() == 60
    saved = keras.saving.load_model("checkpoint.keras", compile=False)
    np.testing.assert_allclose(model.predict(X, verbose=0), saved(X), atol=1e-5)
    assert line().fit(endless, epochs=3, callbacks=[backup()], **options).epoch == [2]
    return model


def fit_other_kinds_of_data(model):
    def make_dataset(context):
        return make_rows().repeat().batch(context.get_per_replica_batch_size(8))

    assert model.fit(X, Y, batch_size=4, verbose=0).history["rows"] == [203]
    generated = ((X[start : start + 4], Y[start : start + 4]) for start in range(0, 203, 4))
    assert model.evaluate(generated, verbose=0, return_dict=True)["rows"] == 203
    assert model.train_on_batch(X[:4], Y[:4], return_dict=True)["rows"] == 4
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    for made in (
        make_dataset,
        strategy.distribute_datasets_from_function(make_dataset),
        coordinator.create_per_worker_dataset(lambda: make_rows().repeat().batch(8)),
    ):
        assert model.fit(made, steps_per_epoch=5, verbose=0).history["rows"] == [40]
    with pytest.raises(ValueError, match="pass steps_per_epoch"):
        model.fit(make_dataset)


def compare_partitioned(make_optimizer):
    """With one step to an epoch, no two overlap, and the weights are those of one process."""

    def make():
        parts = [keras.layers.Embedding(21, 4), keras.layers.Flatten(), keras.layers.Dense(5)]
        model = keras.Sequential([keras.Input((3,), dtype="int32"), *parts])
        model.compile(make_optimizer(), "mse")
        return model

    with strategy.scope():
        model = make()
    plain = make()
    plain.set_weights(model.get_weights())
    servers = {shard.device for shard in model.weights[0].value.variables}
    assert len(servers) == 2
    tokens = np.random.default_rng(0).integers(0, 21, (8, 3), "int32")
    ours, theirs = (one.fit(tokens, X[:8, :1], epochs=3, verbose=0) for one in (model, plain))
    assert ours.history["loss"] == pytest.approx(theirs.history["loss"], abs=1e-5)
    model.save("partitioned.keras")
    loaded = keras.saving.load_model("partitioned.keras")
    for ours, theirs in zip(
        loaded.weights + loaded.optimizer.variables,
        plain.weights + plain.optimizer.variables,
        strict=True,
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    checkpoint = tf.train.Checkpoint(model=model)
    # Otherwise TensorFlow has each server write its own part, which takes a shared folder.
    on_chief = tf.train.CheckpointOptions(experimental_io_device="/job:chief/task:0")
    path = checkpoint.save("checkpoint/partitioned", on_chief)
    model.set_weights([0 * weight for weight in plain.get_weights()])
    checkpoint.restore(path, on_chief)
    model.export("exported", verbose=False)
    exported = tf.saved_model.load("exported")
    np.testing.assert_allclose(exported.serve(tokens), plain(tokens), atol=1e-5)


fitted = fit_with_callbacks()
fit_other_kinds_of_data(fitted)
compare_partitioned(lambda: keras.optimizers.AdamW(0.05, weight_decay=0.1, clipnorm=0.1))
compare_partitioned(lambda: keras.optimizers.Lamb(0.05))
print(json.dumps(fitted.get_weights()[0].ravel().tolist()))
