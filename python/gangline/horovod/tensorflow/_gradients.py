"""Reducing a step's gradients, for the tape and for every kind of optimizer."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from gangline._core import task
from gangline._private_api import keras_internals, tensorflow_internals
from gangline.horovod.common import _ops, _weight_drift, _world
from gangline.horovod.common.process_sets import ProcessSet, global_process_set, id_of
from gangline.horovod.tensorflow import mpi_ops
from gangline.horovod.tensorflow.compression import Compression
from gangline.tensorflow import _overlap

_FIX = "hvd.callbacks.BroadcastGlobalVariablesCallback(0) or hvd.broadcast_variables"
_counters: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _realign() -> None:
    with tf.init_scope():
        for counter in _counters.values():
            counter.assign(0)


_world.on_realignment.append(_realign)


def backing(variable: Any) -> Any:
    """The `tf.Variable` of one of Keras 3's."""
    inner = keras_internals.backing_value(variable)
    return inner if isinstance(inner, tf.Variable) else variable


def _make_variable(shape: Any, dtype: Any) -> Any:
    """A variable of zeroes, which may be made in any trace of a `tf.function`."""
    with tf.init_scope():
        if tf.executing_eagerly():
            return tensorflow_internals.make_plain_variable(tf.zeros(shape, dtype))
        local = [tf.compat.v1.GraphKeys.LOCAL_VARIABLES]
        return tf.compat.v1.Variable(tf.zeros(shape, dtype), False, local, use_resource=True)


def _checksum(variable: Any) -> Any:
    bits = tf.bitcast(
        variable.read_value(), {2: tf.int16, 4: tf.int32}.get(variable.dtype.size, tf.int64)
    )
    return tf.cast(tf.reduce_sum(bits), tf.int64) % _weight_drift.MODULUS


def _check_drift(variables: list[Any], process_set: ProcessSet) -> None:
    """The steps are counted beside the first variable, since a tape lasts for only one. Each
    process set has its own count, which only its members can keep alike."""
    counters, ranks = (
        vars(variables[0]).setdefault("_gangline_step_counter", {}),
        id_of(process_set),
    )
    if ranks not in counters:
        with tf.init_scope(), tf.device("/CPU:0"):
            counters[ranks] = _make_variable([], tf.int64)
    counter = _counters[id(counters[ranks])] = counters[ranks]

    def tell() -> None:
        counter.assign(_weight_drift.TOLD)
        tf.print(_weight_drift.WARNING.format(_FIX), output_stream=sys.stderr)

    def check() -> None:
        moments = tf.stack(_weight_drift.moments(tf.add_n(list(map(_checksum, variables)))))
        tf.cond(
            _weight_drift.differ(mpi_ops.allreduce(moments, op=_ops.Sum, process_set=process_set)),
            tell,
            lambda: None,
        )

    tf.cond(_weight_drift.is_due(tf.maximum(counter.assign_add(1), 1)), check, lambda: None)


def _divide(gradient: Any, divisor: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(
            _divide(gradient.values, divisor), gradient.indices, gradient.dense_shape
        )
    return gradient / tf.cast(divisor, gradient.dtype)


def _variables_for_buckets(sources: list[Any]) -> list[Any] | None:
    """The variables by which to size the buckets, or None if all gradients must go in one."""
    if not tf.compat.v1.executing_eagerly_outside_functions():
        return None  # in a `Session`, each bucket's wait would take a thread
    variables = list(map(backing, sources))
    # The shape of a mere tensor may differ between the ranks.
    if all(isinstance(one, tf.Variable) and one.shape.is_fully_defined() for one in variables):
        return variables
    return None


class Reducer:
    def __init__(
        self,
        compression: Any = Compression.none,
        sparse_as_dense: bool = False,
        op: int = _ops.Average,
        predivide: float = 1.0,
        process_set: ProcessSet = global_process_set,
        scale_local_gradients: bool = True,
    ) -> None:
        _ops.check_predivide(op, predivide)
        self._op, self._scales = _ops.choose(op), (1 / predivide, predivide)
        self._compression, self.sparse_as_dense, self._set = (
            compression,
            sparse_as_dense,
            process_set,
        )
        self._scale_local = scale_local_gradients
        self._local: dict[int, Any] = {}

    def keep_local(self, source: Any) -> None:
        """Its gradient is this rank's own, as for a model that is split among the ranks."""
        self._local[id(backing(source))] = source

    def keep_layers_local(self, layers: Any) -> None:
        for layer in tf.nest.flatten(layers or []):
            if not hasattr(layer, "trainable_weights"):
                raise ValueError(f"local_layers takes Keras layers, not {type(layer).__name__}")
            for weight in layer.trainable_weights:
                self.keep_local(weight)

    def is_local(self, source: Any) -> bool:
        return id(backing(source)) in self._local

    def is_idempotent(self) -> bool:
        """Whether gradients stay the same if they are reduced a second time."""
        return self._op == _ops.Average and not (self._local and self._scale_local)

    def _reduce(self, gradients: list[Any]) -> list[Any]:
        if self.sparse_as_dense:
            gradients = list(map(tf.convert_to_tensor, gradients))
        return mpi_ops.reduce_mixed(
            gradients, None, self._op, self._compression, self._reduce_dense, self._set
        )

    def _reduce_dense(self, sent: Sequence[Any]) -> list[Any]:
        """A gradient of its own would hold each tensor, which could not be reduced in place."""
        if tensorflow_internals.is_tape_recording():
            return mpi_ops.grouped_allreduce(
                sent, None, "", "", Compression.none, self._op, *self._scales, self._set
            )
        return mpi_ops._reduce_dense(sent, None, self._op, self._scales, self._set)

    def _submit(self, number: int, bucket: list[Any]) -> Callable[[], list[Any]]:
        totals = self._reduce(bucket)  # _op_order puts off the wait that is in this
        return lambda: totals

    def __call__(self, gradients: Iterable[Any], sources: Iterable[Any]) -> list[Any]:
        """Those that are reduced already, as by a tape before an optimizer, stay as they are."""
        results, sources = list(gradients), list(sources)
        ranks = id_of(self._set)
        task.warn_if_alone()
        if not self._set.included():
            return results
        fresh = [
            at
            for at, one in enumerate(results)
            if one is not None and getattr(one, "_gangline_reduced_over", None) != ranks
        ]
        shared = [at for at in fresh if not self.is_local(sources[at])]
        totals = _overlap.submit_in_buckets(
            [results[at] for at in shared],
            _variables_for_buckets([sources[at] for at in shared]),
            self._submit,
        )()
        reduced = dict(zip(shared, totals))
        for at in fresh:
            if at in reduced:
                results[at] = reduced[at]
            elif self._scale_local:
                results[at] = _divide(results[at], mpi_ops.size_op(ranks))
            results[at]._gangline_reduced_over = ranks
        variables = [
            one for one in (backing(sources[at]) for at in shared) if isinstance(one, tf.Variable)
        ]
        if variables and tf.compat.v1.executing_eagerly_outside_functions():
            _check_drift(variables, self._set)
        return results


class Accumulator:
    """Adds up the gradients of several passes, so that only their total is reduced and applied."""

    def __init__(self, passes: int, averages: bool) -> None:
        if passes < 1:
            raise ValueError(f"backward_passes_per_step is {passes}, and must be at least 1")
        self.passes, self._averages = passes, averages
        self.counter: Any = None
        self.totals: dict[int, Any] = {}

    def step(
        self,
        gradients: Sequence[Any],
        variables: Sequence[Any],
        apply: Callable[[list[Any]], object],
        skip: Callable[[], object],
    ) -> Any:
        if self.counter is None:
            self.counter = _make_variable([], tf.int32)
        used = {
            at: id(backing(one)) for at, one in enumerate(variables) if gradients[at] is not None
        }
        for at, key in used.items():
            if key not in self.totals:
                self.totals[key] = _make_variable(variables[at].shape, gradients[at].dtype)

        def after(*ops: Any) -> Any:
            return tf.control_dependencies(
                [
                    op
                    for op in tf.nest.flatten(ops)
                    if tf.is_tensor(op) or isinstance(op, tf.Operation)
                ]
            )

        def flush() -> Any:
            totals = {
                at: self.totals[key].read_value() / (self.passes if self._averages else 1)
                for at, key in used.items()
            }
            with after(apply([totals.get(at) for at in range(len(variables))]), totals):
                return tf.group(
                    [
                        self.totals[key].assign(tf.zeros_like(totals[at]))
                        for at, key in used.items()
                    ],
                    self.counter.assign(0),
                )

        with after(
            [
                self.totals[key].assign_add(tf.convert_to_tensor(gradients[at]))
                for at, key in used.items()
            ]
        ):
            is_last = self.counter.assign_add(1) >= self.passes
        return tf.cond(is_last, flush, lambda: tf.group([op for op in [skip()] if op is not None]))
