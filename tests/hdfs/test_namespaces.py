"""Routers, mount tables and observers: which server is asked, and for which path."""

import signal
import subprocess

import cluster
import pytest
from gangline import StorageError, data, fs
from support import wait_for

PLAIN = "org.apache.hadoop.hdfs.DistributedFileSystem"
VIEW = "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"


def lists(path):
    try:
        return fs.listdir(path)
    except OSError:
        return None


@pytest.fixture
def router(folder):
    """On the active NameNode's host. It mounts FOLDER/real as FOLDER/seen, which exists too."""
    node, inner = cluster.active(), folder.removeprefix("hdfs://")
    subprocess.run([cluster.SCRIPT, "start", node, "router"], check=True)
    try:
        wait_for(lambda: lists(f"webhdfs://{node}:50071{inner}") is not None, "the Router", 180)
        cluster.hadoop(
            "hdfs.tools.federation.RouterAdmin",
            *("-add", f"{inner}/seen", "lake", f"{inner}/real"),
            env={"HADOOP_CONF_DIR": str(cluster.RUN / "router"), "HADOOP_JARS": "router"},
        )
        yield node
    finally:
        cluster.send(node, "router", signal.SIGKILL)


def test_paths_go_through_a_routers_mount_table(gl, folder, put, router, configure):
    inner = folder.removeprefix("hdfs://")
    put("real\n", "real/file")
    put("decoy\n", "seen/file")
    seen = f"hdfs://{router}:8888{inner}/seen"
    wait_for(lambda: fs.stat(f"{seen}/file").size == 5, "the mount point", 60)
    assert fs.open(f"{seen}/file").read() == "real\n"
    assert cluster.hadoop("fs.FsShell", "-cat", f"{seen}/file") == b"real\n"

    with fs.open(f"{seen}/sub/new", "a") as file:
        print("one", file=file, flush=True)
        print("two", file=file)
    assert fs.open(f"{folder}/real/sub/new").read() == "one\ntwo\n"
    with pytest.raises(ValueError, match="different clusters"):
        fs.rename(f"{seen}/file", f"hdfs://{router}:8020{inner}/elsewhere")

    with cluster.refusing(router, cluster.WEB_PORT):
        for i in range(6):
            path = f"webhdfs://{router}:50071{inner}/spread/{i}"
            with fs.open(path, "w") as file:
                file.write("text")
            assert fs.open(path).read() == "text"

    service = {"dfs.ha.namenodes.fed": "r", "dfs.namenode.rpc-address.fed.r": f"{router}:8888"}
    generic = {"dfs.namenode.http-address": f"{router}:9870"}
    for changes in (
        {"fs.defaultFS": "hdfs://fed", **service, **generic},
        {"fs.defaultFS": f"hdfs://{router}:8888", **generic},
        # To this client the Router's port is not a Router's usual one.
        {"fs.defaultFS": f"hdfs://{router}:8888", "dfs.federation.router.rpc-address": "a:1"},
    ):
        configure(**changes)
        assert data.count(f"{folder}/seen") == 3

    configure(**{"dfs.federation.router.http-address": "0.0.0.0:1"})
    with pytest.raises(StorageError, match=r"9870: it serves \S+:8020, not \S+:8888.*webhdfs://"):
        fs.remove(f"{seen}/file")

    assert "to the trash" in gl("fs", "rm", "-r", f"web{seen}/sub".replace("8888", "50071")).stderr
    assert fs.listdir(f"hdfs://lake/user/root/.Trash/Current{inner}/seen/sub") == ["new"]
    configure()
    gl("fs", "rm", "--skip-trash", f"{seen}/file")
    assert (fs.listdir(f"{folder}/real"), fs.listdir(f"{folder}/seen")) == ([], ["file"])


def test_paths_go_through_the_clients_mount_table(gl, folder, put, configure):
    real = folder.replace("://", "://lake")
    put("real\n", "real/file")
    put("decoy\n", "seen/file")
    put("other\n", "other")
    table = "fs.viewfs.mounttable.lake"
    links = {
        "fs.hdfs.impl": VIEW,
        "fs.viewfs.overload.scheme.target.hdfs.impl": PLAIN,
        f"{table}.link.{folder.removeprefix('hdfs://')}/seen": f"{real}/real",
        f"{table}.link./local/tmp": f"file://{gl.folder}",
    }
    configure(**links)
    assert fs.listdir("hdfs:///") == ["local", "tests"]
    assert not fs.exists(f"{folder}/other")
    with pytest.raises(StorageError, match=r"leads from there to file:\S+, which is not on HDFS"):
        fs.listdir("hdfs:///local/tmp")

    configure(**links, **{f"{table}.linkFallback": "hdfs://lake/"})
    put("new\n", "seen/new")
    assert fs.listdir(folder) == ["other", "real", "seen"]
    theirs = cluster.hadoop("fs.FsShell", "-cat", f"{folder}/seen/*", f"{folder}/other").decode()
    assert gl("fs", "cat", f"{folder}/seen", f"{folder}/other").stdout == theirs
    assert theirs == "real\nnew\nother\n"
    for path in (folder, f"{folder}/seen"):
        assert "mount point" in gl("fs", "rm", "-r", path, expect=125).stderr
    gl("fs", "rm", f"{folder}/seen/file")
    assert (fs.listdir(f"web{real}/real"), fs.listdir(f"web{real}/seen")) == (["new"], ["file"])

    configure(**links, **{f"{table}.linkRegex.^/(\\w+)": "hdfs://lake/$1"})
    with pytest.raises(StorageError, match=r"cannot follow .*linkRegex.*write webhdfs://"):
        fs.listdir(folder)


def test_an_observer_is_not_read(folder, put, configure, monkeypatch):
    """It learns of a change only when the active NameNode rolls its log, every two minutes."""
    active = cluster.active()
    observer = cluster.other(active)
    cluster.hadoop("hdfs.tools.DFSHAAdmin", "-transitionToObserver", observer)
    try:
        put("text", "new")
        configure(dfs_ha_namenodes_lake=f"{observer},{active}")
        assert fs.listdir(folder) == ["new"]
        monkeypatch.setenv("GANGLINE_HDFS_TIMEOUT", "1s")
        with pytest.raises(StorageError, match="or an observer"):
            fs.listdir(f"webhdfs://{observer}:9870/")
    finally:
        cluster.hadoop("hdfs.tools.DFSHAAdmin", "-transitionToStandby", observer)


def test_datanodes_whose_names_do_not_resolve(gl, folder):
    """The client's /etc/hosts has no names, and it knows the NameNode by its address."""
    [address] = [number for number, node in cluster.NODES.items() if node == cluster.active()]
    path = folder.replace("hdfs://", f"webhdfs://{address}:9870") + "/file"
    script = """mount --bind /dev/null /etc/hosts && ! getent hosts node1 &&
        echo text | gangline fs put - "$0" && gangline fs cat "$0" """
    command = ["unshare", "--mount", "sh", "-c", script, path]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "text\n"
