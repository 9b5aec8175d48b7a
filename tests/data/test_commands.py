"""`gangline count`."""

import gzip
import os
import pty

import pytest
from tables import edge_list, frame


def test_count_prints_the_total(gl, save):
    save("a\r\nb\r\n\r\nc", "in/one.txt")
    save(gzip.compress(b"d\ne\n"), "in/two.gz")
    save(frame(b"x\ny\n") * 3, "records")
    assert gl("count", "in").stdout == "6\n"
    assert gl("count", "in/*.gz", "in/two.gz").stdout == "4\n"
    assert gl.json("count", "records").items() >= {"count": 3, "bytes": 60}.items()
    save('# note\nn,s\n1,"a\nb"\n\n2,c\n', "table.csv")
    assert gl("count", "--format", "CSV", "table.csv").stdout == "2\n"
    save('title\na\tb\n"x\t1,234\ny\t2,345\n', "odd.tsv")
    layout = ["--decimal", ",", "--quote", "none", "--separator", "\\t", "--skip-lines", 1]
    assert gl("count", "--format", "csv", *layout, "odd.tsv").stdout == "2\n"
    assert "records: it is a TFRecord file" in gl("count", "in", "records", expect=125).stderr


def test_count_shares_the_work_among_tasks(gl, save):
    name = "a {rank} $HOME 'b'.net"
    save(edge_list(30_000)[0], name)
    result = gl.json("count", "-n", 3, "--on", "local", name)
    counts = [task["metrics"]["count"] for task in gl.status(result["run"])["tasks"]]
    assert result["count"] == sum(counts) == 30_000
    assert min(counts) > 9000
    assert "no reader" in gl("count", "--on", "kubernetes", name, expect=125).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["count"], "usage: gangline count"),
        (["count", "missing"], "missing: No such file"),
        (["count", "-n", 2, "missing"], "missing: No such file"),
        (["count", "abfss://a@b/c"], "give the mounted path"),
        (["count", "--format", "xml", "."], '"xml" is not one of'),
        (["count", "hdfs:///x"], "names no HDFS as fs.defaultFS; set HADOOP_CONF_DIR"),
    ],
)
def test_a_bad_command(gl, arguments, message):
    done = gl(*arguments, env={"HADOOP_CONF_DIR": str(gl.folder)}, expect=125)
    assert message in done.stderr
    assert done.stdout == ""


def test_a_long_count_shows_a_bar_on_a_terminal(gl, save):
    member = gzip.compress(b"0123456789\n" * 5_000_000, 1)
    path = save(member * 400, "long.gz")
    ours, theirs = pty.openpty()
    process = gl.start("count", path, stderr=theirs)
    os.close(theirs)
    shown = b""
    while b" left" not in shown:
        shown += os.read(ours, 1000)
    process.terminate()
    os.close(ours)
    assert shown.startswith(b"\r[")
    assert b"% of " in shown
