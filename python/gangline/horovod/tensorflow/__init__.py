"""Horovod's interface for TensorFlow."""

from __future__ import annotations

from gangline.tensorflow import _ops  # it refuses an old TensorFlow, so it comes first

# isort: split
from gangline.horovod.common.basics import *
from gangline.horovod.tensorflow import _keras_patches, elastic, mpi_ops, util
from gangline.horovod.tensorflow._tf1_sessions import BroadcastGlobalVariablesHook
from gangline.horovod.tensorflow._training import (
    DistributedGradientTape,
    DistributedOptimizer,
    PartialDistributedGradientTape,
)
from gangline.horovod.tensorflow.compression import Compression
from gangline.horovod.tensorflow.functions import *
from gangline.horovod.tensorflow.mpi_ops import *
from gangline.horovod.tensorflow.sync_batch_norm import SyncBatchNormalization
from gangline.horovod.tensorflow.util import _executing_eagerly

_keras_patches.apply()
