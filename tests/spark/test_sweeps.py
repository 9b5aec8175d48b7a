"""What must not change on the way through Spark: keys, search paths, and why a slot ended."""

import math
import os
import shutil
import time

import gangline
import pytest
from sessions import once

pytestmark = pytest.mark.fabric


@pytest.mark.parametrize("arrow", [pytest.param("false", marks=pytest.mark.long), "true"])
def test_keys_and_large_integers_stay_exact_beside_a_null(spark, arrow, request):
    spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", arrow)
    request.addfinalizer(lambda: spark.conf.unset("spark.sql.execution.arrow.pyspark.enabled"))
    big = 2**62
    rows = [(big + 1, 7, math.nan), (big + 2, None, None), (None, 7, 0.5)]
    frame = spark.createDataFrame(rows, "id long, `a.b` int, rate double")

    def keys(column):
        trials = gangline.sweep(
            lambda p, rows: rows["id"].dropna().tolist(),
            on=spark,
            data=frame,
            group_by=column,
            slots=1,
            preload=["pandas"],
        )
        return {repr(trial.params[column]): trial.value for trial in trials}

    assert keys("id") == {str(big + 1): [big + 1], str(big + 2): [big + 2], "None": []}
    assert keys("a.b") == {"7": [big + 1], "None": [big + 2]}
    assert keys("rate") == {"nan": [big + 1], "None": [big + 2], "0.5": []}


@pytest.mark.long
def test_resume_heeds_the_order_of_rows_only_where_spark_defines_one(spark):
    def attempt(rows, arrange):
        frame = arrange(spark.createDataFrame(rows, "x long"))
        options = {"on": spark, "preload": [], "resume": True}
        (trial,) = gangline.sweep(lambda p, data: os.urandom(8), [0], data=frame, **options)
        return trial.value

    rows = [(1,), (2,), (3,)]
    assert attempt(rows, lambda frame: frame) != attempt(rows[::-1], lambda frame: frame)
    more = [*rows, (4,), (5,)]
    shuffled = [attempt(more, lambda frame, n=n: frame.repartition(n, "x")) for n in (2, 3)]
    assert shuffled[0] == shuffled[1]
    assert attempt(more, lambda frame: frame.distinct().orderBy("x", ascending=False)) != attempt(
        more, lambda frame: frame.distinct().orderBy("x")
    )


def test_the_jobs_search_paths_add_to_what_was_shipped(spark, tmp_path, monkeypatch):
    for folder in ("shipped", "shared"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{folder}_module.py").write_text(f"WORD = {folder!r}")
    monkeypatch.syspath_prepend(tmp_path / "shipped")

    def look(_):
        import pyspark  # noqa: F401
        import shared_module
        import shipped_module

        programs = [shutil.which(name) is not None for name in ("gangline", "python")]
        return shared_module.WORD, shipped_module.WORD, os.environ["PATH"].split(":")[0], programs

    env = {"PYTHONPATH": str(tmp_path / "shared"), "PATH": "/tools"}
    (trial,) = gangline.sweep(look, [0], on=spark, env=env, preload=[])
    assert trial.value == ("shared", "shipped", "/tools", [True, True])


def test_the_words_of_a_failure_decide_nothing(spark, monkeypatch):
    from gangline._engines.spark import cluster

    def make_holder(plan):
        def hold(arguments):
            raise OSError("/data/cancelled was shut down on node-preemptible-1, decommissioned")

        return hold

    monkeypatch.setattr(cluster, "make_holder", make_holder)
    with pytest.raises(gangline.JobError, match="node-preemptible-1"):
        gangline.run(print, on=spark, restarts=1)
    assert (gangline.status()["state"], gangline.status()["attempts"]) == ("failed", 2)


@pytest.mark.parametrize("how", ["task", pytest.param("executor", marks=pytest.mark.long)])
def test_a_slot_that_spark_takes_back_costs_no_restart(spark, tmp_path, how):
    def work():
        if os.environ["GANGLINE_ATTEMPT"] == "0":
            (tmp_path / "running").touch()
            time.sleep(600)
        return "done"

    def take_back():
        context = spark.sparkContext._jsc.sc()
        (stage,) = spark.sparkContext.statusTracker().getActiveStageIds()
        task = context.statusStore().taskList(stage, 0, 1).head()
        if how == "task":
            context.killTaskAttempt(task.taskId(), True, "for another pool")
        else:
            jvm = spark.sparkContext._jvm
            notice = jvm.org.apache.spark.scheduler.ExecutorDecommissionInfo(
                "a spot machine", jvm.scala.Option.empty()
            )
            context.schedulerBackend().decommissionExecutor(task.executorId(), notice, False, True)
            context.killAndReplaceExecutor(task.executorId())

    with once((tmp_path / "running").exists, take_back):
        assert gangline.run(work, on=spark) == ["done"]
