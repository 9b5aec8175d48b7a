"""PyTorch's private names."""

from __future__ import annotations

from typing import Any

import torch


def check_batch_norm_input(input: Any) -> None:
    if input.dim() < 2:
        raise ValueError(f"expected at least 2D input (got {input.dim()}D input)")


class BatchNormOfAnyRank(torch.nn.modules.batchnorm._BatchNorm):
    """The base of `BatchNorm1d` and the rest, taking any input that has rows and channels."""

    def _check_input_dim(self, input: Any) -> None:
        check_batch_norm_input(input)


class StepsDespiteOverflow:
    """A base for an optimizer whose `step` a `GradScaler` must always call. The scaler then leaves
    the unscaling to `step`, and sets the attributes `grad_scale` and `found_inf` for it."""

    _step_supports_amp_scaling = True


def note_step(optimizer: Any) -> None:
    """Tell a learning rate scheduler that this optimizer has stepped, or it would warn."""
    optimizer._opt_called = True


def skip_step_hooks(step: Any) -> None:
    """Keep PyTorch from wrapping this `step` method in the code that runs an optimizer's hooks."""
    step.hooked = True


def sparse_parts(tensor: Any) -> tuple[Any, Any]:
    """The indices and the values of a sparse tensor, which need not be coalesced."""
    return tensor._indices(), tensor._values()
