"""Stages that the first release saved still load. tests/stored/make.py says what they are."""

import importlib
import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored/first-release"


@pytest.fixture
def hvd():
    return importlib.import_module("gangline.horovod.spark.keras")


def test_an_estimator(spark, hvd, tmp_path):
    estimator = hvd.KerasEstimator.load(str(shutil.copytree(STORED / "estimator", tmp_path / "e")))
    assert [metric.name for metric in estimator.getMetrics()] == ["error"]
    assert float(estimator.getOptimizer().learning_rate) == 0.25


def test_a_pipeline_predicts_and_is_saved_again_under_a_public_name(spark, hvd, tmp_path):
    from pyspark.ml import PipelineModel

    pipeline = PipelineModel.load(str(shutil.copytree(STORED / "pipeline", tmp_path / "old")))
    scored = pipeline.transform(spark.createDataFrame([(3.0,)], "x double").coalesce(1))
    assert [row.y__output for row in scored.collect()] == [7.0]

    pipeline.save(str(tmp_path / "new"))
    (metadata,) = (tmp_path / "new").glob("stages/*/metadata/part-*")
    assert json.loads(metadata.read_text())["class"] == "gangline.horovod.spark.keras.KerasModel"
    assert isinstance(PipelineModel.load(str(tmp_path / "new")).stages[0], hvd.KerasModel)
