"""The state of elastic training with TensorFlow."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gangline.horovod.common import functions
from gangline.horovod.common.elastic import ObjectState, State, run
from gangline.horovod.tensorflow import _optimizer
from gangline.horovod.tensorflow.functions import broadcast_variables, shareable

__all__ = ["ObjectState", "State", "TensorFlowKerasState", "TensorFlowState", "run"]


def variables_of(optimizer: Any) -> list[Any]:
    listed = getattr(optimizer, "variables", [])
    return list(listed() if callable(listed) else listed)


class TensorFlowState(ObjectState):
    """Variables, which are restored in place, and as keywords any other values."""

    kept_in = (*ObjectState.kept_in, "_values")

    def __init__(self, variables: Any = None, session: Any = None, **values: Any) -> None:
        if variables is None and tf.executing_eagerly():
            raise ValueError("there are no global variables here; pass variables=")
        self.variables = tf.compat.v1.global_variables() if variables is None else variables
        self.session = session or tf.compat.v1.get_default_session()
        super().__init__(**values)
        self.save()

    def _list_variables(self) -> list[Any]:
        return shareable(self.variables)

    def _read(self, variables: list[Any]) -> list[Any]:
        return (
            [one.numpy() for one in variables]
            if tf.executing_eagerly()
            else list(self.session.run(variables))
        )

    def _write(self, variables: list[Any], values: list[Any]) -> None:
        for variable, value in zip(variables, values):
            if tf.executing_eagerly():
                variable.assign(value)
            else:
                variable.load(value, self.session)

    def save(self) -> None:
        self._kept = self._list_variables()
        self._values = self._read(self._kept)
        super().save()

    def restore(self) -> None:
        self._write(self._kept, self._values)
        super().restore()

    def sync(self) -> None:
        variables = self._list_variables()
        if tf.executing_eagerly():
            broadcast_variables(variables, 0)
        else:
            self._write(variables, functions.broadcast_object(self._read(variables)))
        super().sync()


class TensorFlowKerasState(TensorFlowState):
    """A built model, and its optimizer or another."""

    def __init__(
        self, model: Any, optimizer: Any = None, backend: Any = None, **values: Any
    ) -> None:
        if not model.built and not model.weights:
            raise ValueError(
                "the model has no weights yet; call it once, or model.build(input_shape)"
            )
        own = getattr(model, "optimizer", None)  # which may be the other's LossScaleOptimizer
        is_own = optimizer is None or _optimizer.inner_of(own) is optimizer
        self.model, self.optimizer = model, own if is_own else optimizer
        if self.optimizer is not None:  # or a worker that comes later would have fewer variables
            _optimizer.build(self.optimizer, model.trainable_variables)
        super().__init__([], **values)

    def _list_variables(self) -> list[Any]:
        return shareable([*self.model.weights, *variables_of(self.optimizer)])

    def restore(self) -> None:
        """What has been added up since the last update is dropped, as a newcomer has none."""
        exchange = _optimizer.exchange_of(self.optimizer)
        if exchange and exchange.accumulator.counter is not None:
            for variable in (exchange.accumulator.counter, *exchange.accumulator.totals.values()):
                variable.assign(tf.zeros_like(variable))
        super().restore()
