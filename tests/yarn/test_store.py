"""A job's `store`, which the application master writes."""

import os
import signal

import pytest
from gangline import fs
from support import wait_for
from yarn import ON_YARN, master

SMALL = ("--memory", "512m")


@pytest.mark.parametrize("is_path", [False, pytest.param(True, marks=pytest.mark.long)])
def test_outputs_are_kept_in_the_store_until_the_run_is_removed(gl, folder, is_path):
    store = str(gl.folder / "shared") if is_path else folder
    gl(*ON_YARN, *SMALL, "--store", store, "--", "sh", "-c", "seq 300000 >model")
    status = gl.status()
    assert len(fs.listdir(f"{store}/{status['id']}/outputs")) == 1
    gl.home = gl.folder / "elsewhere"
    gl("outputs", status["engine_id"], "-o", "got")
    assert (gl.folder / "got/model").read_text().split()[-1] == "300000"
    gl("rm", "last")
    assert fs.listdir(store) == []


@pytest.mark.long
def test_a_task_that_is_lost_with_its_master_is_restored_from_the_store(gl, folder):
    script = "[ -e ckpt ] || { seq 300000 >ckpt; echo $PPID; sleep 600; }; tail -1 ckpt"
    client = gl.start(*ON_YARN, *SMALL, "--store", folder, "--restarts=1", "--", "sh", "-c", script)
    wait_for(lambda: "ckpt" in gl("outputs", "last", expect=None).stdout, "the checkpoint", 120)
    agent = int(gl("logs", "last", "--raw").stdout)
    os.kill(master()[0], signal.SIGKILL)
    os.kill(agent, signal.SIGKILL)
    assert gl.finish(client).stdout.endswith("[worker:0] 300000\n")


@pytest.mark.long
def test_a_store_that_hadoop_cannot_use_is_refused(gl):
    def refusal(store):
        return gl(*ON_YARN, "--store", store, "--", "true", expect=125).stderr

    assert "Hadoop has no driver for it here; write hdfs:///PATH" in refusal("vault://host/runs")
    assert "cannot use s3a://bucket; write the URL without" in refusal("s3a://key:hush@bucket")
    assert "--store: cannot write to the store /dev/null/runs" in refusal("/dev/null/runs")
    assert gl.json("ls") == []
    # Each host of the test cluster has its own /dev/shm.
    assert "is not the same on node" in refusal("/dev/shm/runs")


def test_the_helper_of_other_engines_writes_hdfs(gl, folder):
    script = """[ -z "$GANGLINE_RESUMED" ] || exec cat "$GANGLINE_RESUMED/state-1"
    mkdir -p "$GANGLINE_SNAPSHOTS"; echo step 7 >"$GANGLINE_SNAPSHOTS/state-1"; exit 1"""
    gl("run", "--store", folder, "--", "sh", "-c", script, expect=1)
    first = gl.status()["id"]
    assert len(fs.listdir(f"{folder}/{first}/outputs")) == 1
    assert gl("run", "--resume=last").stdout == "[worker:0] step 7\n"
    gl("rm", first, "last")
    assert fs.listdir(folder) == []
