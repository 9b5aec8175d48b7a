"""What a task is given: its place in the gang, its port, its CPUs and its GPUs."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest
from support import cpu_quota, in_network_of, lines_by_task, need, own_network, python, wait_for

SHOW = "import json, os; print(json.dumps({**os.environ, 'cpus': sorted(os.sched_getaffinity(0))}))"
CPUS = sorted(os.sched_getaffinity(0))


def environments(gl, *arguments, **options):
    output = gl("run", *arguments, *python(SHOW), **options).stdout
    return {task: json.loads(lines[0]) for task, lines in lines_by_task(output).items()}


def test_every_role_knows_its_place(gl):
    waited_for = "service: false"
    roles = (
        f"worker: {{replicas: 2}}, chief: {{}}, ps: {{{waited_for}}}, evaluator: {{{waited_for}}}"
    )
    seen = environments(gl, gl.job(f"roles: {{{roles}}}"), "--restarts", 4)
    configs = {task: json.loads(env["TF_CONFIG"]) for task, env in seen.items()}
    cluster = configs["chief:0"]["cluster"]
    assert {role: len(hosts) for role, hosts in cluster.items()} == {
        "worker": 2,
        "chief": 1,
        "ps": 1,
    }
    assert set(configs["evaluator:0"]["cluster"]) == {*cluster, "evaluator"}
    assert configs["worker:1"]["task"] == {"type": "worker", "index": 1}
    assert configs["worker:1"]["cluster"] == cluster

    chief, last = seen["chief:0"], seen["worker:1"]
    assert (chief["GANGLINE_RANK"], chief["RANK"]) == ("0", "0")
    expected = {
        "GANGLINE_RUN": gl.status()["id"],
        "GANGLINE_ROLE": "worker",
        "GANGLINE_INDEX": "1",
        "GANGLINE_ATTEMPT": "0",
        **dict.fromkeys(["GANGLINE_RANK", "GANGLINE_LOCAL_RANK", "RANK", "LOCAL_RANK"], "2"),
        **dict.fromkeys(
            ["GANGLINE_SIZE", "GANGLINE_LOCAL_SIZE", "WORLD_SIZE", "LOCAL_WORLD_SIZE"], "5"
        ),
        "GROUP_RANK": "0",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": chief["MASTER_PORT"],
        "TORCHELASTIC_MAX_RESTARTS": "4",
    }
    assert {name: last[name] for name in expected} == expected
    endpoints = [host for hosts in cluster.values() for host in hosts]
    assert len({*endpoints, f"127.0.0.1:{chief['MASTER_PORT']}"}) == 5


def test_a_service_has_no_rank_and_is_stopped_at_the_end(gl):
    job = """
roles:
  master: {command: 'until test -e ready; do sleep 0.01; done; echo "$TF_CONFIG"'}
  tensorboard: {command: 'echo "rank=$RANK$GANGLINE_RANK"; touch ready; sleep 600'}
"""
    lines = lines_by_task(gl("run", gl.job(job), env={"RANK": "9"}).stdout)
    assert lines["tensorboard:0"] == ["rank="]
    assert list(json.loads(lines["master:0"][0])["cluster"]) == ["master"]
    tasks = gl.status()["tasks"]
    assert [(task["rank"], task["state"]) for task in tasks] == [
        (0, "succeeded"),
        (None, "stopped"),
    ]


def test_placeholders_are_filled_and_other_braces_are_not(gl):
    job = """
command: echo {role} {index} {rank} {port} {hosts:worker} {hosts:PS} {other} ${port} '{}'
roles: {worker: {replicas: 2}, ps: {command: sleep 600}}
env: {port: mine}
"""
    words = lines_by_task(gl("run", gl.job(job)).stdout)["worker:1"][0].split()
    first, second, ps = (task["port"] for task in gl.status()["tasks"])
    hosts = f"127.0.0.1:{first},127.0.0.1:{second}"
    assert words == [
        "worker",
        "1",
        "1",
        str(second),
        hosts,
        f"127.0.0.1:{ps}",
        "{other}",
        "mine",
        "{}",
    ]


def test_a_port_is_held_until_its_task_binds_it(gl):
    serve = """
import json, os, socket, time
port = int(json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"][0].split(":")[1])
while not os.path.exists("go"):
    time.sleep(0.01)
socket.create_server(("127.0.0.1", port))
"""
    run = gl.start("run", *python(serve))
    with socket.socket() as thief, pytest.raises(OSError, match="in use"):
        thief.bind(("127.0.0.1", gl.running()["tasks"][0]["port"]))
    (gl.folder / "go").touch()
    gl.finish(run)


def test_a_program_that_takes_its_port_may_bind_it_plainly(gl):
    done = gl(
        "run", *python("import socket; socket.socket().bind(('127.0.0.1', {port})); print({port})")
    )
    first_ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    assert int(done.stdout.split()[1]) < max(first_ephemeral, 29400)


def test_tasks_get_disjoint_cpus_and_matching_threads(gl):
    need(len(CPUS) >= 2, "two CPUs")
    first, second = environments(gl, "-n", 2).values()
    assert not set(first["cpus"]) & set(second["cpus"])
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
        assert first[name] == str(len(first["cpus"]))


def test_too_few_cpus_are_shared(gl):
    seen = environments(gl, "-n", 3, before=["taskset", "-c", str(CPUS[-1])])
    assert {(tuple(env["cpus"]), env["OMP_NUM_THREADS"]) for env in seen.values()} == {
        ((CPUS[-1],), "1")
    }


def test_two_runs_do_not_take_the_same_cpu_or_gpu(gl):
    need(len(CPUS) >= 2, "two CPUs")
    gpus = {"CUDA_VISIBLE_DEVICES": "0,1"}
    flags = ["--cpus", 1, "--gpus", 1]
    first = gl.start("run", *flags, "--", "sleep", 600, env=gpus, before=own_network())
    other = gl.running()["tasks"][0]
    own = environments(gl, *flags, env=gpus, before=in_network_of(first.pid))["worker:0"]
    assert len(own["cpus"]) == 1
    assert own["cpus"] != sorted(os.sched_getaffinity(other["pid"]))
    assert {own["CUDA_VISIBLE_DEVICES"], *other["gpus"]} == {"0", "1"}


def test_threads_follow_the_cgroup_quota(gl):
    need(len(CPUS) >= 2, "two CPUs")
    with cpu_quota(1) as enter:
        assert environments(gl, before=enter)["worker:0"]["TF_NUM_INTRAOP_THREADS"] == "1"


def test_onednn_is_left_to_tensorflow(gl, monkeypatch):
    """Where TensorFlow leaves it off, it makes a convolution of one image far slower."""
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    assert "TF_ENABLE_ONEDNN_OPTS" not in environments(gl)["worker:0"]
    own = environments(gl, env={"TF_ENABLE_ONEDNN_OPTS": "1"})
    assert own["worker:0"]["TF_ENABLE_ONEDNN_OPTS"] == "1"


def test_what_the_user_set_wins(gl):
    flags = ["--env", "TF_NUM_INTRAOP_THREADS=7", "--env", "CUDA_VISIBLE_DEVICES=5", "--gpus", 1]
    env = environments(gl, *flags, env={"OMP_NUM_THREADS": "9"})["worker:0"]
    assert (env["TF_NUM_INTRAOP_THREADS"], env["OMP_NUM_THREADS"], env["CUDA_VISIBLE_DEVICES"]) == (
        "7",
        "9",
        "5",
    )
    assert "MKL_NUM_THREADS" not in env  # it would go over the user's OMP_NUM_THREADS


def test_gpus_are_disjoint(gl):
    job = gl.job("roles: {worker: {replicas: 2, gpus: 2}, helper: {}}")
    seen = environments(
        gl, job, env={"CUDA_VISIBLE_DEVICES": "4,5,GPU-ab,7,8"}, before=own_network()
    )
    visible = {task: env["CUDA_VISIBLE_DEVICES"] for task, env in seen.items()}
    assert visible == {"worker:0": "4,5", "worker:1": "GPU-ab,7", "helper:0": ""}
    assert seen["worker:1"]["LOCAL_RANK"] == "0"  # PyTorch's number for the task's first GPU


def test_use_is_sampled_into_the_journal(gl):
    # A stand-in for nvidia-smi, which shows only that its table is read.
    tool = gl.folder / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho '0, GPU-aa, 5, 1'; echo '1, GPU-bb, 87, 2048'\n")
    tool.chmod(0o755)
    busy = (
        "import os\nblock = bytes(range(256)) * 400_000\nwhile not os.path.exists('enough'): pass"
    )
    env = {"CUDA_VISIBLE_DEVICES": "1", "PATH": f"{gl.folder}:{os.environ['PATH']}"}
    run = gl.start("run", "--", "sh", "-c", '"$0" -c "$1"; true', sys.executable, busy, env=env)
    gl.running()
    sample = wait_for(lambda: gl.events("sample")[1:], "two samples")[0]
    (gl.folder / "enough").touch()
    gl.finish(run)
    assert sample["memory_bytes"] > 100_000_000
    assert sample["cpus"] > 0
    assert sample["gpus"] == [{"id": "1", "utilization": 0.87, "memory_bytes": 2 << 30}]
