"""A sweep's results."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import IO, Any

from gangline._client import executable, metric_direction, status
from gangline._core import pickling
from gangline._core.errors import Error

_READ_AT_ONCE = 64 << 20


def _to_number(value: Any) -> float | None:
    """None for NaN too."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(number) else number


@dataclasses.dataclass(repr=False, eq=False)
class Trial:
    """One call of a sweep's function."""

    __module__ = "gangline"

    index: int
    params: Any
    state: str
    """"succeeded", "failed" or "pruned"; or another, if the sweep did not finish it."""
    error: str | None
    traceback: str | None
    metrics: dict[str, Any]
    """The last of each that it passed to `gangline.log`."""
    host: str | None
    seconds: float | None
    _outline: Any
    _file: Path | None
    _pickled: bytes | None
    """What the file holds, if that is small."""
    _run: str | None = None
    _home: executable.Home = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a trial that the first release pickled, `_stored` is the file or else its content."""
        stored = state.pop("_stored", None)
        self._file = stored if isinstance(stored, Path) else None
        self._pickled = stored if isinstance(stored, bytes) else None
        vars(self).update(state)

    @functools.cached_property
    def value(self) -> Any:
        """What the function returned, or None. It is unpickled on first use."""
        if self._pickled:
            file: IO[bytes] = io.BytesIO(self._pickled)
        elif self._file:
            file = self._file.open("rb")
        else:
            return self._outline
        with file:
            try:
                return pickling.load_returned(file)
            except Exception as error:
                raise Error(
                    f"the value of trial {self.index} cannot be unpickled here: "
                    f"{type(error).__name__}: {error}; it is kept in {self._file}"
                ) from error

    def outputs(self, to: str | os.PathLike[str] | None = None) -> list[dict[str, Any]]:
        """The files that the trial wrote on a cluster, as from `gangline.outputs`."""
        if self._run is None:
            return []
        return status.outputs(self._run, f"trial:{self.index}", to, home=self._home)

    def _measure(self, metric: str | None) -> Any:
        """The trial's number for a metric. The value is unpickled only if its outline, the short
        form in the journal, has left the number out. There it shows only a type, as "<dict>"."""

        def is_left_out(likeness: Any) -> bool:
            return isinstance(likeness, str) and likeness.startswith("<")

        value = self._outline
        if metric is None:
            return self.value if is_left_out(value) else value
        if isinstance(value, dict) and is_left_out(value.get(metric)):
            return self.value.get(metric)
        if is_left_out(value) and (metric not in self.metrics or value == "<dict>"):
            value = self.value
        if isinstance(value, Mapping) and metric in value:
            return value[metric]
        return self.metrics.get(metric)

    def __repr__(self) -> str:
        outcome = f"error={self.error!r}" if self.error else f"value={self._outline!r}"
        return f"Trial({self.index}, {self.state}, params={self.params!r}, {outcome})"


def _restore_float(item: Any) -> Any:
    """JSON has no NaN or infinity, so the journal holds those as text."""
    if isinstance(item, str) and item in ("nan", "inf", "-inf"):
        return float(item)
    return item


def _row(trial: Trial) -> dict[str, Any]:
    """With the columns of `gangline results`."""
    own = {name: getattr(trial, name) for name in ("host", "seconds", "error")}
    row = {"trial": trial.index, "state": trial.state}
    value = trial._outline
    shown = value if isinstance(value, dict) else {}
    metrics = {key: item for key, item in trial.metrics.items() if key not in shown}
    for group, content in (("params", trial.params), ("value", value), ("metrics", metrics)):
        entries = content if isinstance(content, Mapping) else {group: content}
        for key, item in entries.items() if content is not None else ():
            column = f"{group}.{key}" if key in row or key in own else key
            row[column] = item if group == "params" else _restore_float(item)
    return {**row, **own}


class Trials(list[Trial]):
    """A sweep's trials, in the order of its parameters."""

    __module__ = "gangline"

    run: str
    """The run's id."""
    _home: executable.Home

    def best(
        self, metric: str | Callable[[Trial], float] | None = None, mode: str = "auto"
    ) -> Trial:
        """The best trial that succeeded.

        `metric` is a key of the values or a logged metric, or a function of a trial; with None, the
        values are the numbers. `mode` is "min" or "max"; it may be left out only for a loss or a
        metric of Keras's.
        """
        succeeded = [trial for trial in self if trial.state == "succeeded"]
        scores = {}
        for trial in succeeded:
            score = _to_number(metric(trial) if callable(metric) else trial._measure(metric))
            if score is not None:
                scores[trial] = score
        if scores:
            mode = metric_direction.choose_mode(metric, mode, 'pass mode="max" or mode="min"')
            return (max if mode == "max" else min)(scores, key=scores.__getitem__)
        if not succeeded:
            first = next(
                (f"; the first error is {trial.error}" for trial in self if trial.error), ""
            )
            raise Error(f"no trial has succeeded{first}")
        raise ValueError(
            f"no trial has a number for {metric or 'its value'}; "
            f"the first is {succeeded[0]}, with the metrics {succeeded[0].metrics}"
        )

    def to_pandas(self) -> Any:
        """A row for each trial, with a column for each parameter, key of its value, and metric."""
        import pandas as pd

        rows = [_row(trial) for trial in self]
        frame = pd.DataFrame(rows)
        for name in frame.select_dtypes("float"):  # pandas makes floats of integers with a null
            cells = [row.get(name) for row in rows]
            if any(isinstance(cell, Integral) and abs(int(cell)) > 2**53 for cell in cells):
                frame[name] = pd.Series(cells, dtype=object)
        last = ["host", "seconds", "error"] if self else []
        return frame[[*frame.columns.drop(last), *last]]

    def _export(self, flag: str, path: str | os.PathLike[str] | None) -> str:
        text = executable.ask(["results", flag, "--", self.run], self._home) if self.run else ""
        if path is not None:
            Path(path).write_bytes(text.encode())
        return text

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return what `gangline results --csv` prints, and write it to `path` if there is one."""
        return self._export("--csv", path)

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """The same for `gangline results --json`."""
        return self._export("--json", path)


def read(run: str, home: executable.Home, params: Sequence[Any] | None = None) -> Trials:
    trials = Trials()
    trials.run, trials._home = run, home
    budget = _READ_AT_ONCE  # so that small values outlive the run's folder
    for entry in json.loads(trials.to_json() or "[]"):
        file = entry["value_file"] and Path(entry["value_file"]).absolute()
        pickled = None
        with contextlib.suppress(OSError):
            if file and (size := file.stat().st_size) <= budget:
                pickled, budget = file.read_bytes(), budget - size
        index = entry["trial"]
        shared = {
            key: entry[key] for key in ("state", "error", "traceback", "metrics", "host", "seconds")
        }
        own_params = entry["params"] if params is None else params[index]
        trials.append(
            Trial(
                index,
                own_params,
                **shared,
                _outline=entry["value"],
                _file=file,
                _pickled=pickled,
                _run=run,
                _home=home,
            )
        )
    return trials


def results(run: str = "last", *, home: executable.Home = None) -> Trials:
    """The trials of an earlier sweep, or of one that is still going. Their `params` are as the
    journal has them, in JSON's types."""
    return read(json.loads(executable.ask(["status", "--json", "--", run], home))["id"], home)
