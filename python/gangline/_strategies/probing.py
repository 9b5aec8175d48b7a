"""Trying the model on a worker's rows, outside any step, to find what a trace cannot show."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import keras

from .. import _joining
from . import patching, rows
from .channel import channel_of


@contextlib.contextmanager
def trying(model: Any) -> Iterator[None]:
    """Metrics are left out, since to read one's variables here would wait for the other workers."""
    hooks = [
        *patching.hook_overrides(keras.Metric, "update_state", probe=lambda *_, **__: None),
        *patching.hook_overrides(keras.Metric, "result", probe=lambda *_: 0.0),
    ]
    with model.distribute_strategy.scope(), patching.all_of(hooks), patching.within("probe"):
        yield


def find_obstacle(model: Any, piece: Any, training: bool) -> _joining.Obstacle:
    """Every worker calls it. One with no rows borrows another's, since a loss may make variables
    when it is first called, which no worker can do alone."""
    channel = channel_of(model.distribute_strategy)
    counts = channel.gather(rows.count(piece))
    if 0 in counts:
        lender = counts.index(max(counts))
        piece = channel.gather(piece if channel.index == lender else None)[lender]
    with trying(model):
        own = _joining.find_obstacle(model, piece, training)
    return _joining.Obstacle(max(channel.gather(int(own))))
