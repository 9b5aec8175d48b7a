"""`fit`, `evaluate` and `train_on_batch` for a gang.

The loops are Keras's own. They are given a `Feed` in place of the data, step functions that run
our `Step` on it, and one more callback, which keeps the ranks' loops together.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from gangline._core import collectives, task
from gangline._core.errors import MismatchError, PeerError
from gangline._private_api import keras_internals
from gangline.keras import _batch_sources, _batches, _saving
from gangline.keras._compare_tables import Likeness
from gangline.keras._feed import Feed, Pass, Phase, Turn, vote
from gangline.keras._normalization import Normalizations
from gangline.keras._step import Share, Step
from gangline.keras._sync_state import SharedState, all_agree
from gangline.keras._whole_or_own import Decision, Divider

# Taken now, since a subclass's own method is run with these replaced.
_KERAS_FIT, _KERAS_EVALUATE = keras.Model.fit, keras.Model.evaluate


def _bind(method: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """All of the arguments of one of Keras's methods, by name."""
    bound = inspect.signature(method).bind(None, *args, **kwargs)
    bound.apply_defaults()
    _, *arguments = bound.arguments.items()
    named = dict(arguments)
    return {**named.pop("kwargs", {}), **named}


def _steps(given: int | None) -> int | None:
    return given if given and given > 0 else None


def _split_off_validation(data: tuple[Any, ...], fraction: float) -> tuple[Any, Any]:
    if _batch_sources.is_arrays(data) and _batches.count_samples(data) == 0:
        return data, data
    training, validation = keras_internals.train_validation_split(data, validation_split=fraction)
    return training, validation


class _Lockstep(keras.callbacks.Callback):
    """It comes after the user's callbacks, and makes what they did on one rank hold on all."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer
        self._has_trained = False  # since the ranks' weights were last compared

    def on_train_begin(self, logs: Any = None) -> None:
        """BackupAndRestore has just restored rank 0."""
        self._trainer.start_afresh()
        epoch = _batches.send(keras_internals.initial_epoch(self.model), 0)
        keras_internals.set_initial_epoch(self.model, epoch)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._trainer.begin_epoch()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._has_trained = True
        self.model.stop_training = self._trainer.look_ahead(True, self.model.stop_training)

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        self.model.stop_evaluating = self._trainer.look_ahead(False, self.model.stop_evaluating)

    def _check_weights(self) -> None:
        if self._has_trained:
            self._has_trained = False
            vote(Phase.ENDING_AN_EPOCH)
            self._trainer.state.check()

    def on_test_begin(self, logs: Any = None) -> None:
        self._check_weights()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._check_weights()
        if task.rank() == 0:
            numbers = {key: value for key, value in logs.items() if isinstance(value, float)}
            task.log(**{"epoch": epoch + 1, **numbers})
        _, self.model.stop_training = vote(
            Phase.ENDING_AN_EPOCH, stop=bool(self.model.stop_training)
        )


class Trainer:
    def __init__(self, model: Any, data: str) -> None:
        self._model = model
        self._divider = Divider(data)
        self._steps: dict[bool, Step] = {}  # by whether they train, as are the next two
        self._prepared: set[bool] = set()  # since the weights were last shared
        self._passes: dict[bool, Pass] = {}
        self._share = Share()
        self._normalizations = Normalizations(model)
        self.state = SharedState(model)
        self.state.share_weights(self._normalizations.pool)

    def forget_steps(self) -> None:
        self._steps.clear()
        self._prepared.clear()

    def start_afresh(self) -> None:
        """Since the last call, rank 0 may have loaded a checkpoint."""
        self.state.share_weights()
        self._prepared.clear()

    def begin_epoch(self) -> None:
        for step in self._steps.values():
            step.taken = 0

    def look_ahead(self, training: bool, wants_stop: bool) -> bool:
        return self._passes[training].look_ahead(bool(wants_stop))

    def _take_step(self, training: bool, turn: Turn) -> Any:
        if training not in self._steps:
            self._steps[training] = Step(self._model, training, self._share)
        step = self._steps[training]
        if training not in self._prepared:
            step.prepare(turn)
            self.state.share_rest(step.optimizers.values())
            self._prepared.add(training)
        return step(turn)

    def _run_steps(self, training: bool, alone: Callable[[Any], Any], batches: Any) -> Any:
        """`alone` is Keras's own function, for what is each rank's own, as `test_on_batch` is."""
        if not isinstance(batches, Pass):
            return alone(batches)
        self._passes[training] = batches
        logs = self._take_step(training, next(batches))
        for turn in itertools.islice(batches, self._model.steps_per_execution - 1):
            logs = self._take_step(training, turn)
        return logs

    def making(self, kind: str, make: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap `make_train_function` or `make_test_function`, whose `kind` is the middle word."""
        name = f"{kind}_function"

        def wrapper(force: bool = False) -> Any:
            if force:
                self.forget_steps()
            make(force=force)
            made = getattr(self._model, name)
            if getattr(made, "func", None) != self._run_steps:
                setattr(
                    self._model, name, functools.partial(self._run_steps, kind == "train", made)
                )
            return getattr(self._model, name)

        return functools.update_wrapper(wrapper, make)

    def _callbacks(self, callbacks: Any) -> Any:
        listed = getattr(callbacks, "callbacks", ())
        if any(isinstance(one, _Lockstep) for one in listed):
            return callbacks  # fit's, on their way to its validation
        return [*_saving.callbacks_for_this_rank(callbacks), _Lockstep(self)]

    def _array_source(self, data: Any, decision: Decision, options: dict[str, Any]) -> Any:
        if not decision.is_whole:
            return _batch_sources.Own(data, **options)
        if decision.likeness is not Likeness.IDENTICAL:
            data = _batches.send(data, 0)
        return _batch_sources.Sliced(data, **options)

    def _feed(self, phase: Phase, what: str, data: Any, **options: Any) -> tuple[Feed, Decision]:
        """`data` is (x, y, sample_weight), and `options` are those of Keras's data adapters."""
        arrays = _batch_sources.is_arrays(data)
        if not all_agree(arrays):
            raise MismatchError(
                f"the {what} data is arrays on some ranks, and not on others; give every rank the "
                "same kind, which may be empty"
            )
        if arrays:
            decision = self._divider.for_arrays(what, data)
            return Feed(phase, self._array_source(data, decision, options)), decision
        # Keras takes batches from a generator as it makes an adapter, so that is put off.
        open_own = functools.cache(lambda: _batch_sources.Own(data, **options))
        decision, x = self._divider.for_source(what, data[0], lambda: open_own().peek())
        own = open_own() if x is data[0] else _batch_sources.Own((x, *data[1:]), **options)
        return Feed(phase, _batch_sources.Dealt(own) if decision.is_whole else own), decision

    def _refuse_to_divide_state(self, decision: Decision) -> None:
        for layer in keras_internals.all_layers(self._model) if decision.is_whole else ():
            if isinstance(layer, keras.layers.RNN) and layer.stateful:
                raise ValueError(
                    f"{layer.name} is stateful, so it must see each batch after the one before, "
                    "and the data cannot be divided; give each rank sequences of its own, and "
                    'distribute(model, data="own")'
                )

    def _weigh_normalizations(self, data: Any, decision: Decision, steps: int | None) -> None:
        """A rank is taken to have adapted them on the data that it trains on."""

        def own_weight() -> int:
            if decision.is_whole:
                return int(decision.likeness is Likeness.IDENTICAL or task.rank() == 0)
            if _batch_sources.is_arrays(data):
                return _batches.count_samples(data)
            if isinstance(data[0], keras.utils.PyDataset) and data[0].num_batches is not None:
                return int(data[0].num_batches)
            if isinstance(data[0], tf.data.Dataset) and not steps:
                return sum(map(_batches.count_samples, data[0]))
            return 1

        if self._normalizations.weigh(own_weight):
            self.forget_steps()
            self._model.test_function = self._model.predict_function = None

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """`keras.Model.fit` on all ranks. `batch_size` is per rank."""
        model, given = self._model, _bind(_KERAS_FIT, args, kwargs)
        vote(Phase.STARTING_FIT)
        data = all_data = given.pop("x"), given.pop("y"), given.pop("sample_weight")
        validation = given.pop("validation_data")
        if (fraction := given.pop("validation_split")) and validation is None:
            data, validation = _split_off_validation(data, fraction)
        given["steps_per_epoch"] = steps = _steps(given["steps_per_epoch"])
        options = {key: given[key] for key in ("batch_size", "shuffle", "class_weight")}

        held_out = None if validation is None else keras.utils.unpack_x_y_sample_weight(validation)
        self._divider.note_held_out(held_out)
        feed, decision = self._feed(
            Phase.TRAINING, "training", data, steps_per_epoch=steps, **options
        )
        self._refuse_to_divide_state(decision)
        if validation is not None and type(model).evaluate is _KERAS_EVALUATE:
            validation, _ = self._feed(
                Phase.EVALUATING,
                "validation",
                held_out,
                batch_size=given["validation_batch_size"] or given["batch_size"],
                steps_per_epoch=_steps(given["validation_steps"]),
            )
        self._weigh_normalizations(all_data, decision, steps)

        given["initial_epoch"] = int(collectives.broadcast(given["initial_epoch"]))
        given["callbacks"] = self._callbacks(given["callbacks"])
        given["verbose"] = given["verbose"] if task.rank() == 0 else 0
        try:
            history = _KERAS_FIT(model, feed, validation_data=validation, **given)
        finally:
            self._passes.clear()
        vote(Phase.ENDING_FIT)  # so that rank 0's files are there when any rank goes on
        return history

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """`keras.Model.evaluate` on all ranks, each of which gets the result for all the data."""
        model, given = self._model, _bind(_KERAS_EVALUATE, args, kwargs)
        if isinstance(given["x"], Feed):  # fit's validation
            return _KERAS_EVALUATE(model, **given)
        # `fit` passes this, and it arrives here if a subclass has an `evaluate` of its own.
        given.pop(keras_internals.CACHED_VALIDATION_KEYWORD, None)
        try:
            vote(Phase.STARTING_EVALUATE)
        except PeerError as error:
            # Scripts often end with `if rank == 0: model.evaluate(...)`.
            warnings.warn(f"gangline: evaluating on this rank alone ({error})", stacklevel=2)
            return _KERAS_EVALUATE(model, **given)
        data = given.pop("x"), given.pop("y"), given.pop("sample_weight")
        options = {"batch_size": given["batch_size"], "steps_per_epoch": _steps(given["steps"])}
        feed, decision = self._feed(Phase.EVALUATING, "evaluation", data, **options)
        self._refuse_to_divide_state(decision)
        self.start_afresh()
        given["callbacks"] = self._callbacks(given["callbacks"])
        given["verbose"] = given["verbose"] if task.rank() == 0 else 0
        try:
            return _KERAS_EVALUATE(model, feed, **given)
        finally:
            self._passes.pop(False, None)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """`keras.Model.train_on_batch`, with each rank's own batch."""
        if class_weight is not None:
            if sample_weight is not None:
                raise ValueError("pass sample_weight or class_weight, not both")
            sample_weight = keras_internals.class_weight_to_sample_weights(y, class_weight)
        batch = _batches.to_tensors((x, y, sample_weight))
        counts, _ = vote(Phase.TRAINING, _batches.count_samples(batch))
        if not any(counts):
            raise ValueError("no rank has any data")
        self._model.reset_metrics()
        logs = keras_internals.pythonify_logs(self._take_step(True, Turn(batch, counts)))
        return logs if return_dict else keras_internals.logs_as_list(self._model, logs)
