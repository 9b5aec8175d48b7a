"""What TensorFlowOnSpark's interface does that needs no Spark. tests/spark has the rest."""

import importlib
import itertools
import json
import types

import gangline
import pytest
from gangline.spark import TFCluster, TFNode, _context, _feed


def test_every_row_is_fed_once_an_epoch_and_evenly():
    for count, workers, epochs in itertools.product((0, 1, 7, 500), (1, 2, 3), (1, 4)):
        feed = _feed.deal(range(count), workers, epochs)
        for worker in range(workers):
            assert list(feed.rows_for(worker)) == ([*range(count)] * epochs)[worker::workers]


def test_a_feed_gives_batches_until_it_ends():
    feed = TFNode.DataFeed(iter(range(3)))
    assert (feed.next_batch(2), feed.should_stop()) == ([0, 1], False)
    assert (feed.next_batch(2), feed.should_stop()) == ([2], True)
    mapping = {"label": "y", "image": "x"}
    feed = TFNode.DataFeed(iter([(1, 2), (3, 4), (5, 6)]), input_mapping=mapping)
    assert feed.next_batch(2) == {"x": [1, 3], "y": [2, 4]}
    feed.terminate()
    assert (feed.next_batch(1), feed.should_stop()) == ({"x": [], "y": []}, True)


def test_the_chief_and_the_workers_are_fed_and_no_other(gl, monkeypatch):
    """On the local engine, which `None` in place of Spark chooses."""
    monkeypatch.setenv("GANGLINE_HOME", str(gl.home))
    hide = "import sys; sys.modules['tensorflow'] = None"  # which four tasks are slow to import
    (gl.folder / "sitecustomize.py").write_text(hide)
    monkeypatch.setenv("PYTHONPATH", str(gl.folder))
    monkeypatch.setattr(_context, "on_driver", lambda _: _context.Context("file://", "/"))

    def main(folder, ctx):
        if ctx.job_name == "evaluator":
            with pytest.raises(ValueError, match="fed no rows"):
                ctx.get_data_feed()
            return
        rows = ctx.get_data_feed().next_batch(100)
        (folder / f"{ctx.job_name}{ctx.task_index}.json").write_text(json.dumps(rows))
        gangline.barrier()

    cluster = TFCluster.run(None, main, gl.folder, 4, 0, False, 1, master_node="chief", eval_node=1)
    rdd = types.SimpleNamespace(toLocalIterator=lambda: iter(range(4)))
    cluster.train(rdd, 2)
    cluster.shutdown()
    fed = {file.stem: json.loads(file.read_text()) for file in gl.folder.glob("*.json")}
    assert fed == {"chief0": [0, 3, 2], "worker0": [1, 0, 3], "worker1": [2, 1]}
    with pytest.raises(NotImplementedError, match=r"sc\.union"):
        cluster.train(rdd)


def test_what_is_not_offered_says_what_to_write():
    with pytest.raises(ImportError, match="KerasEstimator"):
        importlib.import_module("gangline.spark.pipeline")
    with pytest.raises(ImportError, match=r"gangline\.data\.csv"):
        importlib.import_module("gangline.spark.dfutil")
    with pytest.raises(ImportError, match=r"spark\.task\.resource\.gpu\.amount"):
        from gangline.spark import gpu_info  # noqa: F401
    with pytest.raises(NotImplementedError, match=r"compat\.export_saved_model"):
        _context.Context("file://", "/").export_saved_model(None, "folder", "serve", {})
    with pytest.raises(NotImplementedError, match="mapPartitions"):
        TFCluster.TFCluster(None, 1).inference(None)
    with pytest.raises(NotImplementedError, match="mapPartitions"):
        TFNode.DataFeed(iter([])).batch_results([])
