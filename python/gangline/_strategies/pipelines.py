"""What can be told of a `tf.data.Dataset` without reading it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import from_tensor_slices_op, shard_op, shuffle_op

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc", "GeneratorDataset"}
_READER_OPS = {"GanglineOpen", "GanglineNext"}


def stages(dataset: Any) -> Iterator[Any]:
    """The dataset, and all those that it reads from."""
    yield dataset
    held = [one for one in vars(dataset).values() if isinstance(one, tf.data.Dataset)]
    for earlier in {id(one): one for one in (*dataset._inputs(), *held)}.values():
        yield from stages(earlier)


def _functions(dataset: Any) -> list[Any]:
    return [wrapper.function for stage in stages(dataset) for wrapper in stage._functions()]


def _nodes(dataset: Any) -> Iterator[Any]:
    """The ops of the functions that it maps, and of those that they call."""
    for function in _functions(dataset):
        graph = function.graph.as_graph_def()
        yield from graph.node
        for called in graph.library.function:
            yield from called.node_def


def sources(dataset: Any) -> list[Any]:
    """The tensors that it takes slices of: rows, or the names of files."""
    kind = from_tensor_slices_op._TensorSliceDataset
    found = [one for stage in stages(dataset) if isinstance(stage, kind) for one in stage._tensors]
    return [tensor for tensor in found if tensor.dtype != tf.variant]


def shards(dataset: Any) -> list[Any]:
    return [stage for stage in stages(dataset) if isinstance(stage, shard_op._ShardDataset)]


def shard_index(shard: Any) -> int:
    return int(shard._index)


def shard_count(shard: Any) -> int:
    return int(shard._num_shards)


def shuffle_seeds(dataset: Any) -> list[tuple[int, int]]:
    """A shuffle that has no seed has (0, 0)."""
    shuffles = (one for one in stages(dataset) if isinstance(one, shuffle_op._ShuffleDataset))
    return [(int(one._seed), int(one._seed2)) for one in shuffles]


def has_fixed_order(dataset: Any) -> bool:
    """Whether another process with the same sources and seeds gets the same rows in this order."""
    if (0, 0) in shuffle_seeds(dataset) or dataset.options().deterministic is False:
        return False
    if any(getattr(stage, "_deterministic", None) == "false" for stage in stages(dataset)):
        return False
    if any(node.op in _PYTHON_OPS for node in _nodes(dataset)):
        return False
    ops = (op for function in _functions(dataset) for op in function.graph.get_operations())
    # Reading a file is stateful too, but only what is drawn at random takes a seed.
    return not any("seed" in op.node_def.attr or op.type.startswith("Shuffle") for op in ops)


def is_portable(dataset: Any) -> bool:
    """Whether a bare TensorFlow server can run it: it needs no Python, table or variable."""
    captured = (one for function in _functions(dataset) for one in function.captured_inputs)
    if any(tensor.dtype == tf.resource for tensor in captured):
        return False
    return not any(node.op in _PYTHON_OPS | _READER_OPS for node in _nodes(dataset))


def without_shards(dataset: Any, count: int) -> Any:
    """The same dataset, but that each `.shard(count, ...)` lets all of its elements through."""
    serialized = tf.raw_ops.DatasetToGraphV2(
        input_dataset=tf.data.experimental.to_variant(dataset),
        external_state_policy=1,  # which is to allow it, since the graph stays in this process
    )
    graph = tf.compat.v1.GraphDef.FromString(serialized.numpy())
    values = {node.name: node.attr["value"].tensor for node in graph.node if node.op == "Const"}
    for node in graph.node:
        if node.op == "ShardDataset" and tf.make_ndarray(values[node.input[1]]) == count:
            for name, number in zip(node.input[1:], (1, 0)):
                values[name].CopyFrom(tf.make_tensor_proto(number, tf.int64))
    variant = tf.raw_ops.DatasetFromGraph(graph_def=graph.SerializeToString())
    whole = tf.data.experimental.from_variant(variant, dataset.element_spec)
    whole._gangline_sharded = [dataset]  # which keeps its Python functions and its tables alive
    return whole


def is_without_shards(dataset: Any) -> bool:
    return any(hasattr(stage, "_gangline_sharded") for stage in stages(dataset))
