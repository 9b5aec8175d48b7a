"""Batch normalization over the batches of all ranks."""

from __future__ import annotations

from typing import Any

import torch

from gangline._private_api import torch_internals
from gangline.horovod.common import _ops, basics
from gangline.horovod.torch.mpi_ops import allreduce


class SyncBatchNorm(torch_internals.BatchNormOfAnyRank):
    def _track(self, mean: Any, variance: Any) -> None:
        self.num_batches_tracked.add_(1)
        rate = 1 / float(self.num_batches_tracked) if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean.detach().to(self.running_mean.dtype), rate)
        self.running_var.lerp_(variance.detach().to(self.running_var.dtype), rate)

    def forward(self, input: Any) -> Any:
        if not self.training or basics.size() == 1:
            return super().forward(input)
        torch_internals.check_batch_norm_input(input)
        values = input.transpose(0, 1).flatten(1).float()
        own = [values.sum(1, dtype=torch.float64), (values * values).sum(1, dtype=torch.float64)]
        total, squares, count = allreduce(
            torch.stack([*own, torch.full_like(own[0], values.shape[1])]), op=_ops.Sum
        )
        mean = total / count
        variance = (squares / count - mean * mean).clamp(min=0)
        if self.track_running_stats:
            self._track(mean, variance * count / (count - 1).clamp(min=1))
        scale = torch.rsqrt(variance + self.eps) * (self.weight if self.affine else 1)
        shift = (self.bias if self.affine else 0) - mean * scale
        shape = (-1, *[1] * (input.dim() - 2))
        return input * scale.to(input.dtype).view(shape) + shift.to(input.dtype).view(shape)
