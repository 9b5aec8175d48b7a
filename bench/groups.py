"""A model for each key of a DataFrame, on two Spark executors of one core each."""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import gangline
from harness import print_race, print_table, race, run_on_cluster
from spark import open_session, run_chosen

KEYS = 200
FEATURES = [f"x{place}" for place in range(20)]
DRIVER_MIB = 512
WIDE_COLUMNS, ROWS_PER_KEY = 32, 1050  # so that 10,000 keys have five times the driver's memory


def make_table(spark: Any, rows_of_key: str) -> Any:
    rows = spark.range(1, KEYS + 1, numPartitions=4).selectExpr(
        "id as key", f"explode(sequence(1, {rows_of_key})) as number"
    )
    features = (f"float(hash(key, number, '{name}') / 2e9) as {name}" for name in FEATURES)
    table = rows.selectExpr("key", "number", *features).cache()
    table.count()
    return table


def race_fits(spark: Any, title: str, table: Any) -> None:
    def fit(rows: Any) -> float:
        import keras

        keras.utils.set_random_seed(0)
        x = rows.sort_values("number")[FEATURES].to_numpy()
        model = keras.Sequential(
            [keras.Input((20,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(1)]
        )
        model.compile("adam", "mse")
        history = model.fit(x, x.sum(axis=1), epochs=3, verbose=0).history
        return round(float(history["loss"][-1]), 4)

    def as_row(rows: Any) -> Any:
        return rows[["key"]].head(1).assign(loss=fit(rows))

    def by_sweep() -> list[tuple[int, float]]:
        trials = gangline.sweep(lambda _, rows: fit(rows), on=spark, data=table, group_by="key")
        return [(trial.params["key"], trial.value) for trial in trials]

    def by_apply(groups: Any) -> Callable[[], list[Any]]:
        def call() -> list[Any]:
            # Spark keeps a pool of Python workers for each environment.
            spark.sparkContext.environment["ROUND"] = str(time.time())
            return sorted(
                map(tuple, groups.applyInPandas(as_row, "key long, loss double").collect())
            )

        return call

    contenders: dict[str, Callable[[], object]] = {
        "Gangline": by_sweep,
        "`applyInPandas`": by_apply(table.groupBy("key")),
        "The same, in 200 tasks": by_apply(table.repartition(KEYS, "key").groupBy("key")),
    }
    print_race(title, race(contenders, 1))


def even(spark: Any) -> None:
    race_fits(spark, "200 Keras fits, of 2,000 rows each", make_table(spark, "2000"))


def skewed(spark: Any) -> None:
    table = make_table(spark, "int(400000 / id)")
    race_fits(spark, "200 Keras fits, of 400,000 rows down to 2,000", table)


def measure_scale(spark: Any, keys: int) -> list[object]:
    """The nth key has about 1/n of the first one's rows."""
    key = f"if(id < {keys}, id + 1, bigint(pow({keys}, rand(0)))) as key"
    numbers = (f"rand({place + 1}) as x{place}" for place in range(WIDE_COLUMNS))
    count = keys * ROWS_PER_KEY
    table = spark.range(count, numPartitions=keys // 250).selectExpr(key, *numbers)

    def fit(_: Any, rows: Any) -> dict[str, float]:
        return {"loss": float(rows["x0"].mean()), "rows": len(rows)}

    began = time.perf_counter()
    trials = gangline.sweep(fit, on=spark, data=table, group_by="key", preload=[])
    best, trained = trials.best_per_group("loss"), time.perf_counter()
    scored = gangline.predict(
        table.select("key", "x0"), best, lambda value, rows: [value["rows"]] * len(rows)
    )
    right = scored.groupBy("key", "prediction").count().where("count = prediction").count()
    if right != keys:
        sys.exit(f"only {right} of {keys} keys were scored by their own model")
    return [
        f"{keys:,}",
        f"{count * (WIDE_COLUMNS + 1) * 8 >> 20:,}",
        f"{trained - began:.0f}",
        f"{time.perf_counter() - trained:.0f}",
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
    ]


def scale(spark: Any) -> None:
    head: list[object] = ["Keys", "Table, MiB", "Sweep, s", "Predict, s", "Driver's Python, MiB"]
    rows = [measure_scale(spark, keys) for keys in (2_500, 10_000)]
    print_table(f"Skewed groups, with a driver of {DRIVER_MIB} MiB", [head, *rows])


def drive() -> None:
    usual = {"spark.sql.shuffle.partitions": "200", "spark.executor.memory": "2g"}
    spark = open_session({**usual, "spark.driver.memory": f"{DRIVER_MIB}m"})
    run_chosen(spark, scale, even, skewed)


def main() -> None:
    run_on_cluster("spark", __file__)


if __name__ == "__main__":
    drive()
