"""Asking the test cluster, and writing jobs for it."""

import contextlib
import json
import os
import subprocess

from support import wait_for

ON = ("run", "--on", "kubernetes")
BUSYBOX = (*ON, "--image", "test/busybox:1")
OPEN = ("--context", "open")
NO_VOLUME = 'kubernetes: {store_class: ""}'


def kubectl(*arguments, admin=False, feed=None):
    config = ["--kubeconfig", os.environ["KUBERNETES_ADMIN"]] if admin else []
    text = None if feed is None else json.dumps(feed)
    done = subprocess.run(
        ["kubectl", *config, *arguments], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def create(kind, name, *flags, admin=False, **body):
    feed = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **body}
    kubectl("apply", "--filename=-", *flags, admin=admin, feed=feed)


def objects(selector="gangline/id", kinds="pods,jobs,configmaps,secrets,services,pvc"):
    found = kubectl(
        "get", kinds, "--all-namespaces", f"--selector={selector}", "--output=json", admin=True
    )
    return json.loads(found)["items"]


def of_run(status):
    return "gangline/id=" + status["engine_id"].partition("/")[2]


def pod_of(status, role, index=0):
    selector = (
        f"{of_run(status)},gangline/role={role},batch.kubernetes.io/job-completion-index={index}"
    )
    [pod] = objects(selector, "pods")
    return pod


def coordinators(status):
    return objects(f"{of_run(status)},!gangline/role,!gangline/witness", "pods")


def start_detached(gl, *arguments):
    """Gives the run's id, and a status that was made without looking at the run."""
    run = gl(arguments[0], "--detach", *arguments[1:]).stdout.strip()
    [anchor] = objects(f"gangline/run={run}", "configmaps")
    return run, {"engine_id": "{namespace}/{name}".format(**anchor["metadata"])}


@contextlib.contextmanager
def drain(node, selector):
    flags = ("--delete-emptydir-data", "--force", f"--pod-selector={selector}")
    try:
        kubectl("drain", node, *flags, admin=True)
        yield
    finally:
        kubectl("uncordon", node, admin=True)


@contextlib.contextmanager
def cut_off(node):
    """Takes the node off the test cluster's own bridge, on whose host the tests run."""

    def has_taints():
        return kubectl("get", "node", node, "--output=jsonpath={.spec.taints}", admin=True)

    subprocess.run(["ip", "link", "set", node, "nomaster"], check=True)
    try:
        yield
    finally:
        subprocess.run(["ip", "link", "set", node, "master", "eth0"], check=True)
        wait_for(lambda: not has_taints(), "the node to come back", 120)


def await_tidiness(status, pods=1, claims=1):
    """Only the anchor, the claim or the witness, and its first coordinator's ended pod stay."""
    expected = [("ConfigMap", None)]
    expected += [("PersistentVolumeClaim", "Bound")] * claims + [("Pod", "Succeeded")] * pods

    def left():
        found = objects(f"{of_run(status)},!gangline/witness")
        return sorted((one["kind"], one.get("status", {}).get("phase")) for one in found)

    wait_for(lambda: left() == expected, "the clean-up", 90)


def tfjob(container, pod=None, name="tf", replicas=1, **spec):
    container = {"name": "tensorflow", "image": "test/busybox:1", **container}
    pod = {**(pod or {})}
    pod["containers"] = [*pod.get("containers", []), container]
    spec["tfReplicaSpecs"] = {"Worker": {"replicas": replicas, "template": {"spec": pod}}}
    return json.dumps(
        {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": {"name": name}, "spec": spec}
    )
