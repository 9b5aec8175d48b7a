"""Files that are still open, or erasure-coded."""

import random

import cluster
import pytest
from gangline import StorageError, data, fs


def lines(count):
    return b"".join(b"%d\n" % (100_000_000 + i) for i in range(count))


def test_a_file_that_is_open_and_flushed_reads_whole(gl, folder, put):
    """The NameNode has counted nothing of "short", one block of "long", and the old "appended"."""
    put(b"old\n", "appended")
    for i in range(40):  # enough for threads to share the asking
        put(b"closed\n", f"closed/{i}")
    counts = {"appended": 1000, "empty": 0, "long": 120_000, "short": 1001}
    expected = {name: lines(count) for name, count in counts.items()}
    expected["appended"] = b"old\n" + expected["appended"]
    paths = [f"{folder}/{name}" for name in counts]
    whole = b"".join(expected.values())

    with cluster.held_open(dict(zip(paths, counts.values()))):
        assert cluster.hadoop("fs.FsShell", "-cat", *paths) == whole
        for name in ("appended", "long", "short"):
            status = cluster.webhdfs("GET", f"{folder}/{name}", "GETFILESTATUS")["FileStatus"]
            assert status["length"] < len(expected[name])
        for root in (folder, "web" + folder):
            for name, content in expected.items():
                assert fs.stat(f"{root}/{name}").size == len(content)
                with fs.open(f"{root}/{name}", "rb") as file:
                    file.seek(max(len(content) - 15, 0))
                    assert file.read() == content[-15:]
                    file.seek(0)
                    assert file.read() == content
            assert gl("fs", "cat", f"{root}/{{appended,empty,long,short}}").stdout == whole.decode()
            assert data.count(root) == whole.count(b"\n") + 40
            parts = [data.lines(f"{root}/long", shard=(i, 3)) for i in range(3)]
            assert sum(len(batch) for part in parts for batch in part) == 120_000
        assert gl("count", "-n", 2, *paths).stdout == "122002\n"


def is_erasure_coded(path):
    return cluster.webhdfs("GET", path, "GETFILESTATUS")["FileStatus"].get("ecBit", False)


def test_files_grow_in_an_erasure_coded_folder(folder, put):
    cluster.erasure_code(folder)
    noise = random.Random(3).randbytes(2_500_000)
    large, log = put(noise, "large"), f"{folder}/log"
    for path in (large, log):
        with fs.open(path, "ab") as file:
            for piece in (b"one\n", b"", noise[:1_200_000], b"two\n"):
                file.write(piece)
                file.flush()
    added = b"one\n" + noise[:1_200_000] + b"two\n"
    assert (is_erasure_coded(large), is_erasure_coded(log)) == (True, False)
    assert cluster.hadoop("fs.FsShell", "-cat", large, log) == noise + added + added
    assert fs.open(large, "rb").read() == noise + added
    assert fs.listdir(folder) == ["large", "log"]

    odd = put("old", "a=1,b=2/file")
    with pytest.raises(StorageError, match=r"erasure-coded.*comma"), fs.open(odd, "a") as file:
        file.write("new")
    assert (fs.open(odd).read(), fs.listdir(f"{folder}/a=1,b=2")) == ("old", ["file"])
