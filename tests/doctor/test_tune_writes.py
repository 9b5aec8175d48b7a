"""`gangline tune` changes none of the user's files."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import EXECUTABLE, NO_KNOBS, need, need_namespaces, python, with_folder_at

TUNE = ["tune", "-n", "1", *NO_KNOBS]
NOBODY = 65534

# Each way to harm a file, in the folder that it is given. It checks that it saw its own writes.
VANDAL = """set -e; cd "$1"
[ "$(cat model ckpt/1 log gone)" = "$(printf 'model\\nckpt/1\\nlog\\ngone')" ] && [ ! -e new ]
echo bad >model; echo bad >>log; echo bad >link; rm gone
echo bad >new; cp new draft; mv draft ckpt/1; mkdir -p more/deep; chmod 600 log
[ "$(cat model new ckpt/1)" = "$(printf 'bad\\nbad\\nbad')" ]
"""


@pytest.fixture(autouse=True)
def _overlays():
    need_namespaces()


def fill(folder):
    (folder / "ckpt").mkdir(parents=True)
    for name in ("model", "ckpt/1", "log", "gone", "linked"):
        (folder / name).write_text(f"{name}\n")
    (folder / "link").symlink_to(folder / "linked")


def snapshot(folder):
    return {
        path: (path.is_file() and path.read_text(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


@pytest.mark.parametrize("way", ["relative", "absolute", "mounted", "shared memory"])
def test_every_trial_starts_from_the_users_files_and_leaves_them(gl, way):
    folder = gl.folder / "a, b: c"
    fill(folder)
    (gl.folder / "a mount").mkdir()
    place = {"relative": folder.name, "mounted": "a mount", "shared memory": "/dev/shm"}.get(way)
    is_mounted = way in ("mounted", "shared memory")
    before = snapshot(folder)
    report = gl.json(
        *("tune", "-n", 1, *NO_KNOBS[1:], "--", "sh", "-c", VANDAL, "sh", place or folder),
        before=with_folder_at(folder, place) if is_mounted else [],
    )
    assert [trial["speed"] > 0 for trial in report["trials"]] == [True] * 3
    assert snapshot(folder) == before


def test_ranks_see_each_others_writes_and_their_steps_are_counted(gl):
    code = """
import os, gangline
if gangline.rank() == 0:
    open("model", "w").write("new")
gangline.barrier()
gangline.log(rows_per_second=len(open("model").read()))
"""
    gl.job("older", "model")
    report = gl.json("tune", "-n", 2, *NO_KNOBS, *python(code))
    assert (report["best"]["speed"], (gl.folder / "model").read_text()) == (6, "older")


@pytest.fixture
def as_user():
    """A folder of a user who is not root, and a way to run a command there as that user."""
    need(os.geteuid() == 0, "root, to be another user")
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        shutil.copy(EXECUTABLE, top)
        fill(top / "user/files")
        (top / "user/mount").mkdir()
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", top / "user"], check=True)

        def run(*arguments, before=()):
            become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            return subprocess.run(
                [*before, *become, top / "gangline", *arguments],
                cwd=top / "user",
                env={"PATH": os.defpath, "HOME": str(top / "user")},
                capture_output=True,
                text=True,
                timeout=240,
            )

        yield top / "user", run


@pytest.mark.parametrize("place", ["files", "mount"])
def test_a_user_who_is_not_root(as_user, place):
    home, run = as_user
    before = snapshot(home / "files")
    script = f'{VANDAL} [ $(id -u) = {NOBODY} ]; : >"$HOME/new"; : >>"$GANGLINE_GAUGES"; mktemp'
    mount = with_folder_at(home / "files", str(home / "mount")) if place == "mount" else []
    done = run(*TUNE, "--", "sh", "-c", script, "sh", place, before=mount)
    assert done.returncode == 0, done.stderr
    assert snapshot(home / "files") == before
    assert not (home / "new").exists()


def test_a_file_that_cannot_be_overlaid_is_read_only(as_user):
    home, run = as_user
    mount = with_folder_at(home / "files/ckpt", str(home / "mount"))
    shutil.copy2(home / "files/model", home)
    os.chown(home / "model", NOBODY, NOBODY)
    done = run(*TUNE, "--", "sh", "-c", "cat model && echo bad >model", before=mount)
    assert "Read-only file system" in done.stderr and "pass --keep-writes" in done.stderr
    assert (home / "model").read_text() == "model\n"


def test_where_there_are_no_namespaces_it_refuses(gl):
    forbid = 'echo 0 >/proc/sys/user/max_mnt_namespaces && exec "$@"'  # in this namespace alone
    before = ["unshare", "--user", "--map-root-user", "sh", "-c", forbid, "sh"]
    command = ["--", "sh", "-c", "echo new >model"]
    said = gl(*TUNE, *command, before=before, expect=125).stderr
    assert "cannot keep the trial from writing over your files" in said and "--keep-writes" in said
    assert not (gl.folder / "model").exists()
    gl(*TUNE, "--keep-writes", *command, before=before)
    assert (gl.folder / "model").read_text() == "new\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "true", "--out=s3://bucket/model"], "the command names a place on s3://"),
        (["--env=OUT=gs://bucket", "--", "true"], "OUT names a place on gs://"),
        (["--", "true", "train.py"], "paths.py names a place on hdfs://"),
    ],
)
def test_a_remote_store_is_refused(gl, arguments, words):
    gl.job("import paths  # see https://keras.io", "train.py")
    gl.job("MODEL = 'hdfs:///user/me/model'", "paths.py")
    said = gl(*TUNE, *arguments, expect=125).stderr
    assert words in said and "--allow-remote" in said
    gl(*TUNE, "--allow-remote", *arguments)
