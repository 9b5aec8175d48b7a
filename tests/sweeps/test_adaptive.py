"""`adaptive_search`, on the real Optuna."""

import os
import socket
import statistics
import time

import gangline
import optuna
import pandas as pd
import pytest
from gangline import Range, adaptive_search

SPACE = {
    "x": Range(-10.0, 10.0),
    "shape": [(1, 2), [3], abs],
    "n": range(10, 0, -3),
    "word": ["a", None],
}
LINE = {"x": Range(0.0, 1.0)}


def bowl(p):
    return {"val_loss": (p["x"] - 3) ** 2 + p["n"], "given": p}


def test_it_chooses_what_optuna_alone_would(sweep):
    def make_study():
        return optuna.create_study(sampler=optuna.samplers.TPESampler(seed=4))

    def objective(trial):
        return round((trial.suggest_float("x", -10, 10) - 3) ** 2, 6)

    alone, own = make_study(), make_study()
    alone.optimize(objective, 25)
    search = adaptive_search({"x": SPACE["x"]}, 25, "cost", study=own)
    trials = sweep(lambda p: {"cost": round((p["x"] - 3) ** 2, 6)}, search, slots=1)
    assert [trial.params for trial in trials] == [trial.params for trial in alone.trials]
    assert [trial.value for trial in own.trials] == [trial.value for trial in alone.trials]


def test_trials_get_the_values_of_the_space_and_close_in(sweep):
    trials = sweep(bowl, adaptive_search(SPACE, 40), slots=2)
    assert all(trial.value["given"] == trial.params for trial in trials)
    assert all(
        trial.params[key] in SPACE[key] for trial in trials for key in ("shape", "n", "word")
    )
    losses = [trial.value["val_loss"] for trial in trials]
    assert statistics.median(losses[-15:]) < statistics.median(losses[:10])
    assert [trial.params["n"] for trial in gangline.results()] == [
        one.params["n"] for one in trials
    ]


def test_a_slow_trial_holds_up_no_other_slot(sweep, gl):
    def fit(p):
        (gl.folder / os.environ["GANGLINE_TRIAL"]).touch()
        while os.environ["GANGLINE_TRIAL"] == "0" and not (gl.folder / "7").exists():
            time.sleep(0.01)
        return p["x"]

    trials = sweep(fit, adaptive_search(LINE, 8, None, "max"), slots=2, timeout=100)
    assert {trial.state for trial in trials} == {"succeeded"}


@pytest.mark.parametrize("study_kind", ["default", "new", "same"])
def test_a_resumed_search_goes_on_from_its_trials(sweep, study_kind):
    def search(n, study):
        return sweep(bowl, adaptive_search(SPACE, n, study=study), resume=True, slots=2)

    study = None if study_kind == "default" else optuna.create_study()
    first = search(5, study)
    study = optuna.create_study() if study_kind == "new" else study
    second = search(9, study)
    assert gangline.status()["sweep"]["resumed"] == 5
    assert [trial.params for trial in second[:5]] == [trial.params for trial in first]
    assert all(trial.value["given"] == trial.params for trial in second)
    assert len({trial.params["x"] for trial in second}) == 9
    if study:
        assert sorted(one.params["x"] for one in study.trials) == sorted(
            one.params["x"] for one in second
        )
    sweep(bowl, adaptive_search({**SPACE, "word": [None, "a"]}, 2), resume=second.run)
    assert gangline.status()["sweep"]["resumed"] == 0


def test_the_study_learns_which_trials_were_pruned_and_which_failed(sweep):
    def fit(p):
        if p["x"] == 0.5:
            raise ValueError("no")
        gangline.log(val_loss=p["x"])
        time.sleep(100 * (p["x"] == 0.9))
        gangline.log(val_loss=p["x"])

    study = optuna.create_study()
    for x in (0.1, 0.2, 0.5, 0.9):
        study.enqueue_trial({"x": x})
    sweep(fit, adaptive_search(LINE, 4, study=study), slots=1, halving="val_loss")
    assert [(one.state.name, one.value) for one in study.trials] == [
        ("COMPLETE", 0.1),
        ("COMPLETE", 0.2),
        ("FAIL", None),
        ("PRUNED", 0.9),
    ]


def test_each_group_has_its_own_search(sweep):
    def fit(p, rows):
        return {"val_loss": abs(p["x"] - rows["aim"].iloc[0])}

    frame = pd.DataFrame({"store": [1, 2], "aim": [0.1, 0.9]})
    trials = sweep(fit, adaptive_search(LINE, 25), data=frame, group_by="store", slots=1)
    late = [statistics.median(one.params["x"] for one in trials[at - 10 : at]) for at in (25, 50)]
    assert late[0] < 0.4 < 0.6 < late[1]


def test_a_search_that_cannot_learn_is_stopped(sweep):
    study = optuna.create_study()
    with pytest.raises(ValueError, match=r"needs val_loss, which Trial.* has neither returned nor"):
        sweep(lambda p: {"loss": 1}, adaptive_search(LINE, 5000, study=study), slots=2)
    assert gangline.status()["state"] == "killed"
    assert {trial.state.name for trial in study.trials} == {"FAIL"}
    with pytest.raises(ValueError, match='make the study with direction="maximize"'):
        adaptive_search(LINE, 5, "val_accuracy", study=study)
    with pytest.raises(ValueError, match='pass mode="max"'):
        adaptive_search(LINE, 5, "gain")


def test_more_questions_than_the_sockets_hold_are_all_answered(sweep, gl, monkeypatch):
    def make_narrow_pair(make=socket.socketpair):
        ends = make()
        for end in ends:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
        return ends

    class Slow(optuna.samplers.RandomSampler):
        def before_trial(self, study, trial):
            (journal,) = gl.home.glob("runs/*/journal.jsonl")
            while journal.read_text().count('"ask"') < 24:
                time.sleep(0.05)

    monkeypatch.setattr(socket, "socketpair", make_narrow_pair)
    search = adaptive_search(LINE, 24, None, study=optuna.create_study(sampler=Slow()))
    assert {one.state for one in sweep(lambda p: p["x"], search, slots=24)} == {"succeeded"}


def test_a_first_trial_with_no_number_does_not_end_the_search(sweep):
    def fit(p):
        return {"val_loss": p["x"] if os.environ["GANGLINE_TRIAL"] != "0" else None}

    assert sweep(fit, adaptive_search(LINE, 3), slots=1).best("val_loss").index > 0
