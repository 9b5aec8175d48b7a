"""Warnings that all ranks would give alike."""

from __future__ import annotations

import warnings

from gangline._core import task


def notice(message: str) -> None:
    """Warn on rank 0 alone."""
    if task.rank() == 0:
        warnings.warn(f"gangline: {message}", stacklevel=2)
