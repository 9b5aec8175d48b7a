"""Keras 3's `fit` and `evaluate` under ParameterServerStrategy.

Keras's own loop runs on the coordinator. Each of its steps is scheduled on some worker, and a few
are in flight at a time, so the logs that a callback sees are those of a slightly earlier step.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend import Variable
from keras.src.backend.tensorflow.trainer import TFEpochIterator
from keras.src.trainers.epoch_iterator import EpochIterator
from tensorflow.python.distribute import input_lib
from tensorflow.python.distribute.coordinator import values as coordinator_values

from .._datasets import untuned
from . import partitions, patching, pipelines, rows
from .patching import Method, hook, within

_STEPS_IN_FLIGHT_PER_WORKER = 2


def _is_ours(strategy: Any) -> bool:
    return isinstance(strategy, tf.distribute.ParameterServerStrategy)


class _Scheduler:
    """The steps that are in flight on a strategy's workers."""

    def __init__(self, strategy: Any) -> None:
        self.coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
        self._most = _STEPS_IN_FLIGHT_PER_WORKER * strategy.extended._num_workers
        self._pending: collections.deque[Any] = collections.deque()
        self._logs: dict[str, Any] = {}
        with tf.init_scope(), tf.device("/job:ps/task:0/device:CPU:0"):
            self.mutex = tf.raw_ops.MutexV2(shared_name="gangline_metrics")

    def schedule(self, function: Any, argument: Any) -> dict[str, Any]:
        """Return the latest logs. The first step runs alone, so that there are some."""
        self._pending.append(self.coordinator.schedule(function, args=(argument,)))
        if not self._logs or len(self._pending) > self._most:
            self._fetch_oldest()
        return self._logs

    def _fetch_oldest(self) -> None:
        try:
            fetched = self._pending.popleft().fetch()
        except tf.errors.CancelledError:
            self.coordinator.join()  # which raises the error of the step that failed
            raise
        self._logs.update(fetched)

    def finish(self) -> None:
        """Wait for all steps. The logs that `schedule` last returned become those of the last."""
        try:
            self.coordinator.join()
            while self._pending:
                self._fetch_oldest()
        finally:
            self._pending.clear()
            self._logs = {}


_scheduler_of = functools.cache(_Scheduler)


class _RemoteStep:
    """Takes the place of a model's `train_function` or `test_function`."""

    def __init__(self, model: Any, name: str) -> None:
        if model.distribute_strategy.num_replicas_in_sync > 1:
            raise ValueError(
                "under ParameterServerStrategy, Keras 3 can use only one GPU of each worker; ask "
                "for more workers with one GPU each"
            )
        if model.run_eagerly:
            raise ValueError("ParameterServerStrategy runs graphs on its workers; drop run_eagerly")
        self._model = model
        self._name = name
        self._scheduler = _scheduler_of(model.distribute_strategy)
        as_written = tf.autograph.experimental.do_not_convert
        self._on_batch = tf.function(as_written(self._run), reduce_retracing=True)
        self._on_next = tf.function(as_written(lambda batches: self._run(next(batches))))

    def __call__(self, batches: Any) -> dict[str, Any]:
        count = self._model.steps_per_execution
        if isinstance(batches, _WorkersBatches):
            for _ in range(count):
                logs = self._scheduler.schedule(self._on_next, batches.iterators)
            return logs
        for batch in [next(batches), *itertools.islice(batches, count - 1)]:
            logs = self._scheduler.schedule(self._on_batch, rows.as_tensors(batch))
        return logs

    def _run(self, batch: Any) -> dict[str, Any]:
        def on_replica(batch: Any) -> dict[str, Any]:
            with within("step"):
                return dict(getattr(self._model, self._name)(batch) or {})

        creating = dict.fromkeys(("step", "metric"), patching.create_eagerly)
        hooks = [
            hook(Variable, "_initialize_with_initializer", **creating),
            hook(Variable, "assign_add", step=functools.partial(_add_on_server, 1)),
            hook(Variable, "assign_sub", step=functools.partial(_add_on_server, -1)),
            *patching.hook_overrides(keras.metrics.Metric, "update_state", step=self._update),
            *partitions.list_hooks(),
        ]
        as_written = tf.autograph.experimental.do_not_convert(on_replica)
        with patching.all_of(hooks):
            return dict(self._model.distribute_strategy.run(as_written, args=(batch,)))

    def _update(self, original: Method, metric: Any, *args: Any, **kwargs: Any) -> None:
        """A metric reads its variables and then writes them, so the workers take turns at it."""
        graph, mutex = tf.compat.v1.get_default_graph(), self._scheduler.mutex
        given = tf.nest.flatten((args, kwargs), expand_composites=True)
        ready = [one for one in given if tf.is_symbolic_tensor(one) and one.graph is graph]
        with tf.device(mutex.device), tf.control_dependencies(ready):
            lock = tf.raw_ops.MutexLock(mutex=mutex)
        before = len(graph.get_operations())
        with within("metric"), tf.control_dependencies([lock]):
            original(metric, *args, **kwargs)
        updates = [op for op in graph.get_operations()[before:] if op.op_def.is_stateful]
        with tf.device(mutex.device), tf.control_dependencies(updates):
            tf.raw_ops.ConsumeMutexLock(mutex_lock=lock)


def _add_on_server(sign: int, original: Method, variable: Any, value: Any) -> Any:
    """Keras would read, add and write, and so lose what another worker added meanwhile."""
    change = tf.broadcast_to(tf.cast(value, variable.dtype), variable.shape)
    add = variable._value.assign_add if sign > 0 else variable._value.assign_sub
    add(change)
    return variable.value


def _make_function(name: str, original: Method, model: Any, force: bool = False) -> Any:
    if force or getattr(model, f"{name}_function") is None:
        if name == "train":
            patching.build_optimizer(model)
        setattr(model, f"{name}_function", _RemoteStep(model, f"{name}_step"))
    return getattr(model, f"{name}_function")


def _run_one_batch(original: Method, model: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return patching.in_scope(original, model, *args, **kwargs)
    finally:
        _scheduler_of(model.distribute_strategy).finish()


class _WorkersBatches:
    """Stands for the iterators that the workers hold. The coordinator never reads them."""

    def __init__(self, per_worker_dataset: Any) -> None:
        self.iterators = iter(per_worker_dataset)
        self.element_spec = per_worker_dataset.element_spec

    def __iter__(self) -> _WorkersBatches:
        return self

    def __next__(self) -> Any:
        raise TypeError("only the workers can read these batches")


def _dataset_for_workers(strategy: Any, x: Any) -> Any:
    """The data as the workers make it for themselves, if it is given in such a form."""
    coordinator = _scheduler_of(strategy).coordinator
    if isinstance(x, coordinator_values.PerWorkerDatasetFromDatasetFunction):
        return x
    if isinstance(x, input_lib.DistributedDatasetsFromFunction):
        x = x._dataset_fn  # since TensorFlow lets the workers build it only once
    if callable(x):
        return coordinator.create_per_worker_dataset(
            lambda: strategy.distribute_datasets_from_function(x)
        )
    return None


def _can_workers_read(dataset: Any) -> bool:
    """Each would read all of it, which does no harm if it is endless and each has its own order."""
    is_endless = dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    is_shuffled = (0, 0) in pipelines.shuffle_seeds(dataset)
    return bool(is_endless) and is_shuffled and pipelines.is_portable(dataset)


def _start(original: Method, epochs: Any, distribute_strategy: Any = None, **options: Any) -> None:
    if not _is_ours(distribute_strategy):
        original(epochs, distribute_strategy, **options)
        return
    epochs._distribute_strategy = distribute_strategy
    if isinstance(options["x"], input_lib.DistributedDataset):
        options["x"] = options["x"]._original_dataset
    remote = _dataset_for_workers(distribute_strategy, options["x"])
    if remote is not None:
        _check_options_for_workers(options)
        options.update(x=tf.data.Dataset.range(1).repeat(), shuffle=False)
    EpochIterator.__init__(epochs, **options)
    dataset = untuned(epochs.data_adapter.get_tf_dataset())
    if remote is None and _can_workers_read(dataset):
        remote = _scheduler_of(distribute_strategy).coordinator.create_per_worker_dataset(dataset)
    epochs._distributed_dataset = dataset if remote is None else _WorkersBatches(remote)


def _check_options_for_workers(options: dict[str, Any]) -> None:
    if not options.get("steps_per_epoch"):
        raise ValueError(
            "each worker makes this dataset for itself, so it has no one end; have it `.repeat()`, "
            "and pass steps_per_epoch, validation_steps or steps"
        )
    for name in ("y", "sample_weight", "class_weight"):
        if options.get(name) is not None:
            raise ValueError(f"each worker makes this dataset for itself, so put {name} into it")


@contextlib.contextmanager
def _finish_epoch(original: Method, epochs: Any) -> Iterator[None]:
    try:
        with original(epochs):
            yield
    finally:
        _scheduler_of(epochs._distribute_strategy).finish()


def patch() -> None:
    on_models: dict[str, Method] = {
        "compile": patching.in_scope,
        "fit": patching.in_scope,
        "evaluate": patching.in_scope,
        "train_on_batch": _run_one_batch,
        "test_on_batch": _run_one_batch,
        "_maybe_symbolic_build": patching.prepare,
        "make_train_function": functools.partial(_make_function, "train"),
        "make_test_function": functools.partial(_make_function, "test"),
        "export": partitions.export_whole,
        "predict": patching.predict_alone,
        "predict_on_batch": patching.predict_alone,
    }
    for name, ours in on_models.items():
        patching.patch_method(keras.Model, name, ours, lambda m: _is_ours(m.distribute_strategy))
    patching.patch_method(TFEpochIterator, "__init__", _start, lambda _: True)
    patching.patch_method(
        TFEpochIterator,
        "catch_stop_iteration",
        _finish_epoch,
        lambda epochs: _is_ours(epochs._distribute_strategy),
    )
    partitions.patch()
