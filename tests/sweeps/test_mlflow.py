"""Trials as child runs, on the real MLflow. Its state is global, so each caller is a process."""

import json
import os
import subprocess
import sys

import pytest

FIT = """
import gangline, json, os, sys

def fit(p):
    gangline.log(**{"loss (x)": 2.0})
    gangline.log(**{"loss (x)": 1.0})
    if p["rate"] == 2:
        os.kill(os.getpid(), 9)
    if p["rate"] == 3:
        import mlflow
        mlflow.log_params({"rate": "three"})
        mlflow.log_metric("own", 5)
    return {"score": p["rate"], "model": object()}

def sweep(**options):
    return gangline.sweep(fit, {"rate": [1, 2, 3]}, preload=[], **options)
"""


def run(gl, script, **variables):
    env = {
        **os.environ,
        "GANGLINE_HOME": str(gl.home),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        **variables,
    }
    command = [sys.executable, "-c", FIT + script]
    done = subprocess.run(
        command, cwd=gl.folder, env=env, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_each_trial_is_a_child_run_with_its_parameters_and_metrics(gl):
    script = """
import mlflow
mlflow.set_tracking_uri("sqlite:///runs.db")
mlflow.set_experiment("stores")
with mlflow.start_run(run_name="mine"):
    sweep()
    sweep(mlflow=False, name="apart", env={"MLFLOW_TRACKING_URI": "nowhere://"})
sweep()
client, runs = mlflow.MlflowClient(), mlflow.search_runs(output_format="list")
names = {run.info.run_id: run.info.run_name for run in runs}
print(json.dumps({
    f"{names.get(run.data.tags.get('mlflow.parentRunId'), '')}/{run.info.run_name}": [
        run.info.status, run.data.params, run.data.metrics,
        [(one.step, one.value) for one in client.get_metric_history(run.info.run_id, "loss _x_")],
    ] for run in runs
}))
"""
    found, _ = run(gl, script)
    curve, last = [[0, 2], [1, 1]], {"loss _x_": 1}
    for parent in ("mine", "fit"):
        assert found.pop(f"/{parent}") == ["FINISHED", {}, {}, []]
        assert [found.pop(f"{parent}/trial:{number}") for number in range(3)] == [
            ["FINISHED", {"rate": "1"}, {**last, "score": 1}, curve],
            ["FAILED", {"rate": "2"}, last, curve],
            ["FINISHED", {"rate": "three"}, {**last, "score": 3, "own": 5}, curve],
        ]
    assert found == {}


def test_it_is_not_imported_unasked_and_its_failure_costs_no_trial(gl):
    script = """
values = [trial.value for trial in gangline.sweep(abs, [-1, -2], preload=[])]
print(json.dumps([values, "mlflow" in sys.modules]))
"""
    assert run(gl, script)[0] == [[1, 2], False]
    found, said = run(gl, script, MLFLOW_TRACKING_URI="nowhere://me:hush@host")
    assert found == [[1, 2], True]
    assert said.count("the sweep goes on without MLflow: ") == 1
    assert "hush" not in said + (gl.home / "runs" / gl.status()["id"] / "journal.jsonl").read_text()


@pytest.mark.long
def test_a_trial_may_turn_to_an_experiment_or_a_server_of_its_own(gl):
    script = """
import mlflow
mlflow.set_experiment("stores")

def turn(p):
    import mlflow
    if p == "server":
        mlflow.set_tracking_uri("sqlite:///other.db")
    else:
        mlflow.set_experiment(p)
    with mlflow.start_run() as run:
        name = mlflow.get_experiment(run.info.experiment_id).name
        return name, "mlflow.parentRunId" in run.data.tags

trials = gangline.sweep(turn, ["stores", "mine", "server"], preload=[], slots=1)
print(json.dumps([trial.error or trial.value for trial in trials]))
"""
    found, _ = run(gl, script, MLFLOW_TRACKING_URI="sqlite:///runs.db")
    assert found == [["stores", True], ["mine", False], ["Default", False]]
