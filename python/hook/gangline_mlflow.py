"""Lets a trial that turns to another MLflow experiment or server start runs of its own there.

MLFLOW_RUN_ID names the child run that the sweep has made for the trial, and MLflow would refuse to
start that run in any other place. See gangline/_client/tracking.py.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any


def patch(mlflow: Any) -> None:
    def find_place() -> tuple[str, str | None]:
        return mlflow.get_tracking_uri(), os.environ.get("MLFLOW_EXPERIMENT_ID")

    def watch(setter: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(setter)
        def call(*args: Any, **kwargs: Any) -> Any:
            before, result = find_place(), setter(*args, **kwargs)
            if find_place() != before and os.environ.pop("GANGLINE_MLFLOW", ""):
                os.environ.pop("MLFLOW_RUN_ID", None)
                if find_place()[0] != before[0]:
                    os.environ.pop("MLFLOW_EXPERIMENT_ID", None)
            return result

        return call

    for name in ("set_experiment", "set_tracking_uri"):
        setattr(mlflow, name, watch(getattr(mlflow, name)))
