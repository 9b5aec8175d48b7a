"""`keras.Model.fit` on all ranks. `batch_size` is per rank."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from gangline._core import collectives, recovery, snapshots, task
from gangline._private_api import keras_internals
from gangline.keras import _backup, _batch_sources, _batches, _members
from gangline.keras._call import State
from gangline.keras._callbacks import Callbacks
from gangline.keras._evaluate import KERAS_EVALUATE, take_data
from gangline.keras._feed import Feed, Phase, Wish, vote
from gangline.keras._feed_plan import Given, Plan
from gangline.keras._loop import LoopCallbacks, LoopData
from gangline.keras._loop_call import LoopCall, capped, positive
from gangline.keras._trainer import Trainer

KERAS_FIT = keras.Model.fit  # taken now, since a subclass's own runs with it replaced


def _split_off_validation(data: tuple[Any, ...], fraction: float) -> tuple[Any, Any]:
    if _batch_sources.is_arrays(data) and _batches.count_samples(data) == 0:
        return data, data
    training, validation = keras_internals.train_validation_split(data, validation_split=fraction)
    return training, validation


class Fit(LoopCall):
    phase = Phase.STARTING_FIT
    training, stop_flag = True, "stop_training"

    def __init__(self, trainer: Trainer, arguments: dict[str, Any]) -> None:
        self._arguments = arguments
        data = self._all_data = tuple(map(arguments.pop, ("x", "y", "sample_weight")))
        validation = arguments.pop("validation_data")
        if (fraction := arguments.pop("validation_split")) and validation is None:
            data, validation = _split_off_validation(data, fraction)
        self._validation = validation
        self._held_out = None
        arguments["steps_per_epoch"] = steps = positive(arguments["steps_per_epoch"])
        options = {key: arguments[key] for key in ("batch_size", "shuffle", "class_weight")}
        given = {
            "training": Given(Phase.TRAINING, "training", data, steps_per_epoch=steps, **options)
        }
        if validation is not None:
            self._held_out = keras.utils.unpack_x_y_sample_weight(validation)
        if self._held_out and type(trainer.model).evaluate is KERAS_EVALUATE:
            given["validation"] = Given(
                Phase.EVALUATING,
                "validation",
                self._held_out,
                batch_size=arguments["validation_batch_size"] or arguments["batch_size"],
                steps_per_epoch=positive(arguments["validation_steps"]),
            )
        epochs = arguments["epochs"] and (capped(arguments["epochs"], "max_epochs") or 0)
        params = {"verbose": arguments["verbose"], "epochs": epochs}
        callbacks = Callbacks(trainer.model, arguments.pop("callbacks"), True, **params)
        super().__init__(trainer, given, callbacks, steps)
        self.epochs = epochs
        self._validating: Feed | None = None
        self._has_trained = False  # since the ranks' weights were last compared
        self.handlers = {
            "on_train_begin": self.on_begin,
            "on_epoch_begin": self._on_epoch_begin,
            "on_train_batch_begin": self.counted("on_train_batch_begin"),
            "on_train_batch_end": self.counted("on_train_batch_end", is_after_step=True),
            "on_test_begin": self._on_test_begin,
            "on_test_batch_end": self._on_test_batch_end,
            "on_epoch_end": self._on_epoch_end,
        }

    def arguments(self) -> dict[str, Any]:
        """A call that is not finished can go on toward another number of epochs."""
        return {k: one for k, one in self._arguments.items() if k not in ("verbose", "epochs")}

    def can_take(self, earlier: State) -> bool:
        if "epochs" in earlier:
            return bool(earlier["epochs"] == self.epochs)
        return bool(earlier["position"]["epoch"] < self.epochs)

    def describe_position(self) -> str:
        return f"in epoch {self.counter.position.epoch + 1}"

    def _own_weight(self, plan: Plan) -> int:
        """A rank is taken to have adapted its Normalization layers on its training data."""
        x = self._all_data[0]
        if plan["is_whole"]:
            return int(plan["is_identical"] or _members.index() == 0)
        if _batch_sources.is_arrays(self._all_data):
            return _batches.count_samples(self._all_data)
        if isinstance(x, keras.utils.PyDataset) and x.num_batches is not None:
            return int(x.num_batches)
        if isinstance(x, tf.data.Dataset) and not self._arguments["steps_per_epoch"]:
            return sum(map(_batches.count_samples, x))
        return 1

    def agree(self) -> dict[str, Plan]:
        self.trainer.divider.note_held_out(self._held_out)
        plans = super().agree()
        if self.trainer.normalizations.weigh(lambda: self._own_weight(plans["training"])):
            self.trainer.forget_steps()
            self.model.test_function = self.model.predict_function = None
        first = int(collectives.broadcast(self._arguments["initial_epoch"]))
        return {**plans, "training": {**plans["training"], "initial_epoch": first}}

    def enter(self, data: LoopData, events: LoopCallbacks) -> Any:
        first = self.plans["training"]["initial_epoch"]
        arguments = {
            **self._arguments,
            "initial_epoch": self.counter.position.first_epoch if self.progress else first,
        }
        validation = self.feeds.get("validation")
        held_out = (
            self.open_data(self.given["validation"], validation) if validation else self._validation
        )
        return KERAS_FIT(self.model, data, validation_data=held_out, callbacks=events, **arguments)

    def record(self) -> State:
        return {**super().record(), "epochs": self.epochs}

    def replay(self, record: State) -> None:
        super().replay(record)
        self.model.stop_training = record["stops"]
        keras_internals.set_initial_epoch(self.model, record["initial_epoch"])
        self.result = self.model.history

    def _share_callbacks_state(self) -> None:
        keys, ranks = self.roles["on_head"], recovery.roster().ranks
        if keys and recovery.IS_RECOVERABLE:
            own = self.callbacks.read_only(keys) if _members.is_head() else None
            self.callbacks.heads_states = _batches.send(own, ranks.index(_members.head()))
        if self.roles["are_custom"] and (recovery.IS_RECOVERABLE or snapshots.are_on()):
            self.callbacks.compare_ranks()

    def after_begin(self) -> None:
        """BackupAndRestore has just restored the head."""
        self.trainer.start_afresh()
        epoch = _batches.send(keras_internals.initial_epoch(self.model), 0)
        keras_internals.set_initial_epoch(self.model, epoch)
        if epoch:
            _backup.restore(self.callbacks, epoch, self.trainer, self.feed)
        self._share_callbacks_state()

    def _on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self.counter.skip_event():
            return
        position = self.counter.position
        position.epoch = epoch
        if not (self.steps and self.feed.length and self.feed.place.is_open):
            position.first_epoch, position.events, position.steps = epoch, 0, 0
        self.trainer.count_steps_from(0)
        self.callbacks.send("on_epoch_begin", epoch, logs)
        self.counter.count_event()
        self._has_trained = True

    def _end_training_steps(self) -> None:
        """What follows may write files, so the head must be there for it."""
        is_last = self.counter.position.epoch + 1 >= self.epochs or self.model.stop_training
        self.set_mark(needs_head=is_last or self.roles["are_given"])
        if self._has_trained:
            self._has_trained = False
            vote(Phase.ENDING_AN_EPOCH)
            self.trainer.state.check()

    def reconnect(self) -> None:
        self._has_trained = True
        super().reconnect()

    def validate(self, arguments: dict[str, Any]) -> Any:
        """`evaluate`, as `fit` calls it. Under a subclass's own, the data is as it was given."""
        if self.counter.is_skipping:
            return {}
        if not isinstance(arguments["x"], LoopData):
            arguments.pop(keras_internals.CACHED_VALIDATION_KEYWORD, None)
            self._end_training_steps()
            given = take_data("evaluation", arguments)
            feed = given.make_feed(given.agree(self.trainer.divider))
            arguments["x"] = self.open_data(given, feed)
            feed.keeps_place = False
        self._validating = arguments["x"].feed
        return KERAS_EVALUATE(self.model, **arguments)

    def _on_test_begin(self, logs: Any = None) -> None:
        self._end_training_steps()
        self.callbacks.send("on_test_begin", logs)

    def _on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        assert self._validating is not None
        self.callbacks.send("on_test_batch_end", batch, logs)
        self.look_ahead(self._validating, "stop_evaluating")

    def _on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.counter.skip_event():
            return
        self._end_training_steps()
        logs = self.callbacks.send("on_epoch_end", epoch, logs)
        _backup.save(self.callbacks, epoch + 1, self.trainer, self.feed)
        self._share_callbacks_state()
        wish = Wish.STOP if self.model.stop_training else 0
        wishes = vote(Phase.ENDING_AN_EPOCH, wish=wish).wishes
        self.model.stop_training = bool(wishes)
        if _members.index() == 0:
            numbers = {key: value for key, value in logs.items() if isinstance(value, float)}
            task.log(**{"epoch": epoch + 1, **numbers})
        if not wishes and epoch + 1 < self.epochs:  # else a loss goes back to the mark
            self.mark = None
            self.counter.count_event()
