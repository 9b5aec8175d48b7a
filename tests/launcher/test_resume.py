"""Where snapshots are kept, and `run --resume`. Shell commands stand for the training, whose own
tests are in tests/frameworks/test_recovery.py."""

from pathlib import Path

import pytest
from folders_engine import FoldersEngine
from support import lines_by_task, wait_for

# Each rank leaves a state, of which rank 1's is the later, and fails unless it is resumed.
SCRIPT = """
if [ -n "$GANGLINE_RESUMED" ]; then cat "$GANGLINE_RESUMED"/*; echo "$WORD"; exit; fi
mkdir -p "$GANGLINE_SNAPSHOTS" && cd "$GANGLINE_SNAPSHOTS"
echo "state $RANK" > state-00$RANK; echo "seed $RANK" > seed-$RANK; echo half > state.part
[ $RANK = 1 ] && exit
until [ -e "$DONE" ]; do sleep 0.02; done; exit 3
"""


def fail_once(gl, launch, *flags):
    done = gl.folder / "done"
    client = launch("run", "-n", 2, f"--env=DONE={done}", *flags, "--", "sh", "-c", SCRIPT)
    wait_for(lambda: gl.json("ls") and gl.events("exit"), "rank 1 to end")
    done.touch()
    return gl.finish(client, 3)


@pytest.mark.parametrize("own_folders", [False, True])
def test_a_run_goes_on_from_the_newest_snapshot(gl, own_folders):
    launch = FoldersEngine(gl).launch if own_folders else gl.start
    failed = fail_once(gl, launch, "--outputs=model")
    assert "kept" not in failed.stderr and gl.json("outputs", "last", "worker") == []
    done = gl("run", "--resume", "last", "--env=WORD=w", "--", "sh", "-c", SCRIPT)
    assert lines_by_task(done.stdout)["worker:0"] == ["seed 0", "seed 1", "state 1", "w"]
    assert "succeeded, so nothing is left" in gl("run", "--resume=last", expect=125).stderr


def test_the_command_line_is_kept_without_the_values_of_variables(gl):
    fail_once(gl, gl.start, "--env=WORD=hunter2")
    for file in filter(Path.is_file, gl.home.rglob("*")):
        assert b"hunter2" not in file.read_bytes()
    refused = gl("run", "--resume=last", env={"DONE": ""}, expect=125)
    assert "add --env WORD=VALUE" in refused.stderr
    done = gl("run", "--resume=last", "--env=WORD=again", env={"DONE": ""})
    assert lines_by_task(done.stdout)["worker:1"][-2:] == ["state 1", "again"]


def test_a_run_with_no_snapshot_starts_from_the_beginning(gl):
    script = 'echo "[$GANGLINE_SNAPSHOTS]"; [ -e ran ] || ! touch ran'
    assert gl("run", "--snapshots", "off", "--", "sh", "-c", script, expect=1).stdout.endswith(
        " []\n"
    )
    assert "starts from the beginning" in gl("run", "--resume", "last").stderr
    assert '"off", or a length' in gl("run", "--snapshots=0", "--", "true", expect=125).stderr


@pytest.mark.parametrize("own_folders", [False, True])
def test_a_restart_finds_its_snapshot_and_success_drops_it(gl, own_folders):
    script = """
    cat "$GANGLINE_SNAPSHOTS/state-1" && exit
    mkdir -p "$GANGLINE_SNAPSHOTS"; echo kept-$((6 * 7)) > "$GANGLINE_SNAPSHOTS/state-1"; exit 1"""
    launch = FoldersEngine(gl).launch if own_folders else gl.start
    done = gl.finish(launch("run", "--restarts=1", "--outputs=[]", "--", "sh", "-c", script))
    assert done.stdout == "[worker:0] kept-42\n"
    files = [file for file in gl.folder.rglob("*") if file.is_file()]
    assert [file.suffix for file in files if b"kept-42" in file.read_bytes()] == [".log"]
