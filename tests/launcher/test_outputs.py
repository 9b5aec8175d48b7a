"""What tasks write in a folder that goes with their slot comes back. tests/engines repeats the main
cases on the real clusters."""

import json
import os
import random
import threading
from pathlib import Path

import pytest
from folders_engine import FoldersEngine
from support import lines_by_task, wait_for


def start(gl, script, *flags, command="run", store=None):
    engine = FoldersEngine(gl, store)
    return engine, engine.launch(command, *flags, "--", "sh", "-c", script)


def run(gl, script, *flags, expect=0, **options):
    return gl.finish(start(gl, script, *flags, **options)[1], expect)


def listed(gl, *task):
    return [file["path"] for file in gl.json("outputs", "last", *task, expect=None)]


def await_listed(gl, paths, *task):
    def check():
        done = gl("outputs", "--json", "last", *task, expect=None)
        return done.returncode == 0 and [one["path"] for one in json.loads(done.stdout)] == paths

    wait_for(check, f"the outputs to be {paths}")


def fetched(gl, *task, into="got"):
    gl("outputs", "last", *task, "-o", into)
    files = (path for path in (gl.folder / into).rglob("*") if path.is_file())
    return {str(path.relative_to(gl.folder / into)): path.read_bytes() for path in files}


def content(gl):
    return {path.name for path in Path(gl.status()["folder"], "outputs").iterdir()}


def test_what_a_task_made_or_changed_comes_back(gl):
    model = random.Random(0).randbytes(5_000_001)
    (gl.folder / "source").write_bytes(model)
    done = run(
        gl,
        f"""cp {gl.folder}/source model.keras; mkdir -p 'a b/é' __pycache__ empty
        echo $RANK >'a b/é/-rank'; : >.hidden; echo x >__pycache__/x.pyc; mkfifo pipe
        echo true >tool; chmod +x tool; touch -d @1000000000 tool; ln -s model.keras latest
        echo gone >scratch; rm scratch; [ $RANK = 0 ] || echo changed >shipped""",
        "-n2",
    )
    status = gl.status()
    assert done.stderr.splitlines()[-1].endswith(
        f"; kept 11 files (9.5 MiB), which `gangline outputs {status['id']} -o DIR` fetches"
    )
    common = {"model.keras": model, "latest": model, ".hidden": b"", "tool": b"true\n"}
    assert fetched(gl) == {**common, "a b/é/-rank": b"0\n"}
    assert fetched(gl, "worker:1", into="one") == {
        **common,
        "a b/é/-rank": b"1\n",
        "shipped": b"changed\n",
    }
    assert fetched(gl, "worker", into="all")["worker.1/shipped"] == b"changed\n"
    got = gl.folder / "got"
    assert (got / "latest").readlink() == Path("model.keras")
    assert os.access(got / "tool", os.X_OK)
    assert (got / "tool").stat().st_mtime == 1_000_000_000
    assert not os.access(got / "model.keras", os.X_OK)
    entry = {"task": "worker:0", "path": "model.keras", "bytes": len(model)}
    assert entry in gl.json("outputs", "last")
    assert "4.8 MiB  model.keras" in gl("outputs", "last").stdout
    assert len(content(gl)) == 6  # the two models, among others, are one


def test_without_rank_0_the_files_are_those_of_its_successor(gl):
    script = "[ $RANK = 0 ] && kill -9 $$; sleep 1; echo $RANK >model"
    run(gl, script, "-n3", "--min-workers=1")
    assert fetched(gl) == {"model": b"1\n"}


@pytest.mark.parametrize("how", ["fails", "is killed", "is killed at once", "is evicted"])
def test_files_are_kept_however_the_task_ends(gl, how):
    script = "trap 'echo late >last; exit 1' TERM; exec 3>open; echo half >&3; echo up; "
    engine, client = start(gl, script + ("exit 3" if how == "fails" else "sleep 600 & wait"))
    assert client.stdout.readline() == "[worker:0] up\n"
    if how == "is evicted":
        engine.agents[0].terminate()
    elif how != "fails":
        gl("kill", "last", *(["--now"] if how == "is killed at once" else []))
    assert "; kept " in gl.finish(client, {"fails": 3, "is evicted": 125}.get(how, 143)).stderr
    files = fetched(gl)
    assert files["open"] == b"half\n"
    assert how not in ("is killed", "is evicted") or files["last"] == b"late\n"


def test_a_lost_host_costs_only_what_was_still_open_and_a_restart_finds_the_rest(gl):
    script = """if [ $GANGLINE_ATTEMPT = 0 ]; then
        exec 3>open; echo half >&3; mkdir ckpt; echo $RANK >ckpt/own; seq 100000 >ckpt/long
        ln -s own ckpt/latest; exec sleep 600
    fi; echo $(cat ckpt/latest) $(seq 100000 | cmp - ckpt/long && echo whole) $(ls); : >done"""
    engine, client = start(gl, script, "-n2", "--restarts=1")
    for task in ("worker:0", "worker:1"):
        await_listed(gl, ["ckpt/latest", "ckpt/long", "ckpt/own"], task)
    lost = next(event["slot"] for event in gl.events("launch") if event["task"] == "worker:0")
    engine.lose_host(lost)
    assert lines_by_task(gl.finish(client).stdout) == {
        "worker:0": ["0 whole ckpt shipped"],
        "worker:1": ["1 whole ckpt open shipped"],
    }
    assert listed(gl) == ["ckpt/latest", "ckpt/long", "ckpt/own", "done"]


def test_replaced_and_removed_files_leave_the_store(gl):
    script = f"""echo 1 >ckpt-1; echo old >best; until [ -e {gl.folder}/go ]; do sleep 0.05; done
        echo 2 >ckpt-2; rm ckpt-1; echo new >best"""
    engine, client = start(gl, script, store=lambda order: None)
    await_listed(gl, ["best", "ckpt-1"])
    (gl.folder / "go").touch()
    gl.finish(client)
    engine.join()
    assert fetched(gl) == {"best": b"new\n", "ckpt-2": b"2\n"}
    assert len(content(gl)) == 2
    assert engine.stored == content(gl)


def test_a_file_that_keeps_changing_holds_up_no_other_and_is_right_in_the_end(gl):
    script = f"""echo model >model; i=0
        until [ -e {gl.folder}/go ]; do i=$((i+1)); seq $i $((i+200000)) >busy; done; echo $i"""
    _, client = start(gl, script)
    wait_for(lambda: gl.json("ls") and "model" in listed(gl), "the model")
    (gl.folder / "go").touch()
    first = int(lines_by_task(gl.finish(client).stdout)["worker:0"][0])
    assert list(map(int, fetched(gl)["busy"].split())) == list(range(first, first + 200001))


def test_a_task_has_not_succeeded_until_its_files_are_stored(gl):
    asked, release = threading.Event(), threading.Event()

    def store(order):
        asked.set()
        release.wait()

    engine, client = start(gl, "echo $GANGLINE_ATTEMPT >model", "--restarts=1", store=store)
    assert asked.wait(30)
    assert gl.status()["tasks"][0]["state"] == "running"
    engine.lose_host(0)
    wait_for(lambda: gl.status()["attempts"] == 2, "the restart")
    release.set()
    gl.finish(client)
    assert fetched(gl) == {"model": b"1\n"}


@pytest.mark.parametrize(("code", "status"), [(0, 125), (3, 3)])
def test_a_store_that_refuses_fails_the_run_and_names_the_file(gl, code, status):
    def store(order):
        return "the quota is used up" if Path(order["file"]).stat().st_size > 5 else None

    done = run(gl, f"seq 9 >model.keras; echo a >small; exit {code}", store=store, expect=status)
    assert "worker:0: cannot keep model.keras: the quota is used up" in done.stderr
    assert listed(gl) == ["small"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("truncate -s 33G huge", "10000 files and 32 GiB, which leaves no room for huge;"),
        ("echo >$(printf 'caf\\351')", "its name is not UTF-8"),
    ],
)
def test_what_cannot_be_kept_fails_the_run_and_the_rest_is_kept(gl, script, message):
    assert message in run(gl, f"echo m >model; {script}", expect=125).stderr
    assert listed(gl) == ["model"]


def test_past_the_limit_on_files_the_top_ones_are_kept(gl):
    script = "mkdir .data; cd .data; seq 10000 | xargs touch; cd ..; seq 99 >model; mv .data data"
    assert "leaves no room for data/" in run(gl, script, "--outputs=[md]*", expect=125).stderr
    paths = listed(gl)
    assert (len(paths), paths[-1]) == (10000, "model")


def test_outputs_chooses_the_files(gl):
    script = "mkdir -p ckpt/a logs/x logs/y; touch m.keras m.h5 ckpt/a/b logs/x/e logs/x/f logs/y/e"
    job = gl.job("outputs: ['*.keras', ./ckpt/, 'logs/*/e']")
    done = run(gl, script, job, "--outputs", "modle.h5")
    assert listed(gl) == ["ckpt/a/b", "logs/x/e", "logs/y/e", "m.keras"]
    assert done.stderr.count("warning: outputs:") == 1
    assert 'no file that was kept matches "modle.h5"' in done.stderr
    for none in (gl.job("outputs: []"), "--outputs=[]"):
        assert "kept" not in run(gl, script, none).stderr
        assert "has no outputs" in gl("outputs", "last").stderr


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        ("/tmp/model", "write a path from the task's folder"),
        ("hdfs:///model", "write a path from the task's folder"),
        ("../model", "only files inside the task's folder"),
        ("**/model", "name a folder"),
    ],
)
def test_a_pattern_that_cannot_match_is_refused(gl, pattern, advice):
    done = gl("plan", gl.job(f"command: [a]\noutputs: ['{pattern}']"), expect=125)
    assert f'job.yaml:2: outputs: "{pattern}": ' in done.stderr
    assert advice in done.stderr


def test_each_trial_has_its_own_files_even_when_its_result_is_reused(gl):
    script = "echo {n} >model; echo same >notes; [ {n} != 1 ] || : >extra"
    run(gl, script, "--grid", "n=1,2", "--slots=1", command="sweep")
    again = ["--grid", "n=3,2", "--slots=1", "--resume", "last"]
    assert fetched(gl, "trial:0") == {"model": b"1\n", "notes": b"same\n", "extra": b""}
    first = gl.status()["id"]
    run(gl, script, *again, command="sweep")
    assert fetched(gl, into="all") == {
        "trial.0/model": b"3\n",
        "trial.0/notes": b"same\n",
        "trial.1/model": b"2\n",
        "trial.1/notes": b"same\n",
    }
    gl("rm", first)
    assert "the run that it was resumed from" in gl("outputs", "last", expect=125).stderr


def test_a_trial_whose_file_was_lost_has_no_result_to_reuse(gl):
    run(gl, "echo {n} >model", "--grid", "n=1", command="sweep", store=lambda _: "no", expect=125)
    assert not gl.status()["tasks"][0]["finished"]


def test_an_engine_that_breaks_is_not_waited_for(gl):
    def store(order):
        engine.report(type="broke", reason="it has had enough")
        threading.Event().wait()

    engine, client = start(gl, "echo x >model; exec sleep 600", store=store)
    assert "cannot keep model: the engine, which was to" in gl.finish(client, 125).stderr


def test_a_home_in_the_folder_keeps_its_secrets(gl):
    run(gl, "mkdir .aws; touch .netrc .aws/key model", "--env", "HOME=.")
    assert listed(gl) == ["model"]


def test_a_local_run_leaves_its_files_where_they_are(gl):
    assert "kept" not in gl("run", "--outputs=model", "--", "touch", "model").stderr
    assert (gl.folder / "model").exists()
    assert "where they wrote them" in gl("outputs", "last").stderr
    assert 'has no task "ps:0"; it has worker:0' in gl("outputs", "last", "ps:0", expect=125).stderr


@pytest.mark.parametrize("path", ["../outside", "link/outside", "/outside"])
def test_a_damaged_record_cannot_write_outside_the_folder(gl, path):
    run(gl, f"echo x >file; ln -s {gl.folder} link")
    journal = Path(gl.status()["folder"], "journal.jsonl")
    events = [json.loads(line) for line in journal.read_text().splitlines()]
    files = [event for event in events if event["event"] == "outputs"][-1]["files"]
    files[path] = files["file"]
    journal.write_text("".join(json.dumps(event) + "\n" for event in events))
    gl("outputs", "last", "-o", "got", expect=125)
    assert not (gl.folder / "outside").exists()


def test_damaged_content_is_not_handed_out(gl):
    run(gl, "echo weights >model")
    [digest] = content(gl)
    Path(gl.status()["folder"], "outputs", digest).write_text("weighty\n")
    assert "does not match its digest" in gl("outputs", "last", "-o", "got", expect=125).stderr
    assert list((gl.folder / "got").iterdir()) == []
