"""A run's store and home on an object store, and TensorFlow and Keras in a job."""

import os
import sys
from pathlib import Path

import gangline
import pytest
from folders_engine import FoldersEngine
from gangline import fs
from support import wait_for, with_folder_at

HERE = Path(__file__).parent


def machine(gl, home, name):
    """The variables of a machine that has only that home in common with the others."""
    return {"GANGLINE_HOME": home, "XDG_STATE_HOME": str(gl.folder / name)}


def test_outputs_go_to_the_store_and_no_secret_does(gl, folder):
    done = gl.finish(
        FoldersEngine(gl).launch("run", "--store", folder, "--", "sh", "-c", "echo 1 >a")
    )
    assert len(fs.glob(f"{folder}/*/outputs/*")) == 1
    kept = b"".join(path.read_bytes() for path in gl.home.rglob("*") if path.is_file())
    for name in ("AWS_SECRET_ACCESS_KEY", "AZURE_STORAGE_SAS_TOKEN"):
        assert os.environ[name] not in kept.decode(errors="replace") + done.stderr
    gl("rm", "last")
    assert fs.glob(f"{folder}/*/outputs/*") == []


def test_another_machine_follows_and_removes_a_run_in_the_home(gl, onelake):
    origins, nothing = gl.folder / "origins", gl.folder / "nothing"
    for folder in (origins, nothing):
        folder.mkdir()
    one = {"env": {**machine(gl, onelake, "one"), "TMPDIR": str(origins)}}
    other = {"env": machine(gl, onelake, "other"), "before": with_folder_at(nothing, origins)}
    script = "echo hello; until [ -e go ]; do sleep 0.05; done; exit 7"
    client = gl.start("run", "--", "sh", "-c", script, **one)
    wait_for(lambda: fs.glob(f"{onelake}/runs/*/parts/0"), "the run to show")
    waiter = gl.start("wait", "last", **other)
    assert gl.json("status", "last", **other)["state"] in ("pending", "running")
    (gl.folder / "go").touch()
    gl.finish(client, 7)
    gl.finish(waiter, 7)
    assert "hello" in gl("logs", "last", **other).stdout
    gl("rm", "last", **other)
    assert not fs.exists(onelake) and gl.json("ls", **one) == []


def test_a_sweep_is_resumed_on_another_machine(s3, tmp_path, monkeypatch):
    def square(x):
        return x * x, os.getpid()

    values = []
    for name in ("one", "other"):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / name))
        trials = gangline.sweep(square, [2, 3], home=s3, name="n", resume=True)
        values.append([trial.value for trial in trials])
    assert values[0] == values[1] and [square for square, _ in values[0]] == [4, 9]


def test_a_home_that_refuses_starts_no_run(gl, s3):
    wrong = {**machine(gl, s3, "one"), "AWS_SECRET_ACCESS_KEY": "hush"}
    said = gl("run", "--", "touch", "ran", env=wrong, expect=125).stderr
    assert f"cannot write {s3}/runs/" in said and not (gl.folder / "ran").exists()


@pytest.mark.parametrize(
    "folder", ["s3", pytest.param("azure", marks=pytest.mark.long)], indirect=True
)
def test_an_unmodified_script_keeps_its_files_there(gl, folder):
    assert "all is well" in gl("run", "--", sys.executable, HERE / "unmodified.py", folder).stdout
    [events] = fs.glob(f"{folder}/never-flushed/events*")
    with fs.open(events, "rb") as file:
        assert b"the-last-scalar" in file.read()


def test_the_example_trains_from_a_table_and_keeps_its_checkpoints(gl, s3):
    example = ["--", sys.executable, HERE.parents[1] / "examples/from_table.py"]
    gl("run", *example, "write", f"{s3}/trips", "--rows=20000")
    done = gl("run", "-n2", *example, "train", f"{s3}/trips", f"{s3}/job", "--epochs=2")
    assert "20000 rows" in done.stdout
    assert fs.listdir(f"{s3}/job") == ["epoch-0001.keras", "epoch-0002.keras"]
    assert gl.status()["tasks"][0]["metrics"]["accuracy"] > 0.9
