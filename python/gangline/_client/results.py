"""A sweep's results."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import functools
import io
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import IO, Any, NamedTuple

from gangline._client import choosing, executable, status
from gangline._core import pickling
from gangline._core.errors import Error

_READ_AT_ONCE = 16 << 20  # of values, so that small ones outlive the run's folder


class Origin(NamedTuple):
    """What the trials of one sweep have in common."""

    run: str | None = None
    home: executable.Home = None
    store: Any = None
    group_by: dict[str, str | None] | None = None  # the kind of each column
    modules: tuple[str, ...] = ()  # the user's own, which the values may need
    has_outlined_params: bool = False  # as the journal has them, and not as they were given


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
    _file: str | None
    _pickled: bytes | None
    """What the file holds, if that is small."""
    _origin: Origin = Origin()  # noqa: RUF009
    _group_key: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A pickled trial has its value with it, and may be on its way to Spark's executors."""
        from gangline._client.frames import executors

        executors.supply_active_session()
        state = {**vars(self), "_origin": self._origin._replace(store=None)}  # which may be secret
        with contextlib.suppress(Error):
            stored = self._locate_value(set())
            state["_pickled"] = stored if isinstance(stored, bytes) else stored.read_bytes()
        state.pop("value", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a trial that the first release pickled, `_stored` is the file or else its content."""
        stored = state.pop("_stored", None)
        self._file = str(stored) if isinstance(stored, Path) else None
        self._pickled = stored if isinstance(stored, bytes) else None
        vars(self).update(state)

    def _locate_value(self, imports: set[str]) -> Path | bytes:
        """The pickle of the value as it is now, or its file."""
        if "value" in vars(self) or not (self._pickled or self._file):
            return pickling.dumps(self.value, imports)
        if not self._pickled and not Path(str(self._file)).exists():
            raise Error(f"the value of trial {self.index} has gone from {self._file}")
        return self._pickled or Path(str(self._file))

    def _peek(self) -> Any:
        """The value, which this does not keep."""
        if "value" in vars(self):
            return self.value
        if not (self._pickled or self._file):
            return self._outline
        stored = self._locate_value(set())
        file: IO[bytes] = io.BytesIO(stored) if isinstance(stored, bytes) else stored.open("rb")
        with file:
            try:
                return pickling.load_returned(file)
            except Exception as error:
                raise Error(
                    f"the value of trial {self.index} cannot be unpickled here: "
                    f"{type(error).__name__}: {error}; it is kept in {self._file}"
                ) from error

    @functools.cached_property
    def value(self) -> Any:
        """What the function returned, or None. It is unpickled on first use."""
        return self._peek()

    def outputs(self, to: str | os.PathLike[str] | None = None) -> list[dict[str, Any]]:
        """The files that the trial wrote on a cluster, as from `gangline.outputs`."""
        if self._origin.run is None:
            return []
        return status.outputs(self._origin.run, f"trial:{self.index}", to, home=self._origin.home)

    def _measure(self, metric: str | None) -> Any:
        """The trial's number for a metric. The value is unpickled only if its outline, the short
        form in the journal, has left the number out. There it shows only a type, as "<dict>"."""

        def is_left_out(likeness: Any) -> bool:
            return isinstance(likeness, str) and likeness.startswith("<")

        value = self._outline
        if metric is None:
            return self._peek() if is_left_out(value) else value
        if isinstance(value, dict) and is_left_out(value.get(metric)):
            return self._peek().get(metric)
        if is_left_out(value) and (metric not in self.metrics or value == "<dict>"):
            value = self._peek()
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


def _select(table: str, is_json: bool, numbers: set[int]) -> str:
    """Only these trials, of what `gangline results` has printed."""
    if is_json:
        entries = [entry for entry in json.loads(table) if entry["trial"] in numbers]
        return json.dumps(entries, indent=2, ensure_ascii=False) + "\n"
    head, *rows = csv.reader(io.StringIO(table, newline=""))
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [head, *(row for row in rows if int(row[0]) in numbers)]
    )
    return out.getvalue()


class Trials(list[Trial]):
    """A sweep's trials, in the order of its parameters."""

    __module__ = "gangline"

    run: str = ""
    """The run's id."""
    _home: executable.Home = None
    _is_selection = False

    def best(
        self,
        metric: choosing.Metric = None,
        mode: str = "auto",
        mean_over: choosing.MeanOver = None,
    ) -> Trial:
        """The best trial that succeeded.

        `metric` is a key of the values or a logged metric, or a function of a trial; with None, the
        values are the numbers. `mode` is "min" or "max"; it may be left out only for a loss or a
        metric of Keras's. `mean_over` names parameters such as "fold": the result is then the first
        trial of those whose other parameters are best on average.
        """
        return choosing.find_best(self, metric, mode, mean_over)

    def best_per_group(
        self,
        metric: choosing.Metric = None,
        mode: str = "auto",
        mean_over: choosing.MeanOver = None,
    ) -> Trials:
        """As `best`, for each key of `group_by`. A key with no trial to choose is left out."""
        chosen = Trials(choosing.find_best_per_group(self, metric, mode, mean_over))
        chosen.run, chosen._home, chosen._is_selection = self.run, self._home, True
        return chosen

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
        if self._is_selection:
            text = _select(text, flag == "--json", {trial.index for trial in self})
        if path is not None:
            Path(path).write_bytes(text.encode())
        return text

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return what `gangline results --csv` prints, and write it to `path` if there is one."""
        return self._export("--csv", path)

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """The same for `gangline results --json`."""
        return self._export("--json", path)


def _share_names(mapping: Any) -> Any:
    """Or each of 100,000 trials would hold its own copies."""
    if not isinstance(mapping, dict):
        return mapping
    return {sys.intern(name): item for name, item in mapping.items()}


def make_trial(entry: Mapping[str, Any], params: Any, origin: Origin | None = None) -> Trial:
    """From what gang_results_entry gives."""
    return Trial(
        entry["trial"],
        params,
        sys.intern(entry["state"]),
        entry["error"],
        entry["traceback"],
        _share_names(entry["metrics"]),
        entry["host"] and sys.intern(entry["host"]),
        entry["seconds"],
        _outline=_share_names(entry["value"]),
        _file=entry["value_file"] and str(Path(entry["value_file"]).absolute()),
        _pickled=None,
        _origin=origin or Origin(),
        _group_key=entry.get("group_key"),
    )


def _read_small_values(trials: Iterable[Trial]) -> None:
    budget = _READ_AT_ONCE
    for trial in trials:
        with contextlib.suppress(OSError):
            if trial._file and (size := Path(trial._file).stat().st_size) <= budget:
                trial._pickled, budget = Path(trial._file).read_bytes(), budget - size


def read(
    run: str, home: executable.Home, params: Sequence[Any] | None = None, store: Any = None
) -> Trials:
    entries = map(json.loads, executable.ask_for_lines(["results", "--lines", "--", run], home))
    head = next(entries)
    modules = (
        part.removeprefix("the module ")
        for part in head["parts"] or ()
        if part.startswith("the module ")
    )
    origin = Origin(head["id"], home, store, head["group_by"], tuple(modules), params is None)
    trials = Trials(
        make_trial(
            entry,
            _share_names(entry["params"]) if params is None else params[entry["trial"]],
            origin,
        )
        for entry in entries
    )
    trials.sort(key=lambda trial: trial.index)
    trials.run, trials._home = head["id"], home
    _read_small_values(trials)
    return trials


def results(run: str = "last", *, home: executable.Home = None) -> Trials:
    """The trials of an earlier sweep, or of one that is still going. Their `params` are as the
    journal has them, in JSON's types."""
    return read(run, home)
