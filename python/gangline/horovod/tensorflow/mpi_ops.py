"""The collectives, eagerly and in graphs. Their gradients are Horovod's: they suit a loss that is
the average of the ranks' losses. The keywords for devices and name scopes change nothing here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gangline._core import constants
from gangline._private_api import tensorflow_internals
from gangline.horovod.common import _ops, functions
from gangline.horovod.common import basics as _basics
from gangline.horovod.common.process_sets import (
    ProcessSet,
    added,
    global_process_set,
    id_of,
    root_within,
)
from gangline.horovod.tensorflow._op_order import perform
from gangline.horovod.tensorflow.compression import Compression

__all__ = [
    "allgather",
    "allreduce",
    "alltoall",
    "broadcast",
    "broadcast_",
    "grouped_allgather",
    "grouped_allreduce",
    "grouped_reducescatter",
    "join",
    "local_rank_op",
    "local_size_op",
    "process_set_included_op",
    "rank_op",
    "reducescatter",
    "size_op",
]

_WORLD = global_process_set
_Step = Callable[[Sequence[Any]], list[Any]]


def _asking(question: Callable[[], int], name: str | None) -> Any:
    """It is asked when the graph runs, since an elastic job's answer changes."""
    if tf.executing_eagerly():
        return tf.constant(question(), tf.int32)
    return tf.reshape(tf.numpy_function(lambda: np.int32(question()), [], tf.int32), [], name)


def size_op(process_set_id: int = 0, name: str | None = None) -> Any:
    return _asking(lambda: len(added[process_set_id].ranks), name)


def process_set_included_op(process_set_id: int = 0, name: str | None = None) -> Any:
    """1 or 0; or -1 before `init`, and -2 for a set that there is not."""

    def ask() -> int:
        if not _basics.is_initialized():
            return -1
        return int(bool(added[process_set_id].included())) if process_set_id in added else -2

    return _asking(ask, name)


def local_size_op(name: str | None = None) -> Any:
    return _asking(_basics.local_size, name)


def rank_op(name: str | None = None) -> Any:
    return _asking(_basics.rank, name)


def local_rank_op(name: str | None = None) -> Any:
    return _asking(_basics.local_rank, name)


def join() -> Any:
    """Wait until all ranks have run out of data, adding zeroes to their all-reduces meanwhile."""
    return _asking(functions.join, None)


def _place_in(process_set: ProcessSet) -> tuple[Any, Any]:
    """Where it is no member, the collective itself says so."""
    number = id_of(process_set)
    return _asking(lambda: process_set.rank() or 0 if process_set.included() else 0, None), size_op(
        number
    )


def _apply(forward: _Step, backward: _Step, values: Sequence[Any]) -> list[Any]:
    tensors = list(map(tf.convert_to_tensor, values))
    if not any(one.dtype.is_floating for one in tensors) or (
        tf.executing_eagerly() and not tensorflow_internals.is_tape_recording()
    ):
        return forward(tensors)

    @tf.custom_gradient
    def collective(*inputs: Any) -> tuple[Any, Any]:
        results = forward(inputs)

        def gradient(*given: Any) -> list[Any]:
            return backward(
                [
                    tf.zeros_like(result)
                    if one is None
                    else tf.cast(tf.convert_to_tensor(one), result.dtype)
                    for one, result in zip(given, results)
                ]
            )

        return results, gradient

    return list(collective(*tensors))


def _scale(tensor: Any, factor: Any) -> Any:
    if isinstance(factor, (int, float)) and factor == 1:
        return tensor
    exact = tf.float32 if tensor.dtype.is_floating and tensor.dtype.size <= 4 else tf.float64
    return tf.cast(
        tf.cast(tensor, exact) * tf.cast(tf.convert_to_tensor(factor, dtype_hint=exact), exact),
        tensor.dtype,
    )


def _reduce_dense(
    tensors: Sequence[Any],
    name: str | None,
    op: int,
    scales: tuple[Any, Any],
    process_set: ProcessSet,
    kind: int = constants.ALLREDUCE,
) -> list[Any]:
    if any(tensor.dtype == tf.bool for tensor in tensors):
        raise TypeError("allreduce cannot take booleans; cast them first")
    reduced = perform(kind, [_scale(one, scales[0]) for one in tensors], name, process_set, op=op)
    for position, total in enumerate(reduced if op == _ops.Average else ()):
        if total.dtype.is_integer:
            reduced[position] = tf.cast(
                tf.truncatediv(
                    tf.cast(total, tf.int64), tf.cast(size_op(id_of(process_set)), tf.int64)
                ),
                total.dtype,
            )
    return [_scale(one, scales[1]) for one in reduced]


def _reduce_sparse(slices: Any, name: str | None, op: int, process_set: ProcessSet) -> Any:
    if op not in (_ops.Sum, _ops.Average):
        raise NotImplementedError(
            "IndexedSlices can only be summed or averaged; pass sparse_as_dense=True"
        )
    values, indices = grouped_allgather(
        [slices.values, slices.indices], name, process_set=process_set
    )
    if op == _ops.Average:
        values /= tf.cast(size_op(id_of(process_set)), values.dtype)
    return tf.IndexedSlices(values, indices, slices.dense_shape)


def reduce_mixed(
    values: Sequence[Any],
    name: str | None,
    op: int,
    compression: Any,
    reduce_dense: _Step,
    process_set: ProcessSet,
) -> list[Any]:
    """A None stays None, and IndexedSlices stay sparse."""
    results: dict[int, Any] = {}
    dense = {}
    for position, value in enumerate(values):
        if isinstance(value, tf.IndexedSlices):
            results[position] = _reduce_sparse(
                value, name and f"{name}/{position}", op, process_set
            )
        elif value is not None:
            dense[position] = compression.compress(tf.convert_to_tensor(value))
    for (position, (_, context)), reduced in zip(
        dense.items(), reduce_dense([sent for sent, _ in dense.values()])
    ):
        results[position] = compression.decompress(reduced, context)
    return [results.get(position) for position in range(len(values))]


def grouped_allreduce(
    tensors: Sequence[Any],
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: int | None = None,
    prescale_factor: Any = 1.0,
    postscale_factor: Any = 1.0,
    process_set: ProcessSet = _WORLD,
    ignore_name_scope: bool = False,
    name: str | None = None,
) -> list[Any]:
    """`allreduce` of several tensors, in one transfer."""
    chosen, scales = _ops.choose(op, average), (prescale_factor, postscale_factor)
    if any(isinstance(one, tf.IndexedSlices) for one in tensors) and scales != (1, 1):
        raise NotImplementedError("IndexedSlices take no prescale_factor or postscale_factor")

    def reduce(values: Sequence[Any], key: str | None = name) -> list[Any]:
        return _apply(
            lambda inputs: _reduce_dense(inputs, key, chosen, scales, process_set),
            lambda gradients: reduce(gradients, key and f"{key}/gradient"),
            values,
        )

    return reduce_mixed(tensors, name, chosen, compression, reduce, process_set)


def allreduce(
    tensor: Any,
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: int | None = None,
    prescale_factor: Any = 1.0,
    postscale_factor: Any = 1.0,
    name: str | None = None,
    process_set: ProcessSet = _WORLD,
    ignore_name_scope: bool = False,
) -> Any:
    """The ranks' average, or with `op=` another reduction, of a tensor or of IndexedSlices."""
    return grouped_allreduce(
        [tensor],
        average,
        "",
        "",
        compression,
        op,
        prescale_factor,
        postscale_factor,
        process_set,
        name=name,
    )[0]


def _gather(tensors: Sequence[Any], name: str | None, process_set: ProcessSet) -> list[Any]:
    return perform(
        constants.ALLGATHER,
        [one[None] if one.shape.rank == 0 else one for one in tensors],
        name,
        process_set,
    )


def grouped_allgather(
    tensors: Sequence[Any],
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = _WORLD,
) -> list[Any]:
    tensors = list(map(tf.convert_to_tensor, tensors))

    def backward(gradients: Sequence[Any]) -> list[Any]:
        rank, _ = _place_in(process_set)
        rows = [1 if one.shape.rank == 0 else tf.shape(one)[0] for one in tensors]
        [counts] = _gather([tf.stack(rows)[None]], None, process_set)
        starts = tf.unstack(tf.reduce_sum(counts[:rank], 0), len(rows))
        means = grouped_allreduce(gradients, process_set=process_set)
        return [
            tf.reshape(mean[start : start + count], tf.shape(one))
            for mean, start, count, one in zip(means, starts, rows, tensors)
        ]

    return _apply(lambda inputs: _gather(inputs, name, process_set), backward, tensors)


def allgather(
    tensor: Any,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = _WORLD,
) -> Any:
    """The ranks' tensors, joined along the first axis, whose lengths may differ."""
    return grouped_allgather([tensor], name, process_set=process_set)[0]


def _spread(
    tensors: Sequence[Any], root_rank: int, name: str | None, process_set: ProcessSet
) -> list[Any]:
    return perform(
        constants.BROADCAST, tensors, name, process_set, root=root_within(process_set, root_rank)
    )


def broadcast(
    tensor: Any,
    root_rank: int,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = _WORLD,
) -> Any:
    """The tensor of `root_rank`, which counts in the whole job also for a process set."""

    def backward(gradients: Sequence[Any]) -> list[Any]:
        mean = allreduce(gradients[0], process_set=process_set)
        return [tf.where(tf.equal(rank_op(), root_rank), mean, tf.zeros_like(mean))]

    return _apply(lambda inputs: _spread(inputs, root_rank, name, process_set), backward, [tensor])[
        0
    ]


def broadcast_(
    variables: Sequence[Any],
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = _WORLD,
) -> list[Any]:
    """Assign each variable the value that it has on `root_rank`."""
    values = _spread(list(map(tf.convert_to_tensor, variables)), root_rank, name, process_set)
    return [variable.assign(value) for variable, value in zip(variables, values)]


def alltoall(
    tensor: Any,
    splits: Any = None,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = _WORLD,
) -> Any:
    """Send `splits[i]` rows to each rank i, or as many to each. Return the rows that came, and with
    `splits` how many from each."""
    tensor = tf.convert_to_tensor(tensor)
    if tensor.shape.rank == 0:
        raise ValueError("alltoall needs a tensor with a first axis")
    (rank, size), count = _place_in(process_set), tf.shape(tensor)[0]
    sent = (
        tf.fill([size], count // size)
        if splits is None
        else tf.cast(tf.convert_to_tensor(splits, dtype_hint=tf.int32), tf.int32)
    )
    total = tf.reduce_sum(sent)
    is_sound = (
        tf.equal(total, count)
        if splits is None
        else tf.equal(tf.size(sent), size) & (total <= count) & tf.reduce_all(sent >= 0)
    )
    with tf.control_dependencies(
        [
            tf.Assert(
                is_sound, ["alltoall cannot share out", count, "rows among", size, "ranks as", sent]
            )
        ]
    ):
        [table] = _gather([tf.identity(sent)], name and f"{name}/splits", process_set)
    received = table[rank::size]

    def forward(inputs: Sequence[Any]) -> list[Any]:
        with tf.control_dependencies([table]):
            rows = tf.identity(inputs[0][:total])
        return perform(constants.ALLTOALL, [rows], name, process_set, splits=sent)

    def backward(gradients: Sequence[Any]) -> list[Any]:
        rows, _ = alltoall(gradients[0], received, process_set=process_set)
        return [tf.concat([rows, tf.zeros_like(tensor[total:])], 0)]

    [rows] = _apply(forward, backward, [tensor])
    return rows if splits is None else (rows, received)


def grouped_reducescatter(
    tensors: Sequence[Any],
    device_dense: str = "",
    compression: Any = Compression.none,
    op: int = _ops.Average,
    process_set: ProcessSet = _WORLD,
    prescale_factor: Any = 1.0,
    postscale_factor: Any = 1.0,
    name: str | None = None,
) -> list[Any]:
    tensors, op = list(map(tf.convert_to_tensor, tensors)), _ops.choose(op)
    if any(tensor.shape.rank == 0 for tensor in tensors):
        raise ValueError("reducescatter needs a tensor with a first axis")

    def forward(inputs: Sequence[Any]) -> list[Any]:
        scales = prescale_factor, postscale_factor
        return _reduce_dense(inputs, name, op, scales, process_set, constants.REDUCESCATTER)

    def backward(gradients: Sequence[Any]) -> list[Any]:
        factor = (
            prescale_factor * postscale_factor * (len(process_set.ranks) if op == _ops.Sum else 1)
        )
        return [
            _scale(whole, factor) for whole in grouped_allgather(gradients, process_set=process_set)
        ]

    return reduce_mixed(
        tensors, name, op, compression, lambda sent: _apply(forward, backward, sent), process_set
    )


def reducescatter(
    tensor: Any,
    device_dense: str = "",
    compression: Any = Compression.none,
    op: int = _ops.Average,
    name: str | None = None,
    process_set: ProcessSet = _WORLD,
    ignore_name_scope: bool = False,
    prescale_factor: Any = 1.0,
    postscale_factor: Any = 1.0,
) -> Any:
    """This rank's share of the rows of a reduction. The first ranks get any extra."""
    return grouped_reducescatter(
        [tensor], "", compression, op, process_set, prescale_factor, postscale_factor, name
    )[0]
