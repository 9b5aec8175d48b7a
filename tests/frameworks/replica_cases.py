"""A script's own strategy after patch_keras, on two workers of two replicas each."""

from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from gangline._datasets import untuned
from gangline.keras._strategy import patch_keras
from models import assert_alike, assert_same_history, classifier, data, layers
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended


def two_cpus(self, resolver, worker):
    """TensorFlow gives a worker several replicas only if they are accelerators."""
    return (f"{worker}/device:CPU:0", f"{worker}/device:CPU:1"), "CPU"


patch_keras()  # what follows would fail if this had run an op
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
with mock.patch.object(CollectiveAllReduceExtended, "_initialize_local_devices", two_cpus):
    STRATEGY = tf.distribute.experimental.MultiWorkerMirroredStrategy()
tf.distribute.get_strategy().experimental_distribute_dataset = untuned  # for the plain models


def case_four_replicas_called_inside_the_scope(folder):
    def make():
        optimizer = keras.optimizers.SGD(0.3, momentum=0.5, global_clipnorm=0.2)
        model = classifier(layers.BatchNormalization(synchronized=True))
        model.compile(optimizer, "mse", metrics=["mae"])
        return model

    x, y = data(35)  # the last batch leaves one replica with no rows
    options = {"batch_size": 16, "shuffle": False, "verbose": 0}
    plain = make()
    plain.run_eagerly = True
    with STRATEGY.scope():
        model = make()
        plain.set_weights(model.get_weights())
        history = model.fit(x, y, **options)
        scores = model.evaluate(x[:32], y[:32], verbose=0)
        predicted = model.predict(x, verbose=0)
    assert STRATEGY.num_replicas_in_sync == 4
    assert_same_history(history, plain.fit(x, y, **options))
    assert_alike(model, plain)
    np.testing.assert_allclose(scores, plain.evaluate(x[:32], y[:32], verbose=0), atol=1e-5)
    np.testing.assert_allclose(predicted, plain.predict(x, verbose=0), atol=1e-5)
    for variable in model.weights + model.optimizer.variables:
        np.testing.assert_array_equal(*STRATEGY.experimental_local_results(variable.value))
