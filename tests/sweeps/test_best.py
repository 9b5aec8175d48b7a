"""Which trial is best, and which are stopped early."""

import inspect
import time

import gangline
import numpy as np
import pandas as pd
import pytest
from gangline._client.metric_direction import choose_mode


def mode_of(name):
    try:
        return choose_mode(name, "auto", "")
    except ValueError:
        return None


def make_each(module, base):
    arguments = {"num_classes": 2, "target_class_ids": [0, 1]}
    for name, kind in vars(module).items():
        if inspect.isclass(kind) and issubclass(kind, base) and kind is not base:
            parameters = inspect.signature(kind).parameters.values()
            required = [one.name for one in parameters if one.default is one.empty]
            if name not in ("Mean", "MeanMetricWrapper", "Sum"):  # which say nothing of their input
                yield kind(**{key: arguments.get(key, 0.75) for key in required if key != "kwargs"})


def measured_mode(metric):
    """Which way the metric goes from guesses that are wrong to guesses that are right."""
    labels = np.array([0, 1, 1, 0, 1, 0])
    one_hot = np.eye(2, dtype="float32")[labels]
    kind = type(metric).__name__
    scores = []
    for guess in (0.95 - 0.9 * one_hot, 0.05 + 0.9 * one_hot):
        takes_labels = kind in ("Accuracy", "IoU", "MeanIoU")
        truth = labels if takes_labels or kind.startswith("Sparse") else one_hot
        metric.reset_state()
        metric.update_state(truth, guess.argmax(1) if takes_labels else guess)
        scores.append(float(np.mean(metric.result())))
    assert scores[0] != scores[1], kind
    return "max" if scores[1] > scores[0] else "min"


def test_every_metric_of_the_installed_keras_has_the_direction_that_it_shows():
    import keras

    metrics = list(make_each(keras.metrics, keras.metrics.Metric))
    assert len(metrics) > 35
    for metric in metrics:
        if hasattr(metric, "k"):
            metric = type(metric)(k=1)
        mode = measured_mode(metric)
        names = [metric.name, f"val_{metric.name}_1", type(metric).__name__]
        assert [mode_of(name) for name in names] == [mode] * 3, metric.name


def test_every_loss_of_the_installed_keras_is_minimized():
    import keras

    modes = {loss.name: mode_of(loss.name) for loss in make_each(keras.losses, keras.losses.Loss)}
    # Keras logs its metric under the first name. Under the others people log scores as often.
    assert {name: mode for name, mode in modes.items() if mode != "min"} == {
        "cosine_similarity": "max",
        "dice": None,
        "tversky": None,
    }
    assert {mode_of(name) for name in ("loss", "val_loss", "val_price_loss", "MSE")} == {"min"}


UNKNOWN = ["mcc", "r_squared", "neg_mean_squared_error", "neg_log_loss", "brier_score", "score"]


def test_any_other_direction_is_asked_for(sweep):
    trials = sweep(lambda p: dict.fromkeys([*UNKNOWN, "val_mean_io_u"], p), [0.1, 0.9])
    assert trials.best("val_mean_io_u").params == 0.9
    for metric in (*UNKNOWN, lambda trial: trial.params):
        with pytest.raises(ValueError, match='pass mode="max" or mode="min"'):
            trials.best(metric)
        assert [trials.best(metric, mode).params for mode in ("max", "min")] == [0.9, 0.1]
    with pytest.raises(ValueError, match="pass mode="):
        sweep(abs, [1, 2]).best()
    with pytest.raises(ValueError, match=r"Halving\('mcc', mode=\"max\"\)"):
        sweep(abs, [1], halving="mcc")


def test_a_number_that_the_tables_do_not_show_still_counts(sweep):
    def fit(p):
        import collections
        import fractions

        many = collections.OrderedDict({"loss": 1, **dict.fromkeys(map(str, range(200)))})
        return [{"loss": 3}, {"loss": fractions.Fraction(2)}, many][p]

    assert [sweep(fit, range(count)).best("loss").index for count in (2, 3)] == [1, 2]


def test_halving_compares_only_within_a_group(sweep):
    def fit(p, rows):
        gangline.log(val_loss=rows.scale.iloc[0] * p["lr"])
        time.sleep(99 if p["lr"] == 9 else 0)
        gangline.log(val_loss=0)

    sales = pd.DataFrame({"store": [0, 1, 2], "scale": [1.0, 100, 1e4]})
    options = {"data": sales, "group_by": "store", "slots": 1, "preload": ["pandas"]}
    trials = sweep(fit, {"lr": [3, 2, 9, 1]}, halving="val_loss", timeout=60, **options)
    assert [trial.state for trial in trials] == [
        "succeeded",
        "succeeded",
        "pruned",
        "succeeded",
    ] * 3


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", "object", "int64[pyarrow]", "category"])
def test_large_keys_beside_a_null_stay_exact(sweep, dtype):
    keys = [2**62 + 1, 2**62 + 2, None]
    frame = pd.DataFrame({"id": pd.Series(keys, dtype=object).astype(dtype), "rate": 0.5})
    trials = sweep(
        lambda p, rows: len(rows), data=frame, group_by=["id", "rate"], preload=["pandas"]
    )
    assert [(trial.params["id"], trial.value) for trial in trials] == [(key, 1) for key in keys]
    assert gangline.results().to_pandas()["id"].tolist() == keys
