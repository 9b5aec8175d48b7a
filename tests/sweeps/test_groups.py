"""A model for each key of a pandas DataFrame: the order of work, choosing, and scoring."""

import datetime
import decimal
import json
import math
import pickle
import time

import gangline
import numpy as np
import pandas as pd
import pytest
from gangline._frames import keys

SALES = pd.DataFrame(
    {"store": ["b", "a", None, "b", "c", "b", "c"], "x": np.arange(7.0)},
    index=[7, 7, 5, 4, 3, 2, 1],
)


def fit_mean(p, rows):
    if p["store"] == "c":
        raise ValueError("too few")
    return {"loss": abs(p["shift"]), "mean": rows["x"].mean() + p["shift"]}


def score_mean(value, rows):
    return rows["x"] + value["mean"]


@pytest.fixture
def trials(sweep):
    return sweep(fit_mean, {"shift": [-2, 1, 3]}, data=SALES, group_by="store")


def test_the_largest_groups_start_first_and_the_trials_stay_in_the_order_of_keys(sweep):
    trials = sweep(lambda p, rows: time.time(), data=SALES, group_by="store", slots=1)
    assert [trial.params["store"] for trial in trials] == ["a", "b", "c", None]
    started = sorted(trials, key=lambda trial: trial.value)
    assert [trial.params["store"] for trial in started] == ["b", "c", "a", None]


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_each_key_is_scored_by_its_best_and_the_rest_are_counted(trials, is_reloaded):
    trials = gangline.results(trials.run) if is_reloaded else trials
    with pytest.warns(UserWarning, match="1 of 4 keys are left out.*too few"):
        best = trials.best_per_group("loss")
    assert [trial.params for trial in best] == [
        {"store": key, "shift": 1} for key in ("a", "b", None)
    ]
    assert [entry["trial"] for entry in json.loads(best.to_json())] == [1, 4, 10]
    assert len(best.to_csv().splitlines()) == len(best.to_pandas()) + 1 == 4

    frame = pd.concat([SALES, pd.DataFrame({"store": ["new"], "x": [1.0]})])
    with pytest.warns(gangline.DataWarning, match="2 of 5 keys have no model, so 3 row"):
        scored = gangline.predict(frame, best, score_mean)
    b = 8 / 3 + 1
    np.testing.assert_allclose(
        scored["prediction"], [b, 3, 5, 3 + b, math.nan, 5 + b, math.nan, math.nan]
    )
    pd.testing.assert_frame_equal(scored.drop(columns="prediction"), frame)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_rows_that_score_has_sorted_keep_their_predictions():
    def in_place(_, rows):
        rows.sort_values("x", ascending=False, inplace=True)
        return rows["x"].to_numpy()

    shuffled = SALES.set_axis([3, 1, 2, 0, 6, 5, 4])
    for score in (in_place, lambda _, rows: rows["x"].sort_values(ascending=False)):
        assert gangline.predict(shuffled, None, score, output="y")["y"].tolist() == list(range(7))
        with pytest.raises(gangline.Error, match="does not say which of the rows is which"):
            gangline.predict(SALES, None, score)  # whose index has a label twice
    with pytest.raises(gangline.Error, match="does not say which of the rows is which"):
        gangline.predict(shuffled, None, lambda _, rows: pd.Series(rows["x"].to_numpy()))


def test_score_sees_the_index_that_the_trial_saw(sweep):
    frame = SALES.set_axis(range(2020, 2027))
    trials = sweep(lambda p, rows: rows.index[0], data=frame, group_by="store")
    scored = gangline.predict(frame, trials, lambda first, rows: rows.index - first)
    assert scored["prediction"].tolist() == [0, 0, 0, 3, 0, 5, 2]


def test_what_predict_cannot_use_is_named(trials):
    one_each = [trial for trial in trials if trial.params["shift"] == 1]
    with pytest.raises(
        ValueError, match=r"trials 0 and 1 are models for the same rows.*best_per_group"
    ):
        gangline.predict(SALES, trials, score_mean)
    with pytest.raises(ValueError, match="there is no column 'store'; there are x"):
        gangline.predict(SALES[["x"]], one_each, score_mean)
    with pytest.raises(
        ValueError, match="'store' has numbers, and the keys of the models are text"
    ):
        gangline.predict(SALES.assign(store=1), one_each, score_mean)
    with pytest.raises(
        gangline.Error, match=r"gave 1 predictions for 3 rows of the group {'store': 'b'}"
    ):
        gangline.predict(SALES, one_each, lambda value, rows: [0])
    with pytest.raises(gangline.Error, match="holds 0 objects with a predict method"):
        gangline.predict(SALES, one_each, features=["x"])
    with pytest.raises(ValueError, match=r"the values of .'store'. cannot be compared"):
        gangline.sweep(len, data=SALES.assign(store=[[1]] * 7), group_by="store")


def test_the_best_on_average_is_neither_the_luckiest_nor_one_that_skipped_a_fold(sweep):
    losses = {"lucky": [0, 9, 9], "steady": [3, 2, 3], "fragile": [1, 1, None]}

    def fit(p, rows):
        return {"loss": losses[p["model"][0]][p["fold"]] * rows["x"].sum()}

    params = {"model": [[name] for name in losses], "fold": range(3)}
    trials = sweep(fit, params, data=SALES.dropna(), group_by="store")
    assert trials.best("loss").params["model"] == ["lucky"]
    best = trials.best_per_group("loss", mean_over="fold")
    assert [trial.params for trial in best] == [
        {"store": key, "model": ["steady"], "fold": 0} for key in "abc"
    ]
    assert trials.best("loss", mean_over=["store", "fold"]).params["model"] == ["steady"]
    objects = sweep(lambda p: p["model"].real, {"model": [9 + 0j, 1 + 0j], "fold": [0, 1]})
    assert objects.best(mode="min", mean_over="fold").value == 1
    with pytest.raises(ValueError, match="cannot tell the parameters of trials 0 and 2 apart"):
        gangline.results(objects.run).best(mode="min", mean_over="fold")
    with pytest.raises(ValueError, match="has no parameter 'flod'"):
        trials.best("loss", mean_over="flod")
    with pytest.raises(ValueError, match="needs the trials of a sweep with group_by"):
        sweep(abs, [1]).best_per_group(mode="min")


def test_a_group_that_is_too_large_is_named_with_its_rows(sweep):
    frame = pd.DataFrame({"store": np.repeat([1, 2], [5, 5_000_000]), "x": 0.0})
    with pytest.raises(gangline.Error, match=r'the group {"store":2} has 5,?000,?000 rows'):
        sweep(len, data=frame, group_by="store", memory="64m")

    def hoard(p, rows):
        kept = b"x" * (600 << 20)
        time.sleep(60)
        return len(kept)

    (trial,) = sweep(hoard, data=frame[:5], group_by="store", memory="300m")
    assert "memory" in trial.error and 'the group {"store":1} has 5 rows' in trial.error


def test_a_pickled_trial_has_its_value_with_it(sweep, gl):
    trials = sweep(bytes, [20 << 20])
    pickled = pickle.dumps(trials)
    gl("rm", trials.run)
    with pytest.raises(gangline.Error, match="the value of trial 0 has gone"):
        len(trials[0].value)
    assert len(pickle.loads(pickled)[0].value) == 20 << 20


def test_only_equal_keys_have_one_digest_and_stored_ones_still_match():
    noon = datetime.datetime(2020, 1, 1, 12)
    east = datetime.timezone(datetime.timedelta(hours=1))
    classes = [
        [7, 7.0, decimal.Decimal("7.00")],
        [0, -0.0],
        [math.nan, decimal.Decimal("nan")],
        [noon, pd.Timestamp(noon)],
        [noon.replace(tzinfo=datetime.timezone.utc), noon.replace(hour=13, tzinfo=east)],
        *(
            [one]
            for one in (None, "", "7", b"7", True, 1, 2**62 + 1, 2**62, noon.date(), [7], "nan")
        ),
    ]
    digests = [{keys.digest((value,)) for value in equal} for equal in classes]
    assert all(len(found) == 1 for found in digests) and len(set().union(*digests)) == len(classes)
    assert keys.digest(tuple(equal[0] for equal in classes)) == "6d4af347638de584309db15954a7fe7d"


def test_each_rank_reads_its_share_of_a_frame(sweep):
    def read(data, word):
        mixed = data.with_options(3, shuffle=True, seed=1, equal_batches=True)
        batches = [batch["x"].tolist() for batch in mixed]
        return word, [x for batch in data for x in batch["x"].tolist()], batches

    frame = pd.DataFrame({"x": np.arange(101)})
    words, shares, batches = zip(*gangline.run(read, ["a"], workers=2, data=frame))
    assert words == ("a", "a") and [*shares[0], *shares[1]] == list(range(101))
    assert len(batches[0]) == len(batches[1]) == 17
    mixed = [x for batch in batches[0] for x in batch]
    assert mixed != shares[0] == sorted(mixed)
