"""Recovery keeps to the undisturbed result, whatever a script does around `fit`."""

import json
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from support import Gangline

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

GROUPS = [
    ["per_rank", "scores_in_a_list_of_the_script", "curriculum", "own_checkpoint"],
    ["more_calls_than_are_kept", "barrier_in_a_callback"],
]


def run(gl, habits, kills, *flags):
    script = [Path(__file__).with_name("habits.py"), gl.folder, ",".join(habits), json.dumps(kills)]
    client = gl.start("run", "-n2", "--restarts=9", *flags, "--", sys.executable, *script)
    said = client.communicate(timeout=400)[1]
    assert client.returncode == 0, said
    return said, [json.loads((gl.folder / f"result-{rank}.json").read_text()) for rank in (0, 1)]


@pytest.fixture(scope="module", params=GROUPS, ids=lambda habits: habits[0])
def undisturbed(request, tmp_path_factory):
    return run(Gangline(tmp_path_factory.mktemp("undisturbed")), request.param, [])[1]


@pytest.mark.parametrize("flags", [[], ["--min-workers=1"]], ids=["restart", "elastic"])
def test_a_kill_in_each_call_changes_nothing(gl, undisturbed, flags):
    habits = list(undisturbed[0])
    kills = [[f"step {call} 1 1", [1 - call % 2], "task"] for call in range(len(habits))]
    said, results = run(gl, habits, kills, *flags)
    for ours, right in zip(results, undisturbed):
        for habit in habits:
            assert_allclose(ours[habit], right[habit], atol=2e-5, err_msg=habit)
    assert len(list(gl.folder.glob("killed-*"))) == len(habits)
    assert "is not what the snapshot has" not in said
    assert ("restarting the gang" in said) == (not flags or "barrier_in_a_callback" in habits)


UNSEEDED = """
import os, signal, sys, gangline, keras, numpy as np, tensorflow as tf
x = np.random.permutation(np.arange(128, dtype="f4"))[:64, None] / 64
print("rows", x[:4].ravel().tolist())
data = tf.data.Dataset.from_tensor_slices((x, x)).map(lambda x, y: (x, y * 2)).shuffle(64).batch(8)
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile("sgd", "mse", loss_weights=1.0)
model = gangline.keras.distribute(model, data="whole")

def stop(epoch, logs):
    if epoch == 2 and os.environ.get("STOP"):
        os.kill(os.getpid(), signal.SIGTERM)

callbacks = [
    keras.callbacks.LearningRateScheduler(lambda epoch: 0.01),
    keras.callbacks.LambdaCallback(on_epoch_begin=stop),
]
model.fit(data, epochs=4, callbacks=callbacks, verbose=0)
"""


def rows_of(done):
    return sorted(line for line in done.stdout.splitlines() if "rows" in line)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("epochs=4", "epochs=5", "going on from the snapshot, in epoch 3"),
        ("y * 2", "y * 3", "training data is not what the snapshot has"),
        ("0.01", "0.02", "set of callbacks is not what the snapshot has"),
        ("loss_weights=1.0", "loss_weights=2.0", "model is not what the snapshot has"),
    ],
)
def test_a_resumed_run_keeps_its_split_and_notices_an_edit(gl, before, after, message):
    gl.job(UNSEEDED, "train.py")
    first = gl("run", "-n2", "--", sys.executable, "train.py", env={"STOP": "1"}, expect=143)
    gl.job(UNSEEDED.replace(before, after), "train.py")
    second = gl("run", "--resume=last")
    assert message in second.stderr
    assert rows_of(second) == rows_of(first) != []


def test_two_programs_of_one_task_share_no_seed_and_no_snapshot(gl):
    gl.job(UNSEEDED, "train.py")
    twice = f"{sys.executable} train.py && {sys.executable} train.py"
    done = gl("run", "-n2", "--restarts=1", "--", "sh", "-c", twice)
    assert len(set(rows_of(done))) == 4
    assert "snapshot" not in done.stderr and "skipping" not in done.stderr
