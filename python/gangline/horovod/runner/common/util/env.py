"""What a program may ask before `init`."""

from __future__ import annotations

from gangline._core import task


def get_env_rank_and_size() -> tuple[int, int]:
    return task.rank(), task.size()
