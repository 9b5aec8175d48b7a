"""Jobs that work."""

import json
import os
import signal
import subprocess
import tarfile
import zipfile
from pathlib import Path

import fit_scripts
import gangline
import pytest
from kube import BUSYBOX, ON, OPEN, await_tidiness, create, kubectl, objects, of_run, pod_of, tfjob
from support import lines_by_task, wait_for

ROOT = Path(__file__).parents[2]
HOLD = 'echo "up $GANGLINE_ATTEMPT"; exec sleep 600'


def test_the_user_may_do_no_more_than_edit_a_namespace():
    for action in (
        "list nodes",
        "list pods --namespace=default",
        "create customresourcedefinitions",
        "create roles",
    ):
        asked = subprocess.run(
            ["kubectl", "auth", "can-i", *action.split()], capture_output=True, text=True
        )
        assert asked.stdout.strip() == "no"


def test_pods_are_restricted_shaped_and_owned(gl):
    job = {
        "name": "My Model",
        "engine": "kubernetes",
        "image": "test/busybox:1",
        "command": 'touch ~/mine && echo "$(id -u) $(hostname) $OMP_NUM_THREADS $TOKEN"; ' + HOLD,
        "env": {"TOKEN": "hush-hush"},
        "placement": "spread",
        "roles": {
            "worker": {"replicas": 2, "cpus": 0.2, "memory": "100m"},
            "ps": {"cpus": 1.1, "gpus": 1, "labels": {"pool": "ps"}},
        },
    }
    gpus = {"status": {"capacity": {"nvidia.com/gpu": "1"}, "allocatable": {"nvidia.com/gpu": "1"}}}
    kubectl(
        "patch", "node", "node1", "--subresource=status", "--patch", json.dumps(gpus), admin=True
    )
    client = gl.start("run", gl.job(json.dumps(job)))
    gl.await_output("up 0", 3)
    status = gl.status()
    hosts = {task["task"]: task["host"] for task in status["tasks"]}
    assert (hosts["ps:0"], {hosts["worker:0"], hosts["worker:1"]}) == ("node1", {"node1", "node2"})
    worker = pod_of(status, "worker", 1)
    assert worker["metadata"]["name"].startswith("my-model-worker-1-")
    assert worker["spec"]["containers"][0]["resources"]["limits"] == {
        "cpu": "200m",
        "memory": "100Mi",
    }
    assert (
        pod_of(status, "ps")["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
        == "1"
    )

    everything = objects(of_run(status))
    [anchor] = [one for one in everything if not one["metadata"].get("ownerReferences")]
    assert anchor["data"]["run"] == status["id"]
    assert "hush-hush" not in json.dumps(everything)
    assert "runAsUser" not in json.dumps([one for one in everything if one["kind"] == "Job"])
    [coordinator] = objects(f"{of_run(status)},!gangline/role", "pods")
    assert coordinator["spec"]["automountServiceAccountToken"] is False

    client.send_signal(signal.SIGINT)
    said = lines_by_task(gl.finish(client, 130).stdout)
    assert said["worker:1"][0] == "1000680000 my-model-worker-1 1 hush-hush"
    assert said["ps:0"][0] == "1000680000 my-model-ps-0 2 hush-hush"
    await_tidiness(status)
    gl("rm", "last")
    wait_for(lambda: not objects(of_run(status)), "the record to go")


def test_a_job_outlives_its_client_and_is_found_from_elsewhere(gl):
    gl(*BUSYBOX, "--detach", "--name", "long", "--", "sh", "-c", HOLD)
    gl(*BUSYBOX, "--detach", "--name", "long", "--", "sh", "-c", "seq 400000; exit 3")
    short, long = gl.json("ls")
    await_tidiness(short)  # with nobody looking

    gl.home = gl.folder / "elsewhere"
    assert gl.status(short["engine_id"]).items() >= {"state": "failed", "exit_status": 3}.items()
    assert gl("logs", "--raw", "last").stdout.split() == [str(n + 1) for n in range(400000)]
    follower = gl.start("logs", "--follow", f"team/{long['id']}")
    assert follower.stdout.readline() == "[worker:0] up 0\n"
    assert gl.json("kill", long["engine_id"])["state"] == "killed"
    gl.finish(follower)
    await_tidiness(long)
    assert 'no run "absent"' in gl("status", "team/absent", expect=125).stderr


def test_an_image_needs_no_shell_and_may_be_roots(gl):
    words = ["$(HOME) $$ 'a' \"b\"", "é"]
    done = gl(*ON, *OPEN, "--image", "test/bare:1", "--", "/echo", *words)
    assert done.stdout == f"[worker:0] {' '.join(words)}\n"


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_files_and_an_environment_are_shipped(gl, kind):
    long = "é" * 70
    (gl.folder / "data").mkdir()
    (gl.folder / "data" / long).write_text("found")
    (gl.folder / "big").write_bytes(os.urandom(17 << 20))
    python = gl.folder / gl.job(
        '#!/bin/sh\necho "$(cat data/*) $(basename data/*) $(wc -c <big) '
        '$(basename $(dirname $0)/../lib/*)"',
        "python",
    )
    python.chmod(0o755)
    with (
        zipfile.ZipFile(gl.folder / "env.zip", "w")
        if kind == "zip"
        else tarfile.open(gl.folder / "env.tar.gz", "w:gz")
    ) as archive:
        for name in ("bin/python", f"lib/{long}"):
            (archive.write if kind == "zip" else archive.add)(python, name)
    done = gl(
        *BUSYBOX, "--files", "data", "--files", "big", "--python", f"env.{kind}", "--", "python"
    )
    assert done.stdout == f"[worker:0] found {long} {17 << 20} {long}\n"


def test_a_template_is_kept_whole(gl):
    create("Secret", "keys", stringData={"key": "s3cret"})
    shared = [{"name": "shared", "mountPath": "/shared"}]
    helper = {"image": "test/busybox:1", "volumeMounts": shared}
    pod = {
        "volumes": [{"name": "shared", "emptyDir": {}}],
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "terminationGracePeriodSeconds": 1,
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {
                    "nodeSelectorTerms": [
                        {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["ps"]}]}
                    ]
                }
            }
        },
        "initContainers": [{**helper, "name": "first", "command": ["touch", "/shared/first"]}],
        "containers": [
            {**helper, "name": "beside", "command": ["sh", "-c", "touch /shared/beside; sleep 600"]}
        ],
    }
    script = 'until [ -f beside ]; do sleep 0.1; done; echo $WRAPPED $0 * "$TF_CONFIG"'
    container = {
        "image": "test/wrapped:1",
        "args": ["sh", "-c", script, "$(KEY)"],
        "env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}}],
        "workingDir": "/shared",
        "volumeMounts": shared,
    }
    done = gl(*ON, gl.job(tfjob(container, pod, replicas=2, successPolicy="AllWorkers")))
    *words, config = lines_by_task(done.stdout)["worker:1"][0].split()
    assert words == ["yes", "s3cret", "beside", "first"]
    assert [worker.split(":")[1] for worker in json.loads(config)["cluster"]["worker"]] == [
        "2222"
    ] * 2
    assert {task["host"] for task in gl.status()["tasks"]} == {"node1"}
    await_tidiness(gl.status())


def test_the_manifests_are_ones_that_the_cluster_takes(gl):
    manifests = json.loads(gl("plan", *BUSYBOX[1:], "--manifests", "-n", 3, "--", "true").stdout)
    made = kubectl(
        "create",
        "--dry-run=server",
        "--warnings-as-errors",
        "--filename=-",
        "--output=name",
        feed=manifests,
    )
    assert made.splitlines()[-1] == "job.batch/true-worker"
    assert gl.json("ls") == []


def test_a_credential_plug_in_and_a_pods_own_account_work(gl):
    config = json.loads(kubectl("config", "view", "--minify", "--raw", "--output=json"))
    token = config["users"][0]["user"].pop("token")
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps(
        {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
    )
    config["users"][0]["user"]["exec"] = {
        "apiVersion": version,
        "command": "echo",
        "args": [answer],
        "interactiveMode": "Never",
    }
    path = gl.folder / gl.job(json.dumps(config), "kubeconfig")
    assert (
        gl(*BUSYBOX, "--", "echo", "in", env={"KUBECONFIG": str(path)}).stdout == "[worker:0] in\n"
    )

    cluster = config["clusters"][0]["cluster"]
    host, port = cluster["server"].removeprefix("https://").split(":")
    script = (
        "mount -t tmpfs none /run && mkdir -p $0 && printf $TOKEN >$0/token && "
        'printf team >$0/namespace && cp "$CA" $0/ca.crt && exec "$@"'
    )
    inside = {
        "KUBECONFIG": "",
        "HOME": str(gl.folder),
        "TOKEN": token,
        "CA": cluster["certificate-authority"],
    }
    inside |= {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
    before = ["unshare", "--mount", "sh", "-c", script, "/run/secrets/kubernetes.io/serviceaccount"]
    assert gl(*BUSYBOX, "--", "echo", "in", env=inside, before=before).stdout == "[worker:0] in\n"


def test_functions_are_swept(gl):
    def trial(params):
        assert gangline.__file__.startswith("/gangline/"), "it is not the one that was shipped"
        return 12 // params["x"]

    trials = gangline.sweep(
        trial,
        {"x": [1, 0, 3]},
        on="kubernetes",
        slots=2,
        image="test/python:1",
        preload=[],
        home=gl.home,
    )
    assert [trial.value for trial in trials] == [12, None, 4]
    assert "ZeroDivisionError" in str(trials[1].error)


def test_an_adaptive_search_reaches_the_coordinators_pod(gl):
    search = gangline.adaptive_search({"x": gangline.Range(0.0, 1.0)}, 5, None, "min")
    options = {"on": "kubernetes", "slots": 2, "image": "test/python:1", "preload": []}
    trials = gangline.sweep(lambda p: p["x"], search, home=gl.home, **options)
    assert [trial.value for trial in trials] == [trial.params["x"] for trial in trials]
    assert len({trial.value for trial in trials}) == 5


FIT = """
import gangline, keras, numpy as np
x = np.random.default_rng(0).normal(size=(512, 2))
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, use_bias=False)])
model.compile(keras.optimizers.SGD(0.1), "mse")
gangline.keras.distribute(model).fit(x, x @ [2, -3], batch_size=16, epochs=4, verbose=0)
print(*model.get_weights()[0].ravel().tolist())
"""


def test_keras_all_reduces_across_both_nodes(gl):
    gl.job(FIT, "fit.py")
    job = "{image: 'test/python:1', placement: spread, command: [python, fit.py]}"
    said = lines_by_task(gl(*ON, gl.job(job), "-n", 2).stdout)
    assert said["worker:0"] == said["worker:1"]
    assert list(map(float, said["worker:0"][0].split())) == pytest.approx([2, -3], abs=0.01)
    assert {task["host"] for task in gl.status()["tasks"]} == {"node1", "node2"}
    assert "tcp" in json.dumps(gl.events("connected"))


@pytest.mark.long
def test_a_parameter_server_job_survives_a_deleted_worker(gl):
    volume = gl.folder / "volume"
    volume.mkdir()
    volume.chmod(0o777)
    shape = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    name = f"training-{os.getpid()}"
    create(
        "PersistentVolume",
        name,
        admin=True,
        spec={**shape, "capacity": {"storage": "1Gi"}, "hostPath": {"path": str(volume)}},
    )
    create(
        "PersistentVolumeClaim",
        name,
        spec={**shape, "volumeName": name, "resources": {"requests": {"storage": "1Gi"}}},
    )
    example = ROOT / "examples/kubernetes"
    job = (example / "tfjob.yaml").read_text().replace("claimName: training", f"claimName: {name}")
    job = job.replace("/training/data", "/usr/share/datasets/fashion-mnist, --steps, '200'")
    job = job.replace("PS: {", "PS: {nodeSelector: {pool: ps}, ").replace(
        "Worker: {", "Worker: {nodeSelector: {pool: worker}, "
    )
    client = gl.start(*ON, gl.job(job), "--image", "test/python:1", "--files", example / "train.py")
    assert "epoch 1:" in client.stdout.readline()
    pod = pod_of(gl.status(), "worker", 1)["metadata"]["name"]
    kubectl("delete", "pod", pod, "--wait=false")
    assert (
        f"its pod {pod} was deleted or evicted; restarting the gang, at no cost"
        in gl.finish(client).stderr
    )
    said = gl("logs", "last", "chief", "--attempt", 1, "--raw").stdout.splitlines()
    assert said[0].startswith("resuming after epoch ")
    assert float(said[-1].removeprefix("epoch 5: accuracy ")) > 0.78
    hosts = {task["task"]: task["host"] for task in gl.status()["tasks"]}
    assert [hosts[task] for task in ("ps:0", "worker:0", "worker:1")] == ["node1", "node2", "node2"]


def assert_tfjob_fits(gl, script, replicas, **spec):
    """In an image that has TensorFlow and lacks Gangline, with each role's pods on both nodes."""
    lacks = "! python -I -c 'import gangline' 2>/dev/null"
    command = ["sh", "-c", f"{lacks} && exec python {script}"]
    container = {"name": "tensorflow", "image": "test/tensorflow:1", "command": command}

    def role(name, count):
        labels = {"part": name, "script": script}
        apart = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
        pod = {"containers": [container], "affinity": affinity}
        return {"replicas": count, "template": {"metadata": {"labels": labels}, "spec": pod}}

    spec["tfReplicaSpecs"] = {name: role(name, count) for name, count in replicas.items()}
    job = {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": {"name": "fit"}}
    file = gl.job(json.dumps({**job, "spec": spec}))
    fit_scripts.assert_trains_on_two_hosts(gl, script, *ON, file, "--files", script)
    await_tidiness(gl.status())


@pytest.mark.long
def test_a_tfjob_calls_fit_with_parameter_servers(gl):
    assert_tfjob_fits(gl, fit_scripts.PARAMETER_SERVER, {"Chief": 1, "Worker": 2, "PS": 2})


@pytest.mark.long
def test_a_tfjob_calls_fit_on_mirrored_workers(gl):
    assert_tfjob_fits(gl, fit_scripts.MIRRORED, {"Worker": 2}, successPolicy="AllWorkers")


def test_the_coordinators_pod_has_no_label_that_the_workers_keep_away_from(gl):
    apart = {"labelSelector": {"matchLabels": {"app": "tf"}}, "topologyKey": "zone"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    template = {
        "metadata": {"labels": {"app": "tf", "team": "ml"}},
        "spec": {"affinity": affinity},
    }
    job = gl.job(json.dumps({"command": ["true"], "kubernetes": {"template": template}}))
    items = json.loads(gl("plan", *BUSYBOX[1:], "--manifests", job).stdout)["items"]
    [made] = [one for one in items if one["metadata"]["name"].endswith("-coordinator")]
    assert made["spec"]["template"]["metadata"]["labels"].keys() & {"app", "team"} == {"team"}


def test_workers_on_one_node_of_two_are_found(gl):
    job = gl.job(
        "labels: {pool: worker}\nkubernetes: {coordinator_labels: {pool: ps}}\ncommand: ['true']"
    )
    gl(*BUSYBOX, job, "-n", 2)
    assert gl.findings()["one-host"]["message"].startswith("all the work ran on node2")


@pytest.mark.parametrize("name", ["tfjob.yaml", "tfjob-horovod.yaml"])
@pytest.mark.long
def test_the_resnet_benchmark(gl, name):
    example = ROOT / "examples/resnet"
    small = "--batch_size=2, --num_batches=2, --num_warmup_batches=1, --image_size=32"
    job = (example / name).read_text().replace("--batch_size=32, --num_batches=20", small)
    files = [word for file in example.glob("*.py") for word in ("--files", file)]
    done = gl(*ON, gl.job(job), "--image", "test/python:1", *files)
    title, alone, total, efficiency = lines_by_task(done.stdout)["worker:0"]
    assert title.startswith("resnet50, ") and "2 x 2 images" in title
    alone, total, efficiency = (
        float(line.split()[-1].strip("%")) for line in (alone, total, efficiency)
    )
    assert efficiency == pytest.approx(100 * total / (2 * alone), rel=0.1)
