"""The callbacks of one call, on a rank that may have come in the middle of it."""

from __future__ import annotations

import collections
import contextlib
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import keras

from gangline._core import collectives, recovery, task
from gangline._private_api import keras_internals
from gangline.keras import _batches, _callback_state, _members, _saving, _variables
from gangline.keras._callback_state import Tracked

States = dict[str, Any]  # by a callback's key: its changed attributes, and its variables' values
Attributes = dict[tuple[str, str], Any]  # pickles, by a callback's key and an attribute's name


@contextlib.contextmanager
def _watch_exchanges(is_repeated: bool) -> Iterator[None]:
    """A rank that joins late repeats some events, and the others would not answer it there."""
    before = collectives.State.exchanges, collectives.State.barriers
    yield
    if is_repeated and (collectives.State.exchanges, collectives.State.barriers) != before:
        recovery.tell_standing(is_rigid=True)


def _watches_steps(callback: Any, training: bool) -> bool:
    """Some of Keras's own have hooks that do nothing by default, or that can miss a step."""
    theirs, idle = keras.callbacks, [keras.callbacks.Callback, keras.callbacks.ProgbarLogger]
    if getattr(callback, "save_freq", None) == "epoch":
        idle += [theirs.ModelCheckpoint, theirs.BackupAndRestore]
    if isinstance(callback, theirs.TensorBoard) and not keras_internals.logs_batches(callback):
        idle.append(theirs.TensorBoard)
    kinds = ("train_batch", "batch") if training else ("test_batch",)
    return any(
        getattr(getattr(callback, name), "__func__", None) not in [getattr(k, name) for k in idle]
        for kind in kinds
        for name in (f"on_{kind}_begin", f"on_{kind}_end")
    )


class Callbacks:
    """Each has a key, such as "EarlyStopping 0", by which other ranks know it.

    Some run only on the head: the writers, and those that the script gives to no other rank. The
    head tells the others their state after each epoch, so that its successor can go on. In the same
    way, the ranks tell each other those attributes in which a callback differs from rank to rank.
    """

    def __init__(self, model: Any, given: Any, is_fit: bool, **params: Any) -> None:
        if isinstance(given, keras.callbacks.CallbackList):
            given = given.callbacks
        self._list = keras.callbacks.CallbackList(
            given, add_history=is_fit, add_progbar=params["verbose"] != 0
        )
        self._model, self._is_fit, self._params = model, is_fit, params
        self._tracked: dict[str, Tracked] = {}
        counts: collections.Counter[str] = collections.Counter()
        for callback in self._list.callbacks:
            name = type(callback).__name__
            self._tracked[f"{name} {counts[name]}"] = Tracked(callback)
            counts[name] += 1
        self._active: dict[str, Tracked] = {}
        self._begun: set[str] = set()
        self.heads_states: States = {}
        self._by_rank: dict[int, Attributes] = {}  # those that differ; None if it is as at first
        self._rank = task.rank()  # whose attributes they have here

    def all(self) -> list[Any]:
        return [self._tracked[key].callback for key in self.keys()]

    def custom_keys(self) -> list[str]:
        """Keras's own do the same on every rank."""
        kinds = {key: type(one.callback) for key, one in self._tracked.items()}
        return [key for key, kind in kinds.items() if not kind.__module__.startswith("keras.")]

    def keys(self) -> list[str]:
        """Those that the script gave."""
        implied = ("History 0", "ProgbarLogger 0")
        return [key for key in self._tracked if key not in implied]

    def common_keys(self) -> list[str]:
        return [key for key, one in self._tracked.items() if not _saving.is_writer(one.callback)]

    def watch_steps(self, training: bool) -> bool:
        """Whether any must be called for every step of that kind."""
        return any(_watches_steps(one.callback, training) for one in self._tracked.values())

    def choose(self, steps: int | None) -> None:
        """Settle which run here."""
        chosen = list(self._tracked) if _members.is_head() else self.common_keys()
        self._active = {key: self._tracked[key] for key in chosen}
        self._list.callbacks = [one.callback for one in self._active.values()]
        self._list.set_model(self._model)
        self._list.set_params({**self._params, "steps": steps})

    def send(self, event: str, *args: Any) -> Any:
        """As `CallbackList` does, but on this thread. `args` may lack the logs, which it returns
        with whatever the callbacks have added."""
        is_numbered = "batch" in event or "epoch" in event
        number, given = args[:is_numbered], args[is_numbered:]
        logs = keras_internals.pythonify_logs(*given or [None])
        for tracked in self._active.values():
            if "batch" in event:
                getattr(tracked.callback, event)(*number, logs=logs)
                continue
            with tracked.watch_data(), _watch_exchanges(event == "on_epoch_begin"):
                getattr(tracked.callback, event)(*number, logs)
        return logs

    def _take_unbegun(self) -> list[Any]:
        unbegun = [one.callback for key, one in self._active.items() if key not in self._begun]
        self._begun.update(self._active)
        return unbegun

    def _begin(self, callback: Any) -> None:
        (callback.on_train_begin if self._is_fit else callback.on_test_begin)({})

    def begin(self) -> None:
        """Give the call's first event to those that have not had it."""
        with _watch_exchanges(True):
            for callback in self._take_unbegun():
                self._begin(callback)

    def has_changed_rank(self) -> bool:
        return self._rank != task.rank()

    def has_unbegun(self) -> bool:
        return not self._begun.issuperset(self._active)

    def begin_late(self, epoch: int) -> None:
        """So that each opens its files and so on. Whatever else it does, `restore` undoes."""
        undoable = keras.callbacks.BackupAndRestore, keras.callbacks.CSVLogger
        with _watch_exchanges(True):
            for callback in self._take_unbegun():
                if not isinstance(callback, undoable):
                    self._begin(callback)
                if self._is_fit:
                    callback.on_epoch_begin(epoch, {})

    def _held(self, tracked: Tracked) -> list[Any]:
        return _callback_state.held_variables(tracked.callback, self._model)

    def read_only(self, keys: Iterable[str]) -> States:
        chosen = {key: self._active[key] for key in keys if key in self._active}
        return {
            key: (one.read(), _variables.read_to_host(self._held(one)))
            for key, one in chosen.items()
        }

    def compare_ranks(self) -> None:
        """Every member calls it. It finds the attributes that are each rank's own."""
        own = {
            (key, name): dumped
            for key in self.custom_keys()
            if key in self._active
            for name, dumped in self._active[key].read().items()
            if dumped
        }
        digests = _batches.gather_objects({place: zlib.crc32(one) for place, one in own.items()})
        places = {place for one in digests for place, _ in one.items() ^ digests[0].items()}
        places.update(*self._by_rank.values())
        if places:
            told = task.rank(), {place: own.get(place) for place in places}
            self._by_rank = {**self._by_rank, **dict(_batches.gather_objects(told))}

    def read(self) -> dict[str, Any]:
        states = {**self.heads_states, **self.read_only(self._active)}
        return {"states": states, "rank": self._rank, "by_rank": self._by_rank}

    def _attributes_for_this_rank(self, saved: dict[str, Any], key: str) -> dict[str, Any]:
        attributes = dict(saved["states"].get(key, ({}, []))[0])
        if saved["rank"] == task.rank():
            return attributes
        own = saved["by_rank"].get(task.rank(), {})
        for place in set().union(*saved["by_rank"].values()):
            if place[0] == key:
                attributes.pop(place[1], None)
                attributes.update({place[1]: own[place]} if own.get(place) else {})
        return attributes

    def restore_data(self, saved: dict[str, Any]) -> None:
        """Only what the callbacks have changed in the data."""
        for key, tracked in self._tracked.items():
            tracked.restore_data(self._attributes_for_this_rank(saved, key))

    def restore(self, saved: dict[str, Any]) -> None:
        states, self._by_rank, self._rank = saved["states"], saved["by_rank"], task.rank()
        self.heads_states = {key: one for key, one in states.items() if key not in self._active}
        for key, tracked in self._active.items():
            tracked.restore(self._attributes_for_this_rank(saved, key))
            _, values = states.get(key, ({}, []))
            if len(held := self._held(tracked)) == len(values):
                _variables.adopt(held, values)

    def of_kind(self, kind: type) -> list[Any]:
        return [callback for callback in self._list.callbacks if isinstance(callback, kind)]
