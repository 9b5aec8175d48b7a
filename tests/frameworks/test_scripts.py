"""Whole scripts, as users bring them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import lines_by_task

HERE = Path(__file__).parent
FITTED = pytest.approx([2, -3], abs=0.05)


@pytest.mark.parametrize(
    ("script", "roles", "printers"),
    [
        ("tf_mirrored.py", "roles: {chief: {}, worker: {}, tensorboard: {command: sleep 600}}", 2),
        (
            "tf_parameter_server.py",
            "success: chief\nroles: {chief: {}, worker: {replicas: 2}, ps: {}}",
            1,
        ),
        ("tf_fit_mirrored.py", "roles: {chief: {}, worker: {}}", 2),
        (
            "tf_fit_parameter_server.py",
            "success: chief\nroles: {chief: {}, worker: {replicas: 2}, ps: {replicas: 2}}",
            1,
        ),
        ("torch_ddp.py", "roles: {master: {}, worker: {}}", 2),
    ],
    ids=["mirrored", "parameter-server", "fit-mirrored", "fit-parameter-server", "ddp"],
)
def test_an_unmodified_script_trains(gl, script, roles, printers):
    done = gl("run", gl.job(roles), "--", sys.executable, HERE / script)
    results = [lines[-1] for lines in lines_by_task(done.stdout).values()]
    assert results == [results[0]] * printers
    assert json.loads(results[0]) == FITTED
    assert "not-distributed" not in gl.findings()


def test_a_distributed_script_also_runs_outside_a_job():
    done = subprocess.run([sys.executable, HERE / "keras_fit.py"], capture_output=True, check=True)
    assert json.loads(done.stdout) == FITTED


@pytest.mark.long
def test_the_demo_learns_and_its_checkpoint_loads_in_plain_keras(gl):
    example = HERE.parents[1] / "examples/fashion.py"
    done = gl(
        "run", "-n", 2, "--", sys.executable, example, "--epochs", 1, "--checkpoint", "model.keras"
    )
    accuracy = gl.status()["tasks"][0]["metrics"]["val_accuracy"]
    assert accuracy > 0.85
    assert f"[worker:0] test accuracy: {accuracy:.4f}" in done.stdout
    assert "469/469" in done.stdout  # half of the 60,000 images each, at 64 to a batch

    plain = "import sys; sys.modules['gangline'] = None; import keras; print(keras.saving.load_model('model.keras').optimizer.iterations.numpy())"  # noqa: E501
    loaded = subprocess.run(
        [sys.executable, "-c", plain], cwd=gl.folder, capture_output=True, check=True
    )
    assert loaded.stdout.split() == [b"469"]
