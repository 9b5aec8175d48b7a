"""Horovod's interface for PyTorch."""

from __future__ import annotations

from gangline.horovod.common.basics import *
from gangline.horovod.common.functions import allgather_object, broadcast_object, join
from gangline.horovod.torch import elastic, mpi_ops
from gangline.horovod.torch.compression import Compression
from gangline.horovod.torch.functions import broadcast_optimizer_state, broadcast_parameters
from gangline.horovod.torch.mpi_ops import *
from gangline.horovod.torch.optimizer import DistributedOptimizer
from gangline.horovod.torch.sync_batch_norm import SyncBatchNorm
