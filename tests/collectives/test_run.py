"""gangline.run and gangline.log."""

import os
import signal
import subprocess
import sys
import threading

import cloudpickle
import gangline
import numpy as np
import pytest

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def test_values_come_back_in_rank_order_and_output_reaches_python(gl, capsys):
    table = np.arange(3_000_000)

    def work(offset, scale):
        print("h\xe9llo from", gangline.rank())
        return table * scale + offset + gangline.rank(), os.environ["GREETING"]

    env = {"GREETING": '\U0001f600 "$x"\n\x85'}
    values = gangline.run(
        work, args=(10,), kwargs={"scale": 2}, workers=3, env=env, memory="1g", home=gl.home
    )
    assert [(int(array[-1]), text) for array, text in values] == [
        (6_000_008 + r, env["GREETING"]) for r in range(3)
    ]
    assert "[worker:2] h\xe9llo from 2\n" in capsys.readouterr().out
    assert gangline.status(home=gl.home)["name"] == "work"
    assert gangline.logs("work", "worker:1", home=gl.home) == "[worker:1] h\xe9llo from 1\n"


def test_the_callers_modules_can_be_imported(gl, monkeypatch):
    (gl.folder / "helpers_of_mine.py").write_text(
        "def role():\n    import os\n    return os.environ['GANGLINE_ROLE']"
    )
    monkeypatch.syspath_prepend(gl.folder)
    roles = {"worker": {"replicas": 2}, "chief": {}, "ps": {"command": "sleep 600"}}
    assert gangline.run(__import__("helpers_of_mine").role, roles=roles, home=gl.home) == [
        "chief",
        "worker",
        "worker",
    ]


def test_an_exception_reaches_the_caller_with_its_traceback(gl):
    def load_the_shard():
        raise KeyError("no such shard")

    def work():
        gangline.barrier()
        if gangline.rank() == 1:
            load_the_shard()
        gangline.barrier()

    with pytest.raises(KeyError, match="no such shard") as caught:
        gangline.run(work, workers=3, home=gl.home)
    assert isinstance(caught.value, gangline.JobError)
    assert "in load_the_shard" in str(caught.value)
    assert caught.value.status["failed_task"] == "worker:1"


def raise_what_cannot_be_pickled():
    raise RuntimeError("held", threading.Lock())


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (raise_what_cannot_be_pickled, "in raise_what_cannot_be_pickled"),
        (lambda: threading.Lock(), "return value cannot be sent back"),
        (lambda: os.kill(os.getpid(), signal.SIGSEGV), "SIGSEGV"),
    ],
)
def test_other_failures_are_job_errors(gl, work, words):
    with pytest.raises(gangline.JobError, match=words):
        gangline.run(work, home=gl.home)


def test_bad_calls_start_nothing(gl):
    with pytest.raises(gangline.Error, match='did you mean "restarts"'):
        gangline.run(print, restart=1, home=gl.home)
    with pytest.raises(TypeError, match="cannot send"):
        gangline.run(print, [threading.Lock()], home=gl.home)
    assert not gl.home.exists()


def test_only_the_last_attempts_values_count(gl):
    def work():
        attempt = int(os.environ["GANGLINE_ATTEMPT"])
        assert attempt or gangline.rank() == 0
        return attempt

    assert gangline.run(work, workers=2, restarts=1, home=gl.home) == [1, 1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_job_ends_with_its_caller(gl, number):
    code = "import gangline, time; gangline.run(time.sleep, [600], workers=2)"
    env = {**os.environ, "GANGLINE_HOME": str(gl.home)}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=env, stderr=subprocess.DEVNULL
    ) as caller:
        gl.running()
        caller.send_signal(number)
    gl.assert_nothing_left()
    assert (caller.returncode, gl.status()["state"]) == (-number, "killed")


def test_sigterm_to_the_caller_gives_the_tasks_their_grace(gl):
    task = "trap 'sleep 0.3; echo saved; exit' TERM; echo ready; sleep 600 & wait"
    code = f"import gangline, os; gangline.run(os.execvp, ['sh', ['sh', '-c', {task!r}]])"
    env = {**os.environ, "GANGLINE_HOME": str(gl.home)}
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as caller:
        assert caller.stdout.readline() == "[worker:0] ready\n"
        caller.terminate()
        assert caller.stdout.read() == "[worker:0] saved\n"
    assert caller.returncode == -signal.SIGTERM


def test_metrics_reach_the_journal(gl):
    def work():
        for step in range(3000):
            gangline.log(step=step, loss=np.float32(0.5))
        gangline.log(loss=float("nan"), note="done")
        with pytest.raises(TypeError, match="weights must be one number"):
            gangline.log(weights=np.zeros(3))

    gangline.run(work, home=gl.home)
    assert [event["values"] for event in gl.events("metrics")[:-1]] == [
        {"step": i, "loss": 0.5} for i in range(3000)
    ]
    assert gl.status()["tasks"][0]["metrics"] == {"step": 2999, "loss": "nan", "note": "done"}
