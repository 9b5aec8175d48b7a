"""Keras's loop, entered at any point of a call.

`fit` and `evaluate` are given a `LoopData` in place of their data and a `LoopCallbacks` in place of
their callbacks. Both count what the loop does. To go on from a point, the loop is begun again at
that epoch, and the same number of its events and steps do nothing.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, Protocol

import keras

from gangline._private_api.keras_internals import DataAdapter
from gangline.keras._feed import Feed, Turn


@dataclasses.dataclass
class Position:
    # Keras counts the steps of a pass that lasts for several epochs, so the loop must begin again
    # where that pass did. Otherwise `first_epoch` is `epoch`.
    first_epoch: int = 0
    epoch: int = 0
    events: int = 0  # since the start of `first_epoch`, as is the next
    steps: int = 0
    progress: int = 0  # events and steps of the whole call
    logs: Any = None  # of the last step


class Counter:
    def __init__(self) -> None:
        self.position = Position()
        self._events_to_skip = self._steps_to_skip = 0
        self._on_opening: Callable[[], None] = lambda: None

    @property
    def is_skipping(self) -> bool:
        return bool(self._events_to_skip or self._steps_to_skip)

    def rewind(self, on_opening: Callable[[], None]) -> None:
        """The loop begins again. `on_opening` is called when it has come back to the position."""
        self._events_to_skip, self._steps_to_skip = self.position.events, self.position.steps
        self._on_opening = on_opening

    def _check_opening(self) -> None:
        if not self.is_skipping:
            self._on_opening()

    def skip_event(self) -> bool:
        if not self._events_to_skip:
            return False
        self._events_to_skip -= 1
        self._check_opening()
        return True

    def skip_step(self) -> bool:
        if not self._steps_to_skip:
            return False
        self._steps_to_skip -= 1
        self._check_opening()
        return True

    def count_event(self) -> None:
        self.position.events += 1
        self.position.progress += 1

    def count_step(self, logs: Any) -> None:
        self.position.steps += 1
        self.position.progress += 1
        self.position.logs = logs


class LoopData(DataAdapter):
    """Keras only iterates it, and hands the iterator to our step function."""

    def __init__(self, feed: Feed, counter: Counter | None = None) -> None:
        """It has no counter in `fit`'s validation, which a loss begins again."""
        self.feed, self.counter = feed, counter
        self.is_resetting = False  # as Keras does each time that it enters its loop

    @property
    def num_batches(self) -> int | None:
        return self.feed.length

    def get_tf_dataset(self) -> LoopData:
        return self

    def __iter__(self) -> LoopIterator:
        if not (self.counter and self.counter.is_skipping):
            self.feed.close_pass()
        return LoopIterator(self)

    def _tell(self, event: str) -> None:
        if self.is_resetting:
            if not self.feed.place.events:
                self.feed.tell(event)
        elif not (self.counter and self.counter.skip_event()):
            self.feed.tell(event)
            if self.counter:
                self.counter.count_event()

    def on_epoch_begin(self) -> None:
        self._tell("on_epoch_begin")

    def on_epoch_end(self) -> None:
        self._tell("on_epoch_end")


class LoopIterator:
    """Keras's iterator over the data."""

    def __init__(self, data: LoopData) -> None:
        self._feed, self._counter = data.feed, data.counter

    def __iter__(self) -> LoopIterator:
        return self

    def __next__(self) -> Turn | None:
        """None stands for a step that has been taken already."""
        if self._counter and self._counter.skip_step():
            return None
        if self._counter and self._counter.is_skipping:  # so the pass had ended here
            raise StopIteration
        turn = self._feed.peek()
        if turn is None:
            raise StopIteration
        return turn

    def run(self, take_step: Callable[[Turn], Any], most: int) -> Any:
        """Take up to that many steps, and return the last one's logs."""
        counter, logs, has_any = self._counter, None, False
        for turn in itertools.islice(self, most):
            has_any = True
            if turn is not None:
                logs = take_step(turn)
                self._feed.advance()
                if counter:
                    counter.count_step(logs)
        if has_any:
            return counter.position.logs if counter else logs
        if not (counter and counter.is_skipping):
            self._feed.close_pass()
        raise StopIteration


class Listener(Protocol):
    def deliver(self, event: str, *args: Any) -> None: ...


class LoopCallbacks(keras.callbacks.CallbackList):
    """Hands each of the loop's events to a listener, in place of the callbacks."""

    def __init__(self, listener: Listener) -> None:
        super().__init__()
        self.listener = listener


def _forward(event: str) -> Any:
    def method(self: LoopCallbacks, *args: Any, **kwargs: Any) -> None:
        self.listener.deliver(event, *args, *kwargs.values())

    return method


for _event in ("train", "test", "epoch", "train_batch", "test_batch"):
    for _name in (f"on_{_event}_begin", f"on_{_event}_end"):
        setattr(LoopCallbacks, _name, _forward(_name))
