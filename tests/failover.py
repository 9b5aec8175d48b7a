"""A job for the clusters' tests of a lost coordinator, and what must hold of it afterwards."""

import time

from support import lines_by_task, wait_for

# Every step leaves a line, a metric and a file. The lines are long, so that an outage fills every
# buffer between the task and its coordinator. SIGUSR1 to any rank ends it.
STEPS = """
import pathlib, signal, time, gangline
asked = []
signal.signal(signal.SIGUSR1, lambda *_: asked.append(1))
step = 0
while not gangline.allreduce(len(asked)):
    print(step, time.time(), "." * 4000, flush=True)
    gangline.log(step=step)
    pathlib.Path(f"step{step % 50}").write_text(str(step))
    step += 1
    time.sleep(0.02)
pathlib.Path("steps").write_text(str(step))
"""


def await_steps(gl):
    wait_for(lambda: gl.json("ls") and len(gl.events("outputs")) >= 2, "the first steps", 180)
    return time.time()


def await_adoptions(gl, count):
    wait_for(lambda: len(gl.events("adopted")) >= count, "a new coordinator", 180)


def assert_undisturbed(gl, done, lost_at):
    status = gl.status()
    assert (status["state"], status["attempts"]) == ("succeeded", 1), done.stderr
    assert "another has taken over, with 2 tasks running" in done.stderr
    adopted_at = gl.events("adopted")[0]["time"]
    gl("outputs", "last", "worker", "-o", "got")
    metrics = gl.events("metrics")
    for task, lines in lines_by_task(done.stdout).items():
        folder = gl.folder / "got" / task.replace(":", ".")
        steps = list(range(int((folder / "steps").read_text())))
        assert [int(line.split()[0]) for line in lines] == steps
        assert [one["values"]["step"] for one in metrics if one["task"] == task] == steps
        assert sorted(int(file.read_text()) for file in folder.glob("step[0-9]*")) == steps[-50:]
        # It did not stand still until it was adopted.
        times = [float(line.split()[1]) for line in lines]
        assert any((lost_at + 3 * adopted_at) / 4 < at < adopted_at for at in times)
