"""Horovod's interface for Spark: `run`, and the Keras estimator."""

import importlib
import json
import sys
import types
import uuid
import zipfile

import gangline.horovod
import numpy as np
import pytest
from gangline import fs

LAYERS = """
import keras

class Halve(keras.layers.Layer):
    def call(self, values):
        return values / 2
"""
ROWS, HELD_OUT = 50, 10
RANDOM = np.random.default_rng(0)
DATA = {
    "pair": RANDOM.random((ROWS, 2)),
    "grid": RANDOM.random((ROWS, 2, 2)),
    "level": RANDOM.random((ROWS, 1)),
    "price": RANDOM.random((ROWS, 1)),
    "place": RANDOM.random((ROWS, 2)),
    "weight": RANDOM.random(ROWS) * 2,
}


@pytest.fixture(scope="module")
def hvd():
    gangline.horovod.install()
    return importlib.import_module("horovod.spark.keras")


@pytest.fixture(scope="module")
def keras():
    return importlib.import_module("keras")


@pytest.fixture(scope="module")
def network(keras, tmp_path_factory):
    """Three inputs and two outputs, with a layer from a module that only the driver has."""
    folder = tmp_path_factory.mktemp("modules")
    (folder / "own_layers.py").write_text(LAYERS)
    sys.path.append(str(folder))
    halve = importlib.import_module("own_layers").Halve()
    inputs = [keras.Input(DATA[name].shape[1:], name=name) for name in ("pair", "grid", "level")]
    joined = halve(keras.layers.Concatenate()([keras.layers.Flatten()(one) for one in inputs]))
    outputs = [keras.layers.Dense(2, name="place"), keras.layers.Dense(1, name="price")]
    yield keras.Model(inputs, [output(joined) for output in outputs])
    sys.path.remove(str(folder))


def features(rows=slice(None)):
    return [DATA[name][rows] for name in ("pair", "grid", "level")]


def make_frame(spark):
    """Of its three partitions one is empty, and one has nearly all the rows."""
    rows = [
        (
            number,
            *DATA["pair"][number].tolist(),
            *(DATA[name][number].tolist() for name in ("grid", "place")),
            *(DATA[name][number].item() for name in ("level", "price", "weight")),
            number < HELD_OUT,
        )
        for number in range(ROWS)
    ]
    parts = spark.sparkContext.parallelize([rows[:2], [], rows[2:]], 3).flatMap(list)
    return spark.createDataFrame(
        parts,
        "id int, x double, y double, grid array<array<double>>, place array<double>, "
        "level double, price double, weight double, held boolean",
    )


def train_alone(keras, network, epochs):
    model = keras.models.clone_model(network)
    model.set_weights(network.get_weights())
    model.compile(keras.optimizers.SGD(0.1, momentum=0.9), "mse", run_eagerly=True)
    train, held = (
        (features(rows), [DATA["place"][rows], DATA["price"][rows]], DATA["weight"][rows])
        for rows in (slice(HELD_OUT, None), slice(HELD_OUT))
    )
    history = {"loss": [], "val_loss": []}
    for _ in range(epochs):
        for key, step, data in (
            ("loss", model.train_on_batch, train),
            ("val_loss", model.test_on_batch, held),
        ):
            model.reset_metrics()
            history[key].append(float(step(*data, return_dict=True)["loss"]))
    return model, history


def assert_same(stage, model, history):
    for ours, theirs in zip(stage.getModel().get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    for key, values in history.items():
        assert stage.getHistory()[key] == pytest.approx(values, abs=1e-5)


@pytest.fixture(scope="module")
def trained(sessions, hvd, keras, network, tmp_path_factory):
    """Two epochs of one step each, so that the order of the rows does not matter."""
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import VectorAssembler

    spark = sessions.get({}, slots=4)
    folder = tmp_path_factory.mktemp("trained")

    class Note(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            (folder / f"epoch-{epoch}-rank-{hvd.rank()}").touch()

    estimator = hvd.KerasEstimator(
        num_proc=2,
        store=hvd.spark.common.store.Store.create(folder / "a store"),
        run_id="first",
        model=network,
        optimizer=keras.optimizers.SGD(0.1, momentum=0.9),
        loss="mse",
        metrics=[keras.metrics.MeanAbsoluteError()],
        feature_cols=["level", "pair", "grid"],
        label_cols=["price", "place"],
        sample_weight_col="weight",
        validation="held",
        callbacks=[Note()],
        batch_size=ROWS,
        epochs=2,
    )
    pipeline = Pipeline(stages=[VectorAssembler(inputCols=["x", "y"], outputCol="pair"), estimator])
    fitted = pipeline.fit(make_frame(spark))
    return types.SimpleNamespace(folder=folder, pipeline=pipeline, fitted=fitted)


def test_it_trains_as_one_process_would(trained, keras, network):
    stage = trained.fitted.stages[-1]
    assert_same(stage, *train_alone(keras, network, 2))
    assert len(stage.getHistory()["val_price_mean_absolute_error"]) == 2
    assert {path.name for path in trained.folder.glob("epoch-[01]-*")} == {
        f"epoch-{epoch}-rank-{rank}" for epoch in (0, 1) for rank in (0, 1)
    }
    assert [path.name for path in (trained.folder / "a store").iterdir()] == ["runs"]
    assert stage.getOutputCols() == ["price__output", "place__output"]
    with pytest.raises(NotImplementedError, match=r"write estimator\.fit\(spark\.read"):
        trained.pipeline.getStages()[-1].fit_on_parquet()
    with pytest.raises(TypeError, match=r"write model\.transform\(df\)"):
        stage.fit(None)


def test_a_saved_pipeline_predicts(spark, trained, hvd, tmp_path):
    from pyspark.ml import PipelineModel

    trained.fitted.save(str(tmp_path / "saved"))
    loaded = PipelineModel.load(str(tmp_path / "saved"))
    assert isinstance(loaded.stages[-1], hvd.KerasModel)
    assert loaded.stages[-1].getHistory() == trained.fitted.stages[-1].getHistory()
    scored = loaded.transform(make_frame(spark).drop("price", "place").coalesce(1))
    assert scored.dtypes[-2:] == [("price__output", "double"), ("place__output", "array<double>")]
    rows = scored.collect()
    place, price = trained.fitted.stages[-1].getModel()(features([row.id for row in rows]))
    assert len(rows) == ROWS
    np.testing.assert_allclose([row.place__output for row in rows], place, atol=1e-5)
    np.testing.assert_allclose([[row.price__output] for row in rows], price, atol=1e-5)
    with pytest.raises(ValueError, match='feature_cols names "level"'):
        loaded.transform(make_frame(spark).drop("level"))
    [stage] = (tmp_path / "saved/stages").glob("1_*")
    with pytest.raises(gangline.Error, match="not by this KerasEstimator"):
        hvd.KerasEstimator.load(str(stage))


@pytest.mark.long
def test_a_saved_estimator_resumes(spark, trained, hvd, keras, network, tmp_path):
    assembler, estimator = trained.pipeline.getStages()
    estimator.save(str(tmp_path / "saved"))
    loaded = hvd.KerasEstimator.load(str(tmp_path / "saved")).setEpochs(4).setNumProc(1)
    stage = loaded.fit(assembler.transform(make_frame(spark)))
    assert_same(stage, *train_alone(keras, network, 4))  # so the momentum was kept too
    checkpoint = loaded.getStore().get_checkpoint_path("first")
    with zipfile.ZipFile(checkpoint) as archive:
        progress = json.loads(archive.read("gangline.json"))
    assert progress == {"format": 1, "epochs": 4, "history": stage.getHistory()}
    plain = keras.models.load_model(checkpoint, stage.getCustomObjects())
    assert_same(stage, plain, {})
    assert int(plain.optimizer.iterations) == 4


@pytest.mark.long
def test_a_classifier_in_the_style_of_a_script(spark, hvd, keras, tmp_path):
    """Its rows do not divide evenly, and its last epoch ruins it."""
    from pyspark.ml.linalg import DenseVector

    def surprise(labels, chances):
        return keras.losses.sparse_categorical_crossentropy(labels, chances)

    hvd.init()
    assert (hvd.rank(), hvd.size()) == (0, 1)
    frame = spark.range(301).selectExpr("id % 3 = 1 as a", "id % 3 = 2 as b", "id % 3 as kind")
    stage = hvd.KerasEstimator(
        num_proc=2,
        store=str(tmp_path),
        model=keras.Sequential([keras.layers.Dense(3, activation="softmax")]),
        optimizer=hvd.DistributedOptimizer(keras.optimizers.SGD()),
        loss="surprise",
        custom_objects={"surprise": surprise},
        feature_cols=["a", "b"],
        label_cols=["kind"],
        validation=0.2,
        random_seed=1,
        batch_size=8,
        epochs=3,
        callbacks=[
            hvd.callbacks.BroadcastGlobalVariablesCallback(0),
            keras.callbacks.LearningRateScheduler(lambda epoch: 1.0 if epoch < 2 else -50.0),
        ],
        checkpoint_callback=hvd.callbacks.BestModelCheckpoint(),
    ).fit(frame)
    assert np.argmin(stage.getHistory()["val_loss"]) == 1
    rows = stage.setOutputCols(["chances"]).transform(frame.coalesce(1)).collect()
    assert isinstance(rows[0].chances, DenseVector)
    assert [np.argmax(row.chances) for row in rows] == [number % 3 for number in range(301)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"feature_cols": ["x", "z"]}, 'feature_cols names "z", and the DataFrame has only: x, y'),
        ({"validation": "z"}, 'validation names "z"'),
        ({"feature_cols": ["x", "gap"]}, '"gap" has a null or a NaN in 1 of 4 rows'),
        ({"feature_cols": ["ragged"]}, '"ragged" has from 1 to 4 values'),
        ({"feature_cols": ["x"]}, r"has the shape \(2,\), and x gives it 1 value in"),
        ({"label_cols": ["x", "y"]}, r"output has the shape \(1,\), and x, y give it 2 values"),
        ({"label_cols": ["text"]}, '"text", which has text, .* use StringIndexer'),
        ({"feature_cols": "x"}, r'write feature_cols=\["x"\]'),
        ({"epochs": 0}, "epochs is 0"),
        ({"loss": None}, "needs loss="),
    ],
)
def test_bad_input_is_named_before_training(spark, hvd, keras, tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        fit_small(spark, hvd, keras, **{"store": tmp_path, **changes})
    assert not list(tmp_path.iterdir())


def fit_small(spark, hvd, keras, **changes):
    frame = spark.range(4, numPartitions=1).selectExpr(
        "id as x",
        "id as y",
        "nullif(id, 2) as gap",
        "sequence(0, id) as ragged",
        "string(id) as text",
    )
    estimator = hvd.KerasEstimator(
        num_proc=2,
        model=keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]),
        optimizer="sgd",
        loss="mse",
        feature_cols=["x", "y"],
        label_cols=["y"],
    )
    return estimator.setParams(**changes).fit(frame)


def test_a_store_that_the_executors_cannot_see(spark, hvd, keras):
    store = f"/dev/shm/{uuid.uuid4().hex}"  # each host has its own
    with pytest.raises(ValueError, match=r"executors cannot see .* which is on driver: node"):
        fit_small(spark, hvd, keras, store=store)
    assert fs.listdir(store) == []
    fs.remove(store)


def test_a_store_on_hdfs_takes_a_bare_path(hvd):
    stores = hvd.spark.common.store
    assert stores.HDFSStore("/user/me/").get_run_path("a") == "hdfs:///user/me/runs/a"
    assert stores.HDFSStore("/user/me", "lake", 8020).prefix_path == "hdfs://lake:8020/user/me"
    assert stores.Store.create("hdfs:/user/me").prefix_path == "hdfs:///user/me"
    with pytest.raises(ValueError, match="from the root"):
        stores.HDFSStore("work")


@pytest.mark.parametrize("count", [1, 2, 10, 23])
def test_ranks_share_the_rows_and_take_the_same_steps(hvd, tmp_path, monkeypatch, count):
    import pyarrow as pa
    import pyarrow.parquet as pq
    from gangline.horovod.spark.keras import _training

    path = str(tmp_path / "rows.parquet")
    pq.write_table(pa.table({"c0": [[number] for number in range(count)]}), path, row_group_size=3)
    monkeypatch.setattr(_training.hvd, "size", lambda: 3)
    shares = []
    for rank in range(3):
        monkeypatch.setattr(_training.hvd, "rank", lambda rank=rank: rank)
        shares.append(
            _training._open_reader({"columns": {"x": ("int64", 1)}}, [(path, count)], 4, 0)
        )
    [steps] = {steps for _, steps in shares}
    for _ in range(2):
        passes = [[batch["c0"] for batch in reader] for reader, _ in shares]
        assert all(len(batches) == steps and all(map(len, batches)) for batches in passes)
        epoch = np.concatenate([batch for batches in passes for batch in batches])
        assert len(epoch) == max(count, 3) and set(epoch.ravel()) == set(range(count))


def test_run_returns_the_values_in_order(spark):
    def report(first, second):
        import os

        from horovod.common import basics, functions

        basics.init()
        return basics.rank(), functions.allgather_object(first + second), os.environ["COLOR"]

    gangline.horovod.install()
    run = importlib.import_module("horovod.spark").run
    with pytest.warns(UserWarning, match="nics has no effect"):
        values = run(report, (1,), {"second": 2}, env={"COLOR": "red"}, nics=["eth0"])
    assert values == [(rank, [3] * 4, "red") for rank in range(4)]


def test_a_backend_and_an_elastic_run_take_their_number_of_ranks(spark):
    def report(word):
        import os

        return word, os.environ["HOROVOD_SIZE"], os.environ.get("COLOR")

    gangline.horovod.install()
    from horovod.spark import run_elastic
    from horovod.spark.common.backend import Backend, SparkBackend

    assert SparkBackend().num_processes() == 4
    backend = SparkBackend(2, env={"COLOR": "red"})
    assert isinstance(backend, Backend)
    assert backend.run(report, ["a"]) == [("a", "2", "red")] * 2
    assert run_elastic(report, ["b"], num_proc=2, min_num_proc=1) == [("b", "2", None)] * 2
