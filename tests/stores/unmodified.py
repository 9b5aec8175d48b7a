"""A script that knows nothing of Gangline, and keeps all that it has under a URL."""

import sys

import keras
import numpy as np
import tensorflow as tf

folder = sys.argv[1]
x = np.ones((8, 2), "float32")

with tf.io.TFRecordWriter(f"{folder}/data/a.tfrecord") as writer:
    for number in range(1000):
        writer.write(bytes(number))
records = tf.data.TFRecordDataset(tf.data.Dataset.list_files(f"{folder}/data/*.tfrecord"))
assert [len(record) for record in records.as_numpy_iterator()] == list(range(1000))

model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
callbacks = [
    keras.callbacks.BackupAndRestore(f"{folder}/backup"),
    keras.callbacks.CSVLogger(f"{folder}/log.csv"),
    keras.callbacks.ModelCheckpoint(f"{folder}/last.weights.h5", save_weights_only=True),
]
model.fit(x, x[:, 0], epochs=2, verbose=0, callbacks=callbacks)
assert len(tf.io.gfile.GFile(f"{folder}/log.csv").readlines()) == 3
assert not tf.io.gfile.exists(f"{folder}/backup")
for name in ("model.keras", "model.h5"):
    model.save(f"{folder}/{name}")
    assert np.array_equal(keras.saving.load_model(f"{folder}/{name}", compile=False)(x), model(x))
model.load_weights(f"{folder}/last.weights.h5")
model.export(f"{folder}/exported", verbose=False)
exported = tf.saved_model.load(f"{folder}/exported")
assert np.array_equal(exported.serve(x), model(x))

step = tf.Variable(0)
manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), f"{folder}/ckpt", 1)
for _ in range(2):
    step.assign_add(1)
    manager.save()
step.assign(0)
tf.train.Checkpoint(step=step).restore(tf.train.latest_checkpoint(f"{folder}/ckpt"))
assert int(step) == 2 and len(tf.io.gfile.listdir(f"{folder}/ckpt")) == 3

summaries = tf.summary.create_file_writer(f"{folder}/never-flushed")
with summaries.as_default():
    tf.summary.write("the-last-scalar", 1.0, step=1)
print("all is well")
