"""Recording each trial as a child run in MLflow, for a caller who uses that.

The caller's process does the recording, since it has the credentials, and outlives a trial that is
killed. A trial gets the variables with which its own calls of MLflow go to its child run.
"""

from __future__ import annotations

import collections
import contextlib
import importlib
import importlib.util
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gangline._client.conversation import Entry

_STATES = {"succeeded": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_LONGEST_NAME, _LONGEST_PARAM, _IN_A_BATCH = 250, 500, 100  # which every server takes


def is_in_use() -> bool:
    """It imports nothing."""
    if mlflow := sys.modules.get("mlflow"):
        return bool(mlflow.active_run() or mlflow.is_tracking_uri_set())
    return bool(os.environ.get("MLFLOW_TRACKING_URI") and importlib.util.find_spec("mlflow"))


def _clean(name: object) -> str:
    return re.sub(r"[^\w\-. ]", "_", str(name))[:_LONGEST_NAME] or "_"


def _from_any_folder(uri: str) -> str:
    found = re.fullmatch(r"(sqlite:///|file:(?!/)|)([^:/][^:]*)", uri)
    is_relative = found and uri != "databricks"
    return f"{found[1]}{Path(found[2]).absolute()}" if found and is_relative else uri


def _pick_numbers(values: Any) -> dict[str, float]:
    entries = values.items() if isinstance(values, Mapping) else [("value", values)]
    return {
        _clean(name): float(value)
        for name, value in entries
        if isinstance(value, (int, float)) or value in ("nan", "inf", "-inf")
    }


class Tracker:
    """A `conversation.Party`. `params` has each trial's, by the time that the trial ends."""

    def __init__(self, name: str, params: Sequence[Any], trials_are_here: bool) -> None:
        self._mlflow = importlib.import_module("mlflow")
        self._uri = _from_any_folder(self._mlflow.get_tracking_uri())
        is_file = self._uri.startswith(("/", "file:", "sqlite:"))
        self._trials_reach_it = trials_are_here or not is_file
        self._name, self._params = name, params
        self._client: Any = None
        self._parent = self._mlflow.active_run()
        self._owns_parent = self._parent is None
        self._runs: dict[int, str] = {}  # of the trials that have not ended
        self._steps: dict[int, collections.Counter[str]] = {}
        self._unsent: dict[str, list[Any]] = {}  # metrics, by run
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1)
        self._has_failed = False

    def list_variables(self) -> dict[str, str]:
        """For every trial. They may hold secrets, so they go in the payload."""
        if not self._trials_reach_it:
            return {}
        ours = {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}
        for name in ("RUN_ID", "EXPERIMENT_ID", "EXPERIMENT_NAME"):
            ours.pop(f"MLFLOW_{name}", None)
        return {**ours, "MLFLOW_TRACKING_URI": self._uri, "GANGLINE_MLFLOW": "1"}

    @contextlib.contextmanager
    def _sparing_sweep(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._has_failed:
                text = re.sub(r"//[^/\s]*@", "//", f"{type(error).__name__}: {error}")
                warnings.warn(
                    f"gangline: the sweep goes on without MLflow: {text:.500}", stacklevel=1
                )
            self._has_failed = True

    def _in_background(self, function: Any, *arguments: Any) -> None:
        def call() -> None:
            with self._sparing_sweep():
                if not self._has_failed:
                    function(*arguments)

        self._thread.submit(call)

    def prepare(self, trial: int) -> dict[str, Any]:
        with self._sparing_sweep():
            if not self._has_failed:
                self._client = self._client or self._mlflow.MlflowClient()
                self._parent = self._parent or self._mlflow.start_run(run_name=self._name)
                experiment, tags = (
                    self._parent.info.experiment_id,
                    {"mlflow.parentRunId": self._parent.info.run_id},
                )
                run = self._client.create_run(experiment, tags=tags, run_name=f"trial:{trial}")
                self._runs[trial], self._steps[trial] = run.info.run_id, collections.Counter()
                env = {"MLFLOW_RUN_ID": run.info.run_id, "MLFLOW_EXPERIMENT_ID": experiment}
                return {"env": env} if self._trials_reach_it else {}
        return {}

    def _send_metrics(self, run: str) -> None:
        with self._lock:
            metrics = self._unsent.pop(run, [])
        for start in range(0, len(metrics), _IN_A_BATCH):
            self._client.log_batch(run, metrics=metrics[start : start + _IN_A_BATCH])

    def note_metrics(self, trial: int, values: Any) -> None:
        if trial not in self._runs or self._has_failed:
            return
        run, steps, now = self._runs[trial], self._steps[trial], int(time.time() * 1000)
        with self._lock:
            if run not in self._unsent:
                self._in_background(self._send_metrics, run)
            unsent = self._unsent.setdefault(run, [])
            for name, number in _pick_numbers(values).items():
                unsent.append(self._mlflow.entities.Metric(name, number, now, steps[name]))
                steps[name] += 1

    def _end_run(self, run: str, params: Any, state: str, error: str | None) -> None:
        """The parameters come last, since MLflow would refuse the trial another value for one."""
        logged = self._client.get_run(run).data.params
        entries = params.items() if isinstance(params, Mapping) else [("params", params)]
        texts = {_clean(name): str(value)[:_LONGEST_PARAM] for name, value in entries}
        new = [
            self._mlflow.entities.Param(*pair) for pair in texts.items() if pair[0] not in logged
        ]
        for start in range(0, len(new), _IN_A_BATCH):
            self._client.log_batch(run, params=new[start : start + _IN_A_BATCH])
        if error:
            self._client.set_tag(run, "gangline.error", error[:_LONGEST_PARAM])
        self._client.set_terminated(run, state)

    def _end(self, trial: int, state: str, error: str | None) -> None:
        del self._steps[trial]
        self._in_background(self._end_run, self._runs.pop(trial), self._params[trial], state, error)

    def note_result(self, entry: Entry) -> None:
        if entry["trial"] in self._runs:
            logged, returned = _pick_numbers(entry["metrics"]), _pick_numbers(entry["value"])
            self.note_metrics(entry["trial"], dict(returned.items() - logged.items()))
            self._end(entry["trial"], _STATES[entry["state"]], entry["error"])

    def close(self) -> None:
        state = "KILLED" if self._runs else "FINISHED"
        for trial in list(self._runs):
            self._end(trial, "KILLED", None)
        self._thread.shutdown()
        if self._owns_parent and self._parent:
            with self._sparing_sweep():
                self._mlflow.end_run(state)
