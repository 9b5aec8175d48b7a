"""Making a step's losses and metrics those of all replicas' rows together.

Each replica gathers the labels, outputs, masks and weights, and computes on the whole batch. The
gradient flows back through its own rows only, so the replicas' gradients add up to that of one
process. The hooks go by the place that a call is made in:

step    the model's own step, on this replica's rows
whole   `compute_loss` or `compute_metrics`, on the rows of all
loss    a Keras loss, on the rows of all
apart   a Keras loss on this replica's rows, since the pieces cannot be joined
metric  a metric's `update_state` or `result`, whose variables hold the state of all

A model's own `compute_loss` whose arguments cannot be joined stays in "step". It is taken to be a
mean over this replica's rows, and counts by their share.
"""

from __future__ import annotations

import functools
import inspect
import warnings
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from keras.src.losses import loss as loss_module

from .._joining import REASONS, Obstacle, describe_apart
from . import exchange, patching
from .exchange import add_up, scaled
from .patching import Hook, Method, hook, hook_overrides, within


def unchanged(original: Method, *args: Any) -> Any:
    return args[-1]


def _has_scalars(value: Any) -> bool:
    return any(tf.is_tensor(leaf) and leaf.shape.rank == 0 for leaf in tf.nest.flatten(value))


def _is_stock(model: Any, name: str) -> bool:
    return bool(inspect.unwrap(getattr(type(model), name)).__module__.startswith("keras.src."))


def _with_value(tensor: Any, value: Any) -> Any:
    """That value, with the gradient of that tensor."""
    return tf.custom_gradient(lambda x: (tf.identity(value), lambda gradient: gradient))(tensor)


def _count_terms(values: Any, sample_weight: Any, mask: Any, reduction: str) -> Any:
    """What Keras divides a loss's sum by."""
    if reduction == "mean_with_sample_weight":
        weights = loss_module.apply_mask(sample_weight, mask, dtype="float64", reduction=reduction)
        terms = tf.size(values) if weights is None else tf.reduce_sum(weights)
    else:
        terms = tf.size(values) if mask is None else tf.math.count_nonzero(mask)
    return tf.cast(terms, tf.float64)


class WholeBatch:
    def __init__(
        self, model: Any, own_rows: Any, all_rows: Any, can_join: bool, obstacle: Obstacle
    ) -> None:
        """The numbers of rows are variables, which each step sets."""
        self._model = model
        self._own_rows, self._all_rows = own_rows, all_rows
        self._obstacle = obstacle
        self._pairs_rows = obstacle is Obstacle.OUTPUTS_PAIR_ROWS
        self._can_join = can_join and not self._pairs_rows
        self._weighed_later: set[int] = set()  # the replicas that are in `_compute_own_loss`

    @property
    def needs_a_row(self) -> bool:
        """Whether a replica with no rows must be given a spare one, which counts for nothing.
        Outputs that pair no rows have no classes, which a softmax refuses."""
        return self._pairs_rows

    @property
    def share(self) -> Any:
        return tf.math.divide_no_nan(self._own_rows, self._all_rows)

    @property
    def _inverse_share(self) -> Any:
        return tf.math.reciprocal_no_nan(self.share)

    def if_any_rows(self, value: Any, otherwise: Any = 0) -> Any:
        """Whatever is computed from no rows may be NaN, which a factor of 0 would not remove."""
        if isinstance(value, tf.IndexedSlices):
            values = self.if_any_rows(value.values)
            return tf.IndexedSlices(values, value.indices, value.dense_shape)
        return tf.where(self._own_rows > 0, value, tf.cast(otherwise, value.dtype))

    def average(self, values: list[Any]) -> list[Any]:
        """Over the replicas, by their shares."""
        return add_up([self.if_any_rows(v * tf.cast(self.share, v.dtype)) for v in values])

    def list_hooks(self) -> list[Hook]:
        alone = dict.fromkeys(("loss", "apart", "metric"), unchanged)
        penalties = {"step": self._penalty, "whole": self._mean}
        metric = keras.metrics.Metric
        hooks = [
            hook(keras.losses.Loss, "__call__", step=self._loss, whole=self._loss_on_all),
            hook(loss_module, "reduce_weighted_values", apart=self._reduce_apart),
            hook(loss_module, "scale_loss_for_distribution", **penalties, **alone),
            hook(loss_module, "unscale_loss_for_distribution", step=unchanged, whole=unchanged),
            *hook_overrides(metric, "update_state", step=self._update, whole=self._update_on_all),
            *hook_overrides(metric, "result", step=self._result, whole=self._result),
        ]
        if self._can_join and not self._obstacle:
            hooks += hook_overrides(keras.Model, "compute_loss", step=self._compute_loss)
            hooks += hook_overrides(keras.Model, "compute_metrics", step=self._compute_metrics)
        else:
            hooks += hook_overrides(keras.Model, "compute_loss", step=self._compute_own_loss)
        return hooks

    def _warn_of_obstacle(self, what: str) -> None:
        if exchange.replica() == 0:
            message = describe_apart(what, REASONS[self._obstacle])
            warnings.warn(f"gangline: {message}", stacklevel=1)

    def _join(self, value: Any) -> Any:
        """A number that stands for a replica's rows, as a model's output may, is averaged."""
        flat = tf.nest.flatten(value)
        by_rows = [None if _has_scalars(leaf) else leaf for leaf in flat]
        joined = exchange.join(exchange.gather(by_rows, self._inverse_share))
        for at, leaf in enumerate(flat):
            if _has_scalars(leaf):
                joined[at] = self._mean(None, leaf) if leaf.dtype.is_floating else leaf
        return tf.nest.pack_sequence_as(value, joined)

    def _mean(self, original: Any, value: Any) -> Any:
        value = tf.convert_to_tensor(value)
        return _with_value(value, self.average([tf.stop_gradient(value)])[0])

    def _by_share(self, value: Any) -> Any:
        """Scale its gradient by the share, unless it is a term of a loss that is scaled later."""
        return value if exchange.replica() in self._weighed_later else scaled(value, 1, self.share)

    def _penalty(self, original: Method, value: Any) -> Any:
        return self._by_share(self._mean(original, value))

    def _call_on_all(self, original: Method, name: str, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(original).bind(*args, **kwargs)
        is_stock = _is_stock(args[0], name)
        given = {
            key: value
            for key, value in list(call.arguments.items())[1:]
            if not (key == "x" and is_stock)  # which is large, and which Keras does not use
        }
        call.arguments.update(self._join(given))
        with within("whole"):
            return original(*call.args, **call.kwargs)

    def _compute_loss(self, original: Method, *args: Any, **kwargs: Any) -> Any:
        """Every replica has all of this loss, so each takes its share of the gradient. That is
        right for a term that uses the weights directly, and `_join` makes up for it in the rows."""
        loss = self._call_on_all(original, "compute_loss", *args, **kwargs)
        return tf.nest.map_structure(lambda one: scaled(one, 1, self.share), loss)

    def _compute_own_loss(self, original: Method, model: Any, *args: Any, **kwargs: Any) -> Any:
        """Keras's own needs no more than the hooks on its terms."""
        if _is_stock(model, "compute_loss") or exchange.replica() in self._weighed_later:
            return original(model, *args, **kwargs)
        if self._obstacle:
            self._warn_of_obstacle("compute_loss")
        self._weighed_later.add(exchange.replica())
        try:
            loss = original(model, *args, **kwargs)
        finally:
            self._weighed_later.remove(exchange.replica())
        # The gradient of a loss for each row is that of their sum, so the replicas' add up.
        return tf.nest.map_structure(
            lambda one: self._penalty(original, one) if _has_scalars(one) else one, loss
        )

    def _compute_metrics(self, original: Method, *args: Any, **kwargs: Any) -> Any:
        return self._call_on_all(original, "compute_metrics", *args, **kwargs)

    def _loss_on_all(self, original: Method, *args: Any, **kwargs: Any) -> Any:
        with within("loss"):
            return original(*args, **kwargs)

    def _loss(self, original: Method, loss: Any, *args: Any, **kwargs: Any) -> Any:
        if loss.reduction in (None, "none"):  # the step is going to reduce it by hand
            return self._loss_on_all(original, loss, *args, **kwargs)
        if self._pairs_rows:
            self._warn_of_obstacle(f"the loss {loss.name}")
        if not self._can_join:
            with within("apart"):
                value = scaled(original(loss, *args, **kwargs), 1, self._inverse_share)
        else:
            args, kwargs = self._join((args, kwargs))
            value = self._loss_on_all(original, loss, *args, **kwargs)
        is_in_layer = global_state.get_global_attribute("current_call_ctx") is not None
        return value if is_in_layer else self._by_share(value)  # `_penalty` scales a layer's

    def _reduce_apart(
        self,
        original: Method,
        values: Any,
        sample_weight: Any,
        mask: Any,
        reduction: str,
        dtype: Any,
    ) -> Any:
        """Weigh each replica's loss by its part of the divisor."""
        own = tf.reduce_sum(original(values, sample_weight, mask, reduction, dtype))
        if values.shape.rank == 0:
            own *= tf.cast(self.share, own.dtype)
        elif reduction != "sum":
            terms = self.if_any_rows(_count_terms(values, sample_weight, mask, reduction))
            own *= tf.cast(tf.math.divide_no_nan(terms, add_up([terms])[0]), own.dtype)
        own = self.if_any_rows(own)
        return _with_value(own, add_up([tf.stop_gradient(own)])[0])

    def _summed_variables(self, metric: Any) -> list[Any]:
        patching.require_in_scope(tf.distribute.get_strategy(), metric.variables)
        return [variable for variable in metric.variables if variable.aggregation == "sum"]

    def _result(self, original: Method, metric: Any) -> Any:
        summed = self._summed_variables(metric)
        totals = add_up([tf.convert_to_tensor(variable) for variable in summed])
        with within("metric"), keras.StatelessScope(list(zip(summed, totals))):
            return keras.tree.map_structure(tf.convert_to_tensor, original(metric))

    def _with_whole_state(self, metric: Any, update: Method) -> None:
        """TensorFlow reads a metric's variable as the sum of the replicas' copies. So every replica
        updates that sum, and then the first keeps the result, and the others keep zeros."""
        summed = self._summed_variables(metric)
        with within("metric"):
            for variable, total in zip(summed, add_up([tf.convert_to_tensor(v) for v in summed])):
                variable.assign(total)
            update()
            for variable in self._summed_variables(metric) if exchange.replica() else []:
                variable.assign(tf.zeros_like(variable))

    def _is_loss_of_output(self, metric: Any) -> bool:
        return any(metric is one for one in getattr(self._model._compile_loss, "metrics", ()))

    def _update_on_all(self, original: Method, metric: Any, *args: Any, **kwargs: Any) -> None:
        if self._is_loss_of_output(metric):  # Keras gives it no weight if the rows are not static
            kwargs["sample_weight"] = tf.convert_to_tensor(self._all_rows)
        self._with_whole_state(metric, lambda: original(metric, *args, **kwargs))

    def _update(self, original: Method, metric: Any, *args: Any, **kwargs: Any) -> None:
        if self._is_loss_of_output(metric):
            self._update_on_all(original, metric, *args, **kwargs)
            return
        update = functools.partial(original, metric)
        if type(metric) is keras.metrics.Mean and _has_scalars((args, kwargs)):
            args, kwargs = self._weigh_for_mean(*args, **kwargs), {}
        if type(metric) in (keras.metrics.Mean, keras.metrics.Sum):  # their states add up
            patching.require_in_scope(tf.distribute.get_strategy(), metric.variables)
            update(*args, **kwargs)
            return
        can_join = self._can_join or exchange.has_mask((args, kwargs))  # which hides the padding
        if can_join and not self._pairs_rows and not _has_scalars((args, kwargs)):
            args, kwargs = exchange.join(exchange.gather((args, kwargs)))
            self._with_whole_state(metric, lambda: update(*args, **kwargs))
            return
        copies = exchange.gather((self._own_rows > 0, args, kwargs))
        self._with_whole_state(metric, lambda: _update_in_turn(update, copies))

    def _weigh_for_mean(self, values: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """A replica's one number counts by its share, unless the step gives it a weight."""
        values = tf.convert_to_tensor(values)
        if sample_weight is None:
            sample_weight = self.share
        values = values if values.shape.rank else values[None]
        weights = tf.broadcast_to(tf.cast(sample_weight, tf.float64), tf.shape(values)[:1])
        return self.if_any_rows(values), self.if_any_rows(weights)


def _update_in_turn(update: Method, copies: list[Any]) -> None:
    """With the arguments of each replica that has any rows."""

    def update_with(args: Any, kwargs: Any) -> None:
        update(*args, **kwargs)

    for has_rows, args, kwargs in copies:
        tf.cond(has_rows, functools.partial(update_with, args, kwargs), lambda: None)
