"""Horovod's interface for Keras 3 and tf_keras."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from gangline._private_api import tensorflow_internals
from gangline.horovod import tensorflow as _hvd
from gangline.horovod.common import _ops
from gangline.horovod.common.basics import *
from gangline.horovod.common.process_sets import ProcessSet, global_process_set
from gangline.horovod.tensorflow import (
    Compression,
    DistributedGradientTape,
    PartialDistributedGradientTape,
    SyncBatchNormalization,
    _gradients,
    _optimizer,
    allgather_object,
    broadcast_object,
    broadcast_variables,
    join,
)
from gangline.horovod.tensorflow.keras import callbacks, elastic


def DistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1.0,
    op: int = _ops.Average,
    backward_passes_per_step: int = 1,
    average_aggregated_gradients: bool = False,
    num_groups: int = 0,
    groups: Any = None,
    process_set: ProcessSet = global_process_set,
    scale_local_gradients: bool = True,
) -> Any:
    """An optimizer with the settings and state of this one, which averages the ranks' gradients."""
    if _ops.choose(op) not in (_ops.Average, _ops.Sum):
        raise ValueError("op takes hvd.Average or hvd.Sum")
    return _hvd.DistributedOptimizer(
        optimizer,
        name,
        False,
        "",
        "",
        compression,
        sparse_as_dense,
        backward_passes_per_step,
        op,
        gradient_predivide_factor,
        average_aggregated_gradients,
        process_set=process_set,
        scale_local_gradients=scale_local_gradients,
    )


def PartialDistributedOptimizer(
    optimizer: Any, *args: Any, local_layers: Any = None, **kwargs: Any
) -> Any:
    """The same, but for the weights of `local_layers`."""
    distributed = DistributedOptimizer(optimizer, *args, **kwargs)
    distributed._gangline_exchange.reducer.keep_layers_local(local_layers)
    return distributed


def _evaluate(collective: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
    """A tensor; but NumPy's value where a script in the style of TensorFlow 1 builds its graph."""
    if tf.compat.v1.executing_eagerly_outside_functions() or tf.inside_function():
        return collective(value, *args, **kwargs)
    with tensorflow_internals.eager_mode():
        return np.asarray(collective(value, *args, **kwargs))[()]


def allreduce(
    value: Any,
    name: str | None = None,
    average: bool | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    op: int | None = None,
    compression: Any = Compression.none,
) -> Any:
    return _evaluate(
        _hvd.allreduce,
        value,
        average,
        "",
        "",
        compression,
        op,
        prescale_factor,
        postscale_factor,
        name,
    )


def allgather(value: Any, name: str | None = None) -> Any:
    return _evaluate(_hvd.allgather, value, name)


def broadcast(value: Any, root_rank: int, name: str | None = None) -> Any:
    return _evaluate(_hvd.broadcast, value, root_rank, name)


def reducescatter(value: Any, name: str | None = None, op: int = _ops.Average) -> Any:
    return _evaluate(_hvd.reducescatter, value, op=op, name=name)


def broadcast_global_variables(root_rank: int) -> None:
    """Give a graph's variables the values of `root_rank`, at once, in the session of tf_keras."""
    broadcast_all = _hvd.broadcast_global_variables(root_rank)
    tf.compat.v1.keras.backend.get_session().run(broadcast_all)


def load_model(
    filepath: Any,
    custom_optimizers: Any = None,
    custom_objects: Any = None,
    compression: Any = Compression.none,
    legacy_opts: bool = False,
) -> Any:
    """Load a saved model, with its optimizer distributed and that one's state kept."""
    known = {
        "SyncBatchNormalization": SyncBatchNormalization,
        **{kind.__name__: kind for kind in custom_optimizers or ()},
        **(custom_objects or {}),
    }
    model = tf.keras.models.load_model(filepath, custom_objects=known)
    optimizer = getattr(model, "optimizer", None)
    if optimizer is not None and not _optimizer.exchange_of(optimizer):
        reducer = _gradients.Reducer(compression)
        _optimizer.distribute(_optimizer.inner_of(optimizer), reducer, 1, False, in_place=True)
        model.jit_compile = False
    return model
