"""What functions write on the executors comes back."""

import os
from pathlib import Path

import gangline


def test_each_rank_has_its_own_files(spark, tmp_path):
    def save():
        Path("model").write_text(str(gangline.rank()))

    gangline.run(save, workers=4, on=spark, home=tmp_path)
    assert gangline.outputs(home=tmp_path) == [{"task": "worker:0", "path": "model", "bytes": 1}]
    gangline.outputs(task="worker", to=tmp_path / "got", home=tmp_path)
    assert [(tmp_path / f"got/worker.{rank}/model").read_text() for rank in range(4)] == list(
        "0123"
    )


def test_each_trial_has_its_own_files_and_a_retried_one_finds_them(spark, tmp_path):
    def fit(n):
        with Path(f"log{n}").open("a") as log:
            log.write(os.environ["GANGLINE_ATTEMPT"])
        assert n != 2 or os.environ["GANGLINE_ATTEMPT"] == "1"

    trials = gangline.sweep(fit, range(6), on=spark, preload=[], restarts=1, home=tmp_path)
    for trial in trials:
        [file] = trial.outputs(to=tmp_path / "got")
        assert file["path"] == f"log{trial.params}"
    logs = [(tmp_path / f"got/log{n}").read_text() for n in range(6)]
    assert logs == ["0", "0", "01", "0", "0", "0"]


def test_a_store_that_is_an_fsspec_url_gets_them(spark, tmp_path):
    def save():
        Path("model").write_text("weights")

    gangline.run(save, workers=2, on=spark, store=f"local://{tmp_path}/store", home=tmp_path)
    assert [file.read_text() for file in tmp_path.glob("store/*/outputs/*")] == ["weights"]
    gangline.outputs(to=tmp_path / "got", home=tmp_path)
    assert (tmp_path / "got/model").read_text() == "weights"
