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


def test_count_takes_a_tables_header_and_comments_as_given(gl, save):
    save("n,s\n1,a\n;2,b\n3,c\n")
    table = ["count", "--format", "csv", "table.csv"]
    assert gl(*table, "--header", "yes", "--comment", "none").stdout == "3\n"
    assert gl(*table, "--header", "no", "--comment", "none").stdout == "4\n"
    assert gl(*table, "--header", "yes", "--comment", ";").stdout == "2\n"


@pytest.mark.parametrize("threads", [1, 3])
def test_a_scan_counts_rows_that_hold_what_looks_like_rows(gl, save, threads):
    save("n,s\n" + ('1,"' + "2,b\n" * 100_000 + '"\n') * 9)
    flags = ["--format", "csv", "--header", "yes", "--split", "scan", "--threads", threads]
    assert gl("count", *flags, "table.csv").stdout == "9\n"


def test_count_refuses_a_record_over_the_limit(gl, save):
    save(frame(b"x" * 2_000_000), "records")
    assert gl("count", "--record-limit", "2m", "records").stdout == "1\n"
    assert "--record-limit" in gl("count", "--record-limit", "1m", "records", expect=125).stderr


def test_count_shares_the_work_among_tasks(gl, save):
    name = "a {rank} $HOME 'b'.net"
    save(edge_list(30_000)[0], name)
    result = gl.json("count", "-n", 3, "--on", "local", "--cpus", 0.25, "--restarts", 2, name)
    [start] = gl.events("run")
    assert (start["job"]["restarts"], start["job"]["roles"]["worker"]["cpus"]) == (2, 0.25)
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
        (["count", "dbfs:/c"], "give the mounted path"),
        (["count", "--format", "xml", "."], '"xml" is not one of'),
        (["count", "--header", "yes", "."], "go with --format csv"),
        (["count", "--format", "csv", "--comment", "//", "."], '"//" is not one character'),
        (["count", "--threads", "many", "."], '--threads: "many" is not a whole number'),
        (["count", "--record-limit", "big", "."], '"big" is not a size'),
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
