"""Reaching into the cluster of tests/clusters/hadoop.sh."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

from support import wait_for

SCRIPT = Path(__file__).parents[1] / "clusters/hadoop.sh"
RUN = Path(os.environ.get("HADOOP_CLUSTER_STATE", "missing"), "run")
IS_SECURE = RUN.parent.name == "hadoop-secure"
NODES = {"198.18.6.2": "node1", "198.18.6.3": "node2"}
DIRECT_PORT, WEB_PORT = 9866, 9864


def hadoop(program, *arguments, env=None, **options):
    """Run one of Hadoop's own programs."""
    command = ["hadoop", f"org.apache.hadoop.{program}", *map(str, arguments)]
    done = subprocess.run(
        command,
        capture_output=True,
        env={**os.environ, "LC_ALL": "C.UTF-8", **(env or {})},
        **options,
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@contextlib.contextmanager
def held_open(counts):
    """Have Hadoop's client write and flush so many lines to each path, and keep it open."""
    pairs = [str(word) for pair in counts.items() for word in pair]
    command = ["hadoop", Path(__file__).with_name("OpenFiles.java"), *pairs]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"flushed\n"
        yield


def enter(host):
    return [str(SCRIPT), "on", host]


def peers(port):
    """The nodes that this process has a connection to, on a port."""
    own = {fd.readlink().name for fd in Path("/proc/self/fd").iterdir() if fd.is_symlink()}
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    ends = [row[2].split(":") for row in rows if f"socket:[{row[9]}]" in own]
    return {
        NODES[".".join(map(str, bytes.fromhex(host)[::-1]))]
        for host, at in ends
        if int(at, 16) == port
    }


def namenode_fact(node, bean, name):
    with contextlib.suppress(OSError, IndexError):
        url = f"http://{node}:9870/jmx?qry=Hadoop:service=NameNode,name={bean}"
        with urllib.request.urlopen(url, timeout=10) as answer:
            return json.load(answer)["beans"][0][name]


def webhdfs(method, path, op, **parameters):
    """Call the active NameNode as its superuser."""
    query = urllib.parse.urlencode({"op": op, "user.name": "root", **parameters})
    inner = urllib.parse.quote(path.removeprefix("hdfs://"))
    url = f"http://{active()}:9870/webhdfs/v1{inner}?{query}"
    with urllib.request.urlopen(urllib.request.Request(url, method=method), timeout=60) as answer:
        return json.loads(answer.read() or "{}")


def erasure_code(folder):
    """With two DataNodes, each stripe's two cells of data are stored, and its parity is not."""
    webhdfs("PUT", "/", "ENABLEECPOLICY", ecpolicy="XOR-2-1-1024k")
    webhdfs("PUT", folder, "SETECPOLICY", ecpolicy="XOR-2-1-1024k")


def active():
    [node] = [n for n in NODES.values() if namenode_fact(n, "NameNodeStatus", "State") == "active"]
    return node


def other(node):
    return next(name for name in NODES.values() if name != node)


def send(node, daemon, number):
    os.kill(int((RUN / f"{node}.{daemon}.pid").read_text()), number)


@contextlib.contextmanager
def killed(node, daemon):
    send(node, daemon, signal.SIGKILL)
    try:
        yield
    finally:
        subprocess.run([SCRIPT, "start", node, daemon], check=True)
        log = RUN / f"{node}.{daemon}.log"
        sign = "processReport" if daemon == "namenode" else "Successfully sent block report"
        wait_for(lambda: log.read_text().count(sign) >= 2, f"the {daemon} to be back", 180)


@contextlib.contextmanager
def frozen(node, daemon):
    send(node, daemon, signal.SIGSTOP)
    try:
        yield
    finally:
        send(node, daemon, signal.SIGCONT)


@contextlib.contextmanager
def refusing(node, port):
    """This host cannot connect to that port of the node."""
    [address] = [number for number, name in NODES.items() if name == node]
    rule = ["to", address, "ipproto", "tcp", "dport", str(port), "prohibit"]
    subprocess.run(["ip", "rule", "add", *rule], check=True)
    try:
        yield
    finally:
        subprocess.run(["ip", "rule", "delete", *rule], check=True)


def settings(folder, **changes):
    """A copy of the site files with some of hdfs-site.xml changed, as variables to set."""
    shutil.copytree(RUN / "conf", folder)
    added = "".join(
        f"<property><name>{key.replace('_', '.')}</name><value>{value}</value></property>"
        for key, value in changes.items()
    )
    site = folder / "hdfs-site.xml"
    site.write_text(site.read_text().replace("</configuration>", added + "</configuration>"))
    return {"HADOOP_CONF_DIR": str(folder)}


def copies_of(content):
    """The files in which the DataNodes keep a block."""
    blocks = (path for path in RUN.glob("node*.data/dfs/data/**/blk_*") if path.suffix != ".meta")
    return sorted(
        p for p in blocks if p.stat().st_size == len(content) and p.read_bytes() == content
    )
