"""However a run ends, nothing of it is left. The `gl` fixture checks for processes."""

import contextlib
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from support import EXECUTABLE, WITHOUT_CGROUPS, cgroups_of, need, parent_of, processes_of, wait_for

# A grandchild that has left its parent, its session and its pipes, and ignores polite signals.
DAEMON = "(setsid sh -c 'trap \"\" TERM HUP INT; exec sleep 601' </dev/null >/dev/null 2>&1 &)"


def start_with_daemons(gl, *flags, **options):
    flags = ("-n", 2, "--grace", "1s", *flags)
    run = gl.start("run", *flags, "--", "sh", "-c", f"{DAEMON}; exec sleep 600", **options)
    wait_for(lambda: list(processes_of(gl.home).values()).count(["sleep", "601"]) == 2, "daemons")
    task = gl.running()["tasks"][1]["pid"]
    agent = parent_of(task)
    guard = parent_of(agent)
    return run, {
        "task": task,
        "agent": agent,
        "guard": guard,
        "coordinator": parent_of(guard),
        "client": run.pid,
    }


def test_daemons_end_with_a_task_that_succeeds(gl):
    done = gl("run", "--", "sh", "-c", f"{DAEMON}; (sleep 601 &); (sleep 0.7; echo late) &")
    assert done.stdout == "[worker:0] late\n"
    assert "worker:0 left processes running, so 2 had to be ended" in done.stderr
    assert processes_of(gl.home) == {}


@pytest.mark.parametrize("cgroups", [True, False], ids=["cgroups", "subreapers-only"])
@pytest.mark.parametrize(
    ("victims", "state"),
    [
        ("client", "killed"),
        ("coordinator", "lost"),
        ("client coordinator", "lost"),
        ("guard", "failed"),
        ("agent", "failed"),
        ("guard agent", "failed"),
    ],
)
def test_sigkill_leaves_nothing(gl, victims, state, cgroups):
    need(cgroups or os.geteuid() == 0, "root, to hide the cgroups")
    before = [] if cgroups else WITHOUT_CGROUPS
    run, pids = start_with_daemons(gl, "--memory", "1g", before=before)
    # A task's groups are made inside its guard's, and the limit adds one in version 1.
    groups = {folder / f"gangline-{pids['guard']}" for folder in cgroups_of(pids["guard"])}
    made = {group for group in groups if group.exists()}
    assert made == cgroups_of(pids["task"]) - cgroups_of(pids["guard"])
    if os.geteuid() == 0 and all(os.access(group.parent, os.W_OK) for group in groups):
        assert bool(made) == cgroups
    for victim in victims.split():
        os.kill(pids[victim], signal.SIGSTOP)  # so that neither sees the other die
    for victim in victims.split():
        with contextlib.suppress(ProcessLookupError):  # a third has swept it up
            os.kill(pids[victim], signal.SIGKILL)
    done = gl.finish(run, -9 if "client" in victims else 125)
    gl.assert_nothing_left()
    assert gl.status()["state"] == state
    assert [group for group in groups if group.exists()] == []
    if state == "failed":
        assert "worker:1 on" in done.stderr.splitlines()[-1]
        assert "lost its agent: it was killed by signal 9" in done.stderr


def test_a_lost_agent_is_replaced(gl):
    _, pids = start_with_daemons(gl, "--restarts", 1)
    os.kill(pids["agent"], signal.SIGKILL)
    gl.running(attempt=1)
    assert len(gl.events("agent")) == 3
    assert not Path(f"/proc/{pids['task']}").exists()


def test_a_frozen_agent_is_given_up(gl):
    run, pids = start_with_daemons(gl, gl.job("timeouts: {lost: 2s}"))
    os.kill(pids["agent"], signal.SIGSTOP)
    assert "nothing was heard from it for 2s" in gl.finish(run, 125).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_lets_tasks_clean_up(gl, number):
    run = gl.start(
        "run", "--", "sh", "-c", "trap 'echo saved; exit' TERM; echo ready; sleep 600 & wait"
    )
    assert run.stdout.readline() == "[worker:0] ready\n"
    run.send_signal(number)
    assert gl.finish(run, 128 + number).stdout == "[worker:0] saved\n"
    assert processes_of(gl.home) == {}
    assert gl.status()["state"] == "killed"


HANDLER = "trap 'sleep 0.3; echo saved; exit' TERM; echo ready; sleep 600 & wait"


def test_a_pipeline_passes_on_the_last_words(gl):
    run = gl.start("run", "--", "sh", "-c", 'sh -c "$0" | cat', HANDLER)
    assert run.stdout.readline() == "[worker:0] ready\n"
    run.terminate()
    assert gl.finish(run, 143).stdout == "[worker:0] saved\n"


def test_sigterm_to_a_slot_gives_its_task_its_grace(gl):
    run = gl.start("run", "--", "sh", "-c", HANDLER)
    assert run.stdout.readline() == "[worker:0] ready\n"
    os.kill(parent_of(parent_of(gl.running()["tasks"][0]["pid"])), signal.SIGTERM)
    done = gl.finish(run, 125)
    assert done.stdout == "[worker:0] saved\n"
    assert "lost its agent: it was killed by signal 15" in done.stderr


def test_kill_by_name_finds_the_run_that_is_still_going(gl):
    run = gl.start("run", "--name", "same", "--", "sleep", 600)
    gl.running()
    gl("run", "--name", "same", "--", "true")
    gl("kill", "same")
    gl.finish(run, 143)


def test_kill_outlasts_a_task_that_ignores_it(gl):
    run, _ = start_with_daemons(gl)
    gl("kill", "last")
    assert not [words for words in processes_of(gl.home).values() if words[:1] == ["sleep"]]
    assert "by `gangline kill`" in gl.finish(run, 143).stderr
    assert "had already ended" in gl("kill", "last").stderr


def test_a_closed_pipe_ends_the_run(gl):
    run = gl.start("run", "--", "yes")
    run.stdout.readline()
    run.stdout.close()
    assert run.wait(60) == 128 + signal.SIGPIPE


def test_a_detached_run_survives_its_terminal(gl):
    task = "until test -e go; do sleep 0.01; done; echo finished"
    shell = f"{EXECUTABLE} run --detach --name kept -- sh -c '{task}' > id; exec sleep 600"
    outer, inner = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", "sh", "-c", shell],
        cwd=gl.folder,
        env={**os.environ, "GANGLINE_HOME": str(gl.home)},
        stdin=inner,
        stdout=inner,
        stderr=inner,
    ) as terminal:
        os.close(inner)
        run_id = wait_for(
            lambda: (gl.folder / "id").exists() and (gl.folder / "id").read_text(), "the id"
        )
        os.close(outer)
        assert terminal.wait(30) == -signal.SIGHUP
    assert gl.running()["id"] == run_id.strip()
    follower = gl.start("logs", "kept", "-f")
    (gl.folder / "go").touch()
    assert gl.finish(follower).stdout == "[worker:0] finished\n"
    assert gl.status()["state"] == "succeeded"
