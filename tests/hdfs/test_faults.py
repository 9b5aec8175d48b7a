"""DataNodes and NameNodes that fail."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import cluster
import pytest
from gangline import DataError, StorageError, data, fs

LINES = 4_000_000
TEXT = b"".join(b"%09d\n" % i for i in range(LINES))  # more than a socket's buffers hold


def test_a_datanode_is_lost_in_mid_read(put, configure):
    configure(dfs_blocksize="64m")
    path = put(TEXT)
    with contextlib.ExitStack() as stack:
        # So that both streams come from the DataNode that is to be lost.
        streams = []
        for scheme, port in (("hdfs", cluster.DIRECT_PORT), ("webhdfs", cluster.WEB_PORT)):
            for _ in range(40):
                file = stack.enter_context(fs.open(scheme + path.removeprefix("hdfs"), "rb"))
                start = file.read(9_000_000)
                if cluster.peers(port) == {"node2"}:
                    break
                file.close()
            assert cluster.peers(port) == {"node2"}
            streams.append((start, file))
        batches = iter(data.lines(path, buffer_size=1 << 20))
        first = next(batches)

        with cluster.killed("node2", "datanode"):
            for start, file in streams:
                assert start + file.read() == TEXT
            assert len(first) + sum(map(len, batches)) == LINES
            configure()  # the NameNode still sends a new client to both
            for i in range(6):
                assert fs.open(put(f"text {i}", f"new-{i}")).read() == f"text {i}"


def test_a_read_waits_for_the_only_copy_to_come_back(folder, put, configure, monkeypatch):
    configure(dfs_replication=1)
    content = folder.encode() * 1000
    path = put(content)
    [copy] = cluster.copies_of(content)
    node = copy.relative_to(cluster.RUN).parts[0].removesuffix(".data")
    with ThreadPoolExecutor() as pool:
        with cluster.killed(node, "datanode"):
            monkeypatch.setenv("GANGLINE_HDFS_TIMEOUT", "3m")
            files = [fs.open(scheme + path, "rb") for scheme in ("", "web")]
            reads = [pool.submit(file.read) for file in files]
            monkeypatch.setenv("GANGLINE_HDFS_TIMEOUT", "2s")
            with pytest.raises(StorageError, match=f"waited 2s for a DataNode .*{node}:9866"):
                data.count(path)
        assert [read.result() for read in reads] == [content] * 2


def test_a_datanode_hangs(put, configure, monkeypatch):
    path = put(TEXT[:6_000_000])
    monkeypatch.setenv("GANGLINE_HDFS_TIMEOUT", "3s")
    configure()
    with cluster.frozen("node1", "datanode"):
        assert data.count(path) == 600_000


def test_a_wrong_checksum_is_never_given(put, configure):
    content = random.Random(2).randbytes(700_000)
    path = put(content)
    copies = cluster.copies_of(content)
    assert len(copies) == 2
    damaged = content[:300_000] + b"?" + content[300_001:]
    for copy in copies:
        copy.write_bytes(damaged)
        assert fs.open(path, "rb").read() == content
        copy.write_bytes(content)
    for copy in copies:
        copy.write_bytes(damaged)
    with pytest.raises(
        DataError, match=r"file at byte \d+: .*node.:9866: .*wrong checksum at byte 299520"
    ):
        fs.open(path, "rb").read()


def test_a_namenode_fails_over(folder, put, configure, monkeypatch):
    path = put(TEXT[:3_000_000])
    lost = cluster.active()
    with cluster.killed(lost, "namenode"), ThreadPoolExecutor() as pool:
        with monkeypatch.context() as patch:
            patch.setenv("GANGLINE_HDFS_TIMEOUT", "2s")
            with pytest.raises(
                StorageError, match=r"waited 2s for an active NameNode: .*it is on standby"
            ):
                fs.stat(path)
        waiting = [pool.submit(data.count, path), pool.submit(put, "new", "written")]
        cluster.hadoop(
            "hdfs.tools.DFSHAAdmin", "-transitionToActive", "--forceactive", cluster.other(lost)
        )
        assert [one.result() for one in waiting] == [300_000, f"{folder}/written"]
    configure()
    assert fs.listdir(f"hdfs://{lost}:8020{folder.removeprefix('hdfs://')}") == ["file", "written"]
