"""What any `tf.data.Dataset` that we iterate needs."""

from __future__ import annotations

import os
from typing import Any

import tensorflow as tf

# The attribute under which the source of a reader's `to_tf()` keeps that reader's request.
READER_REQUEST = "_gangline_request"


def untuned(dataset: Any) -> Any:
    """On one CPU, or a shared one, tf.data's tuning thread often misses the call to stop, and
    dropping an iterator then waits for as much as a minute. There is little to tune there."""
    has_one_cpu = len(os.sched_getaffinity(0)) == 1 or os.getenv("TF_NUM_INTRAOP_THREADS") == "1"
    if not has_one_cpu or dataset.options().autotune.enabled is not None:
        return dataset
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
