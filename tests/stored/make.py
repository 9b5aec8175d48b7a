"""Wrote first-release/, with the code of commit 5bf080f. Never write that folder again.
Its logs, its samples and the path of its Python were then taken out.

Usage: python make.py FOLDER. To cover a later release too, give it a folder of its own.
"""

import sys
from pathlib import Path

import gangline
import gangline.horovod.spark.keras as hvd
import keras
import numpy as np
from gangline.spark import MirroredStrategyRunner
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession


def make_model():
    """It gives 2x + 1."""
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.set_weights([np.array([[2.0]]), np.array([1.0])])
    return model


def make_value(kind):
    if kind == "model":
        return make_model()
    if kind == "readers":
        reader = gangline.data.csv("/proc/self/cwd/table.csv")
        return reader, gangline.data.Ragged([1, 2], [0, 2]), gangline.fs.Entry("a", 1, 2.0, False)
    if kind == "errors":
        names = [name for name in gangline.__all__ if name.endswith(("Error", "Warning"))]
        return [getattr(gangline, name)(name) for name in names]
    if kind == "public names":
        return {name: getattr(gangline, name) for name in gangline.__all__}
    if kind == "trials":
        return gangline.results("inner", home=FOLDER.parent / "inner")
    runner = MirroredStrategyRunner(num_slots=1, local_mode=True, use_gpu=False)
    return gangline.Range(1, 2), gangline.Halving("loss"), runner


def save_stages():
    spark = SparkSession.builder.master("local[1]").getOrCreate()
    estimator = hvd.KerasEstimator(
        model=make_model(),
        optimizer=keras.optimizers.SGD(0.25),
        loss="mse",
        metrics=[keras.metrics.MeanAbsoluteError(name="error")],
        feature_cols=["x"],
        label_cols=["y"],
    )
    estimator.save(str(FOLDER / "estimator"))
    fitted = hvd.KerasModel(model=make_model(), feature_columns=["x"], label_columns=["y"])
    PipelineModel([fitted]).save(str(FOLDER / "pipeline"))
    spark.stop()


if __name__ == "__main__":
    FOLDER = Path(sys.argv[1]).absolute()
    Path("table.csv").write_text("a,b\n1,x\n")
    gangline.sweep(bytes, [3], name="inner", preload=[], home=FOLDER.parent / "inner")
    kinds = ["model", "readers", "errors", "public names", "trials", "settings"]
    trials = gangline.sweep(make_value, kinds, slots=1, name="stored", home=FOLDER)
    assert [trial.error for trial in trials] == [None] * len(kinds)
    save_stages()
