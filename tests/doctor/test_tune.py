"""`gangline tune`. The scripts' speeds follow from their settings, and not from the clock."""

import os
import signal

import pytest
from support import NO_KNOBS, need, need_namespaces, python

MADE_UP = """
import os, gangline
speed = 100 * (1.5 if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0" else 1)
speed *= 1.2 if os.environ["TF_NUM_INTEROP_THREADS"] == "2" and gangline.size() == 2 else 1
speed *= 1.01 if os.environ.get("KMP_BLOCKTIME") else 1
assert os.environ["TF_NUM_INTRAOP_THREADS"] != "2" or gangline.size() == 1
if "ALONE" not in os.environ:
    gangline.barrier()
gangline.log(rows_per_second=speed * gangline.size() ** -0.5)
"""
LOOPS = {
    "fit": """
import keras, numpy as np
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(np.ones((9999, 2)), np.ones(9999), batch_size=1, epochs=9999, verbose=0)
""",
    "torch": """
import torch
optimizer = torch.optim.SGD([torch.ones(1)])
while True: optimizer.step()
""",
}
ALL_SET = ["-n", 1, *NO_KNOBS]


@pytest.fixture(autouse=True)
def _overlays():
    need_namespaces()


@pytest.fixture
def two_cpus():
    cpus = sorted(os.sched_getaffinity(0))
    need(len(cpus) >= 2, "two CPUs")
    return ["taskset", "-c", f"{cpus[0]},{cpus[1]}"]


def test_it_finds_the_best_and_its_lines_make_a_job_file(gl, two_cpus):
    done = gl("tune", *python(MADE_UP), before=two_cpus)
    lines = done.stdout.partition("batch):\n\n")[2]
    assert lines == (
        "roles:\n  worker:\n    replicas: 2\n"
        'env:\n  TF_ENABLE_ONEDNN_OPTS: "0"\n  TF_NUM_INTEROP_THREADS: "2"\n'
    )
    assert "254.6  2.55x" in done.stdout
    assert [run["state"] for run in gl.json("ls")] == ["failed"]  # that of two intra-op threads
    gl("run", gl.job(lines), *python(MADE_UP), before=two_cpus)
    assert gl.status()["tasks"][0]["metrics"]["rows_per_second"] == pytest.approx(254.6 / 2, 0.01)


def test_a_file_of_another_format_gets_flags(gl, two_cpus):
    job = gl.job("<configuration/>", "tony.xml")
    advice = gl("tune", job, *python(MADE_UP), before=two_cpus).stdout.partition("run`:")[2]
    assert advice.split() == ["--env", "TF_ENABLE_ONEDNN_OPTS=0"]
    gl("run", job, *advice.split(), *python(MADE_UP), before=two_cpus)
    assert gl.status()["tasks"][0]["metrics"]["rows_per_second"] == 150


def test_workers_that_only_repeat_each_other_do_not_win(gl, two_cpus):
    report = gl.json("tune", "--env=ALONE=1", *python(MADE_UP), before=two_cpus)
    assert report["best"]["settings"] == {"env": {"TF_ENABLE_ONEDNN_OPTS": "0"}}
    assert report["unit"] == "rows_per_second"


def test_a_total_is_not_added_up_and_a_crash_cannot_win(gl, two_cpus):
    code = """
import os, gangline
gangline.barrier()
is_lucky = os.environ.get("KMP_BLOCKTIME") == "0"
if is_lucky:
    open("once", "x")
speed = 150 if is_lucky else 100 if gangline.size() == 1 else 70
gangline.log(**{"time/seconds_per_step": 1 / speed, "total_images_per_sec": speed})
"""
    assert (
        gl.json("tune", "--keep-writes", *python(code), before=two_cpus)["best"]["settings"] == {}
    )


@pytest.mark.parametrize("loop", LOOPS)
def test_the_steps_of_an_unmodified_script_are_counted(gl, loop):
    report = gl.json("tune", "--time=1s", *ALL_SET, *python(LOOPS[loop]))
    [trial] = report["trials"]
    assert report["unit"] == "steps a second" and trial["speed"] > 0


@pytest.mark.long
def test_the_steps_under_distribute_are_counted(gl):
    code = LOOPS["fit"].replace("model.fit", "gangline.keras.distribute(model).fit")
    flags = "--time=3s", "-n", 2, *NO_KNOBS
    report = gl.json("tune", *flags, *python(f"import gangline{code}"))
    assert report["unit"] == "steps a second" and report["trials"][0]["speed"] > 0


def test_a_script_that_shows_nothing_is_timed_whole(gl):
    assert gl.json("tune", *ALL_SET, "--", "true")["unit"] == "whole runs a minute"


def test_a_script_that_fails_ends_it(gl):
    assert "KeyError" in gl("tune", *python("{}[1]"), expect=1).stderr
    assert 'logged no "rate"' in gl("tune", "--metric=rate", "--", "true", expect=125).stderr
    assert "--time" in gl("tune", "--time=soon", "--", "true", expect=125).stderr


def test_ctrl_c_ends_it(gl):
    tuning = gl.start("tune", "--", "sleep", 600)
    gl.running()
    tuning.send_signal(signal.SIGINT)
    gl.finish(tuning, 130)
