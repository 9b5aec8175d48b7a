"""Warnings that all ranks would give alike."""

from __future__ import annotations

import warnings

from gangline.keras import _members


def notice(message: str) -> None:
    """Warn on rank 0 alone."""
    if _members.is_head():
        warnings.warn(f"gangline: {message}", stacklevel=2)
