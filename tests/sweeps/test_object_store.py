"""Runs kept on a real mount of an object store: rclone's, which cannot append or seek."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gangline
import pytest
from folders_engine import FoldersEngine
from support import need, processes_of, wait_for


@pytest.fixture
def lake(gl, monkeypatch):
    need(shutil.which("rclone") and os.access("/dev/fuse", os.W_OK), "rclone and FUSE")
    store, origins = gl.folder / "store", gl.folder / "origins"
    for folder in (store, origins, gl.home):
        folder.mkdir()
    with subprocess.Popen(
        ["rclone", "--config=", "mount", "--vfs-cache-mode=off", store, gl.home]
    ) as mount:
        try:
            wait_for(gl.home.is_mount, "the mount")
            (gl.home / "file").write_text("a")
            with pytest.raises(OSError), (gl.home / "file").open("a") as file:
                file.write("b")
            monkeypatch.setenv("TMPDIR", str(origins))
            yield gl.home
            gl.assert_nothing_left()
        finally:
            mount.terminate()


NOTEBOOK = """
import gangline, pathlib, time
def fit(p):
    with open("ran", "a") as file:
        print(p, file=file)
    time.sleep(99 * (p == 3 and not pathlib.Path("go").exists()))
    return bytes([p]) * 1_000_000
trials = gangline.sweep(fit, range(5), slots=1, preload=[], resume=True)
print([trial.value[-1] for trial in trials])
"""


def test_a_sweep_resumes_after_its_whole_machine_is_lost(gl, lake):
    notebook = {
        "args": [sys.executable, "-c", NOTEBOOK],
        "cwd": gl.folder,
        "env": {**os.environ, "GANGLINE_HOME": str(lake)},
    }

    def results_on_lake():
        parts = (gl.folder / "store").glob("runs/*/parts/*[0-9]")
        return sum(part.read_text().count('"event":"result"') for part in parts)

    with subprocess.Popen(**notebook):
        wait_for(
            lambda: results_on_lake() == 3 and "3" in (gl.folder / "ran").read_text(),
            "three results",
        )
        assert gl.status()["state"] == "running"
        assert not list(lake.glob("runs/*/control"))
        doomed = processes_of(lake)
        for sign in (signal.SIGSTOP, signal.SIGKILL):
            for pid in doomed:
                os.kill(pid, sign)
    shutil.rmtree(next((gl.folder / "origins").iterdir()))
    assert [trial.value and trial.value[0] for trial in gangline.results(home=lake)] == [
        0,
        1,
        2,
        None,
        None,
    ]
    first = gl.status()
    assert "another machine" in gl("kill", "last", expect=125).stderr

    (gl.folder / "go").touch()
    assert subprocess.run(**notebook, capture_output=True, text=True).stdout == "[0, 1, 2, 3, 4]\n"
    assert (gl.folder / "ran").read_text().split() == list("012334")
    assert sorted(path.name for path in Path(gl.status()["folder"]).iterdir()) == [
        "journal.jsonl",
        "logs",
        "outputs",
        "results",
    ]
    wait_for(lambda: not list((gl.folder / "origins").iterdir()), "the origin to be removed")
    Path(first["folder"], "alive").write_text(json.dumps({"time": time.time() - 200}))
    assert gl.status(first["id"])["state"] == "lost"


def test_a_gang_is_followed_killed_and_removed(gl, lake):
    assert gangline.run(gangline.rank, workers=2, home=lake) == [0, 1]
    run = gl("run", "--detach", "--", "sh", "-c", "echo here; sleep 99").stdout.strip()
    gl.await_output("here")
    gl("kill", run)
    wait_for(lambda: not list((gl.folder / "origins").iterdir()), "the origin to be removed")
    assert gl.status()["state"] == "killed" and "here" in gl("logs", run).stdout
    gl("rm", "--force", gl("run", "--detach", "--", "sleep", "99").stdout.strip(), run)
    assert len(gl.json("ls")) == 1


def test_outputs_reach_the_object_store_and_replaced_ones_leave_it(gl, lake):
    script = f"echo old >model; until [ -e {gl.folder}/go ]; do sleep 0.05; done; echo new >model"
    client = FoldersEngine(gl).launch("run", "--", "sh", "-c", script)

    def stored():
        return [file.read_text() for file in (gl.folder / "store").glob("runs/*/outputs/[0-9a-f]*")]

    wait_for(
        lambda: any((gl.folder / "store").glob("runs/*/outputs/" + "?" * 64)), "the first model"
    )
    (gl.folder / "go").touch()
    gl.finish(client)
    gl.assert_nothing_left()
    assert stored() == ["new\n"]
    gl("outputs", "last", "-o", "got")
    assert (gl.folder / "got/model").read_text() == "new\n"
