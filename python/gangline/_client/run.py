"""`gangline.run`: calling a function in each task of a job, and collecting the outcome."""

from __future__ import annotations

import contextlib
import io
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from gangline._client import executable
from gangline._client.job import Job
from gangline._core import pickling
from gangline._core.errors import Error, JobError
from gangline._core.outcome import Raised


def _result_file(status: Mapping[str, Any], task: Mapping[str, Any]) -> Path:
    return Path(status["folder"], "results", f"{task['role']}.{task['index']}.{task['attempt']}")


def _read_result(status: Mapping[str, Any], task: Mapping[str, Any]) -> Any:
    with _result_file(status, task).open("rb") as file:
        return pickling.load_returned(file)


def _as_both(original: BaseException, message: str) -> JobError:
    """An exception that `except JobError` and `except <the original's class>` both catch."""
    kind = type(original)
    both = type(
        kind.__name__,
        (kind,) if isinstance(original, JobError) else (JobError, kind),
        {
            "__module__": kind.__module__,
            "__str__": lambda self: message,
            "__reduce__": lambda self: (JobError, (message,)),
        },
    )
    error: JobError = kind.__new__(both)
    error.args = original.args
    error.__dict__.update(original.__dict__)
    return error


def failure(status: dict[str, Any]) -> JobError:
    message = f"run {status['id']} {status['state']}: {status['message']}"
    error = JobError(message)
    # Whatever goes wrong in rebuilding a worker's exception, the simpler error still stands.
    with contextlib.suppress(Exception):
        task = next(task for task in status["tasks"] if task["task"] == status["failed_task"])
        raised = _read_result(status, task)
        if isinstance(raised, Raised):
            message = f"{raised.summary}\n\n{message}\n{raised.traceback}"
            error = JobError(message)
            error = _as_both(pickling.load_returned(io.BytesIO(raised.exception)), message)
    error.status = status
    return error


def _has_value(status: Mapping[str, Any], task: Mapping[str, Any]) -> bool:
    """A task has no value if it ran a command of its own, or exited without returning."""
    return task["state"] == "succeeded" and _result_file(status, task).exists()


def _values(status: Mapping[str, Any]) -> list[Any]:
    values = []
    ranked = [task for task in status["tasks"] if task["rank"] is not None]
    for task in sorted(ranked, key=lambda task: task["rank"]):
        try:
            values.append(_read_result(status, task) if _has_value(status, task) else None)
        except Exception as error:
            raise Error(
                f"run {status['id']} succeeded, but the value of {task['task']} cannot be "
                f"unpickled here: {type(error).__name__}: {error}; the other ranks' values are "
                f"kept beside it, and `pickle.load` reads it from {_result_file(status, task)}"
            ) from error
    return values


def run(
    fn: Callable[..., Any],
    args: Iterable[Any] = (),
    workers: int | None = None,
    on: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    data: Any = None,
    home: executable.Home = None,
    **keys: Any,
) -> list[Any]:
    """Call `fn(*args, **kwargs)` in each task of a job, and return each rank's value, in order.

    `on` is None for this machine, an engine's name, or a `SparkSession`.
    `data` makes the call `fn(data, *args, **kwargs)`. A Spark or pandas DataFrame arrives as a
    reader of that rank's share of the rows.
    `keys` are those of a job file (`restarts=2`, `env={...}`, `roles={...}`), and `cpus`, `memory`
    and `gpus` for each worker. `home` is where the run's record is kept.

    Raises `JobError` if the job fails, with the traceback of the worker that failed first; and
    `Error` if it cannot start, or if a value cannot be unpickled here. Values that were not
    returned stay in the run's folder.
    """
    with Job("run", fn, on, {**keys, "workers": workers}) as job:
        first = () if data is None else (job.make_stager(home).for_ranks(data),)
        final = job.execute(
            home, (fn, (*first, *args), dict(kwargs or {})), f"{fn!r} and its arguments"
        )
    results = Path(final["folder"], "results")
    if final["state"] != "succeeded":
        error = failure(final)
        if not any(_has_value(final, task) for task in final["tasks"]):
            shutil.rmtree(results, ignore_errors=True)
        raise error
    values = _values(final)
    shutil.rmtree(results, ignore_errors=True)  # the caller has the values now
    return values
