"""Going on from the last commit when a worker is lost."""

from __future__ import annotations

import copy
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from gangline._core import collectives, recovery
from gangline._core.errors import PeerError
from gangline.horovod.common import basics, functions, process_sets
from gangline.horovod.common._commits import Commits
from gangline.horovod.common.exceptions import HostsUpdatedInterrupt

__all__ = ["ObjectState", "State", "run"]

_REGROUP_TRIES = 10  # another may be lost meanwhile


class State:
    """What training needs in order to go on. A subclass has `save`, `restore` and `sync`."""

    kept_in: tuple[str, ...] = ()  # the attributes in which `save` keeps all that it does
    _commits: Commits | None = None  # while a function under `run` has it

    def __init__(self, bcast_object: Any = None, get_rank: Any = None) -> None:
        self._broadcast = bcast_object or functions.broadcast_object
        self._reset_callbacks: list[Callable[[], object]] = []

    def register_reset_callbacks(self, callbacks: Iterable[Callable[[], object]]) -> None:
        """Each is called when the ranks have formed anew, as to fit the learning rate to them."""
        self._reset_callbacks.extend(callbacks)

    def on_reset(self) -> None:
        self.reset()
        for callback in self._reset_callbacks:
            callback()

    def commit(self) -> None:
        """Keep a copy in memory, to go back to after a loss."""
        self.save()
        if self._commits:
            self._commits.note(self)
        self.check_host_updates()

    def check_host_updates(self) -> None:
        """Let a worker in, if one is waiting. Every rank must call it."""
        if self._commits and recovery.IS_ELASTIC and recovery.roster().coming:
            waits = recovery.has_newcomer()
            if collectives.allreduce(waits, "max", name="horovod.host_updates"):
                raise HostsUpdatedInterrupt(skip_sync=False)

    def __init_subclass__(cls) -> None:
        if "save" in vars(cls) and "kept_in" not in vars(cls):
            cls.kept_in = ()

    def reset(self) -> None:
        """For a subclass that depends on the number of ranks."""

    def save(self) -> None:
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        raise NotImplementedError


class ObjectState(State):
    """Each keyword becomes an attribute, which is committed, restored and taken from rank 0."""

    kept_in: tuple[str, ...] = ("_saved",)

    def __init__(self, bcast_object: Any = None, get_rank: Any = None, **values: Any) -> None:
        super().__init__(bcast_object, get_rank)
        vars(self).update(values)
        self._saved = copy.deepcopy(values)

    def save(self) -> None:
        self._saved = copy.deepcopy({key: getattr(self, key) for key in self._saved})

    def restore(self) -> None:
        vars(self).update(copy.deepcopy(self._saved))

    def sync(self) -> None:
        vars(self).update(self._broadcast({key: getattr(self, key) for key in self._saved}))
        self.save()


def _regroup() -> None:
    sets = list(process_sets.added.values())[1:]
    for tries in itertools.count(1):
        try:
            return basics._regroup(sets)
        except PeerError:
            if tries == _REGROUP_TRIES:
                raise
    return None


def _run(func: Callable[[], Any], state: State, commits: Commits) -> Any:
    limit = os.environ.get("HOROVOD_ELASTIC_RESET_LIMIT")
    must_sync = True
    for resets in itertools.count():
        try:
            if resets:
                state.on_reset()
            if must_sync:
                commits.recover(state)
                state.sync()
                state.save()
                commits.has_state = True
            return func()
        except HostsUpdatedInterrupt as interrupt:
            must_sync = not interrupt.skip_sync
        except Exception:  # which a framework may have wrapped in any of its own
            if not recovery.has_lost_a_rank() or (limit and resets >= int(limit)):
                raise
            state.restore()
            must_sync = True
        before = recovery.roster().ranks
        _regroup()
        must_sync = must_sync or recovery.roster().ranks != before
        if basics.rank() == 0:
            print(
                f"gangline: going on from the last commit, with {basics.size()} ranks",
                file=sys.stderr,
            )
    return None


def run(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `train(state, ...)`. When a rank is lost or joins, it is called again with the state
    as it was last committed, and with the ranks that there are."""

    @functools.wraps(func)
    def wrapper(state: State, *args: Any, **kwargs: Any) -> Any:
        state._commits = commits = Commits()
        try:
            return _run(functools.partial(func, state, *args, **kwargs), state, commits)
        finally:
            state._commits = None

    return wrapper
