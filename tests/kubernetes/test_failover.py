"""Losing the coordinator's pod."""

from kube import BUSYBOX, OPEN, await_tidiness, coordinators, kubectl
from support import lines_by_task, wait_for

HOLD = "[ -e ckpt ] && { cat ckpt; exit; }; echo saved >ckpt; echo up; exec sleep 600"


def test_a_deleted_coordinator_is_replaced(gl):
    client = gl.start(*BUSYBOX, *OPEN, "-n", 2, "--name", "night", "--", "sh", "-c", HOLD)
    gl.await_output("up", 2)
    wait_for(lambda: len(gl.events("outputs")) == 2, "the checkpoints")
    assert kubectl(*OPEN, "logs", "job/night-worker") == "up\n"
    [pod] = coordinators(gl.status())
    kubectl(*OPEN, "delete", "pod", pod["metadata"]["name"], "--wait=false")
    done = gl.finish(client)
    assert lines_by_task(done.stdout)["worker:1"] == ["up", "saved"]
    await_tidiness(gl.status(), pods=0)
