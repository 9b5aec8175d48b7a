"""Clients that bring their own Spark application: the command line, a notebook, Spark Connect."""

import os
import signal
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import fit_scripts
import pytest
from sessions import cluster_processes, once
from support import lines_by_task, mpirun, processes_of, wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def _free_cluster(sessions):
    sessions.stop()


@pytest.mark.fabric
def test_a_script_is_shipped_with_its_modules_and_files(gl):
    gl.job("import gangline, beside\nprint(beside.read(), gangline.allreduce(1))", "train.py")
    gl.job("def read(): return open('note.txt').read()", "beside.py")
    gl.job("hello", "note.txt")
    gl.job("python -m train", "go.sh")
    done = gl("run", "--on", "spark", "-n", 2, "--files", "note.txt", "--", "sh", "go.sh")
    assert lines_by_task(done.stdout) == {"worker:0": ["hello 2"], "worker:1": ["hello 2"]}
    said = [line for line in done.stderr.splitlines() if "waiting up to" not in line]
    assert (gl.status()["engine"], len(said)) == ("spark", 2)


@pytest.mark.long
def test_a_detached_sweep_takes_its_settings_from_the_file(gl):
    job = gl.job(
        "engine: spark\nimage: x\nspark: {conf: {spark.task.cpus: 2, a.secret: hush}}\n"
        'command: "echo {n} $OMP_NUM_THREADS"'
    )
    assert gl.json("plan", job)["warnings"] == [
        "job.yaml:2: image: has no effect on Spark, whose executors are set up by its own settings"
    ]
    run = gl("sweep", job, "--grid", "n=1,2,3", "--detach").stdout.strip()
    assert not any("hush" in " ".join(words) for words in processes_of(gl.home).values())
    assert lines_by_task(gl("logs", run, "-f").stdout) == {
        f"trial:{i}": [f"{i + 1} 2"] for i in range(3)
    }
    assert {trial["host"] for trial in gl.json("results", run)} <= {"node1", "node2"}


@pytest.mark.long
def test_a_spread_job_waits_for_a_new_applications_second_executor(gl):
    def has_an_executor():
        return any("ExecutorBackend" in line for line in cluster_processes().values())

    def wake_node_late():
        time.sleep(12)
        os.kill(node2, signal.SIGCONT)

    wait_for(lambda: not has_an_executor(), "the last application's executors to end")
    (node2,) = (pid for pid, line in cluster_processes().items() if "Worker --host node2" in line)
    job = gl.job("placement: spread\nroles: {worker: {replicas: 2}}\ncommand: hostname")
    os.kill(node2, signal.SIGSTOP)
    with once(has_an_executor, wake_node_late):
        done = gl("run", job, "--on", "spark")
    assert sorted(lines_by_task(done.stdout).values()) == [["node1"], ["node2"]]


@pytest.mark.long
def test_an_environment_is_shipped(gl):
    with zipfile.ZipFile(gl.folder / "env.zip", "w") as archive:
        python = zipfile.ZipInfo("bin/python")
        python.external_attr = 0o755 << 16
        archive.writestr(python, '#!/bin/sh\necho packed "$@"')
    done = gl("run", "--on", "spark", "-n", 2, "--python", "env.zip", "--", "python", "it")
    assert list(lines_by_task(done.stdout).values()) == [["packed it"]] * 2


@pytest.mark.long
@pytest.mark.parametrize("script", fit_scripts.JOBS)
def test_a_script_calls_fit_under_its_own_strategy(gl, script):
    run = ["run", gl.job(fit_scripts.JOBS[script]), "--on", "spark"]
    fit_scripts.assert_trains_on_two_hosts(gl, script, *run, "--", "python", script)


@pytest.mark.long
def test_the_executors_share_a_count(gl):
    gl.job("line\n" * 1001, "lines.txt")
    assert gl("count", "--on", "spark", "-n", 2, "lines.txt").stdout == "1001\n"


def test_why_spark_does_not_start_is_said(gl):
    job = gl.job("engine: spark\nspark: {master: yarn}\ncommand: 'true'")
    assert "HADOOP_CONF_DIR" in gl("run", job, expect=125).stderr


@pytest.mark.long
@pytest.mark.fabric
def test_the_example_notebook(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(EXAMPLES / "spark.ipynb", as_version=4)
    check = """
def fit_and_score(rows):
    values = [fit({"width": width}, rows) for width in (2, 16)]
    model = min(values, key=lambda value: value["val_loss"])["model"]
    return rows[["day"]].assign(prediction=model.predict(rows[features], verbose=0)[:, 0])

oracle = sales.groupBy("store").applyInPandas(fit_and_score, "day long, prediction double")
ours, theirs = (one.orderBy("day").toPandas()["prediction"] for one in (scored, oracle))
np.testing.assert_allclose(ours, theirs, atol=1e-4)
assert len(ours) == 6000 and len(chosen) == 6 and max(chosen.to_pandas()["val_loss"]) < 0.1
assert len(trials) == 16 and {trial.host for trial in trials} == {"node1", "node2"}
assert trials.best("val_accuracy").value["val_accuracy"] > 0.75
assert sorted(host for host, _, _ in ranks) == ["node1", "node2"] and accuracy > 0.8
"""
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    nbclient.execute(notebook, cwd=tmp_path, timeout=400)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    shown = "".join(output.get("text", "") for output in outputs)
    assert "16/16" in shown and "% busy" in shown and "[worker:0] Epoch" in shown


CLIENT = """
import gangline, socket, sys, time
from pyspark.sql import SparkSession
spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
try:
    print(gangline.run(lambda: int(gangline.allreduce(1)), workers=2, on=spark))
except gangline.JobError as error:
    sys.exit(str(error))
rows = spark.range(6).selectExpr("id % 2 as key")
trials = gangline.sweep(lambda p, d: len(d), on=spark, data=rows, group_by="key", preload=[])
scored = gangline.predict(rows, trials, lambda value, d: d["key"] + value)
shares = gangline.run(lambda data: data.count(), data=rows, workers=2, on=spark)
print([trial.value for trial in trials], sum(row.prediction for row in scored.collect()), shares)
try:
    gangline.run(print, workers=5, on=spark, timeouts={"start": "3s"})
except gangline.JobError as error:
    print("timed out" in str(error), gangline.run(gangline.size, workers=4, on=spark))
"""


@pytest.mark.long
def test_spark_connect_works_or_says_why_not(gl):
    server = [
        "spark-submit",
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "spark-internal",
    ]
    env = {**os.environ, "PYSPARK_DRIVER_PYTHON": os.environ["PYSPARK_PYTHON"]}
    with subprocess.Popen(server, env=env, cwd=gl.folder, stderr=subprocess.DEVNULL) as process:
        try:
            with socket.socket() as probe:
                wait_for(lambda: probe.connect_ex(("driver", 15002)) == 0, "the server", 120)
            client = [sys.executable, "-c", CLIENT, "sc://driver:15002"]
            done = subprocess.run(client, capture_output=True, text=True, timeout=200)
            assert done.stdout == "[2, 2]\n[3, 3] 21 [3, 3]\nTrue [4, 4, 4, 4]\n", done.stderr
            job = gl.job("engine: spark\nspark: {remote: 'sc://driver:15002'}\ncommand: hostname")
            assert lines_by_task(gl("run", job).stdout)["worker:0"] in (["node1"], ["node2"])

            # A client on a network of its own, to which the nodes have no route.
            link = (
                f"ip link add laptop type veth peer name to-laptop netns {os.getpid()} && "
                "ip address add 198.18.6.2/24 dev laptop && "
                "ip link set laptop up && ip link set lo up && "
                f"nsenter --net --target={os.getpid()} sh -c "
                "'ip address add 198.18.6.1/24 dev to-laptop && ip link set to-laptop up' && "
                'exec "$@"'
            )
            apart = [
                "unshare",
                "--net",
                "sh",
                "-c",
                link,
                "sh",
                *client[:-1],
                "sc://198.18.6.1:15002",
            ]
            done = subprocess.run(apart, capture_output=True, text=True, timeout=200)
            assert (
                "cannot reach its coordinator" in done.stderr
                and "under Spark Connect" in done.stderr
            )
        finally:
            process.terminate()


LOCAL_DRIVER = """
import gangline, gangline.horovod.torch as hvd, pyspark.sql, torch
spark = pyspark.sql.SparkSession.builder.master("local[*]").getOrCreate()
gangline.run(gangline.barrier, workers=1, on=spark)
hvd.init()
hvd.DistributedOptimizer(torch.optim.SGD([torch.ones(1)]))
"""


@pytest.mark.long
def test_a_local_master_on_a_cluster_is_found(gl):
    env = {**os.environ, "GANGLINE_HOME": str(gl.home)}
    done = subprocess.run(
        [sys.executable, "-c", LOCAL_DRIVER], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "one-host: Spark's master is local[*]" in done.stderr
    assert "not-distributed: this trains on Spark's driver" in done.stderr
    findings = gl.findings()
    assert "spark://driver:7077" in findings["one-host"]["evidence"][0]
    assert "as one rank of one" in findings["not-distributed"]["message"]


@pytest.mark.long
def test_spark_submit_under_mpirun_is_found(gl):
    """Each copy has one executor, so it is on one host too."""
    driver = gl.job(
        "import gangline, pyspark.sql\n"
        "gangline.run(int, workers=2, on=pyspark.sql.SparkSession.builder.getOrCreate())",
        "driver.py",
    )
    command = [*mpirun(2), "spark-submit", "--total-executor-cores=2", "--executor-cores=2", driver]
    env = {**os.environ, "GANGLINE_HOME": str(gl.home)}
    subprocess.run(command, cwd=gl.folder, env=env, capture_output=True, check=True)
    messages = [gl.findings(run["id"])["nested-launcher"]["message"] for run in gl.json("ls")]
    assert len(messages) == 2 and "Spark's driver was started under mpirun" in messages[0]
    assert "of at least 2 hosts" in gl.findings()["one-host"]["evidence"][0]
