"""The collectives on NumPy arrays, in real jobs."""

import signal
import sys
import threading
import time
import tracemalloc

import cloudpickle
import gangline
import ml_dtypes
import numpy as np
import pytest
from support import lines_by_task, python, with_folder_at

cloudpickle.register_pickle_by_value(sys.modules[__name__])

INTEGERS = [np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(kind) for kind in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
EXACT = {"sum": np.sum, "min": np.min, "max": np.max, "product": np.prod, "mean": np.mean}


def check_every_type_and_op():
    random, size, rank = np.random.default_rng(0), gangline.size(), gangline.rank()
    for count in (5, 40_001):
        for dtype in INTEGERS:
            limits = np.iinfo(dtype)
            parts = random.integers(limits.min, limits.max, (size, count), dtype, endpoint=True)
            expected = {
                op: EXACT[op](parts, 0, **({"dtype": dtype} if op in ("sum", "product") else {}))
                for op in EXACT
            }
            expected["mean"] = (parts.astype(object).sum(0) // size).astype(dtype)
            for op, result in expected.items():
                np.testing.assert_array_equal(
                    gangline.allreduce(parts[rank], op), result, strict=True
                )
        for dtype in FLOATS:
            parts = random.uniform(0.5, 2, (size, count)).astype(dtype)
            for op, exact in EXACT.items():
                result = gangline.allreduce(parts[rank], op)
                assert result.dtype == dtype
                tolerance = size * float(ml_dtypes.finfo(dtype).eps)
                np.testing.assert_allclose(
                    result.astype(float), exact(parts.astype(float), 0), tolerance
                )
                assert len({row.tobytes() for row in gangline.allgather(result[None])}) == 1
    near_the_top = np.full(100_000, 60000, np.float16)
    np.testing.assert_allclose(gangline.allreduce(near_the_top, "mean"), near_the_top, 2e-3)
    return gangline.transport()


@pytest.mark.parametrize(("choice", "transport"), [("auto", "shm"), ("tcp", "tcp")])
def test_every_type_and_op_matches_numpy(gl, choice, transport):
    env = {"GANGLINE_TRANSPORT": choice}
    assert (
        gangline.run(check_every_type_and_op, workers=3, env=env, home=gl.home) == [transport] * 3
    )


def test_a_mistyped_transport_fails_on_one_rank_too(gl):
    with pytest.raises(gangline.Error, match='GANGLINE_TRANSPORT is "tpc"; it takes auto'):
        gangline.run(gangline.init, workers=1, env={"GANGLINE_TRANSPORT": "tpc"}, home=gl.home)


def check_awkward_arrays():
    rank = gangline.rank()
    grid = np.arange(12.0).reshape(3, 4)
    assert gangline.allreduce(rank + 1) == 3
    assert gangline.allreduce(rank == 1, "max") is np.True_
    assert gangline.allreduce(np.zeros((0, 3))).shape == (0, 3)
    np.testing.assert_array_equal(gangline.allreduce(grid.T[::2]), 2 * grid.T[::2])
    np.testing.assert_array_equal(gangline.allreduce(grid.astype(">f8")), 2 * grid)

    columns = np.zeros((3, 8))
    gangline.allreduce(grid, out=columns[:, ::2])
    np.testing.assert_array_equal(columns[:, ::2], 2 * grid)
    shifted = np.arange(100_001.0)
    gangline.allreduce(shifted[:-1], out=shifted[1:])
    np.testing.assert_array_equal(shifted[1:], 2 * np.arange(100_000.0))

    assert gangline.broadcast(np.array([f"rank {rank}"]), root=1).tolist() == ["rank 1"]
    assert gangline.allgather(rank).tolist() == [0, 1]
    assert gangline.allgather(np.full((2 * rank, 2), 1j)).tolist() == [[1j, 1j]] * 2
    for call, error in [
        (lambda: gangline.allreduce(grid, "median"), ValueError),
        (lambda: gangline.allreduce(grid, out=np.zeros(12)), ValueError),
        (lambda: gangline.allreduce(np.array([True])), TypeError),
        (lambda: gangline.allgather(np.array([None])), TypeError),
        (lambda: gangline.broadcast(grid, root=2), ValueError),
        (lambda: gangline.allreduce(grid.reshape(4, 3) if rank else grid), gangline.MismatchError),
        (lambda: gangline.allgather(np.zeros((1, 2 + rank))), gangline.MismatchError),
    ]:
        with pytest.raises(error):
            call()

    names = ["a", "b", "c"][:: 1 if rank else -1]
    pending = {
        name: gangline.allreduce_async(np.full(50_000, ord(name)), name=name) for name in names
    }
    return [int(pending[name].wait()[-1]) // 2 for name in sorted(names)]


def test_awkward_arrays_and_arguments(gl):
    assert gangline.run(check_awkward_arrays, workers=2, home=gl.home) == [[97, 98, 99]] * 2


def check_no_copy_and_no_lock(flag):
    big = np.ones(10_000_000, np.float32)
    gangline.init()
    tracemalloc.start()
    assert gangline.allreduce(big, out=big) is big
    peak = tracemalloc.get_traced_memory()[1]

    # Rank 1 joins only once rank 0's second thread has run, while its first is inside the call.
    def touch_when_blocked(main):
        while sys._current_frames()[main].f_code.co_name != "call":
            time.sleep(0.01)
        flag.touch()

    if gangline.rank() == 0:
        threading.Thread(target=touch_when_blocked, args=[threading.get_ident()]).start()
    while gangline.rank() == 1 and not flag.exists():
        time.sleep(0.01)
    gangline.barrier()
    return peak


def test_arrays_are_not_copied_and_the_gil_is_released(gl):
    peaks = gangline.run(
        check_no_copy_and_no_lock, [gl.folder / "flag"], 2, home=gl.home, timeouts={"stall": 30}
    )
    assert max(peaks) < 100_000


def test_outside_a_job_there_is_one_rank():
    assert (gangline.rank(), gangline.size(), gangline.transport()) == (0, 1, "none")
    assert gangline.allreduce([1.5, 2], "mean").tolist() == [1.5, 2]
    assert gangline.allgather([[1, 2]]).tolist() == [[1, 2]]


SURVIVOR = """
import glob, os, signal, sys, time, numpy as np, gangline
signal.signal(signal.SIGTERM, signal.SIG_IGN)
data = np.zeros(2_000_000)
try:
    for step in range(10**9):
        if gangline.rank() == 2 and step == STEP:
            FAULT
        gangline.allreduce(data, out=data)
except gangline.Error as error:
    print(type(error).__name__, error)
    open(f"failed{gangline.rank()}", "w").close()
    while len(glob.glob("failed?")) < 3:  # or this rank's exit would get the others stopped
        time.sleep(0.01)
    sys.exit(1)
"""


def survivors(gl, step, fault, *flags, **options):
    script = SURVIVOR.replace("STEP", str(step)).replace("FAULT", fault)
    done = gl("run", "-n", 4, *flags, *python(script), **options)
    lines = lines_by_task(done.stdout)
    assert sorted(lines) == ["worker:0", "worker:1", "worker:3"]
    return [text for (text,) in lines.values()], done.stderr.splitlines()[-1]


@pytest.mark.parametrize("transport", ["auto", "tcp"])
@pytest.mark.parametrize(
    ("step", "fault", "status"),
    [
        (3, "os.kill(os.getpid(), 9)", 137),
        (3, "signal.setitimer(signal.ITIMER_REAL, 0.005)", 128 + signal.SIGALRM),
        (3, "os.fork() and os._exit(6); time.sleep(600)", 6),
        (3, "sys.exit(0)", 1),
        (0, "sys.exit(0)", 1),
    ],
    ids=["killed", "mid-transfer", "child-lives-on", "leaves", "never-joins"],
)
def test_a_rank_that_goes_fails_all_the_others(gl, transport, step, fault, status):
    segments = gl.folder / "shm"
    segments.mkdir()
    flag, before = f"--env=GANGLINE_TRANSPORT={transport}", with_folder_at(segments, "/dev/shm")
    errors, verdict = survivors(gl, step, fault, flag, expect=status, before=before)
    assert all(text.startswith("PeerError") and "rank 2 (worker:2 on" in text for text in errors), (
        errors
    )
    assert status == 1 or "failed: worker:2" in verdict
    assert list(segments.iterdir()) == []


@pytest.mark.parametrize(("transport", "step"), [("auto", 3), ("tcp", 3), ("auto", 0)])
def test_a_stall_names_the_missing_rank(gl, transport, step):
    spin = "signal.signal(signal.SIGTERM, signal.SIG_DFL); sum(range(10**12))"
    flags = [f"--env=GANGLINE_TRANSPORT={transport}", "--stall-timeout=4s"]
    _, verdict = survivors(gl, step, spin, *flags, expect=124)
    assert f"{'allreduce #4' if step else 'init'} has waited 4s for rank 2 (worker:2 on" in verdict


def test_names_that_never_match_are_a_stall(gl):
    script = "import gangline; gangline.allreduce(1, name=f'only {gangline.rank()}')"
    done = gl("run", "-n", 2, "--stall-timeout=1s", *python(script), expect=124)
    assert "which waits for another operation" in done.stderr.splitlines()[-1]


def check_a_pending_broadcast():
    mine, out = np.full(2, gangline.rank() + 5), np.zeros(2, int)
    pending = gangline.broadcast_async(mine, root=1, out=out)
    assert isinstance(pending, gangline.Pending)
    assert pending.wait() is pending.wait() is out
    return mine.tolist(), out.tolist()


def test_a_pending_broadcast_fills_its_output_only(gl):
    values = gangline.run(check_a_pending_broadcast, workers=2, home=gl.home)
    assert values == [([5, 5], [6, 6]), ([6, 6], [6, 6])]


CATCHING = """
import signal, time, gangline
gangline.barrier()
if gangline.rank() == 1:
    time.sleep({seconds})
    raise SystemExit
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for _ in range(2):
    try:
        gangline.barrier()
    except gangline.PeerError:
        print("peer")
    except gangline.StallError:
        print("stall")
"""


@pytest.mark.parametrize(("seconds", "caught"), [(0, "peer"), (600, "stall")])
def test_a_rank_can_tell_a_loss_from_a_stall_and_later_calls_fail_too(gl, seconds, caught):
    script = CATCHING.format(seconds=seconds)
    done = gl("run", "-n", 2, "--stall-timeout=4s", *python(script), expect=None)
    assert lines_by_task(done.stdout) == {"worker:0": [caught, caught]}


def test_a_task_may_join_again_from_its_next_program(gl):
    program = f"{sys.executable} -c 'import gangline; print(gangline.allreduce(1))'"
    done = gl("run", "-n", 3, "--", "sh", "-c", f"{program} && {program}")
    assert list(lines_by_task(done.stdout).values()) == [["3", "3"]] * 3
