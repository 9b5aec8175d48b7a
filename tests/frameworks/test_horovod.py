"""Horovod's interface, under its own name, in real jobs."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import gangline
import gangline.horovod
import horovod_elastic
import pytest
from cases import Cases, names
from numpy.testing import assert_allclose
from support import python

EXAMPLES = Path(__file__).parents[2] / "examples/horovod"
ONE_THREAD = {"TF_NUM_INTEROP_THREADS": "1"}
OVER_TCP = {**ONE_THREAD, "GANGLINE_TRANSPORT": "tcp"}
JOBS = {
    "tensorflow": ("horovod_tensorflow_cases", 2, ONE_THREAD),
    "keras": ("horovod_keras_cases", 2, {"TF_NUM_INTEROP_THREADS": "4"}),
    "tf_keras": ("horovod_keras_cases", 2, {**OVER_TCP, "TF_USE_LEGACY_KERAS": "1"}),
    "torch": ("horovod_torch_cases", 3, {}),
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return {
        job: Cases(
            module, tmp_path_factory.mktemp(job), workers=workers, env=env, timeouts={"stall": "2m"}
        )
        for job, (module, workers, env) in JOBS.items()
    }


@pytest.mark.parametrize(
    ("job", "name"), [(job, name) for job in JOBS for name in names(JOBS[job][0])]
)
def test_cases(jobs, job, name):
    jobs[job].check(name)


def train_examples(batch_size):
    sys.path.insert(0, str(EXAMPLES))
    arguments = ["--rows=2048", "--epochs=1", f"--batch-size={batch_size}"]
    return [
        weight
        for name in ("with_fit", "with_tape", "with_torch")
        for weight in importlib.import_module(name).main(arguments)
    ]


@pytest.mark.long
def test_the_examples_match_one_process_at_the_combined_batch_size(tmp_path):
    (alone,) = gangline.horovod.run(train_examples, (64,), home=tmp_path)
    for weights in gangline.horovod.run(train_examples, (32,), np=2, home=tmp_path):
        assert len(weights) == len(alone) == 12
        for ours, right in zip(weights, alone):
            assert_allclose(ours, right, atol=1e-5)


@pytest.mark.parametrize(
    ("framework", "options", "starts"),
    [
        ("torch", ["-np", 3, "--min-np", 2], [[0, 3], [3, 2]]),
        ("keras", ["-np", 2, "--min-np", 2, "--restarts", 1], [[0, 2], [5, 2]]),
        ("tape", ["-np", 3, "--min-np", 2], [[0, 3], [3, 2]]),
    ],
    ids=["without it", "with another", "with a tape"],
)
def test_training_goes_on_after_a_worker_is_killed(gl, framework, options, starts):
    done = gl(
        "horovodrun", *options, sys.executable, horovod_elastic.__file__, framework, gl.folder
    )
    assert "going on from the last commit" in done.stdout + done.stderr
    ranks = [json.loads(file.read_text()) for file in sorted(gl.folder.glob("*.json"))]
    assert (len(ranks), ranks[0][0]) == (2, starts)
    for _, weights in ranks:
        assert_allclose(weights, horovod_elastic.right_weights(), rtol=1e-5)


def test_a_stall_names_the_tensor_and_the_missing_rank(gl):
    code = """
import time, gangline, horovod.common.basics as hvd
hvd.init()
time.sleep(100) if hvd.rank() == 1 else gangline.allreduce(1.0, name="bias")
"""
    limits = ["--stall-check-warning-time-seconds=1", "--stall-check-shutdown-time-seconds=3"]
    done = gl("horovodrun", "-np", 2, *limits, *python(code)[1:], expect=124)
    assert any('"bias"' in line and "rank 1" in line for line in done.stderr.splitlines())


LEAVE_EARLY = """
import os, time, gangline, horovod.common.basics as hvd
from horovod.common import elastic
hvd.init()
def train(state=None):
    for _ in range(1 if hvd.rank() == 1 else 2):
        gangline.allreduce(1.0)
"""


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ("train()", []),
        ("train(); hvd.shutdown(); time.sleep(100)", []),
        ("train()", ["--env=GANGLINE_TRANSPORT=tcp", "--restarts=1"]),
        ("elastic.run(train)(elastic.ObjectState())", ["--min-np=2"]),
    ],
    ids=["exits", "lingers", "after a restart", "elastic"],
)
def test_the_last_line_names_a_rank_that_left_early(gl, ending, options):
    done = gl("horovodrun", "-np", 3, *options, *python(LEAVE_EARLY + ending)[1:], expect=1)
    last = done.stderr.splitlines()[-1]
    assert "failed: worker:1 " in last and "rank 1 " in last and "uneven data" in last


def test_a_rank_that_crashed_is_not_put_down_to_uneven_data(gl):
    done = gl("horovodrun", "-np", 2, *python(LEAVE_EARLY + "train(); os._exit(7)")[1:], expect=7)
    assert "failed: worker:1 " in done.stderr and "uneven" not in done.stderr


def test_horovodrun_refuses_what_it_cannot_do(gl):
    assert "--on" in gl("horovodrun", "-np", 2, "-H", "a:1,b:1", "true", expect=125).stderr
    gl("horovodrun", "-np", 1, "--hostfile", gl.job("# mine\r\nlocalhost slots=2\r\n"), "true")
    assert "no option --odd" in gl("horovodrun", "--odd", "true", expect=125).stderr
    assert "--cycle-time-ms" in gl("horovodrun", "-np=1", "--cycle-time-ms", 1, "true").stderr


def test_an_installed_horovod_is_left_as_it_is(gl):
    (gl.folder / "horovod.py").write_text("__version__ = 'theirs'")
    code = "import horovod; print(horovod.__version__)"

    def alone(code):
        return subprocess.check_output([sys.executable, "-c", code], cwd=gl.folder, text=True)

    assert alone(f"import gangline.horovod; {code}") == "theirs\n"
    assert alone(f"import gangline.horovod; gangline.horovod.install(); {code}") == "0.28.1\n"
    assert "0.28.1" in gl("run", *python(code)).stdout
    assert "theirs" in gl("run", "--env=GANGLINE_HOROVOD=0", *python(code)).stdout
