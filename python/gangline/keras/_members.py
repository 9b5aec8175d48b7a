"""The ranks that train together now. In an elastic job they may be fewer than the job has.

A *rank* is the number that a task was started with, and keeps through any loss. A member's *index*
is its place in the collectives, which is its rank as long as none is missing.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from gangline._core import recovery


class Regroup(BaseException):
    """Unwinds a call on every member at the same point, so that the members can change. It is no
    `Exception`, since a user's callback may lie on its way."""

    def __init__(self, needs: Iterable[int] = ()) -> None:
        self.needs = set(needs)  # the ranks without which the call cannot go on


def index() -> int:
    return recovery.roster().index


def count() -> int:
    return len(recovery.roster().ranks)


class _Known:
    head = 0


def head() -> int:
    """The rank that writes files and reports progress: 0, unless that one has gone for good."""
    return _Known.head


def is_head() -> bool:
    return head() == recovery.own_rank()


def require(ranks: Iterable[int]) -> None:
    if missing := set(ranks).difference(recovery.roster().ranks):
        raise Regroup(missing)


@functools.cache
def _index_variable() -> Any:
    with tf.init_scope(), tf.device("/CPU:0"):
        return tf.Variable(index(), trainable=False)


def traced_index() -> Any:
    """`index`, for a trace that may outlive this generation."""
    return _index_variable().read_value() if recovery.IS_ELASTIC else index()


def settle() -> None:
    """Take note of a new generation. A new head answers to rank 0, so that its script saves."""
    if not recovery.IS_ELASTIC:
        return
    _index_variable().assign(index())
    roster, was_head = recovery.roster(), is_head()
    _Known.head = min(roster.ranks + roster.coming)
    os.environ["GANGLINE_RANK"] = str(0 if is_head() else recovery.own_rank())
    if is_head() and not was_head:
        print(
            "gangline: rank 0 has gone and no restart is left, so gangline.rank() is now 0 here",
            file=sys.stderr,
        )
