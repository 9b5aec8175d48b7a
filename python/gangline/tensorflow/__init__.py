"""The collectives as TensorFlow ops, for custom training loops.

They work eagerly and in `tf.function`, but not under XLA, and they have no gradients. They raise
`tf.errors.FailedPreconditionError` when the ranks disagree, `UnavailableError` when one has gone,
and `DeadlineExceededError` on a stall.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gangline._core import constants, native, task
from gangline.tensorflow import _ops

__all__ = [
    "Pending",
    "allgather",
    "allgather_async",
    "allreduce",
    "allreduce_async",
    "broadcast",
    "broadcast_async",
]


class Pending:
    """An operation that has been submitted. In a graph, wait for it in the same `tf.function`."""

    def __init__(self, waiter: _ops.Waiter) -> None:
        self._waiter: _ops.Waiter | None = waiter
        self._result: Any = None

    def wait(self) -> Any:
        """Return the result. Meanwhile it carries out every operation that is pending."""
        if self._waiter is not None:
            self._result, self._waiter = self._waiter(), None
        return self._result


def _submit(kind: int, structure: Any, name: str, share: float | None, **options: int) -> Pending:
    waiter = _ops.submit_mixed(kind, tf.nest.flatten(structure), name, share, **options)
    return Pending(lambda: tf.nest.pack_sequence_as(structure, waiter()))


def allreduce_async(tensors: Any, op: str = "sum", *, name: str | None = None) -> Pending:
    """Submit an `allreduce`. Operations that have names may be submitted in any order."""
    number = native.op_number(op)
    share = {"sum": 1.0, "mean": 1 / task.size()}.get(op.lower())
    return _submit(constants.ALLREDUCE, tensors, name or "", share, op=number)


def broadcast_async(tensors: Any, root: int = 0, *, name: str | None = None) -> Pending:
    """Submit a `broadcast`."""
    return _submit(constants.BROADCAST, tensors, name or "", None, root=root)


def allgather_async(tensor: Any, *, name: str | None = None) -> Pending:
    """Submit an `allgather`."""
    tensor = tf.convert_to_tensor(tensor)
    return Pending(
        _ops.submit_gather(tensor[None] if tensor.shape.rank == 0 else tensor, name or "")
    )


def allreduce(tensors: Any, op: str = "sum", *, name: str | None = None) -> Any:
    """Combine a tensor across the ranks; or a list or dict of them, fused into one transfer.

    `op` is "sum", "mean", "min", "max" or "product". A None stays None, and a sum or mean of
    `tf.IndexedSlices` stays sparse, so a list of gradients can be passed as it is.
    """
    return allreduce_async(tensors, op, name=name).wait()


def broadcast(tensors: Any, root: int = 0, *, name: str | None = None) -> Any:
    """Return the tensor, or the list or dict of them, of rank `root`."""
    return broadcast_async(tensors, root, name=name).wait()


def allgather(tensor: Any, *, name: str | None = None) -> Any:
    """Join every rank's tensor along the first axis, whose length may differ between them."""
    return allgather_async(tensor, name=name).wait()
