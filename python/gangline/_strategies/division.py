"""Whether a dataset under MultiWorkerMirroredStrategy is all of the data, or one worker's own part.

As TensorFlow has it, it is all of the data unless the script has declared otherwise. Every worker
makes the same calls here, and all come to the same decision.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import input_ops

from . import pipelines, rows
from .channel import channel_of

_Policy = tf.data.experimental.AutoShardPolicy
_models: list[Any] = []


def _is_same_everywhere(strategy: Any, value: Any) -> bool:
    return all(one == value for one in channel_of(strategy).gather(value))


def _auto_shard(strategy: Any, dataset: Any) -> Any:
    channel = channel_of(strategy)
    return input_ops.auto_shard_dataset(dataset, channel.size, channel.index)


def _can_deal_files(strategy: Any, dataset: Any) -> bool:
    """Whether all workers have one list of files, with a file for each."""
    names = [tensor for tensor in pipelines.sources(dataset) if tensor.dtype == tf.string]
    fewest = min((len(tensor) for tensor in names), default=0)
    is_same = _is_same_everywhere(strategy, rows.digest(names))
    return is_same and fewest >= channel_of(strategy).size


def undo_unsafe_shards(strategy: Any, dataset: Any) -> tuple[bool, Any]:
    """Return whether the workers have divided a dataset with `.shard`, and the dataset to read.

    A `.shard` after steps that differ between the workers, such as a shuffle with no seed, would
    lose some rows and repeat others. It is taken out, which makes the dataset all of the data.
    """
    channel = channel_of(strategy)
    shards = pipelines.shards(dataset)
    everyones = channel.gather([pipelines.shard_index(shard) for shard in shards])
    by_worker = [shard for shard, *indices in zip(shards, *everyones) if len(set(indices)) > 1]
    if not by_worker:
        return len(set(map(len, everyones))) > 1, dataset
    (upstream,) = by_worker[0]._inputs()
    facts = rows.digest(pipelines.sources(upstream)), pipelines.shuffle_seeds(upstream)
    is_fixed = pipelines.has_fixed_order(upstream)
    if _is_same_everywhere(strategy, (facts, is_fixed)) and is_fixed:
        return True, dataset
    return False, pipelines.without_shards(dataset, pipelines.shard_count(by_worker[0]))


def find_declared(strategy: Any, dataset: Any) -> Any:
    """This worker's own part, if the dataset's options say how to get one. Else None."""
    policy = dataset.options().experimental_distribute.auto_shard_policy
    if policy == _Policy.OFF:
        return dataset
    if policy == _Policy.HINT or (policy == _Policy.FILE and _can_deal_files(strategy, dataset)):
        return _auto_shard(strategy, dataset)
    return None


@contextlib.contextmanager
def for_model(model: Any) -> Iterator[None]:
    """Around a `fit` or an `evaluate`, whose iterators do not know their model."""
    _models.append(model)
    try:
        yield
    finally:
        _models.pop()


def divide(strategy: Any, dataset: Any, given: dict[str, Any], adapter: Any) -> tuple[bool, Any]:
    """Return whether the dataset is this worker's own part, and the dataset to read.

    Keras has made the adapter from what was `given`, and the dataset from that. Where nothing is
    declared, a strategy from `gangline.keras.strategy` looks into them with `_gangline_is_own`.
    """
    is_own, whole = undo_unsafe_shards(strategy, dataset)
    if is_own or whole is not dataset:
        return is_own, whole
    own = find_declared(strategy, dataset)
    if own is not None:
        return True, own
    if not hasattr(strategy, "_gangline_is_own"):
        return False, dataset
    return strategy._gangline_is_own(_models[-1], given, adapter), dataset
