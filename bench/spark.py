"""Gangs and sweeps on two Spark executors of one core each, beside Spark's own ways."""

from __future__ import annotations

import itertools
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gangline
from harness import output_of, print_race, print_table, race, run_on_cluster

SLOTS = 2

# As text, so that a fresh process can run just what the others do.
FIT = """
def fit(seed):
    import keras, numpy as np

    keras.utils.set_random_seed(seed)
    x = np.random.rand(2000, 20).astype("float32")
    layers = [keras.Input((20,)), keras.layers.Dense(32, activation="relu"), keras.layers.Dense(1)]
    model = keras.Sequential(layers)
    model.compile("adam", "mse")
    return round(model.fit(x, x.sum(axis=1), epochs=3, verbose=0).history["loss"][-1], 3)
"""


def start_gangs(spark: Any) -> None:
    def gather_in_barrier(_: Any) -> Iterator[list[int]]:
        from pyspark import BarrierTaskContext

        context = BarrierTaskContext.get()
        yield [int(text) for text in context.allGather(str(context.partitionId()))]

    def gather() -> Any:
        return gangline.allgather(gangline.rank()).tolist()

    stage = spark.sparkContext.parallelize(range(SLOTS), SLOTS).barrier()
    contenders = {
        "Gangline": lambda: gangline.run(gather, workers=SLOTS, on=spark),
        "A barrier stage": lambda: stage.mapPartitions(gather_in_barrier).collect(),
    }
    race(contenders, 2)
    print_race("Start a gang on running executors, gather once, and return", race(contenders, 11))


def fit_models(spark: Any) -> None:
    scope: dict[str, Any] = {}
    exec(FIT, scope)
    fit, seeds = scope["fit"], range(16)
    context = spark.sparkContext
    rounds = itertools.count()

    def in_fresh_processes() -> list[float]:
        def one(seed: int) -> float:
            return float(output_of(sys.executable, "-c", f"{FIT}\nprint(fit({seed}))"))

        with ThreadPoolExecutor(SLOTS) as pool:
            return list(pool.map(one, seeds))

    def by_map(new_workers: bool) -> Any:
        if new_workers:  # Spark keeps a pool of Python workers for each environment
            context.environment["ROUND"] = str(next(rounds))
        return context.parallelize(seeds, SLOTS).map(fit).collect()

    contenders = {
        "Gangline": lambda: [trial.value for trial in gangline.sweep(fit, seeds, on=spark)],
        "A fresh process each": in_fresh_processes,
        "Spark's map, on new Python workers": lambda: by_map(True),
        "Spark's map again, on those warm workers": lambda: by_map(False),
    }
    print_race("16 small Keras fits on two slots", race(contenders, 3))


def keep_busy(spark: Any) -> None:
    def sleep(seconds: float) -> tuple[float, float]:
        started = time.time()
        time.sleep(seconds)
        return started, time.time()

    def by_sweep(lengths: list[float]) -> Any:
        return [trial.value for trial in gangline.sweep(sleep, lengths, on=spark)]

    def by_map(lengths: list[float]) -> Any:
        return spark.sparkContext.parallelize(lengths, len(lengths)).map(sleep).collect()

    def slot_seconds(spans: list[tuple[float, float]]) -> float:
        starts, ends = zip(*spans)
        return float(SLOTS * (max(ends) - min(starts)))

    draw = random.Random(0).lognormvariate
    lengths = [min(draw(-0.7, 0.9), 4) for _ in range(200)]
    rows = [
        [
            "",
            f"Busy, with trials of {min(lengths):.2f} to {max(lengths):.0f} s",
            "Overhead of an empty trial",
        ]
    ]
    for name, way in {"Gangline": by_sweep, "Spark's map, a task each": by_map}.items():
        overhead = statistics.median(slot_seconds(way([0] * 200)) / 200 for _ in range(3))
        rows.append(
            [name, f"{sum(lengths) / slot_seconds(way(lengths)):.1%}", f"{overhead * 1000:.0f} ms"]
        )
    print_table("200 trials on two slots, from the first's start to the last's end", rows)


def open_session(more: dict[str, str]) -> Any:
    from pyspark.sql import SparkSession

    settings = {"spark.executor.cores": "1", "spark.cores.max": str(SLOTS), **more}
    for name in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
        os.environ[name] = settings[f"spark.executorEnv.{name}"] = "1"  # for the peers too
    return SparkSession.builder.config(map=settings).getOrCreate()


def run_chosen(spark: Any, *parts: Callable[[Any], None]) -> None:
    """Those that the command line names, or else all."""
    for part in parts:
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part(spark)


def drive() -> None:
    run_chosen(open_session({}), start_gangs, keep_busy, fit_models)


def main() -> None:
    run_on_cluster("spark", __file__)


if __name__ == "__main__":
    drive()
