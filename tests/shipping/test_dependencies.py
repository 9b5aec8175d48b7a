"""Gangline is shipped to a command without the libraries that pip installed along with it."""

from support import lines_by_task, python

TASK = """
import sys
sys.modules.update(cloudpickle=None, tqdm=None)
import gangline, horovod.torch as hvd
hvd.init()
print(hvd.allgather_object({hvd.rank()}), gangline.data.lines("three.txt", shard=(0, 1)).count())
"""


def test_a_task_needs_neither_cloudpickle_nor_tqdm(gl):
    gl.job("a\nb\nc\n", "three.txt")
    done = gl("run", "-n", 2, *python(TASK))
    assert lines_by_task(done.stdout)["worker:1"] == ["[{0}, {1}] 3"]
