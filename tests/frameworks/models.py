"""Small models and data for the Keras cases, and the comparison with one process."""

import gangline
import keras
import numpy as np
import tensorflow as tf
from gangline._datasets import untuned
from gangline.keras import _pace, _sharded_update

layers = keras.layers


def hurry():
    """From now on, short trainings of small models take the paths of long and large ones."""
    _pace.LEAST_STEPS, _sharded_update.LEAST_ELEMENTS, _sharded_update.LEAST_STEPS = 0, 8, 2
    _sharded_update.LEAST_RANKS = 2


def data(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 6)).astype(np.float32)
    return x, (x[:, :1] + x[:, 1:2] * x[:, 2:3] > 0).astype(np.float32)


def classifier(*middle, kind=keras.Model, optimizer=None, **options):
    inputs = hidden = keras.Input((6,))
    for layer in (layers.Dense(8, activation="tanh"), *middle):
        hidden = layer(hidden)
    model = kind(inputs, layers.Dense(1, activation="sigmoid", dtype="float32")(hidden))
    optimizer = optimizer or keras.optimizers.SGD(0.1, momentum=0.9)
    metrics = ["accuracy", keras.metrics.AUC(name="auc")] if kind is keras.Model else None
    model.compile(optimizer, "binary_crossentropy", metrics=metrics, **options)
    return model


def normalized():
    model = keras.Sequential(
        [keras.Input((6,)), layers.BatchNormalization(momentum=0.5), layers.Dense(1)]
    )
    model.compile("sgd", "mse")
    return model


def twins(make):
    """A distributed model whose ranks started apart, and a plain one that starts as rank 0 did."""
    keras.utils.set_random_seed(gangline.rank())
    model = make()
    keras.utils.set_random_seed(0)
    return gangline.keras.distribute(model), make()


def assert_same_on_all_ranks(*arrays):
    for array in arrays:
        assert len({row.tobytes() for row in gangline.allgather(np.asarray(array)[None])}) == 1


def assert_alike(model, plain, tolerance=1e-5):
    assert_same_on_all_ranks(*model.get_weights(), *(v.numpy() for v in model.optimizer.variables))
    for ours, theirs in zip(model.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)


def assert_same_history(ours, theirs, tolerance=1e-5):
    assert ours.history.keys() == theirs.history.keys()
    for key, values in ours.history.items():
        assert_same_on_all_ranks(values)
        np.testing.assert_allclose(values, theirs.history[key], atol=tolerance, err_msg=key)


def compare_with_one_process(make, x, y, tolerance=1e-5, **options):
    """Train on all ranks at batch B, and in this process alone at batch B times the ranks."""
    model, plain = twins(make)
    start = plain.get_weights()
    options = {"epochs": 2, "shuffle": False, "verbose": 0, **options}
    history = model.fit(x, y, batch_size=8, **options)
    assert_same_history(
        history, plain.fit(x, y, batch_size=8 * gangline.size(), **options), tolerance
    )
    assert_alike(model, plain, tolerance)
    assert (
        not start
        or max(abs(a - b).max() for a, b in zip(start, plain.get_weights())) > 10 * tolerance
    )
    return model, plain


def dataset_of(batches):
    signature = (tf.TensorSpec((None, 6)), tf.TensorSpec((None, 1)))
    # The plain model reads it too, on a rank's one CPU.
    return untuned(
        tf.data.Dataset.from_generator(lambda: iter(batches), output_signature=signature)
    )


class TwoOptimizers(keras.Model):
    """Its second update depends on its first, as a GAN's does."""

    def compile(self, *args, **kwargs):
        super().compile(*args, **kwargs)
        self.second = keras.optimizers.SGD(0.05, momentum=0.5)
        self.tracker = keras.metrics.Mean(name="tracked")

    def train_step(self, batch):
        x, y = batch
        for optimizer, part in ((self.optimizer, slice(2)), (self.second, slice(2, None))):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((self(x, training=True) - y) ** 2)
            variables = self.trainable_weights[part]
            optimizer.apply(tape.gradient(loss, variables), variables)
        self.tracker.update_state(loss, sample_weight=tf.shape(x)[0])
        return {"tracked": self.tracker.result(), "last": loss}
