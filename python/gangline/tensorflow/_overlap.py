"""Sending gradients while the backward pass goes on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from gangline._core import buckets, collectives
from gangline._private_api import tensorflow_internals
from gangline.tensorflow import _ops

Submit = Callable[[int, list[Any]], _ops.Waiter]  # takes a bucket's number and its gradients


def _fill_buckets(variables: Sequence[Any]) -> list[list[int]]:
    return buckets.fill(math.prod(one.shape) * tf.as_dtype(one.dtype).size for one in variables)


def can_overlap(variables: Sequence[Any]) -> bool:
    return "tcp" in collectives.transport() and len(_fill_buckets(variables)) > 1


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


def submit_in_buckets(
    gradients: Sequence[Any], variables: Sequence[Any] | None, submit: Submit
) -> _ops.Waiter:
    """Submit the gradients a bucket at a time. The waiter gives the results in the same order.

    The buckets are sized by `variables`, since a gradient's own shape may be unknown, or differ
    between the ranks. With None, all gradients go in one bucket.
    """
    positions = [list(range(len(gradients)))] if variables is None else _fill_buckets(variables)
    groups = [[gradients[position] for position in bucket] for bucket in positions]
    waiters = _submit_in_turn(groups, submit)

    def wait() -> list[Any]:
        results: dict[int, Any] = {}
        for bucket, waiter in zip(positions, waiters):
            results.update(zip(bucket, waiter()))
        return [results[position] for position in range(len(gradients))]

    return wait
