"""Batch normalization over the batches of all ranks."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gangline._private_api import keras_internals
from gangline.horovod.common import _ops
from gangline.horovod.tensorflow.mpi_ops import allreduce


class SyncBatchNormalization(tf.keras.layers.BatchNormalization):
    def __init__(self, fused: bool | None = False, **kwargs: Any) -> None:
        if fused:
            raise ValueError("SyncBatchNormalization cannot be fused")
        is_keras_2 = keras_internals.is_keras_2_batch_norm(self)
        super().__init__(**kwargs, **({"fused": False} if is_keras_2 else {}))

    def _moments(
        self, inputs: Any, *args: Any, mask: Any = None, keep_dims: bool = False
    ) -> tuple[Any, Any]:
        """This overrides `keras_internals.BATCH_MOMENTS`, whose arguments differ by version."""
        axes = keras_internals.batch_norm_axes(self)
        if axes is None:  # Keras 2 passes the axes
            axes = args[0]
        elif args:  # and Keras 3 the mask
            mask = args[0]
        values = tf.cast(inputs, tf.float64)
        weights = (
            tf.ones_like(values)
            if mask is None
            else tf.broadcast_to(tf.cast(mask, tf.float64)[..., None], tf.shape(values))
        )
        own = [
            tf.reduce_sum(part * weights, axes, keep_dims)
            for part in (1.0, values, values * values)
        ]
        count, total, squares = tf.unstack(allreduce(tf.stack(own), op=_ops.Sum), 3)
        mean = tf.math.divide_no_nan(total, count)
        variance = tf.maximum(tf.math.divide_no_nan(squares, count) - mean * mean, 0)
        return tf.cast(mean, inputs.dtype), tf.cast(variance, inputs.dtype)
