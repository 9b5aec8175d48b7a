"""Horovod's elastic runs grow, and never lose their committed state in silence."""

import pytest
from support import python

START = """
import os, pathlib, time, horovod.common.basics as hvd
from horovod.common import elastic
hvd.init()
is_first = os.environ["GANGLINE_ATTEMPT"] == "0"
"""

GROWS = """
@elastic.run
def train(state):
    print("with", hvd.size(), "as", hvd.rank(), "sizes", state.sizes)
    while state.sizes != [3, 2, 3]:
        gangline.barrier()
        if state.sizes == [3] and is_first and hvd.size() == 3 and hvd.rank() == 0:
            os.kill(os.getpid(), 9)
        if state.sizes[-1:] != [hvd.size()]:
            state.sizes.append(hvd.size())
            pathlib.Path(f"ran-with-{hvd.size()}").touch()
        state.commit()
train(elastic.ObjectState(sizes=[]))
"""

ALL_DIE = """
class Own(elastic.ObjectState):
    def save(self):
        super().save()
@elastic.run
def train(state):
    print("from step", state.step)
    while state.step < 20:
        state.step += 1
        state.commit()
        if is_first and state.step == 10:
            os.kill(os.getpid(), 9)
train(KIND(step=0))
"""


def test_a_replacement_joins_at_a_commit(gl):
    wait = """
import os, time
while os.environ["GANGLINE_ATTEMPT"] != "0" and not os.path.exists("ran-with-2"):
    time.sleep(0.01)
import gangline
"""
    flags = ["-n", 3, "--min-workers", 2, "--restarts", 1]
    done = gl("run", *flags, *python(wait + START + GROWS))
    assert "[worker:1] with 2 as 0 sizes [3]" in done.stdout
    assert "[worker:0] with 3 as 2 sizes [3, 2]" in done.stdout


@pytest.mark.parametrize(
    ("kind", "snapshots", "step", "said"),
    [
        ("elastic.ObjectState", "10m", 1, "going on from the snapshot of commit 1"),
        ("elastic.ObjectState", "off", 0, "is lost, since snapshots are off"),
        ("Own", "10m", 0, "is lost, since Own has a `save` of its own"),
    ],
)
def test_when_all_workers_die(gl, kind, snapshots, step, said):
    flags = ["-n", 2, "--min-workers", 1, "--restarts", 2, "--snapshots", snapshots]
    done = gl("run", *flags, *python(START + ALL_DIE.replace("KIND", kind)))
    assert said in done.stderr
    assert done.stdout.splitlines()[-1].endswith(f"from step {step}")
