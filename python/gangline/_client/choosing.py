"""Choosing the best of some trials: of all, of each group, and on average over folds."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union

from gangline._client import metric_direction
from gangline._core.errors import Error

if TYPE_CHECKING:
    from gangline._client.results import Trial

Metric = Union[str, Callable[["Trial"], float], None]
MeanOver = Union[str, Sequence[str], None]


def to_number(value: Any) -> float | None:
    """None for NaN too."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(number) else number


def _score(trials: Sequence[Trial], metric: Metric) -> dict[Trial, float]:
    """Of those that have succeeded, and have a number. It raises if there is none."""
    succeeded = [trial for trial in trials if trial.state == "succeeded"]
    if not succeeded:
        first = next((f"; the first error is {trial.error}" for trial in trials if trial.error), "")
        raise Error(f"no trial has succeeded{first}")
    numbers = {
        trial: to_number(metric(trial) if callable(metric) else trial._measure(metric))
        for trial in succeeded
    }
    if scores := {trial: number for trial, number in numbers.items() if number is not None}:
        return scores
    raise ValueError(
        f"no trial has a number for {metric or 'its value'}; "
        f"the first is {succeeded[0]}, with the metrics {succeeded[0].metrics}"
    )


def _identify(values: Sequence[Any]) -> tuple[Any, ...]:
    """Equal for equal parameters, which may be lists, arrays or models."""
    from gangline._client.resume.fingerprint import Walker

    plain = (str, int, float, type(None))
    return tuple(
        repr(one) if isinstance(one, plain) else Walker().digest(one) or id(one) for one in values
    )


def _average(
    trials: Sequence[Trial], scores: dict[Trial, float], over: list[str]
) -> dict[Trial, float]:
    """The mean of each set of parameters, for the first of its trials. A set counts only if every
    fold has a number, since one that failed on the hardest would look the best."""
    sets: dict[Any, list[Trial]] = {}
    folds: dict[Trial, Any] = {}
    for trial in trials:
        params = trial.params
        if missing := [
            name for name in over if not isinstance(params, Mapping) or name not in params
        ]:
            if trial.state in ("succeeded", "failed", "pruned"):
                raise ValueError(f"mean_over: {trial} has no parameter {missing[0]!r}")
            continue
        others = sorted((name for name in params if name not in over), key=str)
        sets.setdefault(_identify([*others, *(params[name] for name in others)]), []).append(trial)
        folds[trial] = _identify([params[name] for name in over])
    for first, *others in sets.values():
        twin = next((one for one in others if folds[one] == folds[first]), None)
        if twin and first._origin.has_outlined_params:
            raise ValueError(
                f"mean_over: the journal cannot tell the parameters of trials {first.index} and "
                f"{twin.index} apart; use the trials that sweep returns, with resume=True"
            )
    count = len(set(folds.values()))
    return {
        members[0]: sum(scores[trial] for trial in members) / len(members)
        for members in sets.values()
        if all(trial in scores for trial in members)
        and len({folds[one] for one in members}) == count
    }


def _pick(
    trials: Sequence[Trial], scores: dict[Trial, float], mode: str, mean_over: MeanOver
) -> Trial | None:
    if mean_over is not None:
        scores = _average(
            trials, scores, [mean_over] if isinstance(mean_over, str) else list(mean_over)
        )
    rivals = [trial for trial in trials if trial in scores]
    return (max if mode == "max" else min)(rivals, key=scores.__getitem__, default=None)


def _choose_mode(metric: Metric, mode: str) -> str:
    return metric_direction.choose_mode(metric, mode, 'pass mode="max" or mode="min"')


def find_best(trials: Sequence[Trial], metric: Metric, mode: str, mean_over: MeanOver) -> Trial:
    scores = _score(trials, metric)
    best = _pick(trials, scores, _choose_mode(metric, mode), mean_over)
    if best is None:
        raise Error(f"no set of parameters has a number for every {mean_over}")
    return best


def find_best_per_group(
    trials: Sequence[Trial], metric: Metric, mode: str, mean_over: MeanOver
) -> list[Trial]:
    groups: dict[str | None, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial._group_key, []).append(trial)
    if None in groups:
        raise ValueError("best_per_group needs the trials of a sweep with group_by=; use best")
    scores, mode = _score(trials, metric), _choose_mode(metric, mode)
    picks = [(_pick(own, scores, mode, mean_over), own) for own in groups.values()]
    if lacking := [own for best, own in picks if best is None]:
        example = next((trial for trial in lacking[0] if trial not in scores), lacking[0][0])
        warnings.warn(
            f"gangline: {len(lacking):,} of {len(groups):,} keys are left out, since they have no "
            f"trial to choose; see {example!r:.300}",
            stacklevel=3,
        )
    return [best for best, _ in picks if best is not None]
