"""One step of training or evaluation on all replicas of a MultiWorkerMirroredStrategy.

As tf.distribute has it, the replicas' gradients are added up. The sum is taken before the optimizer
clips or tests for overflow, so that every replica then makes the same update by itself. A replica
with no rows leaves no trace. whole_batch.py sees to the losses and the metrics.
"""

from __future__ import annotations

import functools
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend import Variable
from keras.src.backend.common import global_state

from .._joining import Obstacle, is_time_to_retry
from . import exchange, patching, probing, rows, state
from .added_losses import AddedLosses
from .feed import Batch
from .patching import Hook, Method, hook, within
from .whole_batch import WholeBatch, unchanged

_SEED_STRIDE = 1_000_003
_PLACES = ("step", "whole", "loss", "apart", "metric", "optimizer")


@functools.cache
def _variables_of(strategy: Any) -> tuple[Any, Any, Any]:
    """Each replica's rows, those of all, and the generator of seeds for random calls that name
    none. They are variables since a step may call `tf.function`s of its own, whose traces outlive
    ours."""
    with strategy.scope():
        own, everyones = (tf.Variable(0.0, trainable=False, dtype=tf.float64) for _ in range(2))
        return own, everyones, keras.random.SeedGenerator()


def _flatten_logs(logs: Any) -> dict[str, Any]:
    """Lift nested entries, such as those of the compiled metrics, as Keras does for callbacks."""
    flat: dict[str, Any] = {}
    for key, value in (logs or {}).items():
        flat.update(_flatten_logs(value) if isinstance(value, dict) else {key: value})
    return flat


def _fits(specs: Any, wider: Any) -> bool:
    return bool(rows.common_specs([wider, specs]) == wider)


class ReplicatedStep:
    """Runs a model's `train_step` or `test_step`, and returns the same logs on every worker."""

    def __init__(self, model: Any, name: str) -> None:
        self._model = model
        self._name = name
        self._training = name == "train_step"
        self._renewed: Any = None  # a copy of the model's step, if that is a `tf.function`
        self._strategy = model.distribute_strategy
        self._own_rows, self._all_rows, self._seeds = _variables_of(self._strategy)
        self._assigned: dict[int, Any] = {}
        self._added = AddedLosses(model)
        self._obstacle = Obstacle.NONE
        self._has_tried_model = self._strategy.num_replicas_in_sync == 1  # one has all the rows
        self._traces: dict[tuple[str, bool], list[tuple[Any, Any]]] = {}
        self.taken = 0  # in this epoch

    def __call__(self, batch: Batch) -> Any:
        is_due = self._added.are_in_doubt and is_time_to_retry(self.taken)
        if is_due and self._added.measure(batch.pieces[0], self._training):
            self._forget_traces()
        self.taken += 1
        if self._model.run_eagerly:
            if not self._model.built:
                patching.build(self._model, batch.specs)
            self._try_model(batch)
            return self._run_on_all(batch.can_join, batch.pieces)
        return self._find_trace(batch)(list(map(rows.leaves, batch.pieces)))

    def _try_model(self, batch: Batch) -> bool:
        """Find out, once, what the hooks cannot see. Return whether to trace the step again."""
        if self._has_tried_model or not self._model.built:
            return False
        self._has_tried_model = True
        piece, added = batch.pieces[0], self._added
        self._obstacle = probing.find_obstacle(self._model, piece, self._training)
        may_add = added.were_seen or self._model.run_eagerly
        is_stale = bool((may_add and added.measure(piece, self._training)) or self._obstacle)
        if is_stale:
            self._forget_traces()
        return is_stale

    def _forget_traces(self) -> None:
        """A step that is a `tf.function` has traces of its own, with our hooks' work in them."""
        self._traces.clear()
        step = getattr(self._model, self._name)
        if isinstance(step, tf.__internal__.function.Function):
            self._renewed = step._clone(step.python_function)

    def _find_trace(self, batch: Batch) -> Any:
        """The workers' collectives match only if all run like traces. So a trace is chosen by the
        pieces of all replicas, and is for any size in which batches have been seen to differ."""
        form = repr(rows.map_leaves(lambda spec: (spec.dtype, spec.shape.rank), batch.specs))
        traces = self._traces.get((form, batch.can_join), [])
        for specs, trace in traces:
            if specs == batch.specs or _fits(batch.specs, specs):
                return trace
        specs = rows.common_specs([batch.specs, *(specs for specs, _ in traces)])
        # Until a trace has built it, this scales by its first scale and not by its current one.
        optimizer = self._model.optimizer
        is_scaled = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
        is_stale = is_scaled and self._training and not optimizer.built
        try:
            trace = self._trace(specs, batch)
        except (ValueError, tf.errors.InvalidArgumentError):  # perhaps for the joined rows
            if not self._try_model(batch):
                raise
            trace = self._trace(specs, batch)
        if self._try_model(batch) or is_stale:
            trace = self._trace(specs, batch)
        self._traces.setdefault((form, batch.can_join), []).append((specs, trace))
        return trace

    def _trace(self, specs: Any, batch: Batch) -> Any:
        can_join = batch.can_join

        def pack(leaves: list[Any]) -> Any:
            given = iter(leaves)
            return rows.map_leaves(lambda _: next(given), specs)

        @tf.autograph.experimental.do_not_convert
        def run(pieces: list[list[Any]]) -> Any:
            return self._run_on_all(can_join, list(map(pack, pieces)))

        return tf.function(run).get_concrete_function([rows.leaves(specs)] * len(batch.pieces))

    def _run_on_all(self, can_join: bool, pieces: list[Any]) -> Any:
        whole = WholeBatch(self._model, self._own_rows, self._all_rows, can_join, self._obstacle)
        step = self._renewed or getattr(self._model, self._name)

        @tf.autograph.experimental.do_not_convert
        def run_on_one() -> Any:
            piece = pieces[exchange.replica() % len(pieces)]
            first = rows.leaves(piece)[0]
            global_state.set_global_attribute("global_seed_generator", self._seeds)
            with within("step"):
                count = tf.cast(tf.shape(first)[0] if first.shape.rank else 1, tf.float64)
                self._own_rows.assign(count)
                self._all_rows.assign(exchange.add_up([count])[0])
                logs = step(rows.with_a_row(piece) if whole.needs_a_row else piece)
                return self._average(whole, _flatten_logs(logs))

        with patching.all_of(self._list_hooks(whole) + whole.list_hooks()):
            logs = self._strategy.run(run_on_one)
        return self._strategy.experimental_local_results(logs)[0]

    def _list_hooks(self, whole: WholeBatch) -> list[Hook]:
        # A merge call, which TensorFlow would use for each exchange and update, cannot be made in
        # a nested `tf.function`, nor in the branches of loss scaling and gradient accumulation.
        never = dict.fromkeys(_PLACES, lambda *_: False)
        creating = dict.fromkeys(_PLACES, patching.create_eagerly)
        optimizer = keras.optimizers.Optimizer
        assign = functools.partial(self._assign, whole)
        return [
            hook(type(self._strategy.extended), "_use_merge_call", **never),
            self._added.hook(lambda: whole.share),
            hook(
                keras.layers.BatchNormalization, "_moments", step=functools.partial(_moments, whole)
            ),
            hook(optimizer, "_all_reduce_sum_gradients", optimizer=unchanged),
            hook(keras.random.SeedGenerator, "next", step=_vary_seed),
            hook(
                Variable, "_direct_assign", step=assign, optimizer=_assign_here, whole=_assign_here
            ),
            hook(Variable, "_initialize_with_initializer", **creating),
            *patching.hook_overrides(optimizer, "apply", step=functools.partial(_apply, whole)),
        ]

    def _assign(self, whole: WholeBatch, original: Method, variable: Any, value: Any) -> None:
        if variable.synchronization == "on_read":  # a metric's
            value = whole.if_any_rows(value, variable.value)
        elif variable.aggregation == "none" and tf.as_dtype(variable.dtype).is_floating:
            self._assigned[id(variable)] = variable
        original(variable, value)

    def _average(self, whole: WholeBatch, logs: dict[str, Any]) -> dict[str, Any]:
        """Average the logs, and what the step assigned, such as BatchNorm's statistics."""
        apart = set(map(id, state.of_each_replica(self._model)))
        statistics = [variable for key, variable in self._assigned.items() if key not in apart]
        tensors = {key: tf.convert_to_tensor(value) for key, value in logs.items()}
        numbers = {
            key: tf.cast(tensor, tf.float64)
            for key, tensor in tensors.items()
            if tensor.shape.rank == 0 and tensor.dtype.is_numeric
        }
        means = whole.average([*numbers.values(), *map(tf.convert_to_tensor, statistics)])
        for variable, mean in zip(statistics, means[len(numbers) :]):
            variable.value.assign(mean)
        return {**logs, **dict(zip(numbers, means))}


def _apply(
    whole: WholeBatch, original: Method, optimizer: Any, grads: Any, *args: Any, **kwargs: Any
) -> Any:
    own = [None if gradient is None else whole.if_any_rows(gradient) for gradient in grads]
    with within("optimizer"):
        return original(optimizer, exchange.add_up(own), *args, **kwargs)


def _moments(whole: WholeBatch, original: Method, layer: Any, inputs: Any, mask: Any) -> Any:
    """Keras's BatchNormalization forgets that it is synchronized when it has a mask, and would
    count a spare row."""
    if not layer.synchronized or (mask is None and not whole.needs_a_row):
        return original(layer, inputs, mask)
    is_kept = tf.constant(True) if mask is None else tf.cast(mask, tf.bool)[..., None]
    is_kept = tf.broadcast_to(whole.if_any_rows(is_kept), tf.shape(inputs))

    def add_up(values: Any) -> Any:
        own = tf.reduce_sum(tf.where(is_kept, values, 0), layer._reduction_axes, keepdims=True)
        return exchange.add_up([own])[0]

    count = add_up(tf.ones_like(inputs)) + keras.config.epsilon()
    mean = add_up(inputs) / count
    return tf.squeeze(mean), tf.squeeze(add_up((inputs - mean) ** 2) / count)


def _vary_seed(original: Method, *args: Any, **kwargs: Any) -> Any:
    """All replicas hold the same state, yet must draw different numbers."""
    seed = original(*args, **kwargs)
    return seed + tf.constant([exchange.replica() * _SEED_STRIDE % 2**31, 0], seed.dtype)


def _assign_here(original: Method, variable: Any, value: Any) -> None:
    copies = variable._value
    own = copies._get() if isinstance(copies, tf.distribute.DistributedValues) else copies
    own.assign(tf.cast(value, own.dtype))
