"""Keras's loop, entered at any point of a call.

`fit` and `evaluate` are given a `LoopData` in place of their data and a `LoopCallbacks` in place of
their callbacks. Both count what the loop does. To go on from a point, the loop is begun again at
that epoch, and the same number of its events and steps do nothing.

Where no callback watches the steps, many are taken at once, *ahead* of the loop. They are counted
as if the loop had taken them, and its turns and batch events do nothing until it has caught up.
"""

from __future__ import annotations

import dataclasses
import math
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

import keras

from gangline._private_api.keras_internals import DataAdapter
from gangline.keras._feed import Feed, Phase, Turn
from gangline.keras._stepper import Stepper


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

    def count_event(self, count: int = 1) -> None:
        self.position.events += count
        self.position.progress += count

    def count_steps(self, count: int) -> None:
        self.position.steps += count
        self.position.progress += count


@dataclasses.dataclass
class Ahead:
    """The steps that have been taken, and that the loop has yet to come to."""

    steps: int = 0


class LoopData(DataAdapter):
    """Keras only iterates it, and hands the iterator to our step function."""

    def __init__(
        self, feed: Feed, steps: int | None, ahead: Ahead, counter: Counter | None = None
    ) -> None:
        """`steps` are those of an epoch, if the script has given them. It has no counter in `fit`'s
        validation, which a loss begins again."""
        self.feed, self.ahead, self.counter = feed, ahead, counter
        self._steps = steps or math.inf
        # Keras ends an epoch by these, so no step may be taken ahead of them. It takes the length
        # of a pass from the first one that runs out.
        self.left_in_epoch = self._steps
        self.pass_length = feed.length or math.inf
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
        self.left_in_epoch = self._steps
        self._tell("on_epoch_begin")

    def on_epoch_end(self) -> None:
        self._tell("on_epoch_end")


class LoopIterator:
    """Keras's iterator over the data."""

    def __init__(self, data: LoopData) -> None:
        self._data, self._feed, self._counter = data, data.feed, data.counter
        self._seen = 0  # the steps that the loop has asked for
        self._logs: Any = None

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

    def _count(self, steps: int, done: int, most: int) -> None:
        """Each turn of the loop that they reach into has had two events before it."""
        self._feed.advance(steps)
        if self._counter:
            self._counter.count_steps(steps)
            self._counter.count_event((done + steps - 1) // most * 2)

    def _take(self, stepper: Stepper, turn: Turn, done: int, most: int) -> int:
        """Take one step or more, after `done` of the `most` that the loop has asked for."""
        feed, began = self._feed, time.monotonic()
        room = min(self._data.left_in_epoch, self._data.pass_length - self._seen) - done
        asked, unasked = most - done, int(min(feed.agreed_pace, room))
        wanted, run = max(asked, unasked), None
        if wanted > 1:
            own = wanted if stepper.can_run(False) else asked if stepper.can_run(True) else 1
            run = feed.peek_run(own, int(min(unasked, room - wanted)) if unasked > 1 else 0)
        try:
            self._logs = stepper.run(run) if run else stepper.take(turn)
        except BaseException:
            if run and run.finished:
                self._count(run.finished, done, most)
            raise
        steps = run.steps if run else 1
        self._count(steps, done, most)
        if self._counter:
            self._counter.position.logs = self._logs
        if feed.phase == Phase.TRAINING and (tuning := sys.modules.get("gangline_step_counter")):
            tuning.count_fit_steps(steps)  # see python/hook
        feed.pace.note(wanted, steps, time.monotonic() - began, stepper.longest_call)
        return steps

    def run(self, stepper: Stepper, most: int) -> Any:
        """One turn of the loop: see that `most` steps are taken, and return the last one's logs."""
        data, counter = self._data, self._counter
        done, data.ahead.steps = data.ahead.steps, 0
        if done < most:
            for turn in self:
                done += 1 if turn is None else self._take(stepper, turn, done, most)
                if done >= most:
                    break
        if not done:
            data.pass_length = min(data.pass_length, self._seen)
            if not (counter and counter.is_skipping):
                self._feed.close_pass()
            raise StopIteration
        data.ahead.steps = max(done - most, 0)
        data.left_in_epoch -= most
        self._seen += most
        return counter.position.logs if counter else self._logs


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
