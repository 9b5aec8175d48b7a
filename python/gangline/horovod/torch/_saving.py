"""Noticing a model that is saved where it will not last."""

from __future__ import annotations

import functools
from typing import Any

import torch

from gangline.horovod.common import _transient_disk


def watch() -> None:
    save = torch.save

    @functools.wraps(save)
    def watched(obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        _transient_disk.warn_if_transient("model", f)
        save(obj, f, *args, **kwargs)

    if _transient_disk.is_on_a_cluster():
        torch.save = watched
