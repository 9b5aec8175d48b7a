"""A job's `store`, where the coordinator writes it through a helper. tests/yarn and
tests/kubernetes have the stores that those engines write themselves."""

import json
from pathlib import Path

import pytest
from folders_engine import FoldersEngine
from support import wait_for

# A driver for fsspec that keeps its files under $VAULT, wants a password, and is as careless with
# that password in its errors as some real drivers are.
VAULT = """
import os
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_storage_options

class Vault(LocalFileSystem):
    protocol = "vault"

    def __init__(self, password=None):
        super().__init__()
        self.password = password

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"password": infer_storage_options(url).get("password")}

    @classmethod
    def _strip_protocol(cls, url):
        return os.environ["VAULT"] + infer_storage_options(url)["path"] if "://" in url else url

    put_file = AbstractFileSystem.put_file

    def _open(self, path, mode="rb", **options):
        if self.password != "hunter2" or os.path.exists("refuses"):
            raise PermissionError(f"{self.password} may not")
        if os.path.exists("is-away"):
            raise ConnectionError(f"no route, {self.password}")
        return super()._open(path, mode, **options)
"""
URL = "vault://me:hunter2@host/runs"
RESTART = "[ -e ckpt ] || { seq 300000 >ckpt; sleep 600; }; tail -1 ckpt >model; rm ckpt"


@pytest.fixture
def place(gl, monkeypatch):
    """The folder that URL leads to."""
    drivers = gl.folder / "drivers"
    (drivers / "vault-1.dist-info").mkdir(parents=True)
    (drivers / "vault.py").write_text(VAULT)
    (drivers / "vault-1.dist-info/METADATA").write_text("Name: vault\nVersion: 1\n")
    (drivers / "vault-1.dist-info/entry_points.txt").write_text("[fsspec.specs]\nvault=vault.Vault")
    monkeypatch.setenv("PYTHONPATH", str(drivers))
    monkeypatch.setenv("VAULT", str(gl.folder))
    return gl.folder / "runs"


def stored(place):
    return [file.read_text()[-7:] for file in place.glob("*/outputs/[!.]*")]


def assert_keeps_secret(gl, *said):
    assert "hunter2" not in "".join(said)
    holders = [file for file in gl.home.rglob("*") if file.is_file()]
    holders = [file for file in holders if b"hunter2" in file.read_bytes()]
    assert [(file.name, file.stat().st_mode & 0o777) for file in holders] == [("store", 0o600)]


@pytest.mark.parametrize("store", ["runs", URL], ids=["path", "url"])
def test_outputs_are_kept_in_the_store_until_the_run_is_removed(gl, place, store):
    engine = FoldersEngine(gl)
    client = engine.launch("run", "--store", store, "--restarts=1", "--", "sh", "-c", RESTART)
    wait_for(lambda: gl.json("ls") and gl.events("outputs"), "the checkpoint")
    engine.lose_host(0)
    done = gl.finish(client)
    assert stored(place) == ["300000\n"]
    assert list(Path(gl.status()["folder"], "outputs").iterdir()) == []
    gl("outputs", "last", "-o", "got")
    assert [file.read_text() for file in (gl.folder / "got").iterdir()] == ["300000\n"]
    if store == URL:
        assert_keeps_secret(gl, done.stderr)
    (place / "theirs").touch()
    gl("rm", "last")
    assert [file.name for file in place.iterdir()] == ["theirs"]


def test_a_store_that_is_away_is_waited_for_and_one_that_refuses_fails_the_run(gl, place):
    script = f"""touch {gl.folder}/is-away; echo first >a
    until [ -e {gl.folder}/refuses ]; do sleep 0.05; done; echo second >b"""
    client = FoldersEngine(gl).launch("run", "--store", URL, "--", "sh", "-c", script)
    [note] = wait_for(lambda: gl.json("ls") and gl.events("note"), "the outage")
    assert note["text"] == (
        "trying for up to 15m to write to the store vault://host/runs: "
        "ConnectionError: no route, ***"
    )
    (gl.folder / "is-away").unlink()
    wait_for(lambda: gl.events("outputs"), "the first file")
    (gl.folder / "refuses").touch()
    said = gl.finish(client, 125).stderr
    assert "cannot keep b: the store vault://host/runs: PermissionError: *** may not" in said
    assert stored(place) == ["first\n"]
    assert_keeps_secret(gl, said)

    (gl.folder / "refuses").unlink()
    next(place.glob("*/format")).write_text("gangline store 2\n")
    assert "a newer Gangline" in gl("outputs", "last", "-o", "got", expect=125).stderr


def test_on_the_local_engine_the_store_gets_the_snapshots(gl, place):
    script = """[ -z "$GANGLINE_RESUMED" ] || exec cat "$GANGLINE_RESUMED/state-1"
    mkdir -p "$GANGLINE_SNAPSHOTS"; echo step 7 >"$GANGLINE_SNAPSHOTS/state-1"
    touch model; exit 1"""
    failed = gl("run", "--store", "runs", "--", "sh", "-c", script, expect=1)
    assert "--store: it gets only snapshots on the local engine" in failed.stderr
    assert stored(place) == ["step 7\n"]
    assert sorted(file.name for file in gl.folder.iterdir()) == ["drivers", "home", "model", "runs"]
    assert gl("run", "--resume=last").stdout == "[worker:0] step 7\n"


@pytest.mark.parametrize(
    ("store", "words"),
    [
        ("pvc://claim", "the local engine cannot use pvc://claim; write a shared path"),
        ("pvc://Claim", "write pvc://NAME or pvc://NAME/FOLDER"),
        ("/dev/null/runs", "cannot write to the store /dev/null/runs"),
        ("vault://me:hush@host/runs", "the store vault://host/runs: PermissionError: *** may not"),
        ("unheard://me:hush@host", "neither Gangline nor fsspec knows unheard:"),
        ("vault://me:hu/sh@host/runs", "in a password, write / as %2F"),
        ("hdfs://me:hush@host/runs", "takes no user"),
        ("s3:hush", "this must be a path, or a URL"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_before_anything_starts(gl, place, store, words):
    said = gl("run", gl.job(f"command: [touch, ran]\nstore: {store}"), expect=125).stderr
    assert "job.yaml:2: store: " in said.splitlines()[-1]
    assert words in said
    assert "hush" not in said and "hu/sh" not in said
    assert gl.json("ls") == []
    assert not (gl.folder / "ran").exists()


@pytest.mark.parametrize(
    ("store", "shown"),
    [
        ("s3://key:hush@bucket/runs", "s3://bucket/runs"),
        ("https://hush@[::1]:8443/runs", "https://[::1]:8443/runs"),
        ("abfss://box@account.example/runs?sig=hush", "abfss://box@account.example/runs"),
        ("hdfs://name:8020/user/me@lab", "hdfs://name:8020/user/me@lab"),
        ("file:///shared/runs", "/shared/runs"),
    ],
)
def test_the_jobs_description_has_no_credentials(gl, store, shown):
    plan = gl("plan", "--json", "--store", store, "--", "true").stdout
    assert json.loads(plan)["store"] == shown
    assert "hush" not in plan
