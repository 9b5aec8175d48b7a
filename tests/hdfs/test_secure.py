"""Kerberos, tokens and TLS: HADOOP_FLAVOR=secure."""

import sys

import cluster
import pytest
from gangline import data, fs
from tables import edge_list

NO_TICKET = {"KRB5CCNAME": "FILE:/nonexistent"}


@pytest.mark.parametrize("root", ["hdfs://", "swebhdfs://node1:9871", "swebhdfs://"])
def test_a_ticket_reads_and_writes(folder, root):
    path = f"{root}{folder.removeprefix('hdfs://')}/a b%.net"
    with fs.open(path, "w") as file:
        file.write(edge_list(300_000)[0])
    assert sum(len(batch["column_0"]) for batch in data.csv(path)) == 300_000
    assert fs.listdir(folder) == ["a b%.net"]


def test_a_file_that_is_open_reads_whole(folder):
    with cluster.held_open({f"{folder}/open": 1000}):
        assert data.count(folder) == 1000


def test_the_namenodes_trash_interval_wins(gl, put, configure):
    configure(fs_trash_interval=0)
    path = put("kept")
    gl("fs", "rm", path)
    assert not fs.exists(path)
    assert fs.open(path.replace("://", ":///user/tester/.Trash/Current")).read() == "kept"


def test_one_token_serves_a_process(gl, put):
    path = put(edge_list(300_000)[0])

    def tokens_made():
        return (
            (cluster.RUN / "node1.namenode.log")
            .read_text()
            .count("Creating password for identifier")
        )

    before = tokens_made()
    gl("fs", "ls", path)
    assert tokens_made() == before
    assert gl("count", path).stdout == "300000\n"
    assert tokens_made() == before + 1


def test_kerberos_is_found_out_without_site_files(gl, put):
    path = "swebhdfs://node1:9871" + put("one\n").removeprefix("hdfs://")
    assert gl("count", path, env={"HADOOP_CONF_DIR": str(gl.folder)}).stdout == "1\n"


def test_no_ticket_and_no_trust_are_named(gl, folder):
    assert "run kinit" in gl("fs", "ls", folder, env=NO_TICKET, expect=125).stderr
    assert (
        "set GANGLINE_HDFS_CA"
        in gl("fs", "ls", folder, env={"GANGLINE_HDFS_CA": ""}, expect=125).stderr
    )


@pytest.mark.parametrize("form", ["java", "protobuf"])
def test_a_delegation_token_needs_no_ticket(gl, folder, put, form):
    path, tokens = put("one\ntwo\n"), gl.folder / "tokens"
    cluster.hadoop(
        "security.token.DtUtilShell",
        "get",
        "hdfs://node1:8020",
        "-format",
        form,
        "-renewer",
        "tester",
        tokens,
    )
    env = {**NO_TICKET, "HADOOP_TOKEN_FILE_LOCATION": str(tokens)}
    gl("fs", "put", path, f"{folder}/copy", env=env)
    assert gl("count", "-n", 2, folder, env=env).stdout == "4\n"

    cluster.hadoop("hdfs.tools.DelegationTokenFetcher", "--cancel", tokens)
    said = gl("fs", "cat", path, env=env, expect=125).stderr
    assert said == f"gangline: {path}: the delegation token has ended, or is unknown\n"
    assert (
        gl("fs", "cat", path, env={"HADOOP_TOKEN_FILE_LOCATION": str(tokens)}).stdout
        == "one\ntwo\n"
    )


def test_tensorflow_uses_the_ticket(gl, put):
    code = "import sys, tensorflow as tf; print(tf.io.read_file(sys.argv[1]).numpy())"
    assert "b'secret'" in gl("run", "--", sys.executable, "-c", code, put("secret")).stdout
