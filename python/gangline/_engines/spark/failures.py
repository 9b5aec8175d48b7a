"""Why a slot's Spark job ended, from the scheduler's own state.

Spark's messages hold host names, paths and the user's words, so they never decide a restart.
"""

from __future__ import annotations

import contextlib
from typing import Any

from py4j.protocol import Py4JError

from gangline._engines.spark import cluster
from gangline._private_api import pyspark_internals

# The DAGScheduler's methods that end a job on request. Before Spark 4 the exception that they make
# has no error class, but it has always had its place of origin.
_CANCELLERS = {"handleJobCancellation", "cleanUpAfterSchedulerStop"}
_FRAMES_TO_CANCELLER = 12


def is_cancellation(context: Any, thrown: Any) -> bool:
    """`thrown` is the Java exception with which the job has ended."""
    if pyspark_internals.is_stopped(context):
        return True
    if pyspark_internals.scala_context(context).isStopped():
        return True
    frames = thrown.getStackTrace()
    return any(
        frames[depth].getClassName() == "org.apache.spark.scheduler.DAGScheduler"
        and frames[depth].getMethodName() in _CANCELLERS
        for depth in range(min(len(frames), _FRAMES_TO_CANCELLER))
    )


def _is_excused(context: Any, stage: int) -> bool:
    """Whether Spark has not counted the task's failure toward `spark.task.maxFailures`. That is
    how it treats preemption, decommissioning and the loss of a machine, on every cluster manager.
    """
    with contextlib.suppress(Py4JError):  # a Spark that differs gets no free restart
        # The call takes the scheduler's lock, so the failure has been counted by its end.
        manager = pyspark_internals.task_scheduler(context).taskSetManagerForAttempt(stage, 0)
        if manager.isDefined() and not manager.get().isZombie():
            return bool(manager.get().numFailures()[0] == 0)
    return False


def find(context: Any, slot: int, future: Any) -> cluster.Ended | None:
    """Spark would only retry a task whose executor has gone, and tell us nothing."""
    store = pyspark_internals.status_store(context)
    with contextlib.suppress(Py4JError):  # the store learns of a job a little late
        job = store.job(future.jobIds()[0])
        if job.numFailedTasks() or job.numKilledTasks():
            stage = job.stageIds().head()
            tasks = store.taskList(stage, 0, 10)
            for task in map(tasks.apply, range(tasks.size())):
                if task.attempt() == 0 and task.errorMessage().isDefined():
                    cause = cluster.explain(task.errorMessage().get())
                    reason = f"Spark's executor {task.executorId()} on {task.host()}: {cause}"
                    is_excused = _is_excused(context, stage)
                    code = "preempted" if is_excused else cluster.find_cause(cause)
                    return cluster.Ended(slot, reason, cause_code=code)
    return None
