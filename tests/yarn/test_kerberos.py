"""A run on the Kerberized cluster, whose nodes have no ticket of the user's."""

from gangline import fs
from support import lines_by_task, python
from yarn import ON_YARN

CODE = """
import os, sys, gangline
tokens = open(os.environ["HADOOP_TOKEN_FILE_LOCATION"], "rb").read()
print(gangline.fs.open(sys.argv[1]).read(), "KRB5CCNAME" in os.environ, b"AM_RM_TOKEN" in tokens)
"""


def test_the_tasks_read_hdfs_by_a_delegation_token(gl, folder):
    with fs.open(f"{folder}/file", "w") as file:
        file.write("guarded")
    done = gl(*ON_YARN, "-n", 2, *python(CODE), f"{folder}/file")
    assert list(lines_by_task(done.stdout).values()) == [["guarded False False"]] * 2


def test_a_file_system_that_can_give_no_token_is_named(gl):
    job = gl.job("command: 'true'\nyarn: {filesystems: ['nosuch:///']}")
    assert "nosuch" in gl(*ON_YARN, job, expect=125).stderr


def test_no_ticket_is_named(gl):
    done = gl(*ON_YARN, "--", "true", env={"KRB5CCNAME": "FILE:/nowhere"}, expect=125)
    assert "run kinit" in done.stderr
