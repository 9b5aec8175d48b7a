"""Keras's `fit` under MultiWorkerMirroredStrategy, in a Python that lacks Gangline's package.

It prints the weights that fit y = 2a - 3b.
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

sys.modules["gangline"] = None  # so that importing it fails
stock_fit = keras.Model.fit
assert not [name for name in sys.modules if name.startswith("gangline_shipped._strat")]
strategy = tf.distribute.MultiWorkerMirroredStrategy()
assert keras.Model.fit is not stock_fit

x = np.random.default_rng().normal(size=(203, 2)).astype("float32")  # each worker has another
rows = tf.data.Dataset.from_tensor_slices((x, x @ np.float32([[2], [-3]])))
with strategy.scope():
    model = keras.Sequential([keras.layers.Dense(1, use_bias=False)])
    model.compile(keras.optimizers.SGD(0.1), "mse", metrics=["mae"])
callbacks = [
    keras.callbacks.CSVLogger("log.csv", append=True),
    keras.callbacks.ModelCheckpoint("checkpoint.keras"),
    keras.callbacks.BackupAndRestore("backup"),
]
model.fit(
    rows.shuffle(203).repeat().batch(16),
    epochs=2,
    steps_per_epoch=20,
    validation_data=rows.batch(50),
    callbacks=callbacks,
    verbose=0,
)
assert model.evaluate(rows.batch(50), verbose=0)[1] < 0.05
if strategy.extended.should_checkpoint:  # the first worker, whose folder the others may not share
    assert len(Path("log.csv").read_text().splitlines()) == 3
print(json.dumps(keras.saving.load_model("checkpoint.keras").get_weights()[0].ravel().tolist()))
