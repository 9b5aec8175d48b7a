"""A task's place in its job, and the metrics that it reports."""

from __future__ import annotations

import json
import math
import os
import warnings
from typing import Any

from gangline._core import native
from gangline._core.errors import Error
from gangline._private_api import pyspark_internals


class Asked:
    for_rank = False  # whether the script has, or a reader has for it


def _in_job() -> bool:
    return bool(os.environ.get("GANGLINE_AGENT"))


def count(gauge: int, amount: int) -> None:
    native.library().gang_task_count(gauge, amount)


def read_gauge(gauge: int) -> int:
    return int(native.library().gang_task_gauge(gauge))


def warn_if_alone() -> None:
    """Warn that training which was meant to be distributed runs outside any job. There is no run
    for `gangline doctor` to look at, so this is the only place to say so."""
    if _in_job():
        return
    if launcher := native.library().gang_launcher_name():
        warnings.warn(
            f"gangline: nested-launcher: under {launcher.decode()}, each copy of this script "
            "trains alone; start it with `gangline run -n N` instead",
            stacklevel=1,
        )
    elif pyspark_internals.active_context():
        warnings.warn(
            "gangline: not-distributed: this trains on Spark's driver, as one rank of one; put it "
            "in a function, and pass that to gangline.run(fn, workers=N, on=spark)",
            stacklevel=1,
        )


def is_service() -> bool:
    return _in_job() and "GANGLINE_RANK" not in os.environ


def _number(name: str, alone: int) -> int:
    if is_service():
        role = os.environ.get("GANGLINE_ROLE")
        raise Error(f"the {role} is a service, which has no rank; see GANGLINE_INDEX")
    return int(os.environ[name]) if _in_job() else alone


def rank() -> int:
    """This task's rank, from 0. Outside a job it is 0."""
    Asked.for_rank = True
    return _number("GANGLINE_RANK", 0)


def size() -> int:
    """The number of ranks: of tasks that are not services. Outside a job it is 1."""
    return _number("GANGLINE_SIZE", 1)


def local_rank() -> int:
    """This task's place among the ranks on its host."""
    Asked.for_rank = True
    return _number("GANGLINE_LOCAL_RANK", 0)


def local_size() -> int:
    """The number of ranks on this host."""
    return _number("GANGLINE_LOCAL_SIZE", 1)


def clean_text(text: str) -> str:
    """Escape what the journal's JSON cannot hold: NULs and lone surrogates."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _plain(name: str, value: Any) -> object:
    """A metric as JSON can hold it. JSON has no NaN or infinity, so those become text."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, bool) or value is None:
        return value
    try:
        scalar = value.numpy() if hasattr(value, "numpy") and not hasattr(value, "item") else value
        scalar = scalar.item() if hasattr(scalar, "item") else scalar
        if isinstance(scalar, int) and abs(scalar) < 2**63:
            return scalar
        number = float(scalar)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"gangline.log: {name} must be one number or a text ({error})") from None
    return number if math.isfinite(number) else str(number)


def log(**metrics: Any) -> None:
    """Record metrics in the run's journal, as in `log(loss=0.3, step=10)`.

    Each is a number, a tensor that holds one, or a text. Outside a job they are only checked.
    """
    values = {clean_text(name): _plain(name, value) for name, value in metrics.items()}
    if values and _in_job():
        native.call("gang_task_log", json.dumps(values).encode())
