"""Keeping the ranks' copies of a model equal, and their random numbers apart."""

from __future__ import annotations

import random
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline._core import collectives, constants, recovery
from gangline._core.errors import MismatchError
from gangline._private_api import keras_internals
from gangline.keras._rank0_warning import notice
from gangline.tensorflow import _ops

_SEED_STRIDE = 1_000_003
_BYTES_AT_ONCE = 256 << 20


def checksum(array: Any, running: int = 0) -> int:
    """A CRC of an array's values, read a few rows at a time so as not to copy a strided one."""
    array = np.atleast_1d(array)
    rows = max(1, (16 << 20) * len(array) // max(array.nbytes, 1))
    for start in range(0, len(array), rows):
        part = np.ascontiguousarray(array[start : start + rows])
        data = repr(part.tolist()).encode() if part.dtype.hasobject else part.view(np.uint8).data
        running = zlib.crc32(data, running)
    return running


def all_agree(*numbers: int) -> bool:
    gathered = collectives.allgather(np.array([numbers], np.int64))
    return bool((gathered == gathered[0]).all())


def is_seed(variable: Any) -> bool:
    return bool(variable.name == "seed_generator_state")


def per_rank_variables(model: Any) -> list[Any]:
    """Those that belong to a rank's own batches: its seeds, and a stateful RNN's memory."""
    layers = [
        layer for layer in keras_internals.all_layers(model) if isinstance(layer, keras.layers.RNN)
    ]
    states = [state for layer in layers for state in keras.tree.flatten(layer.states or [])]
    return states + [variable for variable in model.variables if is_seed(variable)]


def backing(variable: Any) -> Any:
    return variable if isinstance(variable, tf.Variable) else variable.value


def _check_vocabularies(layers: list[Any]) -> None:
    """These decide the shapes of weights, so they cannot just be copied as weights are."""
    running = 0
    for layer in layers:
        if hasattr(layer, "get_vocabulary"):
            running = checksum(np.array(layer.get_vocabulary(), object), running)
        elif isinstance(layer, keras.layers.Discretization):
            running = checksum(np.array(layer.bin_boundaries or [], float), running)
    if not all_agree(running):
        raise MismatchError(
            "the ranks' vocabularies or bin boundaries differ, so their weights would mean "
            "different things; adapt those layers on the same data on every rank"
        )


def _check_shapes(variables: list[Any]) -> None:
    shapes = repr([(tuple(variable.shape), variable.dtype) for variable in variables])
    if not all_agree(zlib.crc32(shapes.encode())):
        raise MismatchError("the ranks have built different models, or different optimizers")


def _find_differing(variables: list[Any]) -> list[Any]:
    _check_shapes(variables)
    own = np.array([[checksum(variable.numpy()) for variable in variables]], np.int64)
    sums = collectives.allgather(own)
    return [v for v, same in zip(variables, (sums == sums[:1]).all(axis=0)) if not same]


def _broadcast(variables: list[Any]) -> None:
    while variables:
        sizes = np.cumsum([np.prod(variable.shape) * 4 for variable in variables])
        count = max(1, int(np.searchsorted(sizes, _BYTES_AT_ONCE)))
        some, variables = variables[:count], variables[count:]
        values = [backing(variable).read_value() for variable in some]
        for variable, value in zip(some, _ops.submit_fused(constants.BROADCAST, values, "state")()):
            backing(variable).assign(value)


class SharedState:
    """The variables that must be the same on every rank."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._shared: set[int] = set()

    def _variables(self, optimizers: Iterable[Any] = ()) -> list[Any]:
        listed = list(self._model.weights)
        for optimizer in optimizers:  # which may train variables that the model does not hold
            listed += [*keras_internals.trained_variables(optimizer), *optimizer.variables]
        apart = {id(variable) for variable in per_rank_variables(self._model)}
        wanted = (v for v in listed if id(v) not in apart and tf.as_dtype(v.dtype) != tf.string)
        return list({id(variable): variable for variable in wanted}.values())

    def share_weights(self, first: Callable[[], None] = lambda: None) -> None:
        """Give all ranks the weights of rank 0. It comes before the step is traced, since some
        layers, such as Normalization, turn their weights into constants. `first` is called if
        the ranks' models are alike, while each still has its own weights."""
        self._shared.clear()
        _check_vocabularies(keras_internals.all_layers(self._model))
        if not all_agree(len(self._model.weights)):
            return  # some have yet to build it
        _check_shapes(self._variables())
        first()
        self.share_rest()
        self.finalize_layers()

    def forget(self) -> None:
        """Have the next `share_rest` compare everything."""
        self._shared.clear()

    def finalize_layers(self) -> None:
        for layer in keras_internals.all_layers(self._model):
            if isinstance(layer, keras.layers.Normalization) and layer.built:
                layer.finalize_state()

    def share_rest(self, optimizers: Iterable[Any] = ()) -> None:
        """The same for what tracing has created since, and for the optimizers."""
        fresh = [v for v in self._variables(optimizers) if id(v) not in self._shared]
        _broadcast(_find_differing(fresh))  # which is none, at the start of most evaluations
        self._shared.update(map(id, fresh))
        self.vary_seeds()

    def vary_seeds(self) -> None:
        """Make dropout differ between ranks, even if the script gave all the same seed."""
        seeds = [variable for variable in self._model.variables if is_seed(variable)]
        python_state = random.getstate()  # making the global generator must not shift later seeds
        seeds.append(keras_internals.global_seed_generator().state)
        random.setstate(python_state)
        for seed in seeds:
            if not getattr(seed, "_gangline_varied", False):
                first, counter = seed.numpy().tolist()
                seed.assign([(first + recovery.own_rank() * _SEED_STRIDE) % 2**31, counter])
                seed._gangline_varied = True

    def check(self) -> None:
        """Catch copies that have drifted apart, in a way that the steps could not see."""
        drifted = _find_differing(self._variables())
        if drifted:
            notice(
                f"{drifted[0].path} and {len(drifted) - 1} other weights came to differ between "
                "the ranks, and all now have those of rank 0; a callback or a layer may change "
                "them on one rank, or the hosts' processors may round differently"
            )
            _broadcast(drifted)
