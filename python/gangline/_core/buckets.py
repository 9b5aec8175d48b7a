"""Grouping a model's gradients, so that some can be sent while the backward pass goes on."""

from __future__ import annotations

from collections.abc import Iterable

_LEAST_BUCKET, _LARGEST_BUCKET = 1 << 20, 16 << 20


def fill(sizes: Iterable[int]) -> list[list[int]]:
    """Given the weights' bytes, return their positions by bucket, in the order of submission.

    The last layers' go first, and cross the network while the backward pass goes on. The first
    layers' gradients come last, with no computation left to overlap, so their bucket is small.
    """
    groups: list[list[int]] = []
    room = 0
    for position, size in enumerate(sizes):
        if size > room or not groups:
            room = min(_LEAST_BUCKET << len(groups), _LARGEST_BUCKET)
            groups.append([])
        groups[-1].append(position)
        room -= size
    return groups[::-1]
