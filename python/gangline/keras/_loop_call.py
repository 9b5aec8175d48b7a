"""A call that runs one of Keras's loops, and can stop and go on between any two steps."""

from __future__ import annotations

import abc
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import keras

from gangline._core import collectives, recovery
from gangline._core.errors import Error
from gangline._private_api import keras_internals
from gangline.keras import _batch_sources, _batches, _identity, _members, _pace
from gangline.keras._call import CALLBACKS, WEIGHTS, Call, State
from gangline.keras._callbacks import Callbacks
from gangline.keras._feed import Feed, Phase, Wish
from gangline.keras._feed_plan import Given, Plan
from gangline.keras._loop import Ahead, Counter, LoopCallbacks, LoopData, Position
from gangline.keras._rank0_warning import notice
from gangline.keras._trainer import Trainer


def bind(method: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """All of the arguments of one of Keras's methods, by name."""
    bound = inspect.signature(method).bind(None, *args, **kwargs)
    bound.apply_defaults()
    _, *arguments = bound.arguments.items()
    named = dict(arguments)
    return {**named.pop("kwargs", {}), **named}


def positive(steps: int | None) -> int | None:
    return steps if steps and steps > 0 else None


def capped(given: int | None, name: str) -> int | None:
    """By a limit of Keras's for debugging, such as KERAS_MAX_EPOCHS."""
    limit = getattr(keras.config, name, lambda: None)()
    return min(given or limit, limit) if limit else given


class LoopCall(Call, abc.ABC):
    """Its first data set is the one whose steps are counted."""

    training: bool
    stop_flag: str  # the model's attribute by which a callback stops the loop

    def __init__(
        self, trainer: Trainer, given: dict[str, Given], callbacks: Callbacks, steps: int | None
    ) -> None:
        super().__init__(trainer)
        self.model, self.given, self.callbacks = trainer.model, given, callbacks
        self.steps = capped(steps, "max_steps_per_epoch")
        self.counter, self.ahead = Counter(), Ahead()
        self.epochs = 1
        self.is_long = False  # it plans enough steps to be worth speeding up
        self.handlers: dict[str, Callable[..., None]] = {}  # by event; others are just sent on
        self.plans: dict[str, Plan] = {}
        self.feeds: dict[str, Feed] = {}
        self.roles: dict[str, Any] = {}  # of the callbacks; see `_agree_on_callbacks`
        self.mark: State | None = None  # from before callbacks that a lost rank may not have run
        self._data: LoopData | None = None
        self._has_jumped = False  # to another's state, so its reader may be behind
        self._held_stop = ""  # the name of a flag that was set while steps were ahead
        self._stops = False  # the stop flag, while the loop is not running

    @property
    def feed(self) -> Feed:
        return next(iter(self.feeds.values()))

    @property
    def progress(self) -> int:
        return (
            int(self.mark["position"]["progress"]) if self.mark else self.counter.position.progress
        )

    @abc.abstractmethod
    def arguments(self) -> dict[str, Any]:
        """Those that shape the result, beside the data."""

    @abc.abstractmethod
    def enter(self, data: LoopData, events: LoopCallbacks) -> Any:
        """Call Keras's method."""

    @functools.cached_property
    def _identity(self) -> dict[str, Any]:
        return {
            "model": _identity.of_model(self.model),
            **{f"{what} data": _identity.of_data(one.data) for what, one in self.given.items()},
            "list of arguments": _identity.of_arguments(self.arguments(), self.callbacks.keys()),
            CALLBACKS: _identity.of_callbacks(self.callbacks.all()),
            WEIGHTS: _identity.of_weights(self.model),
        }

    def identity(self) -> dict[str, Any]:
        return self._identity

    # Setting up

    def _agree_on_callbacks(self) -> dict[str, Any]:
        own = self.callbacks.keys(), self.callbacks.common_keys(), self.callbacks.custom_keys()
        keys, commons, customs = zip(*_batches.gather_objects(own))
        given, common = set().union(*keys), set.intersection(*map(set, commons))
        return {
            "are_given": bool(given),
            "are_custom": any(customs),
            "on_head": sorted(given - common),
        }

    def refuse_to_divide_state(self, plan: Plan) -> None:
        for layer in self.trainer.stateful_layers() if plan["is_whole"] else ():
            raise ValueError(
                f"{layer.name} is stateful, so it must see each batch after the one before, "
                "and the data cannot be divided; give each rank sequences of its own, and "
                'distribute(model, data="own")'
            )

    def agree(self) -> dict[str, Plan]:
        plans = {what: one.agree(self.trainer.divider) for what, one in self.given.items()}
        self.refuse_to_divide_state(next(iter(plans.values())))
        return plans

    def _make_feeds(self, plans: dict[str, Plan], roles: dict[str, Any]) -> None:
        self.plans, self.roles = plans, roles
        self.feeds = {what: self.given[what].make_feed(plan) for what, plan in plans.items()}
        for feed in list(self.feeds.values())[1:]:
            feed.keeps_place = False
        per_epoch = self.steps or self.feed.length or math.inf
        self.is_long = self.trainer.is_long = per_epoch * self.epochs >= _pace.LEAST_STEPS
        self.is_set_up = True

    def set_up(self) -> None:
        _members.require([_members.head()])
        setattr(self.model, self.stop_flag, False)
        self._make_feeds(self.agree(), self._agree_on_callbacks())

    # The state

    def _read_state(self) -> State:
        position = dataclasses.replace(self.counter.position)
        return {
            "kind": type(self).__name__,
            "plans": self.plans,
            "roles": self.roles,
            "identities": self.identities,
            "has_split_apart": self.trainer.divider.has_split_apart,
            "position": vars(position),
            "place": self.feed.place.as_dict(),
            "variables": self.trainer.read(self.training),
            "callbacks": self.callbacks.read(),
            "stops": self._stops or bool(getattr(self.model, self.stop_flag, False)),
            "initial_epoch": keras_internals.initial_epoch(self.model),
        }

    def capture(self) -> State:
        return self.mark or self._read_state()

    def hand_over(self, with_data: bool) -> State:
        copies = {what: one.copy for what, one in self.given.items()} if with_data else {}
        return {**self.capture(), "copies": copies}

    def set_mark(self, needs_head: bool) -> None:
        if self.mark is None and self.supervisor.keeps_state:
            self.mark = self._read_state()
        if needs_head:
            _members.require([_members.head()])

    def _check_own_data(self, state: State) -> None:
        """Where the rows that this rank has are used, they must be its predecessor's."""
        identities, rank = state["identities"], recovery.own_rank()
        for what, plan in state["plans"].items():
            is_used = not plan["is_whole"] or plan["is_identical"] or rank in plan["needs"]
            theirs = identities[min(identities)] if plan["is_identical"] else identities.get(rank)
            key = f"{what} data"
            if is_used and theirs and theirs[key] != self.identity()[key]:
                raise Error(f"this rank's {key} is not what the training began with")

    def _take_plans(self, state: State) -> None:
        if self.is_set_up:
            return
        self._check_own_data(state)
        for what, rows in state.get("copies", {}).items():
            self.given[what].copy = rows
        self.identities = state["identities"]
        self.trainer.divider.has_split_apart = state["has_split_apart"]
        self._make_feeds(state["plans"], state["roles"])

    def warm_up(self, state: State) -> None:
        self._take_plans(state)
        self.trainer.load(self.training, state["variables"])
        self.callbacks.restore_data(state["callbacks"])
        self.feed.move_to(state["place"])
        self.feed.read_ahead()

    def adopt(self, state: State) -> None:
        self._take_plans(state)
        self.mark, self._has_jumped = None, True
        self.counter.position = position = Position(**state["position"])
        self.feed.move_to(state["place"])
        self.callbacks.choose(self.steps or self.feed.length)
        self.trainer.load(self.training, state["variables"])
        if position.progress:
            if self.callbacks.has_unbegun():
                self.callbacks.begin_late(position.epoch)
                self.trainer.load(self.training, state["variables"])
            self.callbacks.restore(state["callbacks"])
        self._stops = state["stops"]
        setattr(self.model, self.stop_flag, False)
        keras_internals.set_initial_epoch(self.model, state["initial_epoch"])

    def roll_back(self) -> None:
        if self.mark:
            self.adopt(self.mark)
            return
        state = self._read_state() if _members.is_head() else None
        self.callbacks.choose(self.steps or self.feed.length)
        is_new_head = self.callbacks.has_unbegun() or self.callbacks.has_changed_rank()
        if state and self.progress and is_new_head:
            self.adopt(state)

    def _begin_epoch_again(self) -> None:
        notice(
            "the data does not come in the order in which it did before, so this epoch begins "
            "again; no row is left out, and some are used twice"
        )
        epoch, progress = self.counter.position.epoch, self.counter.position.progress
        self.counter.position = Position(epoch, epoch, progress=progress + 1)
        self.feed.tell("on_epoch_end")
        self.feed.close_pass()

    def reconnect(self) -> None:
        _members.require(rank for plan in self.plans.values() for rank in plan["needs"])
        stops = self._stops or bool(getattr(self.model, self.stop_flag, False))
        self._stops = bool(collectives.allreduce(stops, "max")) and self.progress > 0
        self.trainer.align_steps()
        self.trainer.count_steps_from(self.counter.position.steps)
        is_stream = self._stops or (self.steps is not None and self.feed.length is None)
        found = [feed.reconnect(is_stream, self._stops) for feed in self.feeds.values()]
        if not all(found):
            self._begin_epoch_again()

    def record(self) -> State:
        self.mark = None
        state = self._read_state()
        is_dealt = next(iter(self.plans.values()))["is_whole"]
        if self._has_jumped or (is_dealt and self.feed.place.dealer != _members.head()):
            self.feed.catch_up()
        return {**state, "place": {**state["place"], "order": None}}

    def replay(self, record: State) -> None:
        what, plan = next(iter(record["plans"].items()))
        self.trainer.divider.has_split_apart = record["has_split_apart"]
        self.callbacks.choose(self.steps or plan.get("length"))
        if record.get("variables"):
            self.trainer.load(self.training, record["variables"])
        self.callbacks.restore(record["callbacks"])
        for logger in self.callbacks.of_kind(keras.callbacks.CSVLogger):
            logger.on_train_end()
        if "sizes" not in plan:
            feed = self.given[what].make_feed(plan)
            feed.move_to(record["place"])
            feed.catch_up()

    # The loop

    def open_data(self, given: Given, feed: Feed, counter: Counter | None = None) -> LoopData:
        is_free = (
            self.is_long
            and not self.callbacks.watch_steps(feed.phase == Phase.TRAINING)
            and _batch_sources.is_fixed(given.data[0])
        )
        feed.pace = _pace.Pace(is_free)
        return LoopData(feed, capped(given.steps, "max_steps_per_epoch"), self.ahead, counter)

    def run(self) -> None:
        self.ahead.steps, self.trainer.is_long = 0, self.is_long
        initial_epoch = keras_internals.initial_epoch(self.model)

        def on_opening() -> None:
            vars(self.model).pop("reset_metrics", None)
            keras_internals.set_initial_epoch(self.model, initial_epoch)
            setattr(self.model, self.stop_flag, self._stops)
            self._stops = False

        self.callbacks.choose(self.steps or self.feed.length)
        self._data = self.open_data(next(iter(self.given.values())), self.feed, self.counter)
        self._data.is_resetting = True
        if self.progress:
            keras_internals.set_initial_epoch(self.model, None)
        if self.counter.position.events:
            vars(self.model)["reset_metrics"] = lambda: None
            self.counter.rewind(on_opening)
        try:
            self.result = self.enter(self._data, LoopCallbacks(self))
        finally:
            vars(self.model).pop("reset_metrics", None)

    def _hold_back_stop(self, event: str) -> None:
        """A signal's handler may set the flag, and the loop must not stop before it catches up."""
        if "batch" not in event:
            raise Error("Keras's loop has ended an epoch before the steps that were taken")
        flag = "stop_training" if "train" in event else "stop_evaluating"
        if getattr(self.model, flag):
            setattr(self.model, flag, False)
            self._held_stop = flag

    def deliver(self, event: str, *args: Any) -> None:
        if self.ahead.steps:
            self._hold_back_stop(event)
            return
        if self._held_stop:
            setattr(self.model, self._held_stop, True)
            self._held_stop = ""
        if event in self.handlers:
            self.handlers[event](*args)
        else:
            self.callbacks.send(event, *args)
        self.trainer.is_long = self.is_long  # a callback may have made a call of its own

    def on_begin(self, logs: Any = None) -> None:
        assert self._data is not None
        self._data.is_resetting = False
        if not self.progress:
            _members.require([_members.head()])
            self.callbacks.begin()
            self.after_begin()

    def after_begin(self) -> None:
        """Callbacks have had their first event."""

    def look_ahead(self, feed: Feed, stop_flag: str) -> None:
        """After a step: agree on the next, and on whatever any rank wishes."""
        wish = Wish.STOP if getattr(self.model, stop_flag) else 0
        wishes = feed.look_ahead(wish | self.supervisor.wish(may_admit=feed.keeps_place))
        setattr(self.model, stop_flag, bool(wishes & Wish.STOP))
        if wishes > Wish.STOP:
            self.supervisor.grant(wishes)

    def counted(self, event: str, is_after_step: bool = False) -> Callable[..., None]:
        """The handler of an event in the loop whose steps are counted."""

        def handle(*args: Any) -> None:
            if self.counter.skip_event():
                return
            self.callbacks.send(event, *args)
            self.counter.count_event()
            if is_after_step:
                self.look_ahead(self.feed, self.stop_flag)

        return handle
