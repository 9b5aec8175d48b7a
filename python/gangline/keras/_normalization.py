"""`Normalization` layers that each rank has adapted by itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from gangline._core import collectives
from gangline._private_api import keras_internals


def _read(layer: Any) -> Any:
    return np.stack([layer.adapt_mean.numpy(), layer.adapt_variance.numpy()])


def _pool(layer: Any, statistics: Any, weights: Any) -> None:
    """`statistics` has a mean and a variance for each rank. One that has not adapted has no say."""
    means, variances = statistics[:, 0].astype(np.float64), statistics[:, 1].astype(np.float64)
    is_adapted = [m.any() or (v != 1).any() for m, v in zip(means, variances)]
    is_finite = [np.isfinite(one).all() for one in statistics]  # as it is not from no rows
    kept = np.flatnonzero(np.logical_and(is_adapted, is_finite) & (np.asarray(weights) > 0))
    if len(kept):
        means, variances, weights = means[kept], variances[kept], np.asarray(weights)[kept]
        mean = np.average(means, 0, weights)
        layer.adapt_mean.assign(mean)
        layer.adapt_variance.assign(np.average(variances + (means - mean) ** 2, 0, weights))
        layer.finalize_state()


class Normalizations:
    """Keras does not record how many rows a layer was adapted on. So the ranks first count alike,
    and the first `fit` then weighs them by the rows that it is given."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._pooled: list[tuple[Any, Any, Any]] = []  # a layer, each rank's statistics, and all's

    def pool(self) -> None:
        """Every rank must have the same layers, built."""
        for layer in keras_internals.all_layers(self._model):
            if isinstance(layer, keras.layers.Normalization) and hasattr(layer, "adapt_mean"):
                statistics = collectives.allgather(_read(layer)[None])
                if (statistics != statistics[0]).any():
                    _pool(layer, statistics, np.ones(len(statistics)))
                    self._pooled.append((layer, statistics, _read(layer)))

    def weigh(self, own_weight: Callable[[], int]) -> bool:
        """Pool them anew, but for any that were loaded since. Returns whether there are any."""
        pooled, self._pooled = self._pooled, []
        if not collectives.allreduce(bool(pooled), "max"):
            return False
        weights = collectives.allgather(own_weight())
        for layer, statistics, before in pooled:
            if len(weights) == len(statistics) and np.array_equal(_read(layer), before):
                _pool(layer, statistics, weights)
        return True
