"""An elastic run succeeds exactly when its rank 0 has done its work, whoever is lost at the end."""

import pytest
from support import python, wait_for

# The victim dies after the last collective. `first` says which of the two ranks is to end first.
SCRIPT = """
import os, pathlib, sys, time, gangline
victim, first = map(int, sys.argv[1:])
gangline.barrier()
rank = gangline.rank()
while rank != first and not pathlib.Path("go").exists():
    time.sleep(0.01)
if rank == victim:
    os.kill(os.getpid(), 9)
if rank == 0:
    pathlib.Path("model").touch()
"""


@pytest.mark.parametrize(
    ("victim", "first", "restarts"),
    [(0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 0, 0), (1, 0, 1), (1, 1, 0), (1, 1, 1)],
)
def test_a_loss_after_the_last_collective(gl, victim, first, restarts):
    flags = ["-n", 2, "--min-workers", 1, "--restarts", restarts]
    client = gl.start("run", *flags, *python(SCRIPT), victim, first)
    wait_for(lambda: gl.json("ls") and gl.events("exit"), "the first rank to end")
    (gl.folder / "go").touch()
    done = gl.finish(client, 137 if victim == 0 else 0)
    assert (gl.folder / "model").exists() == (victim != 0)
    if victim == 0:
        assert "worker:0 on" in done.stderr.splitlines()[-1]
