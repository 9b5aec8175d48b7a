"""The private names of Keras 3 and tf_keras. Importing this module imports neither."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from typing import Any

# These are attributes of this module. Each is imported from Keras 3 when it is first used.
IMPORTS = {
    "CompileLoss": "keras.src.trainers.compile_utils:CompileLoss",
    "CompileMetrics": "keras.src.trainers.compile_utils:CompileMetrics",
    "DataAdapter": "keras.src.trainers.data_adapters.data_adapter:DataAdapter",
    "LossFunctionWrapper": "keras.src.losses.losses:LossFunctionWrapper",
    "MetricsList": "keras.src.trainers.compile_utils:MetricsList",
    "Variable": "keras.src.backend:Variable",
    "apply_mask": "keras.src.losses.loss:apply_mask",
    "can_convert_arrays": "keras.src.trainers.data_adapters.array_data_adapter:can_convert_arrays",
    "class_weight_to_sample_weights": (
        "keras.src.trainers.data_adapters.data_adapter_utils:class_weight_to_sample_weights"
    ),
    "get_data_adapter": "keras.src.trainers.data_adapters:get_data_adapter",
    "get_keras_mask": "keras.src.backend.common.masking:get_keras_mask",
    "global_seed_generator": "keras.src.random.seed_generator:global_seed_generator",
    "pythonify_logs": "keras.src.utils.python_utils:pythonify_logs",
    "set_keras_mask": "keras.src.backend.common.masking:set_keras_mask",
    "slice_tensorflow_sparse_wrapper": (
        "keras.src.trainers.data_adapters.array_slicing:slice_tensorflow_sparse_wrapper"
    ),
    "to_tensorflow_sparse_wrapper": (
        "keras.src.trainers.data_adapters.array_slicing:to_tensorflow_sparse_wrapper"
    ),
    "train_validation_split": (
        "keras.src.trainers.data_adapters.array_slicing:train_validation_split"
    ),
}

# The keyword with which `fit` calls `evaluate`.
CACHED_VALIDATION_KEYWORD = "_use_cached_eval_dataset"

# The method of `BatchNormalization` that gives a batch's mean and variance.
BATCH_MOMENTS = "_moments"

# The attributes that Keras sets on each callback at the start of a call.
CALLBACK_LINKS = ("_model", "params")

_REDUCE_LOSS = "reduce_weighted_values"
_WEIGHT_DECAY_EXCLUSIONS = (
    "_exclude_from_weight_decay",
    "_exclude_from_weight_decay_names",
    "_exclude_from_weight_decay_pattern",
    "_exclude_from_weight_decay_cache",
)


def __getattr__(name: str) -> Any:
    if name not in IMPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, pkgutil.resolve_name(IMPORTS[name]))


# Models and layers


def all_layers(layer: Any) -> list[Any]:
    """The layer or model itself, and every layer inside it."""
    return list(layer._flatten_layers())


def compile_arguments(model: Any) -> dict[str, Any]:
    """What `compile` was given."""
    return dict(getattr(getattr(model, "_compile_config", None), "config", {}))


def initial_epoch(model: Any) -> int | None:
    """The epoch that `BackupAndRestore` has told `fit` to start from."""
    epoch: int | None = model._initial_epoch
    return epoch


def set_initial_epoch(model: Any, epoch: int | None) -> None:
    model._initial_epoch = epoch


def logs_as_list(model: Any, logs: dict[str, Any]) -> Any:
    """What `train_on_batch` returns without `return_dict`."""
    return model._flatten_metrics_in_order(logs)


def is_keras_2_batch_norm(layer: Any) -> bool:
    return hasattr(layer, "_fused_batch_norm")


def batch_norm_axes(layer: Any) -> Any:
    """The axes that a `BatchNormalization` of Keras 3 averages over; None for one of Keras 2."""
    return getattr(layer, "_reduction_axes", None)


def backing_value(variable: Any) -> Any:
    """What holds the value of one of Keras 3's variables; None for any other object."""
    return getattr(variable, "_value", None)


# Losses and metrics


def loss_reducers() -> list[tuple[Any, str]]:
    """Each module and name through which a loss reduces its rows' values to one number."""
    modules = map(pkgutil.resolve_name, ("keras.src.losses.loss", "keras.src.losses.losses"))
    return [(module, _REDUCE_LOSS) for module in modules if hasattr(module, _REDUCE_LOSS)]


def compiled_losses(model: Any) -> list[Any]:
    """The loss of each output. There are none until the model's loss has been built."""
    return [one.loss for one in getattr(model._compile_loss, "_flat_losses", None) or ()]


def loss_trackers(model: Any) -> Sequence[Any]:
    """The metrics that report the loss of each output, in a model with several."""
    return getattr(model._compile_loss, "metrics", ())


def given_metrics(model: Any) -> Any:
    """The `metrics` argument of `compile`, or None."""
    compiled = getattr(model, "_compile_metrics", None) or getattr(model, "compiled_metrics", None)
    return getattr(compiled, "_user_metrics", None)


def wrapped_function(metric: Any) -> Any:
    """The function in a `MeanMetricWrapper`."""
    return metric._fn


def wrapped_keywords(loss_or_metric: Any) -> Any:
    """The keywords that it passes to the function that it wraps, if it wraps one."""
    return getattr(loss_or_metric, "_fn_kwargs", {})


# Optimizers


def given_learning_rate(optimizer: Any) -> Any:
    """The variable, schedule or function itself, where `learning_rate` gives its present value."""
    return getattr(optimizer, "_learning_rate", None)


def trained_variables(optimizer: Any) -> Any:
    """The variables that the optimizer was built for."""
    return getattr(optimizer, "_trainable_variables", ())


def step_counter(optimizer: Any) -> Any:
    """The variable behind `iterations`, or None if it has not been made."""
    return getattr(optimizer, "_iterations", None)


def is_built(optimizer: Any) -> bool:
    return bool(getattr(optimizer, "built", False) or getattr(optimizer, "_built", False))


def build_optimizer(optimizer: Any, variables: Sequence[Any]) -> None:
    if hasattr(optimizer, "_create_all_weights"):  # a legacy optimizer of tf_keras
        optimizer._create_all_weights(variables)
    elif not is_built(optimizer):
        optimizer.build(variables)


def legacy_slots(optimizer: Any) -> list[dict[str, Any]]:
    """For each variable that a legacy optimizer of tf_keras trains, its slots by name."""
    return list(getattr(optimizer, "_slots", {}).values())


def decays_weight(optimizer: Any, variable: Any) -> bool:
    return bool(optimizer._use_weight_decay(variable))


def copy_weight_decay_exclusions(source: Any, target: Any) -> None:
    """An optimizer's config leaves out what `exclude_from_weight_decay` was given."""
    for name in _WEIGHT_DECAY_EXCLUSIONS:
        if name in vars(source):
            vars(target)[name] = vars(source)[name]


# Data and callbacks


def peeked_batches(adapter: Any) -> list[Any] | None:
    """The batches that a generator's adapter has already taken; None for any other adapter."""
    return list(adapter._first_batches) if hasattr(adapter, "_first_batches") else None


def logs_batches(tensorboard: Any) -> bool:
    """Whether that callback writes summaries or profiles for single batches."""
    return bool(tensorboard.update_freq != "epoch" or tensorboard._should_trace)


def fit_callback_to_keras_2(callback: Any) -> None:
    """tf_keras asks each callback which batch hooks it has, and one of Keras 3 cannot answer."""
    for name in (
        "_implements_train_batch_hooks",
        "_implements_test_batch_hooks",
        "_implements_predict_batch_hooks",
    ):
        if not hasattr(callback, name):
            setattr(callback, name, lambda: True)
