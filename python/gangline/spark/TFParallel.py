"""TensorFlowOnSpark's `TFParallel`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import gangline
from gangline._client import job
from gangline._core import pickling
from gangline.spark import _context

__all__ = ["run"]


def _copy(number: int, data: tuple[_context.Context, bytes]) -> Any:
    context, deferred = data
    return dataclasses.replace(context, executor_id=number, task_index=number)._call(deferred)


def run(
    sc: Any,
    map_fn: Callable[[Any, Any], Any],
    tf_args: Any,
    num_executors: int,
    use_barrier: bool = True,
) -> list[Any]:
    """Call `map_fn(tf_args, ctx)` in that many independent tasks, and return their values.

    Each starts when there is a slot for it, whatever `use_barrier` says.
    """
    context = dataclasses.replace(_context.on_driver(sc), num_workers=num_executors)
    data = (context, pickling.Deferred((map_fn, tf_args)))
    trials = gangline.sweep(
        _copy, range(num_executors), sc, data=data, name=job.default_name(map_fn)
    )
    for trial in trials:
        if trial.error:
            error = gangline.JobError(
                f"copy {trial.index} on {trial.host} failed: {trial.error}\n{trial.traceback or ''}"
            )
            error.status = gangline.status(trials.run)
            raise error
    return [trial.value for trial in trials]
