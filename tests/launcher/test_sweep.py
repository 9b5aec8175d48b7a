"""`gangline sweep` and `gangline results`."""

import csv
import io
import json
import os
import pty
import signal
import sys

import pytest
from support import lines_by_task, python, wait_for


def results(gl, run="last"):
    return gl.json("results", run)


def column(gl, name):
    return [trial[name] for trial in results(gl)]


def test_every_combination_runs_as_rank_0_of_1(gl):
    script = "echo {a} {rank} $GANGLINE_RANK/$GANGLINE_SIZE $GANGLINE_TRIAL $GANGLINE_PARAMS"
    done = gl("sweep", "--grid", "a=1e-3, 010", "--grid", "rank=x,y", "--", "sh", "-c", script)
    assert lines_by_task(done.stdout)["trial:1"] == ['1e-3 y 0/1 1 {"a":0.001,"rank":"y"}']
    assert column(gl, "params") == [{"a": a, "rank": b} for a in (0.001, "010") for b in "xy"]
    assert "4 of 4 trials: 4 succeeded;" in done.stderr.splitlines()[-1]
    assert done.stderr.endswith("% busy\n")
    assert gl("logs", "last", "trial:2").stdout.startswith("[trial:2] 010 x")


def test_a_value_is_the_last_metrics_and_sorts(gl):
    code = "import gangline; gangline.log(loss=9, n=1); gangline.log(loss=abs({x} - 2))"
    gl("sweep", "--grid", "x=0,2,3", *python(code))
    assert column(gl, "value") == [{"loss": loss, "n": 1} for loss in (2, 0, 1)]
    table = [
        line.split() for line in gl("results", "last", "--sort", "min:loss").stdout.splitlines()
    ]
    assert table[0] == ["trial", "state", "x", "loss", "n", "host", "seconds", "error"]
    assert [row[0] for row in table[1:]] == ["1", "2", "0"]
    assert "there are trial, state, x" in gl("results", "last", "--sort=max:z", expect=125).stderr


def test_slots_pull_so_a_long_trial_holds_up_no_other(gl):
    script = "if [ {n} = 0 ]; then until [ -e 5 ]; do sleep 0.01; done; fi; touch {n}"
    gl("sweep", "--grid", "n=0,1,2,3,4,5", "--slots", 2, "--timeout", 20, "--", "sh", "-c", script)
    slots = [event["slot"] for event in gl.events("launch")]
    assert slots.count(slots[0]) == 1


def test_a_failure_costs_only_its_trial(gl):
    script = "case {how} in exit) exit 7;; crash) kill -SEGV $$;; hang) setsid sleep 99;; esac"
    flags = ["--grid", "how=exit,crash,hang,fine", "--slots", 1, "--timeout", "1s"]
    done = gl("sweep", *flags, "--", "sh", "-c", script, expect=7)
    assert column(gl, "error") == [
        "exited with code 7",
        "was killed by signal 11 (SIGSEGV)",
        "timed out after 1s",
        None,
    ]
    assert "1 succeeded, 3 failed" in done.stderr


def test_restarts_are_one_budget_and_a_trial_is_recorded_once(gl):
    script = "test $GANGLINE_ATTEMPT = 1"
    gl(
        "sweep",
        "--grid",
        "n=1,2",
        "--slots",
        1,
        "--restarts",
        1,
        "--",
        "sh",
        "-c",
        script,
        expect=1,
    )
    assert [event["state"] for event in gl.events("result")] == ["succeeded", "failed"]


def test_a_trial_whose_agent_is_killed_runs_again(gl):
    script = "if [ {n}$GANGLINE_ATTEMPT = 20 ]; then kill -9 $PPID; sleep 99; fi"
    done = gl("sweep", "--grid", "n=1,2,3", "--", "sh", "-c", script)
    assert "it will run again" in done.stderr
    assert sorted(event["trial"] for event in gl.events("result")) == [0, 1, 2]


TEXTS = ["a b", "$(touch ran)", 'it\'s "q"', "=1+1", "x\ny", "*", ""]


@pytest.mark.parametrize("script", ["printf %s {t}", 'printf %s "{t}"', "printf %s '{t}'"])
def test_a_value_stays_text_in_a_shell_and_in_csv(gl, script):
    listed = gl.job(json.dumps([{"t": text} for text in TEXTS]), "list.json")
    gl("sweep", gl.job(json.dumps({"command": script})), "--list", listed)
    assert [gl("logs", "last", f"trial:{i}", "--raw").stdout for i in range(len(TEXTS))] == TEXTS
    assert not (gl.folder / "ran").exists()
    rows = csv.DictReader(io.StringIO(gl("results", "last", "--csv").stdout))
    assert [row["t"] for row in rows] == [text.replace("=", "'=") for text in TEXTS]


def test_random_search_is_seeded_and_extends(gl):
    def draw(count, seed):
        space = ["--range", "lr=1e-4:1:log", "--range", "n=1:3", "--grid", "c=a,b"]
        gl("sweep", *space, "--random", count, "--seed", seed, "--", "true")
        return column(gl, "params")

    many = draw(60, 1)
    assert draw(5, 1) == many[:5] != draw(5, 2)
    assert {one["n"] for one in many} == {1, 2, 3} and {one["c"] for one in many} == {"a", "b"}
    assert 15 < sum(1e-4 <= one["lr"] < 1e-2 for one in many) < 45


def test_halving_stops_poor_trials(gl):
    code = "import gangline, time; gangline.log(loss={x}); time.sleep(99 * ({x} == 9)); "
    code += "gangline.log(loss=0)"
    gl("sweep", "--grid", "x=2,3,9,1", "--slots", 1, "--halving", "min:loss", *python(code))
    assert column(gl, "state") == ["succeeded", "succeeded", "pruned", "succeeded"]
    assert column(gl, "value")[2] == {"loss": 9}


def test_the_flags_of_halving_move_its_rungs(gl):
    """By the default factor, the second trial would go on. At the first report it is the best."""
    code = "import gangline, time; gangline.log(loss=-{x}); gangline.log(loss={x}); "
    code += "time.sleep(99 * ({x} == 9)); gangline.log(loss=0)"
    rule = ["--halving", "min:loss", "--halving-factor", 2, "--halving-after", 2]
    gl("sweep", "--grid", "x=2,9", "--slots", 1, *rule, *python(code))
    assert column(gl, "state") == ["succeeded", "pruned"]
    assert column(gl, "value")[1] == {"loss": 9}


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_resumes(gl, sign):
    script = "echo {n}$T >> ran; [ {n} != 3 ] || [ -e go ] || sleep 99; [ {n} != 1 ] || [ -e go ]"
    flags = ["--grid", "n=1,2,3,4", "--slots", 1, "--env", "T=hidden"]
    process = gl.start("sweep", *flags, "--", "sh", "-c", script)
    ran = gl.folder / "ran"
    wait_for(lambda: ran.exists() and "3" in ran.read_text(), "the third trial")
    assert "still running" in gl("sweep", "--resume", "last", expect=125).stderr
    process.send_signal(sign)
    wait_for(lambda: gl.status()["state"] == "killed", "the run to end")
    assert column(gl, "state") == ["failed", "succeeded", "stopped", "pending"]
    assert "hidden" not in json.dumps(gl.events("run"))
    first = gl.status()["id"]

    (gl.folder / "go").touch()
    assert "T is not set here" in gl("sweep", "--resume", first, expect=125).stderr
    gl("sweep", "--resume", first, "--env", "T=", expect=1)
    gl("rm", first)
    assert column(gl, "resumed_from") == [first, first, None, None]
    gl(
        "sweep",
        "--grid",
        "n=5,4,3,2,1",
        "--slots=1",
        "--resume=last",
        "--retry-failed",
        "--",
        "sh",
        "-c",
        script,
    )
    assert ran.read_text().replace("hidden", "").split() == list("1233451")


def test_slots_keep_to_their_own_gpus(gl):
    script = "touch {n}; until [ -e 1 -a -e 2 ]; do sleep 0.01; done; echo $CUDA_VISIBLE_DEVICES"
    done = gl(
        "sweep",
        "--grid",
        "n=1,2",
        "--slots",
        2,
        "--",
        "sh",
        "-c",
        script,
        env={"CUDA_VISIBLE_DEVICES": "4,5,6,7"},
    )
    assert sorted(lines_by_task(done.stdout).values()) == [["4,5"], ["6,7"]]


def test_a_terminal_gets_a_bar(gl):
    near, far = pty.openpty()
    gl(
        "sweep",
        "--grid",
        "n=0,0.5",
        "--slots",
        1,
        "--",
        "sleep",
        "{n}",
        stderr=far,
        env={"TERM": "xterm"},
    )
    assert b"[############............] 1 of 2 trials" in os.read(near, 1 << 16)
    os.close(near)
    os.close(far)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "nothing to sweep over"),
        (["--grid", "lr"], "--grid lr: there is no = after the key"),
        (["--grid", "lr=1,,2"], "value 2 is empty"),
        (["--grid", "a b=1"], "cannot be a key"),
        (["--grid", "a=1", "--grid", "a=2"], "given twice"),
        (["--range", "a=1:2"], "--random N"),
        (["--range", "a=0:2:log", "--random", 2], "above zero"),
        (["--range", "a=1-2", "--random", 2], "KEY=LOW:HIGH"),
        (["--grid", "a=1", "--random", 0], "from 1 to 100000 trials"),
        ([f"--grid={key}={','.join('0123456789')}" for key in "abcdef"], "1000000 trials are more"),
        (["--grid", "a=1", "--halving", "loss"], "min:loss or max:accuracy"),
        (["--grid", "a=1", "--timeout", "soon"], "not a length of time"),
        (["--grid", "a=1", "--slots", 0], "--slots"),
        (["--grid", "a=1", "-n", 2], "--workers: a trial is one process; --slots"),
        (["--grid", "a=1", "--min-workers", 1], "--min-workers: has no effect in a sweep"),
        (["--grid", "a=1", "--resume", "nothing"], 'no run "nothing"'),
        (["--list", "ragged.yaml"], "ragged.yaml:2: this trial lacks a key"),
        (["--list", "table.csv"], "table.csv:1: the file must be a YAML or JSON list"),
        (["--grid", "a=1", "roles.yaml"], "a sweep takes one role"),
    ],
)
def test_bad_input_starts_nothing(gl, flags, message):
    gl.job("- {a: 1, b: 2}\n- {a: 3}\n", "ragged.yaml")
    gl.job("a,b\n1,2\n", "table.csv")
    gl.job("roles: {worker: {}, ps: {}}", "roles.yaml")
    assert message in gl("sweep", *flags, "--", sys.executable, expect=125).stderr
    assert gl.json("ls") == []


def test_what_would_be_missed_is_said(gl):
    done = gl("sweep", "--grid", "lr=1", "--halving", "min:loss", "--", "echo", "{lrr}")
    assert "the command has no {lr}" in done.stderr and 'none logged "loss"' in done.stderr
    gl("run", "--", "true")
    assert "is not a sweep" in gl("results", "last", expect=125).stderr
