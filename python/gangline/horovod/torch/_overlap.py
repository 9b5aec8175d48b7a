"""Sending gradients between hosts while the backward pass goes on.

A script may still change a gradient before its `step`: it clips, unscales, or runs another pass. So
what is sent early is a copy, and its result counts only if the gradient is still equal to that copy
on every rank. A bucket for which it is not is reduced again, and is no longer sent early.

Each bucket is submitted exactly once for each step, under its name, early or not. So the ranks need
not agree on when.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from gangline._core import buckets
from gangline.horovod.common import _ops
from gangline.horovod.common.process_sets import ProcessSet
from gangline.horovod.torch import _async, _transfer, mpi_ops

Submit = Callable[[list[Any], str], int]  # takes tensors and a name, and gives a handle

_STEPS_TO_RETRY = 1000  # after which a bucket that was found changed is sent early again


class _Bucket:
    def __init__(self, name: str, parameters: list[Any]) -> None:
        self.name, self.parameters = name, parameters
        self.arrivals = 0  # of its gradients, since the last step
        self.usual_arrivals = 0  # before that step; it is sent when there are as many again
        self.steps_to_wait = 0
        self.handle: int | None = None
        self.sent: list[Any] = []


def _note_arrival(owner: weakref.ref[Overlap], number: int, _: Any) -> None:
    if overlap := owner():
        overlap.note_arrival(number)


class Overlap:
    """For parameters whose gradients are dense. All ranks make it at the same step."""

    def __init__(
        self, name: str, parameters: list[Any], compression: Any, submit: Submit, ranks: ProcessSet
    ) -> None:
        self.parameters = parameters
        self._compression, self._submit, self._ranks = compression, submit, ranks
        self._buckets = [
            _Bucket(f"{name}.{number}", [parameters[at] for at in positions])
            for number, positions in enumerate(buckets.fill(one.nbytes for one in parameters))
        ]
        hooks = [
            parameter.register_post_accumulate_grad_hook(
                functools.partial(_note_arrival, weakref.ref(self), number)
            )
            for number, bucket in enumerate(self._buckets)
            for parameter in bucket.parameters
        ]
        self.close = weakref.finalize(self, lambda: [hook.remove() for hook in hooks])

    def _compressed(self, bucket: _Bucket) -> list[tuple[Any, Any]]:
        """One that was frozen after this was made may have no gradient."""
        return [
            self._compression.compress(
                torch.zeros_like(one) if one.grad is None else one.grad.detach().to_dense()
            )
            for one in bucket.parameters
        ]

    @torch.no_grad()
    def note_arrival(self, number: int) -> None:
        bucket = self._buckets[number]
        bucket.arrivals += 1
        if bucket.arrivals == bucket.usual_arrivals and not bucket.steps_to_wait:
            bucket.sent = [tensor.clone() for tensor, _ in self._compressed(bucket)]
            bucket.handle = self._submit(bucket.sent, bucket.name)
            _transfer.hasten(bucket.handle)

    def _send_or_compare(self, bucket: _Bucket, gradients: list[Any]) -> bool:
        """Returns whether what was sent is out of date."""
        if bucket.handle is None:
            bucket.handle = self._submit(gradients, bucket.name)
            _transfer.hasten(bucket.handle)
            return False
        return not all(map(torch.equal, gradients, bucket.sent))

    def finish(self) -> set[Any]:
        """Give the parameters their reduced gradients, and return those that have got them."""
        present = [self._compressed(bucket) for bucket in self._buckets]
        own = [
            self._send_or_compare(bucket, [tensor for tensor, _ in pairs])
            for bucket, pairs in zip(self._buckets, present)
        ]
        counts = torch.tensor(own, dtype=torch.int32)
        asked = _async.reduce([counts], None, _ops.Sum, (1, 1), self._ranks, in_place=True)
        handles = [bucket.handle or 0 for bucket in self._buckets]
        for bucket in self._buckets:
            bucket.handle, bucket.sent = None, []
            bucket.usual_arrivals, bucket.arrivals = bucket.arrivals, 0
        results = list(map(mpi_ops.synchronize, handles))
        mpi_ops.synchronize(asked)

        done = set()
        for bucket, pairs, reduced, has_changed in zip(self._buckets, present, results, counts):
            bucket.steps_to_wait = (
                _STEPS_TO_RETRY if has_changed else max(bucket.steps_to_wait - 1, 0)
            )
            for parameter, (_, context), tensor in zip(bucket.parameters, pairs, reduced):
                is_dense = parameter.grad is not None and not parameter.grad.is_sparse
                if is_dense and parameter.requires_grad and not has_changed:
                    parameter.grad.copy_(self._compression.decompress(tensor, context))
                    done.add(parameter)
        return done
