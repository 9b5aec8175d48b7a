"""Reading from real HDFS, whose daemons share our CPUs, beside Hadoop's own Java client."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gangline
from harness import GANGLINE, HERE, output_of, print_table, race, run_on_cluster
from reading import edge_list

PATH = "hdfs:///bench/graph.net"
PARSE = f"""
import gangline
print(sum(len(batch["column_0"]) for batch in gangline.data.csv("{PATH}", shuffle=SHUFFLE)))
"""


def store(size: float, folder: str) -> int:
    """With the usual block size, and one copy of each block."""
    usual = Path(os.environ["HADOOP_CONF_DIR"])
    Path(folder, "core-site.xml").write_text((usual / "core-site.xml").read_text())
    site = (usual / "hdfs-site.xml").read_text().replace(">1m<", ">128m<")
    Path(folder, "hdfs-site.xml").write_text(
        site.replace("replication</name><value>2", "replication</name><value>1")
    )
    os.environ["HADOOP_CONF_DIR"] = folder
    with gangline.fs.open(PATH, "wb") as file:
        file.writelines(edge_list(size))
    return int(gangline.fs.stat(PATH).size)


def compare(size: int) -> None:
    command = ["hadoop", str(HERE / "ReadHdfs.java"), PATH]
    java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def by_java(threads: int) -> int:
        assert java.stdin and java.stdout
        print(threads, file=java.stdin, flush=True)
        return int(java.stdout.readline())

    def by_count(path: str) -> int:
        return int(json.loads(output_of(GANGLINE, "count", "--json", path))["bytes"])

    def by_open() -> int:
        buffer = bytearray(1 << 20)
        with gangline.fs.open(PATH, "rb") as file:
            return sum(iter(lambda: file.readinto(buffer), 0))  # type: ignore[attr-defined]

    contenders: dict[str, Callable[[], object]] = {
        "gangline count": lambda: by_count(PATH),
        "Hadoop's client, 4 threads": lambda: by_java(4),
        "gangline.fs.open, one stream": by_open,
        "Hadoop's client, one stream": lambda: by_java(1),
        "gangline count, by WebHDFS alone": lambda: by_count("web" + PATH),
    }
    race(contenders, 2)
    rows = [[name, f"{size / seconds / 1e6:,.0f}"] for name, seconds in race(contenders, 7).items()]
    java.communicate()
    print_table("Read 2 GB from HDFS, with checksums verified", [["", "MB a second"], *rows])


def go_through(size: int) -> None:
    rows = [["", "Lines", "Seconds", "MB a second", "Peak memory"]]
    for name, command in {
        "gangline count": [GANGLINE, "count", PATH],
        "gangline.data.csv": [sys.executable, "-c", PARSE.replace("SHUFFLE", "False")],
        "The same, shuffled": [sys.executable, "-c", PARSE.replace("SHUFFLE", "True")],
    }.items():
        started = time.perf_counter()
        # A child of ours would start with our own peak.
        lines, peak = output_of("sh", "-c", '/usr/bin/time -f %M "$@" 2>&1', "sh", *command).split()
        seconds = time.perf_counter() - started
        rows.append(
            [
                name,
                f"{int(lines):,}",
                f"{seconds:.0f}",
                f"{size / seconds / 1e6:,.0f}",
                f"{int(peak) >> 10} MiB",
            ]
        )
    print_table(f"An edge list of {size / 1e9:.1f} GB on HDFS", rows)


def main(*arguments: str) -> None:
    os.environ["HADOOP_OPTS"] = ""  # the tests hold the JVM's compiler back, to start sooner
    run_on_cluster("hadoop", __file__, *arguments)


def huge() -> None:
    main("huge")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as settings:
        if sys.argv[1:]:
            go_through(store(26e9, settings))
        else:
            compare(store(2e9, settings))
        gangline.fs.remove(PATH)
