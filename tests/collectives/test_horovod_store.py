"""The stores of Horovod's estimator, which need no Spark. Their paths are those of Horovod 0.28."""

import pytest
from gangline.horovod.spark.common.store import DBFSLocalStore, FilesystemStore, LocalStore, Store


def test_the_layout_under_a_prefix():
    store = LocalStore("file:///work/")
    assert store.get_train_data_path() == "/work/intermediate_train_data"
    assert store.get_val_data_path(3) == "/work/intermediate_val_data.3"
    assert store.get_test_data_path(0) == "/work/intermediate_test_data.0"
    assert (store.saving_runs(), store.get_runs_path()) == (True, "/work/runs")
    assert store.get_logs_path("a") == f"/work/runs/a/{store.get_logs_subdir()}"
    assert store.get_checkpoint_path("a") == "/work/runs/a/checkpoint.keras"


def test_each_part_may_be_put_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = DBFSLocalStore(
        "dbfs:/work", "rows", runs_path="/runs", checkpoint_filename="best.keras"
    )
    assert store.get_full_path("dbfs:///other") == "/dbfs/other"
    assert store.get_train_data_path() == str(tmp_path / "rows")
    assert store.get_val_data_path() == "/dbfs/work/intermediate_val_data"
    assert store.get_checkpoint_filename() == "best.keras"
    assert store.get_checkpoint_path("a") == "/runs/a/best.keras"


def test_a_store_that_saves_no_runs_has_no_paths_for_them():
    with pytest.warns(UserWarning, match="storage_options has no effect"):
        store = FilesystemStore("/work", save_runs=False, storage_options={})
    assert not store.saving_runs()
    assert store.get_logs_path("a") is store.get_checkpoint_path("a") is None


def test_a_store_reads_and_writes_files(tmp_path):
    store, file = Store.create(tmp_path), str(tmp_path / "part-0.parquet")
    assert not store.exists(file)
    assert not store.is_parquet_dataset(str(tmp_path))
    store.write_text(file, "größe")
    assert store.read(file) == "größe".encode()
    assert store.is_parquet_dataset(str(tmp_path))
