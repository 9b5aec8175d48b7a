"""When a task fails, stalls or runs too long."""

import os
import signal
import socket
import sys

import pytest
from support import WITHOUT_CGROUPS, lines_by_task, need, python

HOST = socket.gethostname()


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("exit 7", 7, "exited with code 7"),
        ("kill -SEGV $$", 139, "was killed by signal 11 (SIGSEGV)"),
    ],
)
def test_the_last_lines_name_the_first_failure(gl, fault, status, cause):
    script = (
        f"if [ $RANK = 1 ]; then echo last words >&2; {fault}; fi; trap 'exit 1' TERM; sleep 600"
    )
    lines = gl("run", "-n", 3, "--", "sh", "-c", script, expect=status).stderr.splitlines()
    assert lines[-2].strip() == "last words"
    assert lines[-1].endswith(f"failed: worker:1 on {HOST} {cause}")
    final = gl.status()
    assert (final["state"], final["attempts"], final["tasks"][1]["exit_code"]) == (
        "failed",
        1,
        status,
    )
    assert [task["state"] for task in final["tasks"]] == ["stopped", "failed", "stopped"]


HOG = "import time; block = bytes(range(256)) * 2_000_000; time.sleep(600)"


def test_a_task_over_its_memory_is_named_so(gl):
    done = gl("run", "--memory", "100m", *python(HOG), expect=137)
    assert "ran out of memory, and was killed at its limit of 100 MiB" in done.stderr


def test_memory_is_limited_where_cgroups_cannot_be_made(gl):
    need(os.geteuid() == 0, "root, to hide the cgroups")
    done = gl("run", "--memory", "100m", *python(HOG), before=WITHOUT_CGROUPS, expect=137)
    assert "out of memory" in done.stderr


RECLAIMABLE = {
    "a mapped file": """
with open("big", "wb") as file:
    file.truncate(200 << 20)
with open("big") as file:
    pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
pages.find(b"x")
""",
    "freed pages": """
pages = mmap.mmap(-1, 200 << 20, flags=mmap.MAP_PRIVATE)
for start in range(0, len(pages), 10 << 20):
    pages.write(b"x" * (10 << 20))
    pages.madvise(mmap.MADV_FREE, start, 10 << 20)
""",
    "pages that forks share": "pages = b'x' * (50 << 20)\nfor _ in range(2): os.fork()\n",
}


@pytest.mark.parametrize("cgroups", [True, False], ids=["cgroups", "measured"])
@pytest.mark.parametrize("kind", RECLAIMABLE)
def test_memory_counts_only_what_must_stay(gl, kind, cgroups):
    need(cgroups or os.geteuid() == 0, "root, to hide the cgroups")
    code = f"import mmap, os, time\n{RECLAIMABLE[kind]}time.sleep(0.4)"
    gl("run", "--memory", "100m", *python(code), before=[] if cgroups else WITHOUT_CGROUPS)


def test_shared_memory_counts(gl):
    need(os.geteuid() == 0, "root, to hide the cgroups")
    code = "import mmap, time\npages = mmap.mmap(-1, 200 << 20)\n"
    code += "for _ in range(200): pages.write(b'x' * (1 << 20))\ntime.sleep(600)"
    gl("run", "--memory", "100m", *python(code), before=WITHOUT_CGROUPS, expect=137)


def test_a_plain_sigkill_is_not_called_out_of_memory(gl):
    assert (
        "memory"
        not in gl("run", "--memory", "1g", "--", "sh", "-c", "kill -9 $$", expect=137).stderr
    )


def test_a_program_that_cannot_start_is_not_retried(gl):
    done = gl("run", "--restarts", 3, "--", "./{role}-program", expect=125)
    assert 'did not start: no such program: "./worker-program"' in done.stderr
    assert gl.status()["attempts"] == 1


@pytest.mark.parametrize(
    ("line", "words"), [(b"#!/bin/sh\r\n", "carriage return"), (b"#!/no/sh\n", "/no/sh")]
)
def test_a_script_with_a_bad_first_line_starts_nothing(gl, line, words):
    (gl.folder / "train").write_bytes(line)
    (gl.folder / "train").chmod(0o755)
    assert words in gl("run", "--", "./train", expect=125).stderr
    assert not gl.home.exists()


def test_a_task_that_raised_first_is_named_though_it_exits_second(gl):
    script = """
import os, sys, time, traceback
while os.environ["RANK"] == "0" and not os.path.exists("raised"):
    time.sleep(0.01)
try:
    1 / 0
except ZeroDivisionError:
    traceback.print_exc()
if os.environ["RANK"] == "1":
    time.sleep(0.2)
    open("raised", "w").close()
    time.sleep(0.5)
sys.exit(3 + int(os.environ["RANK"]))
"""
    assert "failed: worker:1" in gl("run", "-n", 2, *python(script), expect=4).stderr


def test_ignoring_every_failure_is_no_success(gl):
    gl(
        "run",
        gl.job("command: exit 3\nroles: {worker: {replicas: 2, on_failure: ignore}}"),
        expect=3,
    )
    gl("run", gl.job("command: exit $RANK\nroles: {worker: {replicas: 2, on_failure: ignore}}"))


def test_ctrl_c_while_stopping_does_not_hide_the_failure(gl):
    script = """trap '' TERM; [ $RANK = 1 ] && touch ready && sleep 600
    until test -e ready; do :; done; exit 7"""
    run = gl.start("run", "-n", 2, "--grace", "5s", "--", "sh", "-c", script)
    next(line for line in run.stderr if "worker:0 has failed" in line)
    run.send_signal(signal.SIGINT)
    assert "worker:0 on" in gl.finish(run, 7).stderr


def test_the_gang_restarts_within_its_budget(gl):
    script = """echo $GANGLINE_ATTEMPT; [ $GANGLINE_ATTEMPT = 2 ] && exit
    [ $RANK = 0 ] && until test -e $GANGLINE_ATTEMPT; do :; done && rm $GANGLINE_ATTEMPT && exit 3
    touch $GANGLINE_ATTEMPT; sleep 600"""
    done = gl("run", "-n", 2, "--restarts", 2, "--", "sh", "-c", script)
    assert lines_by_task(done.stdout)["worker:0"] == ["0", "1", "2"]
    assert "restarting the gang (2 of 2)" in done.stderr
    assert (gl.status()["attempts"], len(gl.events("agent"))) == (3, 2)  # the slots were kept
    assert gl("logs", "last", "worker:0", "--attempt", 1).stdout == "[worker:0] 1\n"
    assert (
        "after 1 restart"
        in gl("run", "-n", 2, "--restarts", 1, "--", "sh", "-c", script, expect=3).stderr
    )


def test_one_task_can_restart_alone(gl):
    job = """
restarts: 1
roles:
  chief: {command: 'echo started; until test -e done; do sleep 0.01; done'}
  worker: {command: 'test $GANGLINE_ATTEMPT = 1 && touch done', on_failure: task}
"""
    assert gl("run", gl.job(job)).stdout == "[chief:0] started\n"
    assert [task["attempt"] for task in gl.status()["tasks"]] == [0, 1]


@pytest.mark.parametrize(("policy", "status"), [("gang", 5), ("ignore", 0)])
def test_a_failing_service_ends_the_job_unless_ignored(gl, policy, status):
    job = f"""
roles:
  worker: {{command: 'until test -e go; do sleep 0.01; done'}}
  ps: {{command: exit 5, on_failure: {policy}}}
"""
    run = gl.start("run", gl.job(job))
    next(line for line in run.stderr if "ps:0" in line and "exited with code 5" in line)
    (gl.folder / "go").touch()
    gl.finish(run, status)


def test_the_chief_alone_can_decide_success(gl):
    gl(
        "run",
        gl.job("success: chief\nroles: {worker: {command: sleep 600}, chief: {command: 'true'}}"),
    )
    assert [task["state"] for task in gl.status()["tasks"]] == ["stopped", "succeeded"]


def test_a_run_has_a_time_limit(gl):
    done = gl("run", gl.job("command: sleep 600\nrestarts: 5\ntimeouts: {run: 200ms}"), expect=124)
    assert "timed out after 200ms (timeouts.run)" in done.stderr
    done = gl("run", "job.yaml", "--run-timeout", "100ms", expect=124)
    assert "timed out after 100ms" in done.stderr


def test_an_idle_gang_is_a_stall(gl):
    done = gl("run", "-n", 2, "--stall-timeout", "1s", "--", "sleep", 600, expect=124)
    assert "worker:0, worker:1 used no CPU and reported nothing for 1s" in done.stderr


def test_a_gang_with_one_busy_task_is_no_stall(gl):
    script = """
import os, time
end = time.time() + 3
while time.time() < end:
    time.sleep(int(os.environ["RANK"]))
"""
    gl("run", "-n", 2, "--stall-timeout", "1s", "--", sys.executable, "-c", script)
    assert max(event["idle_seconds"] for event in gl.events("sample")) >= 1


def test_a_full_disk_fails_the_run_and_says_so(gl):
    need(os.geteuid() == 0, "root, to mount a small disk")
    gl.home.mkdir()
    small = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs -o size=1m none {gl.home} && exec "$@"',
        "sh",
    ]
    done = gl("run", "--", "yes", before=small, expect=125)
    assert "No space left on device" in done.stderr.splitlines()[-1]
