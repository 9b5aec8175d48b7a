"""DataFrames: staging them for trials and ranks, and scoring. The oracle is `applyInPandas`."""

import datetime
import decimal
import math
import os
import shutil
import time
import uuid
from pathlib import Path

import gangline
import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.fabric

FAST = {"preload": [], "slots": 2}


@pytest.fixture
def own_disk():
    """A folder that only the driver has."""
    folder = Path("/dev/shm", uuid.uuid4().hex)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


def sales(spark, rows=600, stores=5):
    return spark.range(rows, numPartitions=3).selectExpr(
        f"int(sqrt(id)) % {stores} as store", "id as x"
    )


def test_a_trial_gets_what_apply_in_pandas_would(spark, tmp_path):
    from pyspark.ml.linalg import Vectors

    def describe(rows):
        lines = (f"{name} {cells.dtype.kind} {cells.to_dict()}" for name, cells in rows.items())
        return "\n".join(lines)

    frame = spark.createDataFrame(
        [
            (n % 2, n, n if n else None, "é" * n, n / 3, decimal.Decimal(n) / 4, n > 2,
             datetime.date(2020, 1, 1 + n), datetime.datetime(2020, 6, 1, n), [n, 1], {"a": n},
             (n, "b"), Vectors.dense(n, 1))
            for n in range(6)
        ],
        ["key", "number", "gappy", "text", "ratio", "money", "flag", "day",
         "time", "list", "map", "pair", "vector"],
    ).orderBy("number", ascending=False)  # fmt: skip
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        trials = gangline.sweep(
            lambda p, rows: describe(rows),
            on=spark,
            data=frame,
            group_by="key",
            store=tmp_path,
            **FAST,
        )
        expected = frame.groupBy("key").applyInPandas(
            lambda rows: pd.DataFrame(
                {"text": [describe(rows.sort_values("number", ascending=False, ignore_index=True))]}
            ),
            "text string",
        )
        for trial, text in zip(trials, sorted(row.text for row in expected.collect()), strict=True):
            *plain, vectors = trial.value.splitlines()
            assert plain == text.splitlines()[:-1]  # its vectors are raw structs
            assert "DenseVector" in vectors
        scored = gangline.predict(
            frame, trials, lambda value, rows: [value == describe(rows)] * len(rows)
        )
        assert sorted(scored.collect(), key=lambda row: -row.number) == [
            (*row, True) for row in frame.collect()
        ]
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert not (tmp_path / "staged").exists()


def test_keys_of_every_type_stay_exact_from_training_to_scoring(spark):
    big, noon = 2**62, datetime.datetime(2020, 1, 1, 12)
    base = (big, "", 0.0, noon, decimal.Decimal("1.5"), b"", [1, None], (None, 1))
    others = [(big + 1, None), (" ", None), (math.nan, None), (noon.replace(microsecond=1),)]
    others += [(decimal.Decimal("1.50001"),), (b"\0",), ([None, 1],), ((1, None),)]
    rows = [base] + [
        (*base[:at], one, *base[at + 1 :]) for at, own in enumerate(others) for one in own
    ]
    schema = "a long, `b.c` string, d double, e timestamp, f decimal(38,5), "
    schema += "g binary, h array<int>, i struct<j:int,k:int>"
    numbered = [(*row, number) for number, row in enumerate(rows)] * 2 + [
        (*base[:2], -0.0, *base[3:], 0)
    ]
    frame = spark.createDataFrame(numbered, f"{schema}, number long")
    trials = gangline.sweep(
        lambda p, rows: list(rows["number"]),
        on=spark,
        data=frame,
        group_by=frame.columns[:-1],
        **FAST,
    )
    assert sorted(trial.value for trial in trials) == [[0] * 3] + [
        [n] * 2 for n in range(1, len(rows))
    ]
    assert {trial.params["a"] for trial in trials} == {big, big + 1, None}
    scored = gangline.predict(
        frame, gangline.results(trials.run), lambda value, rows: value[:1] * len(rows), features="d"
    )
    assert scored.where("prediction <=> number").count() == len(numbered)
    with pytest.raises(ValueError, match="'m' is of map<int,int>, which cannot be compared"):
        gangline.sweep(len, on=spark, data=spark.sql("select map(1, 2) as m"), group_by="m")


def test_names_of_columns_ignore_case_as_sparks_do(spark):
    frame = spark.createDataFrame([("a", 1.0, 0), ("b", 2.0, 0)], "Store string, y double, Out int")
    trials = gangline.sweep(
        lambda _, rows: rows.y.sum(), on=spark, data=frame, group_by="store", preload=[]
    )
    scored = gangline.predict(
        frame, trials, lambda value, rows: [value], features="Y", output="out"
    )
    assert sorted(scored.select("store", "out").collect()) == [("a", 1.0), ("b", 2.0)]


def test_a_new_or_corrected_store_is_all_that_is_trained_again(spark, tmp_path):
    def train(frame, files):
        frame.repartition(files).write.mode("overwrite").parquet(str(tmp_path / "table"))
        table = spark.read.parquet(str(tmp_path / "table"))
        trials = gangline.sweep(
            lambda p, rows: os.urandom(8),
            on=spark,
            data=table,
            group_by="store",
            resume=True,
            name="stores",
            **FAST,
        )
        return {trial.params["store"]: trial.value for trial in trials}

    first = train(sales(spark), 1)
    changed = (
        sales(spark).selectExpr("store", "if(x = 4, null, x) as x").union(spark.sql("select 9, 0"))
    )
    second = train(changed, 3)
    assert [store for store in second if second[store] != first.get(store)] == [2, 9]


def test_without_a_shared_store_only_a_small_table_passes_the_driver(spark, own_disk, monkeypatch):
    from gangline._client.frames import stage

    def count(frame, **options):
        trials = gangline.sweep(
            lambda p, rows: len(rows),
            on=spark,
            data=frame,
            group_by="store",
            home=own_disk,
            **FAST,
            **options,
        )
        return sum(trial.value for trial in trials)

    monkeypatch.setattr(stage, "_MOST_THROUGH_DRIVER", 1 << 20)
    assert count(sales(spark)) == 600
    assert count(sales(spark), store="memory://me:hush@/runs") == 600
    with pytest.raises(gangline.Error, match=r'about 3 MiB, and at most 1 MiB .*; add store="hdfs'):
        count(sales(spark, 200_000))
    with pytest.raises(
        gangline.Error,
        match=f"cannot see the store's {own_disk}/s/staged, which is on driver: node.",
    ):
        count(sales(spark), store=own_disk / "s")
    assert [path.name for path in own_disk.glob("**/staged/*")] == []


def test_every_trial_or_rank_gets_a_whole_table_in_order(spark, tmp_path):
    frame = sales(spark).orderBy("x", ascending=False)
    expected = list(range(599, -1, -1))

    def spoil(p, data):
        found = list(data["table"]["x"]), list(data["none"].columns)
        data["table"].iloc[:, 1] = 0
        return found

    data = {"table": frame, "none": frame.limit(0)}
    trials = gangline.sweep(spoil, range(4), on=spark, data=data, store=tmp_path, **FAST)
    assert [trial.value for trial in trials] == [(expected, ["store", "x"])] * 4
    shares = gangline.run(
        lambda data: [int(x) for batch in data for x in batch["x"]], data=frame, workers=3, on=spark
    )
    assert shares == [expected[at : at + 200] for at in (0, 200, 400)]


def test_a_worker_loads_each_model_once_and_only_if_it_needs_it(spark, tmp_path, monkeypatch):
    from gangline._client.frames import spark_scoring

    (tmp_path / "own_models.py").write_text(
        "class Model:\n"
        "    def __init__(self, store): self.store = store\n"
        "    def predict(self, rows): return rows[['x', 'x']].to_numpy() * self.store\n"
        "    def __setstate__(self, state):\n"
        "        self.__dict__ = state\n"
        f"        print(self.store, file=open({str(tmp_path / 'loads')!r}, 'a'), flush=True)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(spark_scoring, "_SMALL_BYTES", 0)

    def fit(p, rows):
        import own_models

        return {"loss": 1 / (p["store"] - 1), "model": own_models.Model(p["store"])}

    trials = gangline.sweep(fit, on=spark, data=sales(spark), group_by="store", **FAST)
    frame = sales(spark, 100_000, stores=6).where("store > 0")
    with pytest.warns(gangline.DataWarning, match="2 of 5 keys have no model"):
        scored = gangline.predict(frame, trials, features=["x"], output_type="array<long>")
    right = "prediction <=> if(store in (1, 5), null, array(x * store, x * store))"
    assert scored.where(right).count() == frame.count()
    assert sorted((tmp_path / "loads").read_text().split()) == ["2", "3", "4"]
    with pytest.raises(
        gangline.Error, match=r"^score gave 1 predictions for \d+ rows of the group"
    ):
        gangline.predict(frame.where("store = 2"), trials, lambda value, rows: [1])


def test_trials_work_in_a_users_own_udf(sessions):
    spark = sessions.get({"spark.test.purpose": "to have nothing of Gangline's yet"}, slots=2)
    trials = gangline.sweep(lambda p: {"loss": p, "add": lambda x: x + p}, [2, 1], on=spark, **FAST)
    shared = spark.sparkContext.broadcast(trials)

    def use(rows):
        return pd.DataFrame(
            {"v": [trials[0].value["add"](10), shared.value.best("loss").value["add"](10)]}
        )

    assert [
        row.v for row in spark.range(1).groupBy("id").applyInPandas(use, "v long").collect()
    ] == [12, 11]


@pytest.mark.long
def test_a_killed_executor_costs_nothing_while_staging_training_or_scoring(spark, tmp_path):
    def kill_once(stage):
        try:
            (tmp_path / stage).touch(exist_ok=False)
        except FileExistsError:
            return
        pid = os.getpid()
        while "CoarseGrainedExecutorBackend" not in Path(f"/proc/{pid}/cmdline").read_text():
            pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        os.kill(pid, 9)
        time.sleep(60)

    def fit(p, rows):
        if p["store"] == 3:
            kill_once("training")
        return rows["x"].tolist()

    def score(value, rows):
        if rows["store"][0] == 2:
            kill_once("scoring")
        return np.full(len(rows), sum(value))

    from gangline._frames import writer

    def write_then_die(plan, batches):
        for row in writer.write_partition(plan, batches):  # the executor's own, unpatched
            kill_once("staging")
            yield row

    frame = sales(spark, 50_000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "write_partition", write_then_die)
        trials = gangline.sweep(fit, on=spark, data=frame, group_by="store", **FAST)
    groups = frame.toPandas().groupby("store")["x"]
    assert [trial.value for trial in trials] == [rows.tolist() for _, rows in groups]
    scored = gangline.predict(frame, trials, score, output_type="long").toPandas().sort_values("x")
    assert scored["prediction"].tolist() == groups.transform("sum").tolist()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scoring", "staging", "training"]


@pytest.mark.long
def test_one_keras_model_trains_on_a_frame_and_scores_it_as_one_process_would(spark):
    def train(data):
        import keras

        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.3), "mse")
        gangline.keras.distribute(model)
        model.fit(data.with_options(100).to_tf(label="y"), epochs=20, verbose=0)
        return model

    frame = (
        spark.range(200).selectExpr("rand(1) as a", "rand(2) as b").selectExpr("*", "a - b as y")
    )
    (model, _), rows = gangline.run(train, data=frame, workers=2, on=spark), frame.toPandas()
    import keras

    keras.utils.set_random_seed(0)
    oracle = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    oracle.compile(keras.optimizers.SGD(0.3), "mse")
    oracle.fit(rows[["a", "b"]], rows["y"], batch_size=200, epochs=20, verbose=0)
    scored = gangline.predict(frame, model, features=["a", "b"]).toPandas()
    np.testing.assert_allclose(
        scored["prediction"], oracle.predict(rows[["a", "b"]])[:, 0], atol=1e-5
    )
