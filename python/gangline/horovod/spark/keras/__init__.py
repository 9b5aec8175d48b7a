"""Keras models as stages of Spark ML.

Programs also import this as `hvd` and expect the rest of Horovod on it, so that is here too. In the
driver, `hvd.init()` makes rank 0 of 1; the estimator's ranks are in the executors.
"""

from __future__ import annotations

from gangline.horovod import spark
from gangline.horovod.common.basics import *
from gangline.horovod.spark.keras._estimator import KerasEstimator
from gangline.horovod.spark.keras._model import KerasModel
from gangline.horovod.tensorflow.keras import (
    Compression,
    DistributedOptimizer,
    allgather,
    allreduce,
    broadcast,
    callbacks,
    load_model,
)
