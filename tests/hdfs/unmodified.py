"""A TensorFlow script that knows nothing of Gangline. Its argument is a folder on HDFS.

The folder has a file "open", of 1,001 lines that have been flushed by a writer who still holds it.
"""

import io
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

folder = sys.argv[1]
gfile = tf.io.gfile

with gfile.GFile(f"{folder}/a b/text.txt", "w") as file:
    file.write("one\n")
with gfile.GFile(f"{folder}/a b/text.txt", "a") as file:
    file.write("two\n")
gfile.copy(f"{folder}/a b/text.txt", "local.txt")
gfile.copy("local.txt", f"{folder}/copy.txt")
gfile.rename(f"{folder}/copy.txt", f"{folder}/a b/100%.txt")
assert gfile.listdir(f"{folder}/a b") == ["100%.txt", "text.txt"]
assert gfile.isdir(f"{folder}/a b")
assert gfile.stat(f"{folder}/a b/text.txt").length == 8
assert gfile.glob(f"{folder}/nothing*") == []
lines = tf.data.Dataset.list_files(f"{folder}/*/*.txt").flat_map(tf.data.TextLineDataset)
assert list(lines.as_numpy_iterator()) == [b"one", b"two"] * 2
gfile.rmtree(f"{folder}/a b")
assert not gfile.exists(f"{folder}/a b")
with pytest.raises(tf.errors.NotFoundError, match="missing"):
    tf.io.read_file(f"{folder}/missing")

assert gfile.GFile(f"{folder}/open", "rb").read().count(b"\n") == 1001
assert tf.io.read_file(f"{folder}/open").numpy().count(b"\n") == 1001
assert len(list(tf.data.TextLineDataset(f"{folder}/open"))) == 1001

records = [bytes([i]) * 40_000 for i in range(100)]
with tf.io.TFRecordWriter(f"{folder}/records") as writer:
    for record in records:
        writer.write(record)
assert list(tf.data.TFRecordDataset(f"{folder}/records").as_numpy_iterator()) == records

weights = tf.Variable(np.arange(600_000.0))
manager = tf.train.CheckpointManager(tf.train.Checkpoint(weights=weights), f"{folder}/kept", 1)
for _ in range(2):
    weights.assign_add(tf.ones_like(weights))
    manager.save()
assert not gfile.glob(f"{folder}/kept/ckpt-1*")
restored = tf.Variable(np.zeros(600_000))
tf.train.Checkpoint(weights=restored).restore(tf.train.latest_checkpoint(f"{folder}/kept"))
assert np.array_equal(restored, np.arange(600_000.0) + 2)

with tf.summary.create_file_writer(f"{folder}/logs").as_default():
    for step in range(2):
        tf.summary.write("loss", 1.0, step)
        tf.summary.flush()
        [events] = gfile.glob(f"{folder}/logs/events*")
        assert len(list(tf.compat.v1.train.summary_iterator(events))) == step + 2

model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.save(f"{folder}/model.keras")
model.export(f"{folder}/exported", verbose=False)
ones = np.ones((1, 2), "float32")
assert keras.saving.load_model(f"{folder}/model.keras")(ones) == model(ones)
exported = tf.saved_model.load(f"{folder}/exported")
assert exported.serve(ones) == model(ones)


def fresh():
    return keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])


model.compile("sgd", "mse")
checkpoints = [
    keras.callbacks.ModelCheckpoint(f"{folder}/new/e{{epoch}}.h5"),
    keras.callbacks.ModelCheckpoint(f"{folder}/e.weights.h5", save_weights_only=True),
]
model.fit(ones, ones[:, 0], verbose=0, callbacks=checkpoints)
model.save(f"{folder}/model.h5")
model.save(filepath=f"{folder}/unzipped", zipped=False)
tf.keras.models.save_model(model, folder.replace("://", ":") + "/model.hdf5")
keras.saving.save_weights(model, f"{folder}/sharded.weights.json", max_shard_size=8.5 / 2**30)
assert len(gfile.glob(f"{folder}/sharded_*")) > 1
for name in ("new/e1.h5", "model.h5", "model.hdf5", "unzipped"):
    assert keras.models.load_model(f"{folder}/{name}", compile=False)(ones) == model(ones), name
for name in ("model.h5", "e.weights.h5", "sharded.weights.json"):
    other = fresh()
    other.load_weights(f"{folder}/{name}")
    assert other(ones) == model(ones), name

sys.stdin = io.StringIO("n\n")
fresh().save(f"{folder}/model.h5", overwrite=False)
assert keras.models.load_model(f"{folder}/model.h5", compile=False)(ones) == model(ones)
with pytest.raises(FileNotFoundError, match=f"{folder}/missing.h5"):
    keras.models.load_model(f"{folder}/missing.h5")
for save in (model.save, keras.callbacks.ModelCheckpoint):
    with pytest.raises(ValueError, match="pathlib has dropped slashes"):
        save(Path(folder, "model.h5"))
assert not Path("hdfs:").exists()

assert "gangline" not in sys.modules
print("all is well")
