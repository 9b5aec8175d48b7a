"""Losing the coordinator's pod."""

import json
import os
import signal

import failover
import pytest
import saved_model
from kube import (
    BUSYBOX,
    ON,
    OPEN,
    await_tidiness,
    coordinators,
    cut_off,
    drain,
    kubectl,
    of_run,
    pod_of,
)
from support import lines_by_task, processes_of, wait_for


def signal_in(pod, word, number):
    """Sends a signal to the pod's processes that have this word in their command lines."""
    found = processes_of(pod["metadata"]["name"], "GANGLINE_POD").items()
    pids = [pid for pid, words in found if word in words]
    assert pids
    for pid in pids:
        os.kill(pid, number)


def test_the_tasks_go_on_while_a_drained_coordinator_is_replaced(gl):
    gl.job(failover.STEPS, "steps.py")
    job = {
        "name": "night",
        "image": "test/python:1",
        "command": ["python", "steps.py"],
        "timeouts": {"lost": "5s"},
    }
    with (gl.folder / "out").open("w+") as out:
        client = gl.start(*ON, *OPEN, gl.job(json.dumps(job)), "-n", 2, stdout=out)
        lost_at = failover.await_steps(gl)
        assert kubectl(*OPEN, "logs", "job/night-worker").startswith("0 ")
        status = gl.status()
        [pod] = coordinators(status)
        with drain(pod["spec"]["nodeName"], f"{of_run(status)},!gangline/role"):
            failover.await_adoptions(gl, 2)
        signal_in(pod_of(status, "worker"), "steps.py", signal.SIGUSR1)
        done = gl.finish(client)
    done.stdout = (gl.folder / "out").read_text()
    failover.assert_undisturbed(gl, done, lost_at)
    assert len({event["host"] for event in gl.events("coordinator")}) == 2
    await_tidiness(status, pods=0)


@pytest.mark.long
@saved_model.each_way
def test_fit_loses_the_coordinators_node_and_its_model_comes_back_right(gl, flags):
    """That node has one of the workers too."""
    client = saved_model.start(gl, "kubernetes", [*OPEN, *flags])
    status = gl.status()
    with drain(coordinators(status)[0]["spec"]["nodeName"], of_run(status)):
        saved_model.assert_it_comes_back(gl, client, flags)


SAVER = """[ -e saved ] && { echo "found $(cat saved)"; exit; }
trap 'sleep 5; echo "what $GANGLINE_ATTEMPT saved" >saved; exit 143' TERM
echo up; while :; do sleep 0.2; done"""


@pytest.mark.long
def test_a_task_that_is_drained_with_its_coordinator_saves_first(gl):
    client = gl.start(*BUSYBOX, *OPEN, gl.job("placement: spread"), "-n2", "--", "sh", "-c", SAVER)
    gl.await_output("up", 2)
    status = gl.status()
    with drain(coordinators(status)[0]["spec"]["nodeName"], of_run(status)):
        done = gl.finish(client)
    said = lines_by_task(done.stdout)
    assert [lines[-1] for lines in said.values()] == ["found what 0 saved"] * 2
    assert not any(event["charged"] for event in gl.events("restart"))
    await_tidiness(status, pods=0)


@pytest.mark.long
def test_a_run_that_ends_while_it_has_no_coordinator_keeps_its_end(gl):
    script = "trap 'echo last words; echo weights >model; exit 7' USR1; echo up; sleep 600 & wait"
    gl(*BUSYBOX, *OPEN, "--detach", "--", "sh", "-c", script)
    gl.await_output("up")
    status = gl.status()
    [pod] = coordinators(status)
    kubectl(*OPEN, "delete", "pod", pod["metadata"]["name"])
    signal_in(pod_of(status, "worker"), script, signal.SIGUSR1)
    gl("wait", "last", expect=7)
    assert gl("logs", "last", "--raw").stdout == "up\nlast words\n"
    gl("outputs", "last", "-o", "got")
    assert (gl.folder / "got/model").read_text() == "weights\n"


@pytest.mark.long
def test_a_run_is_killed_while_it_has_no_coordinator(gl):
    script = "trap 'echo cleaned; exit' TERM; echo up; sleep 600 & wait"
    gl(*BUSYBOX, *OPEN, "--detach", "--", "sh", "-c", script)
    gl.await_output("up")
    status = gl.status()
    kubectl(*OPEN, "delete", "pod", coordinators(status)[0]["metadata"]["name"])
    assert gl.json("kill", "last")["state"] == "killed"
    assert gl("logs", "last", "--raw").stdout == "up\ncleaned\n"
    await_tidiness(status, pods=0)


@pytest.mark.long
def test_a_coordinator_whose_node_dies_is_replaced(gl):
    """The node's link goes down, and its coordinator is killed with no word to anyone."""
    script = "trap 'echo done; exit 0' USR1; echo up; sleep 600 & wait"
    job = gl.job("{labels: {pool: worker}, timeouts: {lost: 5s}}")
    kubectl("cordon", "node2", admin=True)
    try:
        gl(*BUSYBOX, *OPEN, job, "--detach", "--", "sh", "-c", script)
    finally:
        kubectl("uncordon", "node2", admin=True)
    gl.await_output("up")
    status = gl.status()
    folder = f"/gangline/store/{status['engine_id'].partition('/')[2]}"
    doomed = list(processes_of(folder, "GANGLINE_STORE"))
    with cut_off("node1"):
        for pid in doomed:
            os.kill(pid, signal.SIGKILL)

        def has_moved():
            return any(
                (pod["spec"].get("nodeName"), pod["status"]["phase"]) == ("node2", "Running")
                for pod in coordinators(status)
            )

        wait_for(has_moved, "a new coordinator", 200)
        failover.await_adoptions(gl, 1)
        signal_in(pod_of(status, "worker"), script, signal.SIGUSR1)
        gl("wait", "last")
    assert gl("logs", "last", "--raw").stdout == "up\ndone\n"
