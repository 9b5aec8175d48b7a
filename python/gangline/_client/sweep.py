"""`gangline.sweep`: calling a function once for each set of parameters."""

from __future__ import annotations

import dataclasses
import datetime
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from gangline._client import (
    dataframes,
    executable,
    metric_direction,
    progress_bar,
    results,
    run,
    search_space,
)
from gangline._client.job import Job
from gangline._client.resume.identity import Identity
from gangline._core import constants


@dataclasses.dataclass(frozen=True)
class Halving:
    """Stop poor trials early, by a metric that they pass to `gangline.log`.

    A trial is judged at its `after`th report, and again at `factor` times as many, and so on. It
    goes on only if it is among the best one in `factor` of those that have come as far. Under
    `group_by`, only those of its own key count. `mode` is as for `Trials.best`.
    """

    __module__ = "gangline"

    metric: str
    mode: str = "auto"
    factor: int = 3
    after: int = 1


def _list_params(params: Any) -> list[Any]:
    if isinstance(params, Mapping):
        return search_space.grid(params)
    if hasattr(params, "to_dict") and hasattr(params, "columns"):
        search_space.check_count(len(params))
        return list(params.to_dict("records"))
    if isinstance(params, (str, bytes)) or not isinstance(params, Iterable):
        raise TypeError(f"params takes a list, or a dict of lists for a grid; not {params!r:.80}")
    listed = list(itertools.islice(params, constants.MAX_TRIALS + 1))
    search_space.check_count(len(listed))
    return listed


def _cross(keys: Sequence[dict[str, Any]], listed: Sequence[Any]) -> list[tuple[Any, int | None]]:
    search_space.check_count(len(keys) * len(listed))
    for params in listed:
        if not isinstance(params, Mapping) or any(key.keys() & params.keys() for key in keys[:1]):
            raise ValueError(
                f"with group_by=, params are dicts that do not name its columns; not {params!r:.80}"
            )
    return [({**key, **params}, group) for group, key in enumerate(keys) for params in listed]


def _describe_trials(
    identity: Identity, trials: Sequence[tuple[Any, int | None]], groups: Sequence[Any]
) -> bytes:
    described = [
        identity.describe_trial(params)
        if group is None
        else {**identity.describe_trial(params, groups[group]), "group": group}
        for params, group in trials
    ]
    return json.dumps({"parts": identity.parts, "trials": described}).encode()


def _halving_flags(halving: Halving | str) -> dict[str, Any]:
    rule = Halving(halving) if isinstance(halving, str) else halving
    if not isinstance(rule, Halving):
        raise TypeError(f"halving takes a metric's name or a gangline.Halving, not {halving!r}")
    advice = f'pass halving=gangline.Halving({rule.metric!r}, mode="max"), or mode="min"'
    goal = f"{metric_direction.choose_mode(rule.metric, rule.mode, advice)}:{rule.metric}"
    return {"halving": goal, "halving-factor": rule.factor, "halving-after": rule.after}


def sweep(
    fn: Callable[..., Any],
    params: Iterable[Any] | Mapping[str, Any] | None = None,
    on: Any = None,
    slots: int | None = None,
    *,
    data: Any = None,
    group_by: str | Sequence[str] | None = None,
    timeout: float | str | datetime.timedelta | None = None,
    halving: Halving | str | None = None,
    resume: str | bool | None = None,
    retry_failed: bool = False,
    preload: Sequence[str] | None = None,
    home: executable.Home = None,
    **keys: Any,
) -> results.Trials:
    """Call `fn(p)` for each `p` of `params`, each in a process of its own, and return the trials.

    params: a list; or a dict of lists, for every combination.
    on: None for this machine, an engine's name, or a `SparkSession`.
    slots: how many trials run at a time; by default, as many as fit.
    data: makes the call `fn(p, data)`. A Spark DataFrame arrives as one of pandas.
    group_by: columns of that DataFrame. Each key gets its own trials, with only its own rows.
    timeout: for each trial, in seconds or as in "10m".
    resume: True keeps the finished trials of earlier sweeps with this name, where nothing that they
        depend on has changed. A run's id or name keeps its trials even so, and warns of what has
        changed. `retry_failed` runs the failures again.
    preload: the modules to import once in each slot; by default, TensorFlow and Keras.
    keys: as for `gangline.run`, but for those that only a gang has, such as `workers`.

    A trial that fails has its `error` set. Raises `JobError` if the sweep cannot be finished.
    """
    if keys.get("workers") is not None:
        raise TypeError(
            "gangline.sweep takes no workers=, since a trial is one process; slots= says how many "
            "trials run at a time, and gangline.run trains one model on several workers"
        )
    if retry_failed and not resume:
        raise ValueError("retry_failed goes with resume=; within one run, restarts= does it")
    halving_flags = {} if halving is None else _halving_flags(halving)
    job = Job("sweep", fn, on, keys)
    listed = _list_params([{}] if params is None and group_by is not None else params)
    trials: list[tuple[Any, int | None]] = [(one, None) for one in listed]
    groups: list[Any] = []
    settled_groups = groups
    if group_by is not None:
        group_keys, groups = dataframes.split(data, group_by)
        settled_groups = dataframes.settle_groups(data, groups)
        trials, data = _cross(group_keys, listed), None
    if not trials:
        return results.read("", home)

    shared = [] if data is None else [dataframes.collect(data)]
    preload = [preload] if isinstance(preload, str) else preload
    identity = Identity(
        fn, [dataframes.settle_order(data, frame) for frame in shared], preload or ()
    )
    flags = {
        "slots": None if slots is None else str(slots),
        "timeout": timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout,
        "resume-unchanged" if resume is True else "resume": resume,
        "retry-failed": bool(retry_failed),
        **halving_flags,
    }

    with job, progress_bar.in_notebook() as progress:
        for name, value in flags.items():
            job.set_flag(name, value)
        job.pass_file("trials", _describe_trials(identity, trials, settled_groups))
        status = job.execute(
            home,
            (fn, shared),
            f"{fn!r}{'' if data is None else ' and its data'}",
            progress,
            params=trials,
            groups=groups,
            preload=preload,
            module_files=identity.module_files,
        )
    if status["sweep"]["finished"] < len(trials):
        raise run.failure(status)
    return results.read(status["id"], home, [one for one, _ in trials])
