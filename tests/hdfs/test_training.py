"""TensorFlow and Keras on HDFS."""

import sys
from pathlib import Path

import cluster
import pytest
from gangline import data, fs
from support import python

HERE = Path(__file__).parent


def test_an_unmodified_script_gets_hdfs(gl, folder):
    with cluster.held_open({f"{folder}/open": 1001}):
        done = gl("run", "--", sys.executable, HERE / "unmodified.py", folder)
    assert "all is well" in done.stdout


def test_all_ranks_save_and_log_into_an_erasure_coded_folder(gl, folder):
    cluster.erasure_code(folder)
    code = f"""if True:
        import gangline, keras, numpy as np, tensorflow as tf
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        gangline.keras.distribute(model)
        ones = np.ones((8, 2), "float32")
        callbacks = [
            keras.callbacks.CSVLogger("{folder}/log.csv"),
            keras.callbacks.ModelCheckpoint("{folder}/e{{epoch}}.h5"),
        ]
        model.fit(ones, ones[:, 0], epochs=3, verbose=0, callbacks=callbacks)
        model.save("{folder}/model.h5")
        model.export("{folder}/exported")
        gangline.barrier()
        loaded = keras.saving.load_model("{folder}/model.h5", compile=False)
        assert np.array_equal(loaded(ones), model(ones))
        exported = tf.saved_model.load("{folder}/exported")
        assert np.array_equal(exported.serve(ones), model(ones))
        with tf.summary.create_file_writer(f"{folder}/logs/{{gangline.rank()}}").as_default():
            for step in range(3):
                tf.summary.write("loss", 1.0, step)
                tf.summary.flush()"""
    assert f"'{folder}/exported'" in gl("run", "-n", 2, *python(code)).stdout
    assert fs.listdir(folder) == [
        "e1.h5",
        "e2.h5",
        "e3.h5",
        "exported",
        "log.csv",
        "logs",
        "model.h5",
    ]
    assert (data.count(f"{folder}/log.csv"), data.count(f"{folder}/logs")) == (4, 8)
    assert not (gl.folder / "hdfs:").exists()


@pytest.mark.long
def test_the_example_trains_checkpoints_and_resumes(gl, folder):
    example = [sys.executable, HERE.parents[1] / "examples/from_hdfs.py"]
    gl("run", "--", *example, "write", f"{folder}/fashion")
    assert data.count(f"{folder}/fashion") == 60_000
    train = ["run", "-n", 2, "--", *example, "train", f"{folder}/fashion", f"{folder}/job"]
    gl(*train, "--epochs", 1)
    assert gl.status()["tasks"][0]["metrics"]["val_accuracy"] > 0.8
    assert fs.listdir(f"{folder}/job") == ["epoch-0001.keras"]
    assert "Epoch 1/1" not in gl(*train, "--epochs", 1).stdout
