"""The README's script with `model.save` added, for the clusters' tests of a lost host."""

import subprocess
import sys

import pytest

# Its first attempt slows down in the second epoch, which gives a test the time to do harm. Given a
# saved model, it compares that with its own.
SCRIPT = """
import os, sys, time, keras, numpy as np, gangline
keras.utils.set_random_seed(0)
x = np.random.normal(size=(640, 4)).astype("f4")
y = (x.sum(1) > 0).astype("i4")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "softmax")])
model.compile(optimizer="adam", loss="sparse_categorical_crossentropy")
model = gangline.keras.distribute(model)

def linger(batch, logs):
    step = int(model.optimizer.iterations)
    print("step", step, "on", os.uname().nodename, "in process", os.getpid(), flush=True)
    if step >= 14 and os.environ.get("GANGLINE_ATTEMPT") == "0":
        time.sleep(1)

callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=linger)]
model.fit(x, y, batch_size=64 // gangline.size(), epochs=7, callbacks=callbacks, verbose=0)
model.save("model.keras")
if sys.argv[1:]:
    for ours, right in zip(keras.saving.load_model(sys.argv[1]).weights, model.weights):
        np.testing.assert_allclose(ours.numpy(), right.numpy(), atol=1e-5)
"""

each_way = pytest.mark.parametrize("flags", [[], ["--min-workers=1"]], ids=["restart", "elastic"])


def start(gl, engine, flags, python=sys.executable):
    """Gives the client, once two workers on two hosts are in mid-epoch."""
    gl.job(SCRIPT, "train.py")
    job = gl.job("{image: test/python:1, placement: spread, restarts: 1, timeouts: {lost: 8s}}")
    client = gl.start("run", job, "--on", engine, "-n2", *flags, "--", python, "train.py")
    gl.await_output("step 14 ", 2)
    return client


def assert_it_comes_back(gl, client, flags):
    """The model is the one that a single process makes, and no more than a step was repeated."""
    done = gl.finish(client)
    assert ("going on with 1 of 2" if flags else "going on from the snapshot") in done.stderr
    assert done.stdout.count("step ") <= 2 * (70 + 1)
    gl("outputs", "last", "-o", "fetched")
    subprocess.run([sys.executable, "train.py", "fetched/model.keras"], cwd=gl.folder, check=True)
