"""What a sweep refuses, and the search paths in `env`."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gangline
import pytest


@pytest.mark.parametrize(
    "params",
    [
        {"seed": range(10**9)},
        {"seed": range(10**30)},
        {"seed": itertools.count()},
        {key: range(1000) for key in "abcdef"},
        range(10**12),
    ],
)
def test_too_many_trials_are_refused_without_being_listed(sweep, params):
    with pytest.raises(ValueError, match="at most 100,000 trials"):
        sweep(abs, params)


def test_random_search_draws_from_a_range_of_any_length():
    seeds = {one["seed"] for one in gangline.random_search({"seed": range(0, 10**30, 2)}, 50)}
    assert len(seeds) == 50 and all(seed % 2 == 0 for seed in seeds)
    short, listed = (gangline.random_search({"n": axis}, 9) for axis in (range(5), iter(range(5))))
    assert short == listed


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"workers": 2}, "takes no workers=.*slots="),
        ({"success": "chief"}, "success: has no effect in a sweep"),
        ({"roles": {"worker": {"on_failure": "ignore"}}}, "on_failure: has no effect in a sweep"),
        ({"roles": {"worker": {"min_replicas": 1}}}, "min_replicas: has no effect in a sweep"),
        ({"roles": {"worker": {"command": "true"}}}, "command: a sweep of a function runs no"),
    ],
)
def test_what_a_sweep_would_ignore_is_refused(sweep, gl, keys, message):
    with pytest.raises((TypeError, gangline.Error), match=message):
        sweep(abs, [1], **keys)
    assert gl.json("ls") == []


def test_the_jobs_pythonpath_comes_before_installed_libraries(sweep):
    Path("lib").mkdir()
    Path("lib/tqdm.py").write_text("WHOSE = 'mine'")
    env = {"PYTHONPATH": "lib", "PATH": "/nowhere"}
    assert sweep(lambda name: __import__(name).WHOSE, ["tqdm"], env=env)[0].value == "mine"


def test_a_gangline_that_is_itself_on_pythonpath_survives_the_jobs(sweep):
    shutil.copytree(gangline.__path__[0], "target/gangline")
    code = """import gangline
print(gangline.run(lambda: gangline.__file__, env={"PYTHONPATH": "/nowhere"})[0])"""
    target = Path("target").absolute()
    env = {**os.environ, "PYTHONPATH": str(target)}
    found = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert Path(found.strip()) == target / "gangline/__init__.py"


def test_a_trial_is_a_batch_job_for_the_scheduler(sweep):
    [trial] = sweep(lambda _: os.sched_getscheduler(0), [1])
    assert trial.value == os.SCHED_BATCH
