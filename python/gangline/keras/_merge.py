"""Merging, between the ranks, what a step has changed beside the weights."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gangline._core import constants, native
from gangline.tensorflow import _ops

_SUM, _MEAN = native.op_number("sum"), native.op_number("mean")


def read(variable: Any) -> Any:
    return variable.value.read_value()


def flatten_logs(logs: Any) -> dict[str, Any]:
    """Lift nested entries, such as those of the compiled metrics, as Keras does for callbacks."""
    flat: dict[str, Any] = {}
    for key, value in (logs or {}).items():
        flat.update(flatten_logs(value) if isinstance(value, dict) else {key: value})
    return flat


def _submit_mean(tensors: list[Any], share: Any, name: str) -> _ops.Waiter:
    return _ops.submit_fused(constants.ALLREDUCE, tensors, name, op=_MEAN, weight=share)


def merge_state(
    totals: list[Any], before: dict[int, Any], shared: set[int], statistics: list[Any], share: Any
) -> list[Any]:
    """Add up the changes to the `totals`, and average the `statistics`. Each rank has changed those
    whose ids are `shared` by the whole batch's amount. Returns the results of its exchanges."""
    starts = [before[id(v)] if id(v) in before else tf.zeros(v.shape, v.dtype) for v in totals]
    changes = [
        tf.where((share > 0) & tf.not_equal(now, start), now - start, tf.zeros_like(now))
        for now, start in zip(map(read, totals), starts)
    ]
    for at, variable in enumerate(totals):
        if id(variable) in shared:
            changes[at] *= tf.cast(share, variable.dtype)
    summed = _ops.submit_fused(constants.ALLREDUCE, changes, "metrics", op=_SUM)
    averaged = _submit_mean(list(map(read, statistics)), share, "statistics")
    sums, means = summed(), averaged()
    for variable, start, change in zip(totals, starts, sums):
        variable.value.assign(start + change)
    for variable, value in zip(statistics, means):
        variable.value.assign(value)
    return [*sums, *means]


def merge_logs(logs: Any, own_results: Any, results: Any, share: Any) -> Any:
    """Average a custom step's logs. One that is a metric's result becomes the merged result."""
    merged = flatten_logs(logs)
    numbers = {}
    for key, value in merged.items():
        tensor = tf.convert_to_tensor(value)
        if not (tensor.dtype.is_floating or tensor.dtype.is_integer):
            continue
        numbers[key] = tensor if tensor.dtype.is_floating else tf.cast(tensor, tf.float64)
        if key in results and tensor.shape == tf.convert_to_tensor(results[key]).shape:
            own, joint = (tf.cast(r[key], numbers[key].dtype) for r in (own_results, results))
            numbers[key] = tf.where(tf.equal(numbers[key], own), joint, numbers[key])
    merged.update(zip(numbers, _submit_mean(list(numbers.values()), share, "logs")()))
    return merged
