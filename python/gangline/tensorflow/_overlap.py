"""Sending gradients while the backward pass goes on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from gangline._core import collectives
from gangline._private_api import tensorflow_internals
from gangline.tensorflow import _ops

_LEAST_BUCKET, _LARGEST_BUCKET = 1 << 20, 16 << 20

Submit = Callable[[int, list[Any]], _ops.Waiter]  # takes a bucket's number and its gradients


def buckets(variables: Sequence[Any]) -> list[list[int]]:
    """Group the variables' positions into buckets, in the order in which to submit them.

    The last layers' go first, and cross the network while the backward pass goes on. The first
    layers' gradients come last, with no computation left to overlap, so their bucket is small.
    """
    groups: list[list[int]] = []
    room = 0
    for position, variable in enumerate(variables):
        size = math.prod(variable.shape) * tf.as_dtype(variable.dtype).size
        if size > room or not groups:
            room = min(_LEAST_BUCKET << len(groups), _LARGEST_BUCKET)
            groups.append([])
        groups[-1].append(position)
        room -= size
    return groups[::-1]


def _is_pure_arithmetic(op: Any) -> bool:
    if tensorflow_internals.is_stateful(op):
        return False
    return any(output.dtype.is_floating for output in op.outputs)


def _hold_back(ops: list[Any], submission: Any) -> None:
    """Make these ops run after the submission. Only the first op of each chain gets a control
    dependency, since those keep TensorFlow from fusing ops."""
    held = set()
    for op in ops:
        if any(tensor.op in held for tensor in op.inputs):
            held.add(op)
        elif op.inputs and _is_pure_arithmetic(op):
            tensorflow_internals.run_after(op, submission)
            held.add(op)


def _submit_early(graph: Any, gradients: list[list[Any]], ends: list[int]) -> None:
    """TensorFlow would finish the backward pass before it ran any submission.

    The graph's ops are in the order of their making. Each group's submission lies before its `end`,
    and what was made after the group's last gradient need not precede it.
    """
    ops = graph.get_operations()
    places = {op: place for place, op in enumerate(ops, 1)}
    lasts = [
        max((places.get(one.op, 0) for one in group if one is not None), default=0)
        for group in gradients
    ]
    cuts = list(itertools.accumulate(lasts, max))
    # Stateful ops keep their order, so one that was held back would make a circle.
    is_harmless = ("ReadVariableOp", "GanglineSubmit")
    stateful = filter(tensorflow_internals.is_stateful, ops[cuts[0] :])
    if any(op.type not in is_harmless for op in stateful):
        return
    for cut, next_cut, begin, end in zip(cuts, cuts[1:], ends, ends[1:]):
        submissions = [op for op in ops[begin:end] if op.type == "GanglineSubmit"]
        if submissions:
            _hold_back(ops[cut:next_cut], submissions[-1])


def _submit_in_turn(groups: list[list[Any]], submit: Submit) -> list[_ops.Waiter]:
    """Between hosts, the graph is arranged so that each group is sent as soon as it is ready."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    if graph is None or len(groups) < 2 or "tcp" not in collectives.transport():
        return [submit(number, group) for number, group in enumerate(groups)]
    waiters, ends = [], [len(graph.get_operations())]
    for number, group in enumerate(groups):
        waiters.append(submit(number, group))
        ends.append(len(graph.get_operations()))
    _submit_early(graph, [tf.nest.flatten(group, True) for group in groups], ends)
    return waiters


def reduce_in_buckets(
    gradients: Sequence[Any], variables: Sequence[Any] | None, submit: Submit
) -> list[Any]:
    """Submit the gradients a bucket at a time, and return the results in the gradients' order.

    The buckets are sized by `variables`, since a gradient's own shape may be unknown, or differ
    between the ranks. With None, all gradients go in one bucket.
    """
    positions = [list(range(len(gradients)))] if variables is None else buckets(variables)
    groups = [[gradients[position] for position in bucket] for bucket in positions]
    results: dict[int, Any] = {}
    for bucket, waiter in zip(positions, _submit_in_turn(groups, submit)):
        results.update(zip(bucket, waiter()))
    return [results[position] for position in range(len(gradients))]
