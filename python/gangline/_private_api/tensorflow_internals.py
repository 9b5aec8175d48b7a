"""TensorFlow's private names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops, map_op, shard_op, shuffle_op
from tensorflow.python.data.ops.from_tensor_slices_op import _TensorSliceDataset
from tensorflow.python.data.ops.from_tensors_op import _TensorDataset
from tensorflow.python.eager import context, record
from tensorflow.python.framework import auto_control_deps
from tensorflow.python.ops import control_flow_util, gen_experimental_dataset_ops
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

# Eager execution and variables


def eager_mode() -> Any:
    """A context in which ops run at once, even if the program has turned that off."""
    return context.eager_mode()


is_tape_recording = record.could_possibly_record


def make_plain_variable(value: Any) -> Any:
    """A variable that is not trainable, made without the hook by which `tf.function` refuses a new
    `tf.Variable` after its first trace."""
    return ResourceVariable(value, trainable=False)


def was_restored(trackable: Any) -> bool:
    """Whether a checkpoint has been loaded into it. The attribute numbers the last restore."""
    return bool(getattr(trackable, "_update_uid", -1) >= 0)


def count_workers(strategy: Any) -> int:
    return int(strategy.extended._num_workers)


# AutoGraph


# Gives whether the calling code is being converted. A wrapper round it would be converted itself.
autograph_status = tf.__internal__.autograph.control_status_ctx


def convert_as(function: Any, status: Any) -> Any:
    """The function, converted only if code with this `autograph_status` would convert it."""
    return tf.__internal__.autograph.tf_convert(function, status, convert_by_default=False)


# Graphs


def is_stateful(op: Any) -> bool:
    return bool(op._is_stateful)


def was_made_before(op: Any, other: Any) -> bool:
    return bool(op._id < other._id)


def run_after(op: Any, earlier: Any) -> None:
    """Add a control dependency to an op that has already been made."""
    op._add_control_input(earlier)


def keeps_program_order(graph: Any) -> bool:
    """Whether its stateful ops run in the order in which they were made, as in `tf.function`."""
    return bool(graph.building_function and graph._add_control_dependencies)


def is_compiled_by_xla(graph: Any) -> bool:
    return bool(control_flow_util.GraphOrParentsInXlaContext(graph))


def function_nodes(graph: Any, name: str) -> Any:
    """The NodeDefs of a function that the graph calls."""
    function = graph._get_function(name)
    return function.cached_definition.node_def if function else ()


def call_when_traced(graph: Any, callback: Callable[[], None]) -> None:
    """Call it once, when the graph's present scope ends."""
    if callback not in graph._scope_exit_callbacks:
        graph._add_scope_exit_callback(callback)


def call_when_ordering(callback: Callable[[Any], None]) -> None:
    """From now on, call it with each op for which any `tf.function` works out dependencies."""

    def resolver(op: Any, reads: Any, writes: Any) -> bool:
        callback(op)
        return False  # the resources that the op reads and writes are unchanged

    resolver.__name__ = f"gangline_{callback.__name__}"  # the registry takes each name once
    auto_control_deps.register_acd_resource_resolver(resolver)


# tf.data. A "step" is one dataset of a pipeline, such as the result of one `.map`.


def listed_inputs(step: Any) -> list[Any]:
    return list(step._inputs())


def source_tensors(step: Any) -> list[Any] | None:
    """What `from_tensors` or `from_tensor_slices` was given; None for any other step."""
    if isinstance(step, (_TensorSliceDataset, _TensorDataset)):
        return list(step._tensors)
    return None


def held_tensors(step: Any) -> Any:
    """The same, for a step of any class that keeps tensors under that name; else None."""
    return vars(step).get("_tensors")


def python_functions(step: Any) -> list[Any]:
    """The user's functions that the step was given."""
    return [wrapper._func for wrapper in step._functions()]


def traced_functions(step: Any) -> list[Any]:
    return [wrapper.function for wrapper in step._functions()]


def shard_arguments(step: Any) -> tuple[int, int, Any] | None:
    """The count, the index and the input of a `.shard`; None for any other step."""
    if isinstance(step, shard_op._ShardDataset):
        return int(step._num_shards), int(step._index), step._input_dataset
    return None


def shuffle_seed(step: Any) -> tuple[int, int] | None:
    """The seed of a `.shuffle`, which is two zeroes if it has none; None for any other step."""
    if isinstance(step, shuffle_op._ShuffleDataset):
        return int(step._seed), int(step._seed2)
    return None


def may_reorder(step: Any) -> bool:
    """Whether it is a parallel step that was given `deterministic=False`."""
    return vars(step).get("_deterministic") in (False, "false")


def dataset_to_graph(dataset: Any) -> Any:
    policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    serialized = dataset._as_serialized_graph(external_state_policy=policy)
    return tf.compat.v1.GraphDef.FromString(serialized.numpy())


def dataset_from_graph(graph: Any, element_spec: Any) -> Any:
    variant = gen_experimental_dataset_ops.dataset_from_graph(graph.SerializeToString())
    return dataset_ops._VariantDataset(variant, element_spec)


def map_on_own_thread(dataset: Any, function: Callable[..., Any]) -> Any:
    """`dataset.map(function)`, whose ops stay off TensorFlow's shared pool of threads."""
    return map_op._MapDataset(dataset, function, use_inter_op_parallelism=False)
