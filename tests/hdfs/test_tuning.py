"""A trial of `gangline tune` reads HDFS, and changes nothing there."""

from gangline import fs
from support import NO_KNOBS, python

TRIAL = """
import sys
from gangline import fs
path = sys.argv[1]
assert fs.open(path, "rb").read() == b"old"

def write():
    with fs.open(path, "wb") as file:
        file.write(b"new")

for change in (write, lambda: fs.remove(path), lambda: fs.rename(path, path + ".old")):
    try:
        change()
    except PermissionError as error:
        assert "may not change HDFS" in str(error)
    else:
        sys.exit("it was allowed")
"""


def test_its_writes_are_refused(gl, folder, put):
    path = put("old")
    gl("tune", "-n", 1, *NO_KNOBS, "--allow-remote", *python(TRIAL), path)
    assert (fs.listdir(folder), fs.open(path, "rb").read()) == (["file"], b"old")
