"""Values that the first release stored still open. tests/stored/make.py says what they are."""

import shutil
from pathlib import Path

import gangline
import numpy as np
import pytest

STORED = Path(__file__).parents[1] / "stored/first-release"


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED / "runs", tmp_path / "runs")
    return {trial.params: trial for trial in gangline.results("stored", home=tmp_path)}


def test_a_keras_model(stored):
    assert stored["model"].value(np.array([[3.0]])).numpy().tolist() == [[7.0]]


def test_a_reader_and_its_types(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text("a,b\n1,x\n")
    reader, ragged, entry = stored["readers"].value
    (batch,) = reader
    assert {name: list(column) for name, column in batch.items()} == {"a": [1], "b": ["x"]}
    assert ragged == gangline.data.Ragged([1, 2], [0, 2])
    assert entry == gangline.fs.Entry("a", 1, 2.0, False)


def test_exceptions(stored):
    errors = stored["errors"].value
    assert len(errors) == 8
    for error in errors:
        assert type(error) is getattr(gangline, str(error))


def test_every_public_class_and_function(stored):
    found = stored["public names"].value
    assert len(found) > 30
    for name, value in found.items():
        assert value is getattr(gangline, name)


def test_the_trials_of_another_sweep(stored):
    (trial,) = trials = stored["trials"].value
    assert isinstance(trials, gangline.Trials)
    assert (trial.params, trial.value) == (3, b"\0\0\0")


def test_settings(stored):
    span, halving, runner = stored["settings"].value
    assert (span, halving) == (gangline.Range(1, 2), gangline.Halving("loss"))
    assert isinstance(runner, gangline.spark.MirroredStrategyRunner)
