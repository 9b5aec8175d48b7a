"""Horovod's callbacks."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import tensorflow as tf

from gangline._private_api import keras_internals
from gangline.horovod.common import basics, functions
from gangline.horovod.tensorflow import _optimizer
from gangline.horovod.tensorflow._gradients import backing
from gangline.horovod.tensorflow.elastic import variables_of
from gangline.horovod.tensorflow.functions import broadcast_variables

__all__ = [
    "BestModelCheckpoint",
    "BroadcastGlobalVariablesCallback",
    "LearningRateScheduleCallback",
    "LearningRateWarmupCallback",
    "MetricAverageCallback",
]


class _Callback(tf.keras.callbacks.Callback):
    """It has what each Keras asks of one, since a model may be of the other than `tf.keras`."""

    async_safe = False

    def _implements_train_batch_hooks(self) -> bool:
        return True

    def _implements_test_batch_hooks(self) -> bool:
        return False

    _implements_predict_batch_hooks = _implements_test_batch_hooks


class BroadcastGlobalVariablesCallback(_Callback):
    """Gives all ranks the weights of `root_rank`, but for `local_variables`, as training begins."""

    def __init__(self, root_rank: int, device: str = "", local_variables: Any = None) -> None:
        super().__init__()
        self.root_rank = root_rank
        self.broadcast_done = False
        self._local = {id(backing(variable)) for variable in local_variables or ()}

    def register_local_var(self, var: Any) -> None:
        self._local.add(id(backing(var)))

    def _shared_weights(self) -> list[Any]:
        weights = self.model.weights if self.model.built else []
        return [one for one in weights if id(backing(one)) not in self._local]

    def on_train_begin(self, logs: Any = None) -> None:
        if self.broadcast_done:
            return
        stock = type(self.model).train_step.__module__.partition(".")[0] in ("keras", "tf_keras")
        if (
            stock
            and basics.size() > 1
            and not _optimizer.exchange_of(self.model.optimizer)
            and "train_on_batch" not in vars(self.model)
        ):
            warnings.warn(
                "gangline: each rank will train a model of its own; "
                "compile with hvd.DistributedOptimizer(optimizer)",
                stacklevel=2,
            )
        if (
            len(set(functions.allgather_object(len(self._shared_weights())))) == 1
        ):  # or some have yet to build it
            broadcast_variables(self._shared_weights(), self.root_rank)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """The first step has made the optimizer's variables, and any that the model lacked."""
        if not self.broadcast_done:
            slots = (
                [] if self._local else variables_of(self.model.optimizer)
            )  # some would be local too
            broadcast_variables([*self._shared_weights(), *slots], self.root_rank)
        self.broadcast_done = True


class MetricAverageCallback(_Callback):
    """Averages an epoch's logs over the ranks. Put it before the callbacks that read them."""

    def __init__(self, device: str = "") -> None:
        super().__init__()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        arrays = {key: np.asarray(value) for key, value in (logs or {}).items()}
        # With no name, this meets the gradients of a rank whose epoch is longer, and both fail at
        # once. With one, each would wait for the other until the stall's time-out.
        everyone = functions.allgather_object(
            {key: one for key, one in arrays.items() if one.dtype.kind in "fiu"}
        )
        for key in everyone[basics.rank()]:
            mean = np.mean([one[key] for one in everyone if key in one], axis=0)
            logs[key] = float(mean) if mean.ndim == 0 else mean


class LearningRateScheduleCallback(_Callback):
    """Sets the rate to `initial_lr * multiplier` from `start_epoch` until `end_epoch`.

    `multiplier` may be a function of the epoch, which unless `staircase` has a fraction.
    """

    def __init__(
        self,
        initial_lr: float,
        multiplier: Any,
        start_epoch: int = 0,
        end_epoch: int | None = None,
        staircase: bool = True,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
    ) -> None:
        super().__init__()
        if initial_lr is None:
            raise ValueError("initial_lr is needed")
        self.initial_lr, self.start_epoch, self.end_epoch = initial_lr, start_epoch, end_epoch
        self.multiplier = multiplier if callable(multiplier) else lambda epoch: multiplier
        self.staircase = staircase or not callable(multiplier)
        self.momentum_correction, self.steps_per_epoch = momentum_correction, steps_per_epoch
        self.current_epoch = 0

    def _rate(self) -> float:
        return float(np.asarray(_optimizer.inner_of(self.model.optimizer).learning_rate))

    def _set_rate(self, rate: float) -> None:
        """Keras's velocity has the old rate in it, so that is scaled too (Goyal et al., 2017)."""
        optimizer, old = _optimizer.inner_of(self.model.optimizer), self._rate()
        optimizer.learning_rate = rate
        if not self.momentum_correction or not old or old == self._rate():
            return
        if hasattr(optimizer, "get_slot_names"):
            velocities = [
                slots["momentum"]
                for slots in keras_internals.legacy_slots(optimizer)
                if "momentum" in slots
            ]
        else:
            velocities = getattr(optimizer, "momentums", None) or []
        for velocity in velocities:
            if velocity is not None:
                velocity.assign(velocity * (rate / old))

    def on_train_begin(self, logs: Any = None) -> None:
        self.steps_per_epoch = self.steps_per_epoch or self.params.get("steps")
        if not self.staircase and not self.steps_per_epoch:
            raise ValueError(
                "the length of an epoch is not known; "
                f"pass steps_per_epoch to {type(self).__name__}"
            )

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.current_epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        epoch = self.current_epoch
        if (
            epoch < self.start_epoch
            or (self.end_epoch is not None and epoch >= self.end_epoch)
            or (self.staircase and batch)
        ):
            return
        self._set_rate(
            self.initial_lr
            * self.multiplier(
                epoch if self.staircase else epoch + batch / (self.steps_per_epoch or 1)
            )
        )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs is not None:
            logs["lr"] = self._rate()


class LearningRateWarmupCallback(LearningRateScheduleCallback):
    """Raises the rate evenly from `initial_lr / size` to `initial_lr`, over `warmup_epochs`."""

    def __init__(
        self,
        initial_lr: float,
        warmup_epochs: int = 5,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        verbose: int = 0,
    ) -> None:
        def multiplier(epoch: float) -> float:
            done = min(
                (epoch + 1 / (self.steps_per_epoch or 1)) / warmup_epochs, 1
            )  # by the end of this batch
            return (1 + done * (basics.size() - 1)) / basics.size()

        super().__init__(
            initial_lr, multiplier, 0, warmup_epochs, False, momentum_correction, steps_per_epoch
        )
        self.verbose = verbose

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.verbose and epoch + 1 == self.end_epoch and basics.rank() == 0:
            print(f"\nEpoch {epoch + 1}: the learning rate has warmed up to {self._rate():g}.")


class BestModelCheckpoint(tf.keras.callbacks.ModelCheckpoint):
    """For `KerasEstimator(checkpoint_callback=...)`, which then returns the best model."""

    def __init__(
        self,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: Any = "epoch",
    ) -> None:
        path = "best.weights.h5" if save_weights_only else "best.keras"
        super().__init__(path, monitor, verbose, True, save_weights_only, mode, save_freq)
