"""`adaptive_search`: Optuna chooses each trial's parameters, from the results so far."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import json
import numbers
import operator
import sys
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gangline._client import choosing, metric_direction, results, search_space
from gangline._client.conversation import Entry
from gangline._client.search_space import Range
from gangline._core import choices, outcome
from gangline._core.errors import Error

_ID = "gangline_id"  # an attribute of the study's trials, so that a resumed one is added only once
_MOST_UNMEASURED = 5  # trials that succeed with no number, before any has one
_MODES = {"MINIMIZE": "min", "MAXIMIZE": "max"}


def _import_optuna() -> Any:
    try:
        return importlib.import_module("optuna")
    except ModuleNotFoundError:
        raise Error(
            f"adaptive_search needs Optuna: {sys.executable} -m pip install optuna"
        ) from None


def _label(values: Sequence[Any]) -> list[Any]:
    """What the study shows for each. It takes only plain values, which must differ."""
    outlines = list(map(outcome.outline, values))
    is_plain = not any(isinstance(one, (list, dict)) for one in outlines)
    if is_plain and len(set(outlines)) == len(values):
        return outlines
    return [f"{place}: {json.dumps(one)}" for place, one in enumerate(outlines)]


def _make_distribution(axis: Range | Sequence[Any]) -> Any:
    kinds = _import_optuna().distributions
    if isinstance(axis, range):
        low, high = sorted((axis[0], axis[-1]))
        return kinds.IntDistribution(low, high, step=abs(axis.step))
    if not isinstance(axis, Range):
        return kinds.CategoricalDistribution(_label(axis))
    is_whole = all(isinstance(end, numbers.Integral) for end in (axis.low, axis.high))
    return (kinds.IntDistribution if is_whole else kinds.FloatDistribution)(
        axis.low, axis.high, log=axis.log
    )


@dataclasses.dataclass(frozen=True)
class AdaptiveSearch:
    """What `adaptive_search` returns, for `sweep`."""

    axes: dict[str, Range | Sequence[Any]]
    count: int
    metric: str | None
    mode: str
    seed: int
    study: Any

    @property
    def lists(self) -> dict[str, Sequence[Any]]:
        return {
            key: axis for key, axis in self.axes.items() if not isinstance(axis, (Range, range))
        }


def _choose_mode(metric: str | None, mode: str, study: Any) -> str:
    advice = 'pass mode="max" or mode="min"'
    if study is None:
        return metric_direction.choose_mode(metric, mode, advice)
    if len(study.directions) != 1:
        raise ValueError(f"the study has {len(study.directions)} objectives; it may have only one")
    own = _MODES[study.direction.name]
    if mode == "auto" and not (metric and metric_direction.known_mode(metric)):
        return own
    if (wanted := metric_direction.choose_mode(metric, mode, advice)) != own:
        raise ValueError(
            f"the study is to {own}imize, and {metric or 'the value'} is to be {wanted}imized; "
            f'make the study with direction="{wanted}imize"'
        )
    return own


def adaptive_search(
    space: Mapping[str, Any],
    n: int,
    metric: str | None = "val_loss",
    mode: str = "auto",
    seed: int = 0,
    study: Any = None,
) -> AdaptiveSearch:
    """The `params` for a sweep of `n` trials, each chosen by Optuna when a slot comes free.

    `space` is as for `random_search`, and `metric` and `mode` as for `Trials.best`. `study` is your
    own Optuna study, with its sampler, storage and earlier trials; `seed` is for the default one.
    """
    _import_optuna()
    if (
        not isinstance(space, Mapping)
        or not space
        or not all(isinstance(key, str) for key in space)
    ):
        raise TypeError(
            f"space takes a dict with a list or a Range for each name, not {space!r:.80}"
        )
    if operator.index(n) < 1:
        raise ValueError(f"n is {n}; a search has one trial or more")
    search_space.check_count(n)
    axes = search_space.list_axes(space)
    return AdaptiveSearch(
        axes, n, metric, _choose_mode(metric, mode, study), operator.index(seed), study
    )


@contextlib.contextmanager
def _quietly() -> Iterator[Any]:
    optuna = _import_optuna()
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(before, optuna.logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield optuna
    finally:
        optuna.logging.set_verbosity(before)


class Searcher:
    """A `conversation.Party`. Each group has a study, and its trials are numbered together.

    It completes the entry of `params` for each trial, which at first has only the group's key.
    """

    def __init__(self, search: AdaptiveSearch, params: list[Any]) -> None:
        self._search, self._params, self._lists = search, params, search.lists
        self._space = {key: _make_distribution(axis) for key, axis in search.axes.items()}
        self._studies: dict[int, Any] = {}
        # By group: the trials of earlier runs, until it has a study.
        self._kept: dict[int, list[Any]] = {}
        self._finished: dict[int, int] = {}
        self._running: dict[int, tuple[Any, Any]] = {}  # by trial: its study, and its trial there
        self._has_number, self._unmeasured = False, 0
        own_trials = search.study.get_trials(deepcopy=False) if search.study else ()
        self._in_own_study = {
            trial.user_attrs.get(_ID)
            for trial in own_trials
            if trial.state.name in ("COMPLETE", "PRUNED")
        }

    def _open_study(self, group: int) -> Any:
        if self._search.study is None and group not in self._studies:
            kept = self._kept.pop(group, [])
            # With its first seed, a resumed search would draw its first trials again.
            seed = (self._search.seed + 1_000_003 * len(kept)) % 2**32
            with _quietly() as optuna:
                sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
                study = optuna.create_study(direction=f"{self._search.mode}imize", sampler=sampler)
            study.add_trials(kept)
            self._studies[group] = study
        return self._search.study or self._studies[group]

    def _complete_params(self, trial: int, choice: str) -> None:
        self._params[trial] = {**self._params[trial], **choices.to_params(choice, self._lists)}

    def prepare(self, trial: int) -> dict[str, Any]:
        study, name = self._open_study(trial // self._search.count), uuid.uuid4().hex
        asked = study.ask(self._space)
        asked.set_user_attr(_ID, name)
        self._running[trial] = study, asked
        point = {
            key: int(kind.to_internal_repr(asked.params[key]))
            if key in self._lists
            else asked.params[key]
            for key, kind in self._space.items()
        }
        choice = json.dumps({"id": name, "point": point}, default=lambda number: number.item())
        self._complete_params(trial, choice)
        return {"params": outcome.outline(self._params[trial]), "choice": choice}

    def note_metrics(self, trial: int, values: dict[str, Any]) -> None:
        pass

    def _judge(self, entry: Entry) -> tuple[Any, float | None]:
        """The trial's state for Optuna, and its number."""
        states, metric = _import_optuna().trial.TrialState, self._search.metric
        trial = results.make_trial(entry, entry["params"])
        measured = trial._measure(metric)
        self._unmeasured += trial.state == "succeeded" and measured is None
        if self._unmeasured >= min(_MOST_UNMEASURED, len(self._params)) and not self._has_number:
            raise ValueError(
                f"adaptive_search needs {metric or 'a number as the value'}, which {trial} has "
                f"neither returned nor logged; its metrics are {trial.metrics}"
            )
        number = choosing.to_number(measured)
        self._has_number = self._has_number or number is not None
        if trial.state == "pruned":
            return states.PRUNED, number
        is_complete = trial.state == "succeeded" and number is not None
        return (states.COMPLETE, number) if is_complete else (states.FAIL, None)

    def _keep(
        self, entry: Entry, state: Any, number: float | None, steps: dict[int, float]
    ) -> None:
        self._complete_params(entry["trial"], entry["choice"])
        choice = json.loads(entry["choice"])
        trial = _import_optuna().trial.create_trial(
            state=state,
            value=number,
            params={
                key: self._space[key].to_external_repr(at) if key in self._lists else at
                for key, at in choice["point"].items()
            },
            distributions=self._space,
            user_attrs={_ID: choice["id"]},
            intermediate_values=steps,
        )
        if self._search.study is None:
            self._kept.setdefault(entry["trial"] // self._search.count, []).append(trial)
        elif choice["id"] not in self._in_own_study and state.name != "FAIL":
            self._search.study.add_trial(trial)

    def note_result(self, entry: Entry) -> None:
        state, number = self._judge(entry)
        # Optuna ranks a pruned trial by how far it came, and then by its last number.
        is_reported = state.name == "PRUNED" and number is not None
        steps = {len(entry.get("rungs") or ()): number or 0.0} if is_reported else {}
        if entry["trial"] not in self._running:
            self._keep(entry, state, number, steps)
        else:
            study, asked = self._running.pop(entry["trial"])
            for step, value in steps.items():
                asked.report(value, step)
            study.tell(asked, None if steps else number, state=state)
        group = entry["trial"] // self._search.count
        self._finished[group] = self._finished.get(group, 0) + 1
        if self._finished[group] == self._search.count:
            self._studies.pop(group, None)
            self._kept.pop(group, None)

    def close(self) -> None:
        """Leave no trial of the user's study running."""
        for study, asked in self._running.values():
            study.tell(asked, state=_import_optuna().trial.TrialState.FAIL, skip_if_finished=True)
