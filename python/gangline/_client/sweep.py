"""`gangline.sweep`: calling a function once for each set of parameters."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from gangline._client import (
    executable,
    metric_direction,
    progress_bar,
    results,
    run,
    search_space,
    status,
    tracking,
)
from gangline._client.adaptive import AdaptiveSearch, Searcher
from gangline._client.conversation import Conversation, Party
from gangline._client.frames.data import Group
from gangline._client.frames.groups import listed
from gangline._client.job import Job
from gangline._client.resume.identity import Identity
from gangline._core import constants, outcome
from gangline._frames import keys as group_keys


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
    """A search's are still empty."""
    if isinstance(params, AdaptiveSearch):
        return [{}] * params.count
    if isinstance(params, Mapping):
        return search_space.grid(params)
    if hasattr(params, "to_dict") and hasattr(params, "columns"):
        search_space.check_count(len(params))
        return list(params.to_dict("records"))
    if isinstance(params, (str, bytes)) or not isinstance(params, Iterable):
        raise TypeError(f"params takes a list, or a dict of lists for a grid; not {params!r:.80}")
    taken = list(itertools.islice(params, constants.MAX_TRIALS + 1))
    search_space.check_count(len(taken))
    return taken


def _check_can_be_grouped(
    sets: Sequence[Any], search: AdaptiveSearch | None, names: list[Any]
) -> None:
    if search and search.study is not None:
        raise ValueError("with group_by=, each key gets a study of its own; leave out study=")
    for params in [search.axes] if search else sets:
        if not isinstance(params, Mapping) or params.keys() & names:
            raise ValueError(
                f"with group_by=, params are dicts that do not name its columns; not {params!r:.80}"
            )


@dataclasses.dataclass
class _Plan:
    """The trials: each set of parameters, or with groups, each of them for each group."""

    sets: list[Any]
    search: AdaptiveSearch | None
    groups: list[Group] | None

    def __post_init__(self) -> None:
        self.params = self.sets
        if self.groups is not None:
            search_space.check_count(len(self.groups) * len(self.sets))
            self.params = [{**group.params, **one} for group in self.groups for one in self.sets]

    def list_for_tasks(self) -> Iterator[tuple[Any, int | None]]:
        for number, params in enumerate(self.params):
            yield params, number // len(self.sets) if self.groups else None

    def _describe_trials(self, identity: Identity) -> Iterator[dict[str, Any]]:
        search = self.search
        goal = search and (search.axes, search.metric, search.mode, search.seed)
        for number, (params, place) in enumerate(self.list_for_tasks()):
            group = self.groups[place] if self.groups and place is not None else None
            # A search's trial is known by the search, and by its number in that.
            known_by = {**params, 0: goal, 1: number % len(self.sets)} if search else params
            trial = identity.describe_trial(
                known_by, *((group.content, group.parts) if group else ())
            )
            if search:
                trial.update(params=outcome.outline(params), is_plain=False)
            if group:
                key = group_keys.digest(group.key)
                trial.update(group=place, group_key=key, rows=group.rows, bytes=group.size)
            yield trial

    def write(self, file: IO[bytes], identity: Identity) -> None:
        """As src/cli/sweep.c reads it, and one trial at a time, since they may be very many."""
        head: dict[str, Any] = {"parts": identity.parts}
        if self.groups:
            columns = zip(self.groups[0].params, zip(*(group.key for group in self.groups)))
            head["group_by"] = {
                name: next(filter(None, map(group_keys.kind_of, values)), None)
                for name, values in columns
            }
        file.write(json.dumps(head).encode()[:-1] + b', "trials": [')
        for number, trial in enumerate(self._describe_trials(identity)):
            file.write(b"," * bool(number) + json.dumps(trial).encode())
        file.write(b"]}")
        file.flush()


def _open_channels(
    job: Job, plan: _Plan, mlflow: bool
) -> tuple[dict[str, executable.Channel], dict[str, str]]:
    """Those to the executable, by name; and the variables that every trial gets."""
    channels: dict[str, executable.Channel] = {}
    parties: list[Party] = []
    variables = {}
    if progress := job.enter_context(progress_bar.in_notebook()):
        channels["progress"] = progress
    if plan.search:
        parties.append(job.enter_context(contextlib.closing(Searcher(plan.search, plan.params))))
    if mlflow and tracking.is_in_use():
        tracker = tracking.Tracker(job.name, plan.params, job.is_local)
        parties.append(job.enter_context(contextlib.closing(tracker)))
        variables = tracker.list_variables()
    if parties:
        channels["caller"] = job.enter_context(contextlib.closing(Conversation(parties)))
    return channels, variables


def _halving_flags(halving: Halving | str) -> dict[str, Any]:
    rule = Halving(halving) if isinstance(halving, str) else halving
    if not isinstance(rule, Halving):
        raise TypeError(f"halving takes a metric's name or a gangline.Halving, not {halving!r}")
    advice = f'pass halving=gangline.Halving({rule.metric!r}, mode="max"), or mode="min"'
    goal = f"{metric_direction.choose_mode(rule.metric, rule.mode, advice)}:{rule.metric}"
    return {"halving": goal, "halving-factor": rule.factor, "halving-after": rule.after}


def sweep(
    fn: Callable[..., Any],
    params: Iterable[Any] | Mapping[str, Any] | AdaptiveSearch | None = None,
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
    mlflow: bool = True,
    home: executable.Home = None,
    **keys: Any,
) -> results.Trials:
    """Call `fn(p)` for each `p` of `params`, each in a process of its own, and return the trials.

    params: a list; a dict of lists, for every combination; or an `adaptive_search`.
    on: None for this machine, an engine's name, or a `SparkSession`.
    slots: how many trials run at a time; by default, as many as fit.
    data: makes the call `fn(p, data)`. A Spark DataFrame goes through the job's `store`,
        and arrives as one of pandas.
    group_by: columns of that DataFrame. Each key gets its own trials, with only its own rows.
    timeout: for each trial, in seconds or as in "10m".
    resume: True keeps the finished trials of earlier sweeps with this name, where nothing that they
        depend on has changed. A run's id or name keeps its trials even so, and warns of what has
        changed. `retry_failed` runs the failures again.
    preload: the modules to import once in each slot; by default, TensorFlow and Keras.
    mlflow: False keeps the trials out of MLflow, where each would be a child run if you use that.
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
    search = params if isinstance(params, AdaptiveSearch) else None
    sets = _list_params([{}] if params is None and group_by is not None else params)
    if group_by is not None:
        _check_can_be_grouped(sets, search, listed(group_by))
    preload = [preload] if isinstance(preload, str) else preload
    flags = {
        "slots": None if slots is None else str(slots),
        "timeout": timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout,
        "resume-unchanged" if resume is True else "resume": resume,
        "retry-failed": bool(retry_failed),
        **halving_flags,
    }

    with job:
        stager = job.make_stager(home)
        groups = None if group_by is None else stager.split(data, listed(group_by))
        plan = _Plan(sets, search, groups)
        if not plan.params:
            return results.Trials()
        shared = [stager.for_trials(data)] if data is not None and groups is None else []
        identity = Identity(fn, [seen for _, seen in shared if seen is not None], preload or ())
        identity.parts.update(stager.parts)
        for name, value in flags.items():
            job.set_flag(name, value)
        plan.write(job.pass_file("trials"), identity)
        channels, variables = _open_channels(job, plan, mlflow)
        final = job.execute(
            home,
            (fn, [sent for sent, _ in shared]),
            f"{fn!r}{' and its data' if shared else ''}",
            channels,
            params=plan.list_for_tasks(),
            groups=(group.content for group in groups or ()),
            lists=search and search.lists,
            preload=preload,
            reads_staged_rows=stager.is_read_by_tasks,
            variables=variables,
            module_files=identity.module_files,
        )
    if final["sweep"]["finished"] < len(plan.params):
        raise run.failure({**final, "tasks": status.status(final["id"], home=home)["tasks"]})
    return results.read(final["id"], home, plan.params, stager.store)
