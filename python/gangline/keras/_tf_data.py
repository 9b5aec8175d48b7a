"""Looking into a `tf.data.Dataset`, which takes TensorFlow's private names."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops, shard_op, shuffle_op
from tensorflow.python.data.ops.from_tensor_slices_op import _TensorSliceDataset
from tensorflow.python.data.ops.from_tensors_op import _TensorDataset
from tensorflow.python.ops import gen_experimental_dataset_ops

from gangline._datasets import READER_REQUEST

_LOCKS = (type(threading.Lock()), type(threading.RLock()))


def is_lock(value: Any) -> bool:
    return isinstance(value, _LOCKS)


def reader_request(dataset: Any) -> Any:
    """The request of one of our readers, if this is the source of its `to_tf()`; else None."""
    return vars(dataset).get(READER_REQUEST)


def inputs_of(dataset: Any) -> list[Any]:
    """Some readers of files keep the dataset of their names, and do not list it as an input."""
    held = [one for one in vars(dataset).values() if isinstance(one, tf.data.Dataset)]
    return list({id(one): one for one in (*dataset._inputs(), *held)}.values())


def steps_of(dataset: Any) -> Iterator[Any]:
    """The dataset, and all that it is made from."""
    waiting, seen = [dataset], set()
    while waiting:
        step = waiting.pop()
        if id(step) not in seen:
            seen.add(id(step))
            waiting += inputs_of(step)
            yield step


def table_of(dataset: Any) -> list[Any]:
    """The columns of a dataset that was made from arrays, or else none."""
    if not isinstance(dataset, (_TensorSliceDataset, _TensorDataset)):
        return []
    columns = [one for one in dataset._tensors if one.dtype != tf.variant and one.shape.rank]
    is_whole = len(columns) == len(dataset._tensors) and len({len(one) for one in columns}) == 1
    return columns if is_whole else []


def arguments_of(dataset: Any) -> dict[str, Any]:
    """A step's numbers and tensors, such as the count of a `take`."""
    plain = (bool, int, float, str, tf.Tensor)
    arguments = {name: one for name, one in vars(dataset).items() if isinstance(one, plain)}
    return {**arguments, "tensors": vars(dataset).get("_tensors")}


def functions_of(dataset: Any) -> list[Any]:
    return [wrapper._func for wrapper in dataset._functions()]


def rank_shards(dataset: Any) -> list[tuple[int, int, Any]]:
    """The count, the index and the input of each `.shard` that divides anything."""
    shards = (step for step in steps_of(dataset) if isinstance(step, shard_op._ShardDataset))
    found = [(int(one._num_shards), int(one._index), one._input_dataset) for one in shards]
    return [shard for shard in found if shard[0] > 1]


def shuffle_seeds(dataset: Any) -> list[tuple[int, int]]:
    """Those of each `.shuffle`. Two zeroes mean that it has none."""
    shuffles = (step for step in steps_of(dataset) if isinstance(step, shuffle_op._ShuffleDataset))
    return [(int(one._seed), int(one._seed2)) for one in shuffles]


def is_sloppy(dataset: Any) -> bool:
    """Whether a parallel step has been told that it may give its elements out of order."""
    return any(vars(step).get("_deterministic") in (False, "false") for step in steps_of(dataset))


def may_hide_randomness(dataset: Any) -> bool:
    """Whether one of its functions runs Python, draws numbers or makes datasets."""
    wrappers = (wrapper for step in steps_of(dataset) for wrapper in step._functions())
    ops = (op for wrapper in wrappers for op in wrapper.function.graph.get_operations())
    return any(op.op_def.is_stateful or "Call" in op.type or "Dataset" in op.type for op in ops)


def without_shards(dataset: Any, counts: set[int]) -> Any:
    """The same dataset, in which each `.shard` of one of these counts keeps every element."""
    serialized = dataset._as_serialized_graph(
        external_state_policy=tf.data.experimental.ExternalStatePolicy.IGNORE
    )
    graph = tf.compat.v1.GraphDef.FromString(serialized.numpy())
    nodes = {node.name: node for node in graph.node}
    for node in graph.node:
        if node.op == "ShardDataset":
            count, index = (nodes[name.split(":")[0]].attr["value"] for name in node.input[1:3])
            if int(tf.make_ndarray(count.tensor)) in counts:
                count.tensor.CopyFrom(tf.make_tensor_proto(1, tf.int64))
                index.tensor.CopyFrom(tf.make_tensor_proto(0, tf.int64))
    variant = gen_experimental_dataset_ops.dataset_from_graph(graph.SerializeToString())
    whole = dataset_ops._VariantDataset(variant, dataset.element_spec)
    whole._made_from = [dataset]  # whose Python functions last only as long as it does
    return whole
