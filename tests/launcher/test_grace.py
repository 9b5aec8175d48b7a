"""However a run is asked to stop, its tasks get their grace; and `wait` gives its status."""

import contextlib
import os
import pty
import signal
import subprocess

import pytest
from support import EXECUTABLE, processes_of, wait_for

# After SIGTERM it saves only when the test says so, which shows that it was still alive then.
SAVER = """save() { touch asked; until [ -e go ]; do sleep 0.05; done; touch saved; exit; }
trap 'trap "" TERM; save' TERM
touch up; while :; do sleep 0.05; done"""


def await_file(gl, name):
    wait_for((gl.folder / name).exists, f"the file {name}")


def assert_saves(gl):
    await_file(gl, "asked")
    (gl.folder / "go").touch()
    await_file(gl, "saved")
    gl.assert_nothing_left()
    assert gl.status()["state"] in ("killed", "failed")


def start_saver(gl, *flags, **options):
    client = gl.start("run", *flags, "--", "sh", gl.job(SAVER, "saver.sh"), **options)
    await_file(gl, "up")
    return client


@pytest.mark.parametrize("signals", ["TERM TERM", "HUP HUP", "INT TERM", "TERM HUP"])
def test_only_a_second_ctrl_c_takes_the_grace_away(gl, signals):
    client = start_saver(gl)
    for name in signals.split():
        client.send_signal(signal.Signals[f"SIG{name}"])
        await_file(gl, "asked")
    assert_saves(gl)


def test_a_closed_terminal(gl):
    near, far = pty.openpty()
    words = ["setsid", "--ctty", "--wait", EXECUTABLE, "run", "--", "sh", "-c", SAVER]
    env = {**os.environ, "GANGLINE_HOME": str(gl.home)}
    with subprocess.Popen(words, cwd=gl.folder, env=env, stdin=far, stdout=far, stderr=far):
        os.close(far)
        await_file(gl, "up")
        os.close(near)
        assert_saves(gl)


def test_sigterm_to_every_process(gl):
    start_saver(gl)
    for pid in processes_of(gl.home):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    assert_saves(gl)


def test_the_grace_outlasts_a_shell_that_dies_at_once(gl):
    client = gl.start("run", "--", "sh", "-c", f"sh {gl.job(SAVER, 'saver.sh')}; echo over")
    await_file(gl, "up")
    client.terminate()
    # The second of these comes after the time that a task's leftover processes get.
    wait_for(lambda: len(gl.events("ending")) == 2, "ten seconds of the grace")
    assert_saves(gl)


def test_the_grace_can_be_set(gl):
    client = start_saver(gl, gl.job("timeouts: {grace: 200ms}"))
    client.terminate()
    gl.finish(client, 143)
    assert gl.events("ending") == []
    assert not (gl.folder / "saved").exists()
    assert gl.json("plan", "--", "true")["timeouts"]["grace"] == 30


def test_a_pods_grace_period_sets_it(gl):
    job = gl.job("""
        apiVersion: kubeflow.org/v1
        kind: TFJob
        metadata: {name: grace}
        spec:
          tfReplicaSpecs:
            Worker:
              template:
                spec:
                  terminationGracePeriodSeconds: 60
                  containers: [{name: tensorflow, command: [sh]}]""")
    plan = gl.json("plan", job)
    assert (plan["timeouts"]["grace"], plan["warnings"]) == (60, [])
    assert gl.json("plan", job, "--grace", "2m")["timeouts"]["grace"] == 120


def test_wait_gives_a_detached_runs_status(gl):
    script = "echo noise; until [ -e go ]; do sleep 0.05; done; exit 7"
    run = gl("run", "--detach", "--", "sh", "-c", script).stdout.strip()
    gl.running()
    interrupted, patient = gl.start("wait", run), gl.start("wait", run)
    interrupted.terminate()
    gl.finish(interrupted, -signal.SIGTERM)
    assert (gl.status()["state"], patient.poll()) == ("running", None)
    (gl.folder / "go").touch()
    done = gl.finish(patient, 7)
    assert done.stdout == ""
    assert "exited with code 7" in done.stderr.splitlines()[-1]
    assert gl.json("wait", run, expect=7)["state"] == "failed"
