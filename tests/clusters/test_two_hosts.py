"""A gang across two test hosts, through the engine contract."""

import json
import os
import sys
from pathlib import Path

import pytest
from hosts import Engine, Hosts
from support import EXECUTABLE, lines_by_task, need, parent_of, python, wait_for, workload

SCRIPTS = Path(__file__).parents[1] / "frameworks"


@pytest.fixture
def hosts():
    need(os.geteuid() == 0, "root, to make network namespaces")
    with Hosts() as made:
        yield made


@pytest.fixture
def launch(gl, hosts):
    def start(places, *arguments):
        env = {**os.environ, "GANGLINE_HOME": str(gl.home)}
        engine = Engine(hosts, places, EXECUTABLE, cwd=gl.folder, env=env)
        engine.start()
        with engine.far_end:
            fds = [engine.far_end.fileno()]
            run = gl.start(
                "run", engine.flag, *arguments, before=hosts.enter("submit"), pass_fds=fds
            )
        run.engine = engine
        return run

    return start


REDUCE = """
import json, os, socket, zlib, numpy as np, gangline
parts = np.random.default_rng(0).standard_normal((gangline.size(), 1_000_003), np.float32)
cluster = json.loads(os.environ["TF_CONFIG"])["cluster"]
total = gangline.allreduce(parts[gangline.rank()])
np.testing.assert_allclose(total, sum(parts), atol=1e-5)
print(json.dumps({
    "place": [socket.gethostname(), gangline.rank(), gangline.local_rank(), gangline.local_size()],
    "shared": [gangline.transport(), zlib.crc32(total), cluster],
}))
"""


@pytest.mark.parametrize(
    ("places", "transport", "expected"),
    [
        (["alpha", "beta"], "tcp", [["alpha", 0, 0, 1], ["beta", 1, 0, 1]]),
        (
            ["beta", "alpha", "beta", "alpha", "beta"],
            "shm+tcp",
            [
                ["beta", 0, 0, 3],
                ["beta", 1, 1, 3],
                ["beta", 2, 2, 3],
                ["alpha", 3, 0, 2],
                ["alpha", 4, 1, 2],
            ],
        ),
    ],
)
def test_a_gang_finds_the_addresses_that_work(gl, launch, places, transport, expected):
    done = gl.finish(launch(places, "-n", len(places), *python(REDUCE)))
    ranks = [json.loads(lines[0]) for _, lines in sorted(lines_by_task(done.stdout).items())]
    assert [rank["place"] for rank in ranks] == expected
    assert all(rank["shared"] == ranks[0]["shared"] for rank in ranks)
    assert ranks[0]["shared"][0] == transport
    assert {
        (task["host"], task["address"], task["transport"]) for task in gl.status()["tasks"]
    } == {
        ("alpha", "198.18.3.1", transport),
        ("beta", "198.18.3.2", transport),
    }
    first_choices = {agent["addresses"][0]["address"] for agent in gl.events("agent")}
    assert first_choices == {"198.18.1.2", "198.18.2.2"}


@pytest.mark.parametrize("script", ["keras_fit.py", "torch_ddp.py"])
def test_training_crosses_the_hosts(gl, launch, script):
    done = gl.finish(launch(["alpha", "beta"], "-n", 2, "--", sys.executable, SCRIPTS / script))
    first, second = (lines[-1] for lines in lines_by_task(done.stdout).values())
    assert first == second
    assert json.loads(first) == pytest.approx([2, -3], abs=0.05)


def test_hosts_that_cannot_meet_start_nothing(gl, hosts, launch):
    hosts.run("alpha", "ip link del data")
    done = gl.finish(launch(["alpha", "beta"], "-n", 2, "--", "touch", "started"), 125)
    assert "worker:0 on alpha has no address that all of its peers can reach" in done.stderr
    assert not (gl.folder / "started").exists()


def test_half_a_gang_starts_nothing_and_names_the_missing(gl, launch):
    run = launch(
        ["alpha", None, "beta", None], "-n", 4, "--start-timeout", "2s", "--", "touch", "started"
    )
    assert "waiting for worker:1, worker:3 (2 of 4 slots are ready)" in gl.finish(run, 124).stderr
    assert not (gl.folder / "started").exists()


def test_a_preempted_slot_is_replaced_at_no_cost(gl, launch):
    run = launch(
        ["alpha", "beta", "alpha"],
        "-n",
        2,
        "--",
        "sh",
        "-c",
        "test $GANGLINE_ATTEMPT = 1 || sleep 600",
    )
    gl.running()
    run.engine.preempt(1)
    assert "worker:1 on beta lost its agent: preempted" in gl.finish(run).stderr
    assert [task["host"] for task in gl.status()["tasks"]] == ["alpha", "alpha"]


def test_output_survives_an_outage(gl, hosts, launch):
    script = "echo before; until test -e go; do sleep 0.01; done; seq 300000"
    run = launch(["alpha"], gl.job("timeouts: {lost: 12s}"), "--", "sh", "-c", script)
    gl.await_output("before")
    connections = lambda: hosts.run("alpha", "ss -Htn state established")  # noqa: E731
    hosts.run("submit", "ip link set to-alpha down")
    (gl.folder / "go").touch()
    wait_for(lambda: not connections(), "the agent to give up its connection")
    hosts.run("submit", "ip link set to-alpha up")
    assert lines_by_task(gl.finish(run).stdout)["worker:0"] == [
        "before",
        *map(str, range(1, 300001)),
    ]
    assert gl.status()["attempts"] == 1


def test_a_host_that_vanishes_fails_its_peers(gl, hosts, launch):
    script = """
import signal, gangline
signal.signal(signal.SIGTERM, signal.SIG_IGN)
gangline.barrier()
print("ready")
while True:
    gangline.barrier()
"""
    run = launch(["alpha", "beta"], gl.job("timeouts: {lost: 2s}"), "-n", 2, *python(script))
    gl.await_output("ready", 2)
    for link in ("admin", "data"):
        hosts.run("beta", f"ip link set {link} down")
    errors = gl.finish(run, 125).stderr
    assert "rank 1 (worker:1 on beta) was lost" in "\n".join(lines_by_task(errors)["worker:0"])
    assert "worker:1 on beta lost its agent" in errors.splitlines()[-1]


def test_agents_end_their_tasks_when_the_coordinator_stays_away(gl, launch):
    run = launch(["alpha", "beta"], gl.job("timeouts: {lost: 1s}"), "-n", 2, "--", "sleep", 600)
    gl.running()
    (coordinator,) = map(int, Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split())
    assert parent_of(coordinator) == run.pid
    os.kill(coordinator, 9)
    gl.finish(run, 125)
    gl.assert_nothing_left()
    assert gl.status()["state"] == "lost"


def test_a_slow_link_is_found(gl, hosts, launch):
    """Packets are far apart, so that the ranks sleep, and do not queue for a busy machine's CPU."""
    for host in ("alpha", "beta"):
        hosts.run(host, "tc qdisc add dev data root tbf rate 200kbit burst 4k latency 2s")
    gl.finish(launch(["alpha", "beta"], "-n", 2, *workload("exchange")))
    assert "over tcp" in gl.findings()["network-bound"]["evidence"][0]
