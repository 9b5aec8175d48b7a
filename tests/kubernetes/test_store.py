"""The run's volume, and what outlives the coordinator's pod."""

import json
import os
import signal

import pytest
from kube import (
    BUSYBOX,
    NO_VOLUME,
    OPEN,
    await_tidiness,
    coordinators,
    create,
    drain,
    kubectl,
    objects,
    of_run,
    start_detached,
)
from support import wait_for

SAVE = ("--", "sh", "-c", "echo accuracy 0.97; seq 300000 >model")


def fetch_model(gl, run):
    gl("outputs", run, "-o", "got")
    return (gl.folder / "got/model").read_text().split()[-1]


def test_a_finished_run_outlives_its_node(gl):
    run, status = start_detached(gl, *BUSYBOX, *OPEN, "--name", "done", *SAVE)
    await_tidiness(status)  # with nobody looking
    [pod] = coordinators(status)
    with drain(pod["spec"]["nodeName"], of_run(status)):
        assert coordinators(status) == []
        gl.home = gl.folder / "elsewhere"
        config = json.loads(kubectl("config", "view", "--raw", "--output=json"))
        path = gl.folder / gl.job(json.dumps({**config, "current-context": "open"}), "kubeconfig")
        env = {"KUBECONFIG": str(path)}
        assert gl("logs", "open/done", "--raw", env=env).stdout == "accuracy 0.97\n"
    assert gl.status(run)["state"] == "succeeded"
    assert fetch_model(gl, run) == "300000"

    anchor = status["engine_id"].partition("/")[2]
    gl("rm", run)
    wait_for(lambda: anchor not in json.dumps(objects()), "the claim and the readers to go", 60)


@pytest.mark.long
@pytest.mark.parametrize(("command", "state"), [("true", "succeeded"), ("false", "failed")])
def test_with_no_volume_the_outcome_alone_outlives_the_node(gl, command, state):
    run, status = start_detached(gl, *BUSYBOX, gl.job(NO_VOLUME), "--", command)

    def is_witnessed():
        jobs = objects(of_run(status), "jobs")
        return len(jobs) == 1 and len(jobs[0]["status"].get("conditions", [])) == 2

    wait_for(is_witnessed, "the run to end", 90)
    with drain("node1", of_run(status)), drain("node2", of_run(status)):
        assert objects(of_run(status), "pods") == []
    found = gl.status(run)
    assert found["state"] == state
    assert "lost with its coordinator's pod" in found["message"]


def test_a_cluster_with_no_default_class_is_warned_of(gl):
    def mark(value):
        note = f"storageclass.kubernetes.io/is-default-class={value}"
        kubectl("annotate", "--overwrite", "storageclass", "standard", note, admin=True)

    def plan(*more):
        done = gl("plan", *BUSYBOX[1:], "--manifests", *more, "--", "true")
        return done.stderr, {item["kind"] for item in json.loads(done.stdout)["items"]}

    assert plan() == ("", {"ConfigMap", "Job", "PersistentVolumeClaim", "Service"})
    mark("false")
    try:
        wait_for(lambda: "has no default StorageClass" in plan()[0], "the warning")
        assert plan(gl.job(NO_VOLUME)) == ("", {"ConfigMap", "Job"})
        assert "PersistentVolumeClaim" in plan(gl.job("kubernetes: {store_class: standard}"))[1]
    finally:
        mark("true")


@pytest.mark.long
def test_a_namespace_that_grants_no_claim_still_runs_the_job(gl):
    labels = {"app.kubernetes.io/managed-by": "tests"}
    spec = {"hard": {"persistentvolumeclaims": "0"}}
    metadata = {"name": "no-claims", "labels": labels}
    create(
        "ResourceQuota", "no-claims", "--namespace=open", admin=True, metadata=metadata, spec=spec
    )
    wait_for(
        lambda: "used" in kubectl("get", "quota", *OPEN, "--output=json"), "the quota to count"
    )
    assert "exceeded quota: no-claims" in gl(*BUSYBOX, *OPEN, *SAVE).stderr
    assert fetch_model(gl, "last") == "300000"
    sized = gl.job("kubernetes: {store_size: 1g}")
    assert "cannot make the run's volume" in gl(*BUSYBOX, *OPEN, sized, *SAVE, expect=125).stderr


@pytest.mark.long
def test_a_named_claim_holds_the_run_until_it_is_removed(gl):
    volume = gl.folder / "volume"
    volume.mkdir()
    (volume / "theirs").write_text("kept")
    shape = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    name = f"shared-{os.getpid()}"
    source = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(volume)}}
    create("PersistentVolume", name, admin=True, spec={**shape, **source})
    request = {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    create("PersistentVolumeClaim", name, *OPEN, spec={**shape, **request})

    gl(*BUSYBOX, *OPEN, gl.job("env: {TOKEN: hush-hush}"), "--store", f"pvc://{name}/runs", *SAVE)
    await_tidiness(gl.status(), claims=0)
    stored = b"".join(file.read_bytes() for file in volume.rglob("*") if file.is_file())
    assert b"\n300000\n" in stored
    assert b"hush-hush" not in stored
    assert fetch_model(gl, "last") == "300000"
    gl("rm", "last")
    assert sorted(path.name for path in volume.rglob("*")) == ["runs", "theirs"]


def test_a_scheduler_that_missed_the_binding_of_the_claim_is_woken(gl):
    nowhere = gl.job("kubernetes: {wait: true, coordinator_labels: {pool: mars}}")
    client = gl.start(*BUSYBOX, *OPEN, nowhere, "--", "true")
    assert "the coordinator's pod is unschedulable" in client.stderr.readline()
    [pod] = [one for one in objects(kinds="pods") if "mars" in one["spec"]["nodeSelector"].values()]
    selector = "gangline/id=" + pod["metadata"]["labels"]["gangline/id"]
    stale = {"type": "PodScheduled", "message": "pod has unbound immediate PersistentVolumeClaims"}
    patch = ("--subresource=status", "--patch", json.dumps({"status": {"conditions": [stale]}}))

    def is_claim_touched():
        kubectl("patch", "pod", pod["metadata"]["name"], "--namespace=open", *patch, admin=True)
        [claim] = objects(selector, "pvc")
        return "gangline/awaited" in claim["metadata"].get("annotations", {})

    wait_for(is_claim_touched, "a change to the claim", 60)
    client.terminate()
    gl.finish(client, -signal.SIGTERM)


def test_a_store_that_pods_cannot_use_is_refused_at_once(gl):
    def refusal(store):
        return gl(*BUSYBOX, "--store", store, "--", "true", expect=125).stderr

    assert 'has no PersistentVolumeClaim "absent"' in refusal("pvc://absent")
    assert "cannot use /shared; write pvc://NAME" in refusal("/shared")
    assert "cannot use s3://bucket/runs; write pvc://NAME" in refusal("s3://me:hush@bucket/runs")
    assert gl.json("ls") == []
