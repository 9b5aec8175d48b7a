"""Making a step's losses, metrics and synchronized BatchNorm those of all ranks' rows together.

A rank's loss must be such that its mean over the ranks, weighted by their shares of the rows, is
the loss of the whole batch. A plain mean over rows is that as it stands, and is left alone.

| A loss that is                               | Is                                         |
| -------------------------------------------- | ------------------------------------------ |
| A sum over rows                              | Divided by the share                       |
| A mean over a mask, or over sample weights   | Weighted by its part of the whole divisor  |
| Not known to separate by rows                | Computed on the gathered rows, on each rank |

Likewise, a metric that is known to keep totals sees only this rank's rows, and the step adds up its
changes. Any other sees the gathered rows, so that it has the same state on every rank.
"""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from gangline._joining import REASONS, Obstacle, describe_apart
from gangline._private_api import keras_internals
from gangline._private_api.keras_internals import (
    CompileLoss,
    CompileMetrics,
    MetricsList,
    apply_mask,
)
from gangline.keras import _exchange, _rowwise_losses, _step_hooks
from gangline.keras._added_losses import AddedLosses
from gangline.keras._rank0_warning import notice

Method = Callable[..., Any]
_CONTAINERS = (CompileLoss, CompileMetrics, MetricsList)


class _Rows(enum.Enum):
    """Whose rows the code that now runs has been given."""

    OWN = enum.auto()
    OWN_IN_LOSS = enum.auto()  # inside a loss that separates, which is yet to be reduced
    OWN_IN_METRIC = enum.auto()
    ALL = enum.auto()
    ALL_IN_METRIC = enum.auto()


def _second(args: tuple[Any, ...], kwargs: dict[str, Any], name: str) -> Any:
    return args[1] if len(args) > 1 else kwargs.get(name)


class WholeBatch:
    """The hooks for one kind of step, and what they have found out about it."""

    def __init__(self, model: Any, is_stock: bool) -> None:
        self._model, self._is_stock = model, is_stock
        self._rows = _Rows.OWN
        self._has_reduced = False
        self._share: Callable[[], Any]
        self._static_rows: int | None = None
        self._sizes: tuple[int | None, int | None] = None, None
        self.added_losses = AddedLosses(model)
        self.obstacle = Obstacle.NONE
        self.exchanges = False  # in the middle of the step, where XLA cannot
        self.gathers = False
        # The ids of metrics' variables that every rank changes by the whole batch's amount. A
        # change to one of the first is weighted by share, and one of the second needs no merging.
        self.shared_totals: set[int] = set()
        self.replicated: set[int] = set()

    @contextlib.contextmanager
    def hooked(
        self,
        share: Callable[[], Any],
        static_rows: int | None,
        sizes: tuple[int | None, int | None],
    ) -> Iterator[None]:
        """`static_rows` is the whole batch's size, where one process would know it in its trace.
        `sizes` is as `Gathered` takes it."""
        self._share, self._static_rows, self._sizes = share, static_rows, sizes
        self.added_losses.begin()
        hooks: list[tuple[Any, str, Method]] = [
            *((module, name, self._reduce) for module, name in keras_internals.loss_reducers()),
            (keras.layers.BatchNormalization, keras_internals.BATCH_MOMENTS, self._moments),
            (keras.layers.Layer, "add_loss", self._add_loss),
        ]
        for base, name, ours in (
            (keras.losses.Loss, "__call__", self._loss),
            (keras.metrics.Metric, "update_state", self._update),
        ):
            kinds = _step_hooks.definers(base, name)
            hooks += [(kind, name, ours) for kind in kinds if kind not in _CONTAINERS]
        if type(self._model).compute_loss is not keras.Model.compute_loss:
            hooks.append((type(self._model), "compute_loss", self._compute_loss))
        with _step_hooks.intercepting(hooks):
            yield

    def _call_with(self, rows: _Rows, function: Method, *args: Any, **kwargs: Any) -> Any:
        previous, self._rows = self._rows, rows
        try:
            return function(*args, **kwargs)
        finally:
            self._rows = previous

    def _can_gather(self, arguments: Any, what: str, obstacle: Obstacle) -> bool:
        """`obstacle` is the least that stands in the way. The user is told if it cannot be done."""
        if not _exchange.can_gather(arguments):
            reason = "is given strings, or sparse or ragged tensors, which cannot be gathered"
        elif self.obstacle >= obstacle:
            reason = REASONS[self.obstacle]
        else:
            return True
        notice(describe_apart(what, reason))
        return False

    def _gather(self, arguments: Any) -> _exchange.Gathered | None:
        if not _exchange.has_rows(arguments):
            return None
        self.exchanges = self.gathers = True
        return _exchange.Gathered(arguments, self._share(), self._sizes)

    def _call_on_all_rows(self, original: Method, what: str, args: Any, kwargs: Any) -> Any:
        obstacle = (
            Obstacle.LOSS_HOLDS_ROWS if what == "compute_loss" else Obstacle.OUTPUTS_PAIR_ROWS
        )
        can_gather = self._can_gather((args, kwargs), what, obstacle)
        gathered = self._gather((args, kwargs)) if can_gather else None
        if gathered is None:
            return original(*args, **kwargs)
        args, kwargs = gathered.joined()
        return self._call_with(_Rows.ALL, original, *args, **kwargs)

    def _compute_loss(self, original: Method, model: Any, *args: Any, **kwargs: Any) -> Any:
        if self._rows != _Rows.OWN or model is not self._model:
            return original(model, *args, **kwargs)
        own = functools.partial(original, model)
        return self._call_on_all_rows(own, "compute_loss", args, kwargs)

    def _loss(self, original: Method, loss: Any, *args: Any, **kwargs: Any) -> Any:
        own = functools.partial(original, loss)
        is_reduced = loss.reduction not in (None, "none")
        # A custom step does as it likes with a loss that is not reduced, and expects its own rows.
        if self._rows != _Rows.OWN or not (is_reduced or self._is_compiled_loss(loss)):
            return own(*args, **kwargs)
        if is_reduced and _rowwise_losses.is_separable_loss(loss, _second(args, kwargs, "y_pred")):
            self._has_reduced = False
            value = self._call_with(_Rows.OWN_IN_LOSS, own, *args, **kwargs)
            if self._has_reduced:  # else it has a way of its own, which we cannot weigh
                return value
        return self._call_on_all_rows(own, f"the loss {loss.name}", args, kwargs)

    def _is_compiled_loss(self, loss: Any) -> bool:
        compiled = keras_internals.compiled_losses(self._model)
        return self._is_stock and any(one is loss for one in compiled)

    def _reduce(
        self,
        original: Method,
        values: Any,
        sample_weight: Any = None,
        mask: Any = None,
        reduction: Any = "sum_over_batch_size",
        dtype: Any = None,
    ) -> Any:
        value = original(values, sample_weight, mask, reduction, dtype)
        if self._rows != _Rows.OWN_IN_LOSS:
            return value
        self._has_reduced = True
        if reduction == "sum":
            return value * tf.cast(tf.math.reciprocal_no_nan(self._share()), value.dtype)
        counted = mask
        if reduction == "mean_with_sample_weight":
            counted = apply_mask(sample_weight, mask, value.dtype, reduction)
        if counted is None:
            return value
        self.exchanges = True
        share, divisor = self._share(), tf.reduce_sum(tf.cast(counted, tf.float64))
        part = tf.math.divide_no_nan(divisor, _exchange.add_up(divisor, share) * share)
        return value * tf.stop_gradient(tf.cast(part, value.dtype))

    def _add_loss(self, original: Method, layer: Any, loss: Any) -> None:
        if self._rows == _Rows.OWN:
            loss = self.added_losses.weigh(layer, loss, self._share)
        original(layer, loss)

    def _update(self, original: Method, metric: Any, *args: Any, **kwargs: Any) -> Any:
        own = functools.partial(original, metric)
        if self._rows in (_Rows.OWN_IN_METRIC, _Rows.OWN_IN_LOSS):
            return own(*args, **kwargs)
        is_separable = _rowwise_losses.is_separable_metric(metric, _second(args, kwargs, "y_pred"))
        if self._rows == _Rows.ALL_IN_METRIC or (self._rows == _Rows.ALL and not is_separable):
            result = self._call_with(_Rows.ALL_IN_METRIC, own, *args, **kwargs)
            self.replicated.update(map(id, metric.variables))
            return result
        if not is_separable:
            return self._update_with_all_rows(own, metric, args, kwargs)
        if type(metric) is keras.metrics.Mean:
            args, kwargs = self._weigh_mean(metric, *args, **kwargs), {}
        result = self._call_with(_Rows.OWN_IN_METRIC, own, *args, **kwargs)
        if self._rows == _Rows.ALL:
            self.shared_totals.update(map(id, metric.variables))
        return result

    def _weigh_mean(self, metric: Any, values: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """One number for a batch, such as a loss, counts once for the ranks together."""
        if any(metric is one for one in keras_internals.loss_trackers(self._model)):
            weight = self._static_rows or 1  # as Keras weighs the loss of each of several outputs
        elif sample_weight is None and not _exchange.has_rows(values):
            weight = 1
        else:
            return values, sample_weight
        if self._rows == _Rows.ALL:
            return values, weight
        return values, tf.cast(weight * self._share(), metric.dtype)

    def _of_whole_batch(self, leaf: Any) -> Any:
        """A number that is given to a metric is a mean over rows, or if an integer, a count."""
        if not isinstance(leaf, tf.Tensor) or leaf.shape.rank != 0 or not leaf.dtype.is_numeric:
            return leaf
        self.exchanges = True
        combine = _exchange.average if leaf.dtype.is_floating else _exchange.add_up
        return combine(leaf, self._share())

    def _update_with_all_rows(self, update: Method, metric: Any, args: Any, kwargs: Any) -> Any:
        def take(arguments: Any) -> None:
            self._call_with(_Rows.ALL_IN_METRIC, update, *arguments[0], **arguments[1])

        what = f"the metric {metric.name}"
        if not self._can_gather((args, kwargs), what, Obstacle.OUTPUTS_PAIR_ROWS):
            return self._call_with(_Rows.OWN_IN_METRIC, update, *args, **kwargs)
        arguments = keras.tree.map_structure(self._of_whole_batch, (args, kwargs))
        gathered = self._gather(arguments)
        if gathered is None:
            take(arguments)
        else:
            gathered.for_each_batch(take)
        self.replicated.update(map(id, metric.variables))
        return None

    def _moments(self, original: Method, layer: Any, inputs: Any, mask: Any) -> Any:
        mean, variance = original(layer, inputs, mask)
        if not layer.synchronized or self._rows != _Rows.OWN:
            return mean, variance
        self.exchanges = True
        counted = tf.size(inputs, tf.int64) if mask is None else tf.math.count_nonzero(mask)
        count, own_mean = tf.cast(counted, tf.float64), tf.cast(mean, tf.float64)
        moments = [tf.ones_like(own_mean), own_mean, tf.cast(variance, tf.float64) + own_mean**2]
        totals = _exchange.add_up_for_own_rows(count * tf.stack(moments), self._share())
        _, whole_mean, squares = tf.unstack(tf.math.divide_no_nan(totals, totals[0]))
        whole_variance = tf.maximum(squares - whole_mean**2, 0)
        return tf.cast(whole_mean, mean.dtype), tf.cast(whole_variance, variance.dtype)
