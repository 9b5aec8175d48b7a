"""Outputs and the grace period, where they are particular to pods."""

from kube import (
    BUSYBOX,
    NO_VOLUME,
    ON,
    OPEN,
    await_tidiness,
    coordinators,
    kubectl,
    pod_of,
    start_detached,
    tfjob,
)
from support import lines_by_task, wait_for

# Saving takes longer than the Job takes to replace the pod.
SAVER = """[ -e saved ] && { echo "found $(cat saved)"; exit; }
trap 'sleep 15; echo "what $GANGLINE_ATTEMPT saved" >saved; exit 143' TERM
echo up; while :; do sleep 1; done"""


def test_an_evicted_task_saves_in_its_pods_grace_and_its_replacement_finds_that(gl):
    job = tfjob({"command": ["sh", "-c", SAVER]}, {"terminationGracePeriodSeconds": 60})
    client = gl.start(*ON, *OPEN, gl.job(job))
    gl.await_output("up")
    pod = pod_of(gl.status(), "worker")["metadata"]["name"]
    kubectl(*OPEN, "delete", "pod", pod, "--wait=false")
    assert lines_by_task(gl.finish(client).stdout)["worker:0"][-1] == "found what 0 saved"
    await_tidiness(gl.status())


def test_with_no_volume_the_coordinators_pod_holds_the_outputs_until_a_client_has_them(gl):
    """The image's working folder is /, whose system folders hold no outputs."""
    script = "seq 300000 >model; mkdir -p /tmp /root; echo secret | tee /tmp/x >/root/key"
    run, status = start_detached(gl, *BUSYBOX, *OPEN, gl.job(NO_VOLUME), "--", "sh", "-c", script)

    def has_summary():
        [pod] = coordinators(status)
        return "gangline summary ends" in kubectl(*OPEN, "logs", pod["metadata"]["name"])

    wait_for(has_summary, "the run to end", 90)
    assert [pod["status"]["phase"] for pod in coordinators(status)] == ["Running"]
    assert gl.status()["state"] == "succeeded"
    await_tidiness(status, claims=0)
    gl("outputs", run, "-o", "got")
    assert [file.name for file in (gl.folder / "got").iterdir()] == ["model"]
    assert (gl.folder / "got/model").read_text().split()[-1] == "300000"


def test_outputs_are_fetched_while_the_run_goes_on(gl):
    client = gl.start(*BUSYBOX, *OPEN, "--", "sh", "-c", "echo early >ckpt; sleep 600")
    wait_for(lambda: "ckpt" in gl("outputs", "last", expect=None).stdout, "the checkpoint", 90)
    gl("outputs", "last", "-o", "got")
    assert (gl.folder / "got/ckpt").read_text() == "early\n"
    gl("kill", "last")
    gl.finish(client, 143)
    await_tidiness(gl.status())
