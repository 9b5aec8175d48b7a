"""Looking into a `tf.data.Dataset`: its steps, its tables, its shards and its shuffles."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from gangline._datasets import READER_REQUEST
from gangline._private_api import tensorflow_internals

_PYTHON_OPS = "PyFunc", "PyFuncStateless", "EagerPyFunc"
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


def is_lock(value: Any) -> bool:
    return isinstance(value, _LOCKS)


def reader_request(dataset: Any) -> Any:
    """The request of one of our readers, if this is the source of its `to_tf()`; else None."""
    return vars(dataset).get(READER_REQUEST)


def inputs_of(dataset: Any) -> list[Any]:
    """Some readers of files keep the dataset of their names, and do not list it as an input."""
    held = [one for one in vars(dataset).values() if isinstance(one, tf.data.Dataset)]
    inputs = [*tensorflow_internals.listed_inputs(dataset), *held]
    return list({id(one): one for one in inputs}.values())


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
    tensors = tensorflow_internals.source_tensors(dataset)
    if tensors is None:
        return []
    columns = [one for one in tensors if one.dtype != tf.variant and one.shape.rank]
    is_whole = len(columns) == len(tensors) and len({len(one) for one in columns}) == 1
    return columns if is_whole else []


def arguments_of(dataset: Any) -> dict[str, Any]:
    """A step's numbers and tensors, such as the count of a `take`."""
    plain = (bool, int, float, str, tf.Tensor)
    arguments = {name: one for name, one in vars(dataset).items() if isinstance(one, plain)}
    return {**arguments, "tensors": tensorflow_internals.held_tensors(dataset)}


def rank_shards(dataset: Any) -> list[tuple[int, int, Any]]:
    """The count, the index and the input of each `.shard` that divides anything."""
    shards = filter(None, map(tensorflow_internals.shard_arguments, steps_of(dataset)))
    return [shard for shard in shards if shard[0] > 1]


def shuffle_seeds(dataset: Any) -> list[tuple[int, int]]:
    """Those of each `.shuffle`. Two zeroes mean that it has none."""
    seeds = map(tensorflow_internals.shuffle_seed, steps_of(dataset))
    return [seed for seed in seeds if seed is not None]


def is_sloppy(dataset: Any) -> bool:
    """Whether a parallel step has been told that it may give its elements out of order."""
    return any(map(tensorflow_internals.may_reorder, steps_of(dataset)))


def _graphs_of(dataset: Any) -> Iterator[Any]:
    for step in steps_of(dataset):
        yield from (one.graph for one in tensorflow_internals.traced_functions(step))


def may_hide_randomness(dataset: Any) -> bool:
    """Whether one of its functions runs Python, draws numbers or makes datasets."""
    ops = (op for graph in _graphs_of(dataset) for op in graph.get_operations())
    return any(op.op_def.is_stateful or "Call" in op.type or "Dataset" in op.type for op in ops)


def may_see_state(dataset: Any) -> bool:
    """Whether one of its functions runs Python or uses a variable."""
    return any(
        graph.variables or any(node.op in _PYTHON_OPS for node in all_nodes(graph))
        for graph in _graphs_of(dataset)
    )


def all_nodes(graph: Any) -> Iterator[Any]:
    """The NodeDefs of a graph, and of the functions in it."""
    definition = graph.as_graph_def()
    yield from definition.node
    for function in definition.library.function:
        yield from function.node_def


def without_shards(dataset: Any, counts: set[int]) -> Any:
    """The same dataset, in which each `.shard` of one of these counts keeps every element."""
    graph = tensorflow_internals.dataset_to_graph(dataset)
    nodes = {node.name: node for node in graph.node}
    for node in graph.node:
        if node.op == "ShardDataset":
            count, index = (nodes[name.split(":")[0]].attr["value"] for name in node.input[1:3])
            if int(tf.make_ndarray(count.tensor)) in counts:
                count.tensor.CopyFrom(tf.make_tensor_proto(1, tf.int64))
                index.tensor.CopyFrom(tf.make_tensor_proto(0, tf.int64))
    whole = tensorflow_internals.dataset_from_graph(graph, dataset.element_spec)
    whole._gangline_made_from = [dataset]  # which keeps its Python functions alive
    return whole
