"""`gangline.sweep` on this machine."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import gangline
import numpy as np
import pandas as pd
import pytest
from support import parent_of, processes_of


def test_trials_come_back_in_order_with_their_own_objects(sweep):
    params = [{"wait": 0.3, "path": Path("a")}, {"wait": 0, "path": Path("b")}]
    trials = sweep(lambda p: time.sleep(p["wait"]) or p["path"] / "x", params, slots=2)
    assert [trial.value for trial in trials] == [Path("a/x"), Path("b/x")]
    assert trials[0].params is params[0] and trials[0].seconds >= 0.3
    assert (trials[0].host, trials[0].error) == (os.uname().nodename, None)
    assert isinstance(trials, gangline.Trials) and isinstance(trials[0], gangline.Trial)
    assert sweep(abs, []) == []


def test_each_trial_is_a_fresh_child_of_a_parent_with_tensorflow(sweep):
    def train(_):
        warm = "tensorflow" in sys.modules and "GANGLINE_SEEN" not in os.environ
        os.environ["GANGLINE_SEEN"] = "1"
        import keras

        class Twice(keras.layers.Layer):
            def call(self, x):
                return 2 * x

        def loss(y, guess):
            return keras.ops.abs(y - guess)

        square = keras.layers.Lambda(lambda x: keras.ops.square(x))
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1), Twice(), square])
        model.compile("sgd", loss)
        model.fit(np.ones((4, 2)), np.ones(4), verbose=0)
        summary = sys.modules["tensorflow"].summary
        summary.create_file_writer("events").set_as_default()
        summary.write("never_flushed", 1.0, step=0)
        return warm, np.random.rand(), model, model(np.ones((1, 2))).numpy()

    first, second = (trial.value for trial in gangline.sweep(train, range(2), slots=1))
    assert first[0] and second[0] and first[1] != second[1] and first[3] != second[3]
    assert first[2](np.ones((1, 2))).numpy() == first[3]
    assert [b"never_flushed" in file.read_bytes() for file in Path("events").iterdir()] == [
        True
    ] * 2


def test_each_kind_of_failure_costs_only_its_trial(sweep, capsys):
    def misbehave(how):
        actions = {
            "raise": lambda: 1 / 0,
            "crash": lambda: ctypes.string_at(0),
            "hog": lambda: (b"x" * (600 << 20), time.sleep(30)),
            "hang": lambda: time.sleep(99),
            "exit": lambda: sys.exit(3),
            "vanish": lambda: os._exit(0),
            "unpicklable": threading.Lock,
            "fine": lambda: "ok",
        }
        return actions[how]()

    expected = {
        "raise": "ZeroDivisionError: division by zero",
        "crash": "SIGSEGV",
        "hog": "ran out of memory",
        "hang": "timed out after 3s",
        "exit": "SystemExit: 3",
        "vanish": "before its function had returned",
        "unpicklable": "cannot be sent back",
    }
    *failed, fine = sweep(misbehave, [*expected, "fine"], timeout=3, memory="200m", slots=2)
    for trial in failed:
        assert expected[trial.params] in trial.error and trial.value is None
    assert fine.value == "ok" and "1 / 0" in failed[0].traceback
    assert "1 succeeded, 7 failed; 2 slots were" in capsys.readouterr().err


def test_a_trials_children_end_with_it_and_a_dead_parent_is_replaced(sweep, gl):
    def act(step):
        if step == "leave":
            return subprocess.Popen(["sleep", "99"], start_new_session=True).pid
        running = {pid: words for pid, words in processes_of(gl.home).items() if pid != os.getpid()}
        for pid, words in running.items():
            if (
                step == "kill"
                and "gangline._worker.warm_parent" in words
                and parent_of(pid) == os.getppid()
            ):
                os.kill(pid, 9)
        return ["sleep", "99"] in running.values()

    trials = sweep(act, ["leave", "kill", "after"], slots=1)
    assert [trial.value for trial in trials[1:]] == [False, False]
    assert len({event["slot"] for event in gl.events("launch")}) == 2


def test_data_is_shared_but_each_trials_writes_are_its_own(sweep):
    def spoil(_, data):
        data["x"][0] += 1
        return data["x"][0], data["x"].flags.owndata, data["x"] * 2

    x = np.zeros(5_000_000)
    trials = sweep(spoil, range(3), data={"x": x}, slots=1)
    assert [trial.value[:2] for trial in trials] == [(1, False)] * 3
    assert trials[2].value[2].shape == x.shape and trials[2].value[2][0] == 2


def test_group_by_gives_each_key_its_rows(sweep):
    frame = pd.DataFrame({"store": ["b", "a", None, "b"], "sales": [1, 2, 4, 8]})
    trials = sweep(
        lambda p, rows: int(rows.sales.sum()) * p["k"], {"k": [1, 10]}, data=frame, group_by="store"
    )
    assert [(*trial.params.values(), trial.value) for trial in trials] == [
        (store, k, total * k) for store, total in [("a", 2), ("b", 9), (None, 4)] for k in (1, 10)
    ]
    with pytest.raises(ValueError, match="no column 'shop'; there are store, sales"):
        sweep(print, data=frame, group_by="shop")


def test_tables_and_the_best(sweep, gl):
    def score(p):
        gangline.log(accuracy=p["x"] / 10, loss=5)
        return {
            "loss": np.float32({1: "nan", 2: 0.5, 3: 0.75}[p["x"]]),
            "x": "mine",
            "big": np.ones(9),
        }

    trials = sweep(score, gangline.grid(x=[1, 2, 3, 4], opt="adam"))
    assert [trials.best(metric).index for metric in ("loss", "accuracy")] == [1, 2]
    assert trials.best(lambda t: -t.index, mode="min").index == 2
    assert trials.best("loss", mode="max").index == 2
    with pytest.raises(ValueError, match="no trial has a number for los;"):
        trials.best("los")
    trials.to_csv("out.csv")
    frame, saved = trials.to_pandas(), pd.read_csv(gl.folder / "out.csv")
    assert (
        list(frame)
        == list(saved)
        == [
            "trial",
            "state",
            "x",
            "opt",
            "loss",
            "value.x",
            "big",
            "accuracy",
            "host",
            "seconds",
            "error",
        ]
    )
    assert frame["loss"].equals(saved["loss"]) and frame["error"][3] == "KeyError: 4"
    assert json.loads(trials.to_json())[1]["params"] == {"x": 2, "opt": "adam"}
    assert gangline.results(trials.run)[1].value["big"].sum() == 9


def test_random_search_is_seeded():
    space = {"lr": gangline.Range(1e-4, 1, log=True), "n": gangline.Range(1, 3), "c": {"a", "b"}}
    many = gangline.random_search(space, 60, seed=1)
    assert gangline.random_search(space, 5, seed=1) == many[:5] != gangline.random_search(space, 5)
    assert {one["n"] for one in many} == {1, 2, 3} and {one["c"] for one in many} == {"a", "b"}
    assert 15 < sum(1e-4 <= one["lr"] < 1e-2 for one in many) < 45


def test_halving_takes_a_metrics_name(sweep):
    def train(accuracy):
        gangline.log(val_accuracy=accuracy)
        time.sleep(0 if accuracy > 0.5 else 99)
        gangline.log(val_accuracy=accuracy)

    trials = sweep(train, [0.8, 0.7, 0.1, float("nan"), 0.9], halving="val_accuracy", slots=1)
    assert [trial.state == "pruned" for trial in trials] == [False, False, True, True, False]
    assert trials[2].error is None and trials[2].metrics == {"val_accuracy": 0.1}


def test_resuming_matches_trials_by_their_parameters(sweep):
    def fit(p):
        return os.getpid(), p["act"](p["x"])

    def space(*xs):
        return [{"x": x, "act": lambda x: -x} for x in xs]

    first = sweep(fit, space(1, 2, 2), resume=True)
    Path(json.loads(first.to_json())[0]["value_file"]).write_bytes(b"cut")
    second = sweep(fit, space(2, 3, 1, 2, 2), resume=True)
    pids = [trial.value[0] for trial in first]
    assert [trial.value[0] in pids for trial in second] == [True, False, False, True, False]
    assert [trial.value[1] for trial in second] == [-2, -3, -1, -2, -2]


def test_resuming_does_not_take_the_results_of_other_work(sweep, capsys):
    def fit(p, data):
        return p["lr"] * data.sum()

    def values(lr, size, resume=True):
        trials = sweep(fit, {"lr": [lr], "type": [np.float32]}, data=np.ones(size), resume=resume)
        return trials[0].value

    assert [values(1, 200), values(3, 200), values(3, 300)] == [200, 600, 900]
    assert "starting afresh" in capsys.readouterr().err
    assert values(3, 500, resume="fit") == 900
    assert "from before a change to the data;" in capsys.readouterr().err


SCRIPT = """
import concurrent.futures, enum, gangline, multiprocessing, pathlib, time
SCALE = 1
Kind = enum.Enum("Kind", "A")
class Net:
    def scale(self): return SCALE
def square(x): return x * x
def fit(p):
    late = lambda: (time.sleep(0.2), open("late", "a").write("x"))
    concurrent.futures.ThreadPoolExecutor().submit(late)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map(square, [3]), Net()
squares, net = gangline.sweep(fit, [Kind.A], preload=[], resume=True)[0].value
SCALE = 2
print(squares, Net().scale(), pathlib.Path("late").read_text())
"""


def test_a_script_behaves_as_it_would_alone_and_resumes_in_a_new_process(sweep):
    for _ in range(2):
        assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "[9] 2 x\n"


def test_a_sweep_saved_in_format_1_opens_whole_and_resumes(sweep, gl):
    shutil.copytree(Path(__file__).with_name("format-1"), gl.home / "runs")
    good, bad = gangline.results("saved")
    assert (good.params, good.value, good.metrics) == ({"x": 2}, {"y": b"ab"}, {"loss": 0.5})
    assert (bad.state, bad.error) == ("failed", "ZeroDivisionError: division by zero")
    assert sweep(len, {"x": [1, 2]}, resume="saved")[1].value == {"y": b"ab"}


def lacks_a_module(_):
    import no_such_module  # noqa: F401


class Unloadable:
    def __reduce__(self):
        return __import__, ("no_such_module",)


@pytest.mark.parametrize(
    "options",
    [
        {"fn": lacks_a_module},
        {"fn": print, "data": Unloadable()},
        {"fn": print, "preload": ["no_such_module"]},
    ],
)
def test_a_missing_module_is_one_message_with_the_host(sweep, capsys, options):
    with pytest.raises(gangline.JobError, match=f"'no_such_module' on {os.uname().nodename}"):
        sweep(params=range(20), **options)
    assert capsys.readouterr().err.count("no_such_module") == 1


def test_a_module_that_only_some_trials_need_costs_only_those(sweep, capsys):
    trials = sweep(lambda p: lacks_a_module(p) if p else "ok", [1, 1, 1, 0], slots=1)
    assert "no_such_module" in trials[0].error and trials[3].value == "ok"
    assert capsys.readouterr().err.count("no_such_module") == 1


def test_bad_arguments_are_refused_before_anything_starts(sweep, gl):
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot send .*cannot pickle"):
        sweep(lambda p: lock, [1])
    with pytest.raises(TypeError, match="params takes a list"):
        sweep(abs, 5)
    with pytest.raises(ValueError, match="at most 100,000 trials"):
        sweep(abs, iter(int, 1))
    with pytest.raises(gangline.Error, match='did you mean "restarts"'):
        sweep(abs, [1], restart=1)
    assert gl.json("ls") == []
