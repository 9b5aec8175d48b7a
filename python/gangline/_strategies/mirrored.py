"""Keras 3's `fit` and `evaluate` under MultiWorkerMirroredStrategy.

The patches are on Keras's classes, so that they reach a strategy that a script makes for itself.
Each passes straight to Keras for a model under any other strategy.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend import Variable
from keras.src.backend.tensorflow.trainer import TFEpochIterator
from keras.src.saving import saving_lib
from keras.src.trainers.epoch_iterator import EpochIterator
from tensorflow.python.distribute import input_lib

from .._atomic_save import atomically
from . import division, feed, patching, state
from .channel import channel_of
from .patching import Method
from .replicas import ReplicatedStep

# Several workers would write these into one file, or report each number several times.
_REPORTERS = (keras.callbacks.CSVLogger, keras.callbacks.RemoteMonitor, keras.callbacks.TensorBoard)


def _is_ours(strategy: Any) -> bool:
    return isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)


def _has_our_model(holder: Any) -> bool:
    return _is_ours(getattr(holder.model, "distribute_strategy", None))


def _run_loop(original: Method, model: Any, *args: Any, **kwargs: Any) -> Any:
    """`fit` or `evaluate`."""
    call = inspect.signature(original).bind(model, *args, **kwargs)
    given = call.arguments.get("callbacks")
    is_first = channel_of(model.distribute_strategy).index == 0
    if given and not is_first and not isinstance(given, keras.callbacks.CallbackList):
        listed = keras.tree.flatten(given)
        call.arguments["callbacks"] = [one for one in listed if not isinstance(one, _REPORTERS)]
    with model.distribute_strategy.scope(), division.for_model(model):
        state.share(model)
        return original(*call.args, **call.kwargs)


class _Function:
    """Takes the place of a model's `train_function` or `test_function`."""

    def __init__(self, model: Any, name: str) -> None:
        self._model = model
        self.step = ReplicatedStep(model, name)

    def __call__(self, batches: Iterator[Any]) -> Any:
        model = self._model
        for batch in [next(batches), *itertools.islice(batches, model.steps_per_execution - 1)]:
            if not isinstance(batch, feed.Batch):  # it is from `train_on_batch` or its like
                batch = next(feed.deal_whole(model.distribute_strategy, iter([batch])))
            logs = self.step(batch)
        return logs


def _begin_epoch(name: str, original: Method, callbacks: Any, *args: Any, **kwargs: Any) -> None:
    function = getattr(callbacks.model, f"{name}_function")
    if isinstance(function, _Function):
        function.step.taken = 0
    original(callbacks, *args, **kwargs)


def _make_function(name: str, original: Method, model: Any, force: bool = False) -> Any:
    if force or getattr(model, f"{name}_function") is None:
        if name == "train":
            patching.build_optimizer(model)
        setattr(model, f"{name}_function", _Function(model, f"{name}_step"))
    return getattr(model, f"{name}_function")


def _is_summed(variable: Any) -> bool:
    """Whether it is a metric's, which TensorFlow reads as the sum of the replicas' copies."""
    is_summed = (variable.synchronization, variable.aggregation) == ("on_read", "sum")
    return is_summed and _is_ours(getattr(variable._value, "distribute_strategy", None))


def _set_sum(variable: Any, value: Any) -> None:
    """The first replica holds the value, and the others zeros, which is exact for any type."""
    strategy = variable._value.distribute_strategy
    for at, copy in enumerate(strategy.experimental_local_results(variable._value)):
        is_first = at == 0 and channel_of(strategy).index == 0
        copy.assign(tf.cast(value, copy.dtype) if is_first else tf.zeros_like(copy))


def _assign_summed(original: Method, variable: Any, value: Any) -> None:
    is_in_replica = tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context()
    if is_in_replica:
        original(variable, value)
    else:
        _set_sum(variable, value)


def _add_metric_variable(original: Method, metric: Any, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(original).bind(metric, *args, **kwargs)
    if call.arguments.get("aggregation", "sum") in (None, "none"):  # which TensorFlow cannot read
        call.arguments["aggregation"] = "only_first_replica"
    variable = original(*call.args, **call.kwargs)
    if _is_summed(variable):  # each copy has the initial value, so their sum is N times that
        with tf.init_scope():
            _set_sum(variable, variable._value.values[0].read_value())
    return variable


def _save_whole(original: Method, model: Any, *args: Any, **kwargs: Any) -> Any:
    return atomically(functools.partial(original, model))(*args, **kwargs)


def _outside_scope(function: Method) -> Method:
    """Keras saves with the help of a throwaway optimizer. Made in the scope, its variables would
    wait for workers that are not saving. A new thread is in no scope."""

    @functools.cache
    def on_a_thread(*args: Any) -> Any:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function, *args).result()

    def call(*args: Any) -> Any:
        if _is_ours(tf.distribute.get_strategy()):
            return on_a_thread(*args)
        return function(*args)

    return call


def _on_first_worker(original: Method, callback: Any, *args: Any, **kwargs: Any) -> None:
    if channel_of(callback.model.distribute_strategy).index == 0:
        original(callback, *args, **kwargs)


def _restore(original: Method, backup: Any, *args: Any, **kwargs: Any) -> None:
    """The first worker reads the backup, so its folder need not be shared."""
    model = backup.model
    channel = channel_of(model.distribute_strategy)
    has_backup = channel.gather(tf.io.gfile.exists(backup._weights_path))[0]
    if has_backup and model.built and model.optimizer is not None and not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)  # which no worker can do alone
    _on_first_worker(original, backup, *args, **kwargs)
    model._initial_epoch = channel.gather(model._initial_epoch)[0]
    state.share(model)


def _agree_to_stop(original: Method, callbacks: Any, *args: Any, **kwargs: Any) -> None:
    """A callback may be on one worker only, or go by its own clock."""
    original(callbacks, *args, **kwargs)
    model = callbacks.model
    if any(channel_of(model.distribute_strategy).gather(bool(model.stop_training))):
        model.stop_training = True


def _start(original: Method, epochs: Any, distribute_strategy: Any = None, **options: Any) -> None:
    strategy, x = distribute_strategy, options["x"]
    if not _is_ours(strategy):
        original(epochs, strategy, **options)
        return
    is_from_function = isinstance(x, input_lib.DistributedDatasetsFromFunction)
    if is_from_function:
        options.update(x=x._datasets[0], shuffle=False)
    elif isinstance(x, input_lib.DistributedDataset):
        options.update(x=x._original_dataset, shuffle=False)
    EpochIterator.__init__(epochs, **options)
    dataset = epochs.data_adapter.get_tf_dataset()
    if is_from_function:
        unsharded = division.undo_unsafe_shards(strategy, dataset)[1]
        is_own, dataset = unsharded is dataset, unsharded
    else:
        is_own, dataset = division.divide(strategy, dataset, options, epochs.data_adapter)
    epochs._distribute_strategy = strategy
    epochs._distributed_dataset = feed.Feed(strategy, dataset, is_own, is_from_function)


def _count_steps(original: Method, epochs: Any) -> None:
    original(epochs)
    epochs._num_batches = epochs._distributed_dataset.count_steps(epochs.data_adapter)


def patch() -> None:
    on_models: dict[str, Method] = {
        "compile": patching.in_scope,
        "fit": _run_loop,
        "evaluate": _run_loop,
        "_maybe_symbolic_build": patching.prepare,
        "make_train_function": functools.partial(_make_function, "train"),
        "make_test_function": functools.partial(_make_function, "test"),
        "predict": patching.predict_alone,
        "predict_on_batch": patching.predict_alone,
        "save": _save_whole,
        "save_weights": _save_whole,
    }
    for name, ours in on_models.items():
        patching.patch_method(keras.Model, name, ours, lambda m: _is_ours(m.distribute_strategy))
    patching.patch_method(TFEpochIterator, "__init__", _start, lambda _: True)
    patching.patch_method(
        TFEpochIterator, "reset", _count_steps, lambda e: _is_ours(e._distribute_strategy)
    )
    patching.patch_method(Variable, "_direct_assign", _assign_summed, _is_summed)
    patching.patch_method(
        keras.Metric,
        "add_variable",
        _add_metric_variable,
        lambda _: _is_ours(tf.distribute.get_strategy()),
    )
    saving_lib.get_attr_skipset = _outside_scope(saving_lib.get_attr_skipset)
    backup, callbacks = keras.callbacks.BackupAndRestore, keras.callbacks.CallbackList
    patching.patch_method(backup, "on_train_begin", _restore, _has_our_model)
    for name in ("_save_model", "on_train_end"):
        patching.patch_method(backup, name, _on_first_worker, _has_our_model)
    for name in ("on_train_batch_end", "on_epoch_end"):
        patching.patch_method(callbacks, name, _agree_to_stop, _has_our_model)
    for name, kind in (("on_epoch_begin", "train"), ("on_test_begin", "test")):
        patching.patch_method(
            callbacks, name, functools.partial(_begin_epoch, kind), _has_our_model
        )
