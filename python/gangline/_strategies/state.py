"""Keeping the workers' copies of a model equal."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from . import rows
from .channel import channel_of


def of_each_replica(model: Any) -> list[Any]:
    """The variables that belong to a replica's own rows, which are a stateful RNN's memory."""
    layers = [layer for layer in model._flatten_layers() if isinstance(layer, keras.layers.RNN)]
    return [one for layer in layers for one in keras.tree.flatten(layer.states or [])]


def share(model: Any) -> None:
    """Give every worker the first's weights and optimizer state, where its own differ."""
    channel = channel_of(model.distribute_strategy)
    if channel.size == 1:
        return
    apart = set(map(id, of_each_replica(model)))
    listed = [*model.weights, *getattr(model.optimizer, "variables", [])]
    variables = [one for one in listed if id(one) not in apart and one.synchronization != "on_read"]
    digests = channel.gather([rows.digest(tf.convert_to_tensor(one)) for one in variables])
    if len(set(map(len, digests))) > 1:
        raise ValueError("the workers have built different models, or different optimizers")
    differing = [one for one, *theirs in zip(variables, *digests) if len(set(theirs)) > 1]
    for variable in differing:
        variable.assign(channel.scatter([variable.numpy()] * channel.size))
    for layer in model._flatten_layers() if differing else []:
        if isinstance(layer, keras.layers.Normalization) and layer.built:
            layer.finalize_state()  # it keeps its weights as constants too
