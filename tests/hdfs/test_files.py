"""Names, listings, reads and writes."""

import gzip
import json
import os
import random
import subprocess
import sys
import urllib.request

import cluster
import deltalake
import numpy as np
import pyarrow as pa
import pytest
from arrow_tables import rows_of
from gangline import StorageError, data, fs
from hosts import Engine
from support import EXECUTABLE, lines_by_task, python, wait_for
from tables import edge_list, frame

NOISE = random.Random(0).randbytes(3_500_000)  # four blocks
NAMES = [
    "a b.txt",
    "100%.txt",
    "a%20b.txt",
    "a+b&c=d;e?f#g.txt",
    "naïve 数据.txt",
    "it's [1] {x,y}*.txt",
]


@pytest.mark.parametrize(
    "root",
    [
        "hdfs://",
        "hdfs:",
        "hdfs://default",
        "HDFS://lake",
        "hdfs://lake:8020",
        "hdfs://node1:8020",
        "hdfs://node2",
        "webhdfs://lake",
        "webhdfs://",
        "webhdfs://{active}:9870",
    ],
)
def test_every_way_to_name_the_cluster(put, root):
    path = root.format(active=cluster.active()) + put("one\ntwo\n").removeprefix("hdfs://")
    assert data.count(path) == 2


def test_a_host_and_port_need_no_site_files(put, tmp_path, monkeypatch):
    path = put("one\n").removeprefix("hdfs://")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert data.count(f"hdfs://{cluster.active()}:8020{path}") == 1


def test_odd_names_and_paged_listings_agree_with_hadoop(gl, folder):
    """The NameNode lists three names at a time."""
    (gl.folder / "ours").mkdir()
    for name in NAMES:
        (gl.folder / "ours" / name).write_text(name)
    (gl.folder / "ours/noise").write_bytes(NOISE)
    (gl.folder / "ours/empty").touch()
    gl("fs", "put", "ours", folder)
    expected = {path.name: path.read_bytes() for path in (gl.folder / "ours").iterdir()}
    assert fs.listdir(f"{folder}/ours") == sorted(expected)

    cluster.hadoop("fs.FsShell", "-cp", f"{folder}/ours", f"{folder}/theirs")
    gl("fs", "get", f"{folder}/theirs")
    assert {path.name: path.read_bytes() for path in (gl.folder / "theirs").iterdir()} == expected
    assert gl("fs", "cat", f"{folder}/*/a[ %]*").stdout == "a b.txta%20b.txt" * 2
    gl("fs", "rm", f"{folder}/ours/a%20b.txt")
    assert set(expected) - set(fs.listdir(f"{folder}/ours")) == {"a%20b.txt"}
    gl("fs", "rm", "-r", f"{folder}/ours")
    assert fs.listdir(folder) == ["theirs"]


@pytest.mark.parametrize(
    ("scheme", "port"), [("hdfs", cluster.DIRECT_PORT), ("webhdfs", cluster.WEB_PORT)]
)
def test_reads_at_any_offset(put, configure, scheme, port):
    configure()
    path = scheme + put(NOISE).removeprefix("hdfs")
    draw = random.Random(1).randrange
    with fs.open(path, "rb") as file:
        for offset in (
            0,
            511,
            512,
            2**20 - 1,
            2**20,
            len(NOISE) - 1,
            len(NOISE) + 1,
            *(draw(len(NOISE)) for _ in range(20)),
        ):
            size = draw(1, 1 << draw(1, 22))
            file.raw.seek(offset)
            assert file.raw.read(size) == NOISE[offset : offset + size]
        if scheme == "hdfs":
            assert cluster.peers(port)
        else:
            assert not cluster.peers(cluster.DIRECT_PORT)


def test_other_checksums_of_hadoops(folder):
    options = ["-Ddfs.checksum.type=CRC32", "-Ddfs.bytes-per-checksum=4096"]
    cluster.hadoop("fs.FsShell", *options, "-put", "-", f"{folder}/file", input=NOISE)
    with fs.open(f"{folder}/file", "rb") as file:
        assert file.read() == NOISE
        assert cluster.peers(cluster.DIRECT_PORT)


def test_the_readers_shard_a_file_of_many_blocks(put):
    text, targets = edge_list(400_000)
    paths = [put(text), put(gzip.compress(text.encode(), 1), "packed")]
    for path in paths:
        parts = [batch for i in range(3) for batch in data.csv(path, shard=(i, 3))]
        order = np.argsort(np.concatenate([batch["column_0"] for batch in parts]))
        assert np.array_equal(
            np.concatenate([batch["column_1"] for batch in parts])[order], targets
        )
    assert data.count(paths) == 800_000
    assert data.count(put(frame(frame(b"x") * 300) * 500, "records")) == 500


def test_a_write_appears_whole_or_not_at_all(folder, put):
    path = put("old")
    with pytest.raises(KeyError), fs.open(path, "wb") as file:
        file.write(NOISE)
        raise KeyError
    with fs.open(path, "wb") as file:
        file.write(NOISE)
        file.flush()
        assert fs.open(path).read() == "old"
    with fs.open(path, "ab") as file:
        file.write(b"more")
    assert fs.open(path, "rb").read() == NOISE + b"more"

    code = "import sys, gangline; f = gangline.fs.open(sys.argv[1], 'wb')\n"
    code += "f.write(bytes(5 << 20)); input()"
    writer = subprocess.Popen(
        [sys.executable, "-c", code, f"{folder}/killed"], stdin=subprocess.PIPE
    )
    wait_for(lambda: [p for p in fs.glob(f"{folder}/.*") if fs.stat(p).size], "the draft")
    writer.kill()
    writer.communicate()
    assert fs.glob(f"{folder}/*") == [path]


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_an_open_file_survives_a_fork_and_notices_a_replacement(put, scheme):
    path = scheme + put(NOISE).removeprefix("hdfs")
    with fs.open(path, "rb") as file, fs.open(path, "rb") as unread:
        start = file.raw.read(100_000) + file.raw.read(100_000)
        if (child := os.fork()) == 0:
            os._exit(start + file.read() != NOISE)
        assert os.waitpid(child, 0)[1] == 0
        assert start + file.read() == NOISE
        put(NOISE[::-1])
        with pytest.raises(StorageError, match="has changed since it was opened"):
            unread.read()


@pytest.mark.parametrize("umask", ["027", "u=rwx,g=rx,o="])
def test_new_files_obey_the_umask(folder, put, configure, umask):
    configure(**{"fs.permissions.umask-mode": umask})
    fs.makedirs(f"{folder}/folder")
    put("text")
    url = f"http://{cluster.active()}:9870/webhdfs/v1{folder.removeprefix('hdfs://')}?op=LISTSTATUS"
    with urllib.request.urlopen(url, timeout=30) as answer:
        listed = json.load(answer)["FileStatuses"]["FileStatus"]
    assert [one["permission"] for one in listed] == ["640", "750"]


def test_failures_are_pythons_own(folder, put, monkeypatch):
    path = put("text")
    for kind, action in [
        (FileNotFoundError, lambda: fs.open(f"{folder}/missing")),
        (FileNotFoundError, lambda: fs.remove(f"{folder}/missing")),
        (FileNotFoundError, lambda: fs.rename(f"{folder}/missing", f"{folder}/other")),
        (FileExistsError, lambda: fs.open(path, "x")),
        (FileExistsError, lambda: fs.makedirs(path)),
        (IsADirectoryError, lambda: fs.open(folder)),
        (NotADirectoryError, lambda: fs.listdir(path)),
        (NotADirectoryError, lambda: fs.makedirs(f"{path}/below")),
    ]:
        with pytest.raises(kind, match=folder):
            action()
    with pytest.raises(OSError, match="not empty"):
        fs.remove(folder)

    with pytest.raises(FileExistsError), fs.open(f"{folder}/new", "x") as file:
        file.write("second")
        put("first", "new")
    assert fs.listdir(folder) == ["file", "new"]

    monkeypatch.setenv("HADOOP_USER_NAME", "stranger")
    with pytest.raises(PermissionError, match="user=stranger, access=WRITE"):
        put("text", "theirs")
    with pytest.raises(StorageError, match=r"no NameNode answers on its HTTP port: node1:9: "):
        fs.stat("webhdfs://node1:9/")


def test_each_rank_reads_the_blocks_of_its_own_host(gl, folder):
    """Blocks of one copy stay on the host that wrote them. Each line says which that was."""
    variables = cluster.settings(gl.folder / "conf", dfs_replication=1)
    for number, node in enumerate(["node2", "node1", "node1", "node2"]):
        command = [*cluster.enter(node), "env", f"HADOOP_CONF_DIR={variables['HADOOP_CONF_DIR']}"]
        text = f"{node}\n" * 300_000
        subprocess.run(
            [*command, EXECUTABLE, "fs", "put", "-", f"{folder}/{number}"],
            input=text.encode(),
            check=True,
        )

    code = f"""if True:
        import collections, json, socket, gangline
        lines = (line for batch in gangline.data.lines("{folder}") for line in batch)
        print(json.dumps([socket.gethostname(), collections.Counter(lines)]))"""
    engine = Engine(cluster, ["node1", "node2", "node1", "node2"], EXECUTABLE, env=os.environ)
    engine.start()
    with engine.far_end:
        done = gl("run", engine.flag, "-n", 4, *python(code), pass_fds=[engine.far_end.fileno()])
    results = [json.loads(lines[-1]) for lines in lines_by_task(done.stdout).values()]
    assert (
        sorted((host, *counts) for host, counts in results)
        == [("node1",) * 2] * 2 + [("node2",) * 2] * 2
    )
    assert sum(counts[host] for host, counts in results) == 1_200_000
    assert gl("count", "-n", 3, folder).stdout == "1200000\n"


def test_pandas_and_pyarrow_need_no_jvm_in_a_job(gl, folder):
    code = f"""if True:
        import pandas as pd, pyarrow.dataset, pyarrow.parquet as pq
        frame = pd.DataFrame({{"id": range(6), "k": ["a", "b c"] * 3}})
        frame.to_csv("{folder}/t.csv", index=False)
        assert pd.read_csv("{folder}/t.csv").equals(frame)
        frame.to_parquet("{folder}/one.parquet")
        assert pd.read_parquet("{folder}/one.parquet").equals(frame)
        frame.to_parquet("{folder}/t", partition_cols=["k"])
        assert sorted(pd.read_parquet("{folder}/t")["id"]) == list(range(6))
        assert len(pq.read_table("{folder}/t")) == 6
        assert pyarrow.dataset.dataset("{folder}/t").count_rows() == 6
        assert "libjvm" not in open("/proc/self/maps").read()"""
    gl("run", *python(code), env={"HADOOP_HOME": "", "JAVA_HOME": "/nowhere"})
    shards = [data.parquet(f"{folder}/t", shard=(i, 2)) for i in range(2)]
    assert [(row["id"], row["k"]) for shard in shards for row in rows_of(shard)] == [
        (i, ["a", "b c"][i % 2]) for i in (0, 2, 4, 1, 3, 5)
    ]
    assert gl("count", f"{folder}/t").stdout == "6\n"
    for path in ("one.parquet", "*.parquet"):
        assert len(rows_of(data.parquet(f"{folder}/{path}"))) == 6


def test_outside_a_job_one_call_gives_fsspec_our_client(folder, put):
    table = put("a\n1\n")
    code = f"""if True:
        import fsspec, pandas as pd
        from gangline import fs
        fs.register_with_fsspec()
        assert list(pd.read_csv("{table}")["a"]) == [1]
        system, path = fsspec.url_to_fs("{folder}")
        system.cp(path + "/file", path + "/copy")
        assert system.cat_file(path + "/copy", 2, 3) == b"1"
        system.rm(path, recursive=True)"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not fs.exists(folder)


def test_a_delta_table_and_a_home_may_be_on_hdfs(gl, folder):
    deltalake.write_deltalake(gl.folder / "t", pa.table({"id": range(5)}))
    deltalake.DeltaTable(gl.folder / "t").delete("id = 2")
    gl("fs", "put", "t", f"{folder}/t")
    assert [row["id"] for row in rows_of(data.parquet(f"{folder}/t"))] == [0, 1, 3, 4]
    homes = [{"GANGLINE_HOME": folder, "XDG_STATE_HOME": str(gl.folder / one)} for one in "ab"]
    gl("run", "--", "echo", "hello", env=homes[0])
    assert "hello" in gl("logs", "last", env=homes[1]).stdout
