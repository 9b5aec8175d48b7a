"""What programs in the style of TensorFlow 1 use."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gangline.horovod.tensorflow._gradients import Accumulator, Reducer
from gangline.horovod.tensorflow.functions import broadcast_global_variables


class BroadcastGlobalVariablesHook(tf.compat.v1.train.SessionRunHook):
    """Gives all ranks the variables of `root_rank` when their session has been made."""

    __module__ = "gangline.horovod.tensorflow"

    def __init__(self, root_rank: int, device: str = "") -> None:
        self.root_rank = root_rank

    def begin(self) -> None:
        self._op = broadcast_global_variables(self.root_rank)

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._op)


class Optimizer(tf.compat.v1.train.Optimizer):
    def __init__(
        self, optimizer: Any, name: str | None, reducer: Reducer, accumulator: Accumulator
    ) -> None:
        super().__init__(False, name or f"Distributed{type(optimizer).__name__}")
        self._optimizer, self._reducer, self._accumulator = optimizer, reducer, accumulator
        self.get_slot, self.get_slot_names, self.variables = (
            optimizer.get_slot,
            optimizer.get_slot_names,
            optimizer.variables,
        )

    def register_local_var(self, var: Any) -> None:
        self._reducer.keep_local(var)

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        gradients, variables = zip(*self._optimizer.compute_gradients(*args, **kwargs))
        return list(
            zip(
                self._reducer(gradients, variables) if self._accumulator.passes == 1 else gradients,
                variables,
            )
        )

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Any:
        if self._accumulator.passes == 1:
            return self._optimizer.apply_gradients(grads_and_vars, global_step, name)
        gradients, variables = zip(*grads_and_vars)
        return self._accumulator.step(
            gradients,
            variables,
            lambda totals: self._optimizer.apply_gradients(
                zip(self._reducer(totals, variables), variables), global_step, name
            ),
            lambda: None if global_step is None else global_step.assign_add(1),
        )
