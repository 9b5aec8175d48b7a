"""Whoever is killed, and whenever, `fit` ends as it would have if nothing had happened."""

import collections
import io
import json
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Gangline, processes_of, wait_for

pytestmark = pytest.mark.timeout(1800)

SCRIPT = Path(__file__).with_name("recovering.py")
DIVISIBLE = ["arrays", "dataset", "steps", "stream", "pydataset"]
OWN = ["shard", "own", "reader"]


def run(gl, scene, kills, *flags, expect=0):
    command = ["--", sys.executable, SCRIPT, gl.folder, scene, json.dumps(kills)]
    client = gl.start("run", "--stall-timeout=3m", *flags, *command)
    _, err = client.communicate(timeout=1500)
    while "its coordinator died" in err:  # which nothing replaces on one machine
        wait_for(lambda: not processes_of(gl.home), "the tasks to end")
        client = gl.start("run", "--resume=last", *flags)
        _, err = client.communicate(timeout=1500)
    assert client.returncode == expect, f"{kills}\n{err}"
    return err


def result_of(folder, scene):
    return json.loads((folder / f"{scene}.json").read_text())


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    results = {}

    def get(scene, size):
        if (scene, size) not in results:
            gl = Gangline(tmp_path_factory.mktemp("undisturbed"))
            run(gl, scene, [], "-n", size)
            results[scene, size] = result_of(gl.folder, scene)
        return results[scene, size]

    return get


def assert_same_result(ours, right):
    for call in ("fit 0", "fit 1"):
        assert ours[call].keys() == right[call].keys()
        for name, values in right[call].items():
            assert_allclose(ours[call][name], values, atol=2e-5, err_msg=f"{name} of {call}")
    logs = [np.loadtxt(io.StringIO(one["log"]), delimiter=",", skiprows=1) for one in (ours, right)]
    assert_allclose(*logs, atol=2e-5)


def steps_of(gl, rank):
    """Each is (place in the script, number of members, process)."""
    path = gl.folder / f"steps-{rank}"
    rows = map(str.split, path.read_text().splitlines() if path.exists() else [])
    return [(tuple(row[:3]), int(row[3]), row[4]) for row in rows]


def count_repeats(gl, rank):
    times = collections.Counter(place for place, _, _ in steps_of(gl, rank))
    return sum(times.values()) - len(times)


def count_kills(gl):
    return len({mark.name.split("-")[1] for mark in gl.folder.glob("killed-*")})


def test_a_restart_goes_on_from_the_survivors_memory(gl, undisturbed):
    kills = [["before 0 1 4", [1], 0.001], ["epoch 1 1", [0], "task"]]
    run(gl, "arrays random", kills, "-n2", "--restarts=2")
    assert_same_result(result_of(gl.folder, "arrays random"), undisturbed("arrays random", 2))
    assert count_kills(gl) == 2 and count_repeats(gl, 0) + count_repeats(gl, 1) <= 2


def test_survivors_share_out_the_rows_until_a_replacement_joins(gl, undisturbed):
    kills = [["step 0 1 3", [0], "agent"]]
    run(gl, "dataset plain", kills, "-n2", "--min-workers=1", "--restarts=1")
    assert_same_result(result_of(gl.folder, "dataset plain"), undisturbed("dataset plain", 2))
    steps = steps_of(gl, 1)
    assert len({process for _, _, process in steps}) == 1 and count_repeats(gl, 1) == 0
    sizes = [size for _, size, _ in steps]
    assert (sizes[0], min(sizes), sizes[-1]) == (2, 1, 2)


@pytest.mark.long
@pytest.mark.parametrize("data", ["arrays", "dataset", "shard"])
def test_a_loss_in_the_middle_of_a_run_of_steps_costs_none_of_them(gl, undisturbed, data):
    """The step that fails is seen twice, since the probe comes before its exchange."""
    scene = f"{data} random unwatched"
    run(gl, scene, [["step 0 2 6", [1], "task"]], "-n2", "--restarts=1")
    assert_same_result(result_of(gl.folder, scene), undisturbed(scene, 2))
    assert count_kills(gl) == 1 and count_repeats(gl, 0) == 1


@pytest.mark.long
def test_another_rank_saves_when_rank_0_has_gone_for_good(gl, undisturbed):
    kills = [["step 0 1 3", [0], "task"], ["validation 1 0 0", [1], "task"]]
    run(gl, "arrays synchronized", kills, "-n3", "--min-workers=1")
    right = undisturbed("arrays synchronized", 3)
    assert_same_result(result_of(gl.folder, "arrays synchronized"), right)


@pytest.mark.long
def test_rows_that_only_a_lost_rank_had_are_never_dropped(gl, undisturbed):
    said = run(gl, "own plain", [["step 0 1 3", [1], "task"]], "-n2", "--min-workers=1", expect=1)
    assert "rank 1 has gone, no restart is left" in said
    gl("run", "--resume=last")
    assert_same_result(result_of(gl.folder, "own plain"), undisturbed("own plain", 2))
    assert count_repeats(gl, 0) == 0


@pytest.mark.long
def test_a_second_call_on_an_endless_dataset_keeps_its_order(gl, undisturbed):
    kills = [["end 0", [0], "task"], ["step 1 0 3", [0], "task"]]
    run(gl, "stream plain", kills, "-n2", "--min-workers=1", "--restarts=2")
    assert_same_result(result_of(gl.folder, "stream plain"), undisturbed("stream plain", 2))


@pytest.mark.long
def test_a_parquet_reader_goes_on_from_its_place(gl, undisturbed):
    run(gl, "table plain", [["step 0 1 3", [1], "task"]], "-n2", "--restarts=1")
    assert_same_result(result_of(gl.folder, "table plain"), undisturbed("table plain", 2))
    assert count_kills(gl) == 1 and count_repeats(gl, 0) <= 1


@pytest.mark.long
def test_a_run_that_got_sigterm_is_resumed(gl, undisturbed):
    run(gl, "arrays random", [["step 1 1 3", [0, 1], "term"]], "-n2", expect=143)
    gl("run", "--resume=last")
    assert_same_result(result_of(gl.folder, "arrays random"), undisturbed("arrays random", 2))
    assert count_repeats(gl, 0) == 0


@pytest.mark.long
def test_when_all_are_killed_the_last_snapshot_counts(gl, undisturbed):
    kills = [["step 0 3 6", [0, 1], "task"]]
    said = run(gl, "arrays random", kills, "-n2", "--restarts=1", "--snapshots=1ms")
    assert_same_result(result_of(gl.folder, "arrays random"), undisturbed("arrays random", 2))
    assert "going on from the snapshot" in said


@pytest.mark.long
@pytest.mark.parametrize(
    ("scene", "flags"),
    [
        ("arrays plain unseeded split", []),
        ("dataset plain unseeded split barrier", ["--min-workers=1"]),
        ("pydataset plain unseeded allreduce", ["--min-workers=1"]),
    ],
)
def test_a_script_with_no_seed_trains_on_each_row_once(gl, scene, flags):
    kills = [["step 0 1 3", [0], "task"], ["step 1 1 4", [1], "task"]]
    said = run(gl, scene, kills, "-n2", "--restarts=2", *flags)
    result = result_of(gl.folder, scene)
    for call in ("fit 0", "fit 1"):
        assert_allclose(result[call]["label_square"], result["label_square"], rtol=1e-5)
        assert_allclose(result[call]["val_label_square"], result["held_square"], rtol=1e-5)
    assert count_repeats(gl, 0) + count_repeats(gl, 1) == 0 and count_kills(gl) == 2
    assert ("restarting the gang" in said) == ("barrier" not in scene)


@pytest.mark.long
@pytest.mark.parametrize("flags", [[], ["--min-workers=1"]])
def test_a_script_that_fails_by_itself_fails_again(gl, flags):
    kills = [["step 0 1 3", [1], "raise"]]
    said = run(gl, "arrays plain", kills, "-n2", "--restarts=1", *flags, expect=1)
    assert "failed: worker:1" in said.splitlines()[-1] and "after 1 restart" in said


@pytest.mark.long
def test_a_snapshot_of_other_data_is_not_used(gl):
    run(gl, "arrays plain", [["step 1 1 3", [0], "term"]], "-n2", expect=143)
    said = gl("run", "--resume=last", "--env=SHIFT=1").stderr
    assert "training data is not what the snapshot has, so it runs from the beginning" in said
    result = result_of(gl.folder, "arrays plain")
    assert_allclose(result["fit 0"]["label_square"], result["label_square"], rtol=1e-5)


def draw_moment(draw):
    call, epoch, batch = draw.randrange(2), draw.randrange(3), draw.randrange(5)
    return draw.choice(
        [
            *[f"before {call} {epoch} {batch}"] * 4,
            *[f"step {call} {epoch} {batch}"] * 2,
            *[f"validation {call} {epoch} {batch % 2}"] * 2,
            *[f"epoch {call} {epoch}"] * 2,
            *["recovery"] * 2,
            f"end {call}",
            f"between {call}",
            f"evaluate {call} {batch % 2}",
            "save",
        ]
    )


def draw_kill(draw, size):
    """Some rank always survives. A delay makes the kill fall inside a step or an exchange."""
    moment = draw_moment(draw)
    ranks = draw.sample(range(size), 2 if size > 2 and draw.random() < 0.25 else 1)
    what = draw.choice([*["task"] * 3, *["agent", "term"] * 2, "coordinator"])
    if what == "coordinator":
        ranks = ranks[:1]
    return [moment, ranks, draw.uniform(0, 0.004) if moment.startswith("before") else what]


KILLS_IN_A_DRAW = 9


@pytest.mark.long
@pytest.mark.parametrize("seed", range(34))
def test_drawn_kills(gl, undisturbed, seed):
    draw = random.Random(seed)
    is_elastic, size = (False, 2) if seed % 4 == 3 else (True, 3)
    data = (DIVISIBLE + OWN)[(seed + seed // 8) % 8]
    models = ["plain", "custom", "synchronized"]
    scene = f"{data} {models[seed % 8 % 3] if is_elastic and data not in OWN else 'random'}"
    scene += " unwatched" * (seed >= 26)
    kills = [draw_kill(draw, size) for _ in range(KILLS_IN_A_DRAW)]
    flags = ["-n", size, "--restarts=40", *["--min-workers=1"] * is_elastic]
    flags += ["--env=GANGLINE_TRANSPORT=tcp"] * (seed % 3 == 0)
    run(gl, scene, kills, *flags)
    print(
        f"{count_kills(gl)} kills in {scene}; repeats", [count_repeats(gl, r) for r in range(size)]
    )
    assert_same_result(result_of(gl.folder, scene), undisturbed(scene, size))
    assert count_kills(gl) >= KILLS_IN_A_DRAW // 2 - (seed >= 26)  # no validation step is seen
