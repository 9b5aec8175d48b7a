"""The distributed tape and optimizer. `groups` and `num_groups` change nothing: all gradients of
one type always travel together."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gangline.horovod.common import _ops
from gangline.horovod.common.process_sets import ProcessSet, global_process_set
from gangline.horovod.tensorflow import _keras_patches, _optimizer, _tf1_sessions
from gangline.horovod.tensorflow._gradients import Accumulator, Reducer
from gangline.horovod.tensorflow.compression import Compression


class _Tape(tf.GradientTape):
    """It shares the state of the tape that it wraps, which may record before or after."""

    __slots__ = ("_reducer",)

    def __init__(self, tape: Any, reducer: Reducer) -> None:
        object.__setattr__(self, "__dict__", vars(tape))
        self._reducer = reducer

    def register_local_source(self, source: Any) -> None:
        """Keep its gradient out of the reduction."""
        self._reducer.keep_local(source)

    @tf.autograph.experimental.do_not_convert
    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        use_generic_names: bool = False,
        **options: Any,
    ) -> Any:
        listed = tf.nest.flatten(sources)
        gradients = super().gradient(target, listed, output_gradients, **options)
        return tf.nest.pack_sequence_as(sources, self._reducer(gradients, listed))

    def get_local_and_global_gradients(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        use_generic_names: bool = False,
    ) -> tuple[list[Any], list[Any]]:
        """Two lists of (source, gradient)."""
        pairs = list(zip(sources, self.gradient(target, list(sources), output_gradients)))
        is_local = self._reducer.is_local
        return [pair for pair in pairs if is_local(pair[0])], [
            pair for pair in pairs if not is_local(pair[0])
        ]


def DistributedGradientTape(
    gradtape: Any,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    op: int = _ops.Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: Any = None,
    process_set: ProcessSet = global_process_set,
    scale_local_gradients: bool = True,
) -> Any:
    """A tape whose `gradient` gives the average over the ranks."""
    return _Tape(
        gradtape,
        Reducer(
            compression,
            sparse_as_dense,
            op,
            gradient_predivide_factor,
            process_set,
            scale_local_gradients,
        ),
    )


def PartialDistributedGradientTape(
    gradtape: Any, *args: Any, local_layers: Any = None, **kwargs: Any
) -> Any:
    """The same, but for the weights of `local_layers`."""
    tape = DistributedGradientTape(gradtape, *args, **kwargs)
    tape._reducer.keep_layers_local(local_layers)
    return tape


def DistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    use_locking: bool = False,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    backward_passes_per_step: int = 1,
    op: int = _ops.Average,
    gradient_predivide_factor: float = 1.0,
    average_aggregated_gradients: bool = False,
    num_groups: int = 0,
    groups: Any = None,
    process_set: ProcessSet = global_process_set,
    scale_local_gradients: bool = True,
) -> Any:
    """An optimizer like this one, of Keras or TensorFlow 1, that averages the ranks' gradients."""
    _keras_patches.apply()  # tf_keras may have been imported since
    reducer = Reducer(
        compression,
        sparse_as_dense,
        op,
        gradient_predivide_factor,
        process_set,
        scale_local_gradients,
    )
    if isinstance(optimizer, tf.compat.v1.train.Optimizer):
        return _tf1_sessions.Optimizer(
            optimizer,
            name,
            reducer,
            Accumulator(backward_passes_per_step, average_aggregated_gradients),
        )
    return _optimizer.distribute(
        optimizer, reducer, backward_passes_per_step, average_aggregated_gradients
    )
