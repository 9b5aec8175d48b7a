"""The callbacks of one call, on a rank that may have come in the middle of it."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

import keras

from gangline._private_api import keras_internals
from gangline.keras import _callback_state, _members, _saving, _variables
from gangline.keras._callback_state import Tracked

States = dict[str, Any]  # by a callback's key: its changed attributes, and its variables' values


class Callbacks:
    """Each has a key, such as "EarlyStopping 0", by which other ranks know it.

    Some run only on the head: the writers, and those that the script gives to no other rank. The
    head tells the others their state after each epoch, so that its successor can go on.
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

    def keys(self) -> list[str]:
        """Those that the script gave."""
        implied = ("History 0", "ProgbarLogger 0")
        return [key for key in self._tracked if key not in implied]

    def common_keys(self) -> list[str]:
        return [key for key, one in self._tracked.items() if not _saving.is_writer(one.callback)]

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
        for callback in self._list.callbacks:
            if "batch" in event:
                getattr(callback, event)(*number, logs=logs)
            else:
                getattr(callback, event)(*number, logs)
        return logs

    def _take_unbegun(self) -> list[Any]:
        unbegun = [one.callback for key, one in self._active.items() if key not in self._begun]
        self._begun.update(self._active)
        return unbegun

    def _begin(self, callback: Any) -> None:
        (callback.on_train_begin if self._is_fit else callback.on_test_begin)({})

    def begin(self) -> None:
        """Give the call's first event to those that have not had it."""
        for callback in self._take_unbegun():
            self._begin(callback)

    def has_unbegun(self) -> bool:
        return not self._begun.issuperset(self._active)

    def begin_late(self, epoch: int) -> None:
        """So that each opens its files and so on. Whatever else it does, `restore` undoes."""
        undoable = keras.callbacks.BackupAndRestore, keras.callbacks.CSVLogger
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

    def read(self) -> States:
        return {**self.heads_states, **self.read_only(self._active)}

    def restore(self, states: States) -> None:
        self.heads_states = {key: one for key, one in states.items() if key not in self._active}
        for key, tracked in self._active.items():
            attributes, values = states.get(key, ({}, []))
            tracked.restore(attributes)
            if len(held := self._held(tracked)) == len(values):
                _variables.adopt(held, values)

    def of_kind(self, kind: type) -> list[Any]:
        return [callback for callback in self._list.callbacks if isinstance(callback, kind)]
