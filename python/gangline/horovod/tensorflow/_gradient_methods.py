"""A distributed optimizer's methods that compute gradients. As in Horovod they give them reduced,
so that a script can clip them, and every optimizer has `get_gradients` and `_compute_gradients`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from gangline.horovod.tensorflow._gradients import backing

_Method = Callable[..., Any]


def _seed(optimizer: Any, loss: Any, given: Any = None) -> Any:
    """The gradient of the loss itself. Keras 3's `apply` divides by the scale of `scale_loss`."""
    if not hasattr(optimizer, "scale_loss"):
        return given
    if given is None:
        given = tf.nest.map_structure(tf.ones_like, loss)
    return tf.nest.map_structure(optimizer.scale_loss, given)


def _differentiate_graph(self: Any, loss: Any, params: Any) -> list[Any]:
    """`get_gradients`, for an optimizer that lacks it."""
    if tf.executing_eagerly():
        raise RuntimeError(
            "get_gradients works only in a graph, such as a tf.function; "
            "here, call _compute_gradients(loss, variables, tape=tape)"
        )
    variables = tf.nest.flatten(params)
    gradients = tf.gradients(loss, list(map(backing, variables)), _seed(self, loss))
    for variable, gradient in zip(variables, gradients):
        if gradient is None:
            raise ValueError(f"the loss has no gradient for {variable.name}")
    return list(gradients)


def _differentiate_tape(
    self: Any, loss: Any, var_list: Any, grad_loss: Any = None, tape: Any = None
) -> list[tuple[Any, Any]]:
    """`_compute_gradients`, where it is lacking. `loss` and `var_list` may be callable."""
    if tape is None and not callable(loss):
        raise ValueError("the loss is a tensor, so pass the tape that recorded it, as tape=")
    if tape is None:
        tape = tf.GradientTape()
    if callable(loss):
        with tape:
            if not callable(var_list):
                tape.watch([backing(one) for one in tf.nest.flatten(var_list)])
            loss = loss()
    variables = tf.nest.flatten(var_list() if callable(var_list) else var_list)
    sources = list(map(backing, variables))
    if not hasattr(self, "get_unscaled_gradients"):
        return list(zip(tape.gradient(loss, sources, _seed(self, loss, grad_loss)), variables))
    # The LossScaleOptimizer of tf_keras applies gradients that have been scaled back.
    seed = self.get_scaled_loss(tf.ones_like(loss) if grad_loss is None else grad_loss)
    return list(zip(self.get_unscaled_gradients(tape.gradient(loss, sources, seed)), variables))


def _reducing_list(original: _Method) -> _Method:
    @functools.wraps(original)
    def get_gradients(self: Any, loss: Any, params: Any) -> Any:
        gradients = original(self, loss, params)
        return self._gangline_exchange.compute(gradients, tf.nest.flatten(params))

    return get_gradients


def _reducing_pairs(original: _Method) -> _Method:
    @functools.wraps(original)
    def compute_gradients(self: Any, *args: Any, **kwargs: Any) -> Any:
        pairs = list(original(self, *args, **kwargs))
        variables = [variable for _, variable in pairs]
        gradients = self._gangline_exchange.compute([one for one, _ in pairs], variables)
        return list(zip(gradients, variables))

    return compute_gradients


def methods(kind: type) -> dict[str, _Method]:
    """Those for the distributed subclass of this kind of optimizer, by name."""
    found = {
        "get_gradients": _reducing_list(getattr(kind, "get_gradients", _differentiate_graph)),
        "_compute_gradients": _reducing_pairs(
            getattr(kind, "_compute_gradients", _differentiate_tape)
        ),
    }
    if hasattr(kind, "compute_gradients"):
        found["compute_gradients"] = _reducing_pairs(kind.compute_gradients)
    return {name: tf.autograph.experimental.do_not_convert(one) for name, one in found.items()}
