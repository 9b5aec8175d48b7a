"""Describing arrays, frames and models for `fingerprint`, without their layout in memory.

Only libraries that the caller has imported are looked at.
"""

from __future__ import annotations

import base64
import hashlib
import marshal
import re
import sys
import warnings
from typing import Any

from gangline._core import pickling
from gangline._private_api import keras_internals

_HASHED_AT_ONCE = 1 << 20  # elements


def _describe_array(np: Any, array: Any) -> list[Any]:
    head = ["array", str(array.dtype), array.shape]
    if array.dtype.names:  # there may be padding between the fields
        return [*head, *(array[name] for name in array.dtype.names)]
    if array.dtype.hasobject or array.dtype.kind == "T":
        return [*head, array.ravel().tolist()]
    if array.dtype.type in (np.longdouble, np.clongdouble):  # these have padding too
        return [*head, [str(number) for number in array.flat]]
    digest = hashlib.sha256()
    flags = ["external_loop", "buffered", "zerosize_ok"]
    for run in np.nditer(array, flags, order="C", buffersize=_HASHED_AT_ONCE):
        digest.update(np.ascontiguousarray(run).view(np.uint8))
    return [*head, digest.digest()]


def _describe_numpy(np: Any, value: Any) -> list[Any] | None:
    kind = type(value)
    if isinstance(value, np.generic):
        return [kind, np.asarray(value)]
    if isinstance(value, np.ndarray) and kind.__reduce__ is np.ndarray.__reduce__:
        plain_kind = np.ndarray if kind is np.memmap else kind
        return [plain_kind, *_describe_array(np, np.asarray(value))]
    return None


def _describe_cells(pd: Any, cells: Any) -> list[Any]:
    """Of a series, or of an index with one level."""
    dtype = cells.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return ["categories", dtype.categories, dtype.ordered, cells.array.codes]
    if not isinstance(dtype, pd.api.extensions.ExtensionDtype):
        return [cells.to_numpy()]
    if isinstance(dtype, (pd.DatetimeTZDtype, pd.PeriodDtype)):
        return [str(dtype), cells.array.asi8]
    missing = sys.modules["numpy"].asarray(cells.isna())
    return [repr(dtype), missing, cells.array[~missing].tolist()]


def _describe_pandas(pd: Any, value: Any) -> list[Any] | None:
    if isinstance(value, pd.MultiIndex):
        return ["levels", *(value.get_level_values(level) for level in range(value.nlevels))]
    if isinstance(value, pd.Index):
        return ["index", value.name, getattr(value, "freqstr", None), _describe_cells(pd, value)]
    if not isinstance(value, (pd.Series, pd.DataFrame)):
        return None
    # A subclass lists its own attributes in `_metadata`.
    own = [getattr(value, name, None) for name in value._metadata]
    head = [type(value), value.index, value.attrs, own]
    if isinstance(value, pd.Series):
        return [*head, value.name, _describe_cells(pd, value)]
    return [*head, value.columns, *(_describe_cells(pd, cells) for _, cells in value.items())]


def _describe_arrow(arrow: Any, value: Any) -> list[Any] | None:
    """A pickle would have the whole of each buffer that a slice is from, and its chunks."""
    if isinstance(value, (arrow.Table, arrow.RecordBatch)):
        return [type(value), value.schema, *value.columns]
    if isinstance(value, (arrow.Array, arrow.ChunkedArray)):
        if arrow.types.is_primitive(value.type) and not value.null_count:
            return [type(value), value.type, value.to_numpy(zero_copy_only=False)]
        return [type(value), value.type, value.to_pylist()]
    return None


class _KerasConfig:
    """Takes out of a configuration what depends on the process: the numbers that Keras has added
    to names, the addresses of shared objects, and the files and lines of lambdas."""

    def __init__(self, named: list[Any]) -> None:
        self._shared: dict[Any, int] = {}
        self._names = {
            one.name: f"name #{number}"
            for number, one in enumerate(named)
            if re.sub(r"_\d+$|_", "", one.name.lower()) == type(one).__name__.lower()
        }

    def clean(self, config: Any) -> Any:
        if isinstance(config, str):
            return self._names.get(config, config)
        if isinstance(config, (list, tuple)):
            return [self.clean(item) for item in config]
        if not isinstance(config, dict):
            return config
        if config.get("class_name") == "__lambda__":
            inner = config["config"]
            code, *rest = inner["value"] if "value" in inner else inner.values()
            return [marshal.loads(base64.b64decode(code)), rest]
        cleaned = {key: self.clean(item) for key, item in config.items()}
        if "shared_object_id" in config:
            number = self._shared.setdefault(config["shared_object_id"], len(self._shared))
            cleaned["shared_object_id"] = number
        return cleaned


def _describe_keras(keras: Any, value: Any) -> list[Any] | None:
    kind = type(value)
    if hasattr(keras, "Variable") and isinstance(value, keras.Variable):
        return ["variable", value.trainable, value.numpy()]
    named, parts = [], []
    if isinstance(value, keras.layers.Layer):
        layers = keras_internals.all_layers(value)
        optimizers = [value.optimizer] if getattr(value, "optimizer", None) else []
        operations = [one for layer in layers for one in getattr(layer, "operations", ())]
        named, parts = [*layers, *operations, *optimizers], pickling.find_users_parts(value)
        variables = [*value.weights, *(one for each in optimizers for one in each.variables)]
    elif isinstance(value, keras.optimizers.Optimizer):
        named, variables = [value], list(value.variables)
    elif isinstance(value, keras.metrics.Metric):  # its name counts, since it is logged by that
        variables = list(value.variables)
    elif kind.__module__.startswith(f"{keras.__name__}.") and hasattr(kind, "get_config"):
        variables = []  # an initializer, say, which draws a seed for itself when it has none
    else:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a lambda is not safe to load
        config = _KerasConfig(named).clean(keras.saving.serialize_keras_object(value))
    return [kind, config, parts, [variable.numpy() for variable in variables]]


def _describe_torch(torch: Any, value: Any) -> list[Any] | None:
    """A pickle would name a tensor's storage by its address."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_quantized:
        return None
    content = value.detach().cpu().resolve_conj().contiguous().reshape(-1).view(torch.uint8)
    traits = str(value.dtype), str(value.device), tuple(value.shape), value.requires_grad
    return [type(value), traits, vars(value), content.numpy()]


_LIBRARIES = {
    "numpy": _describe_numpy,
    "pandas": _describe_pandas,
    "pyarrow": _describe_arrow,
    "keras": _describe_keras,
    "tf_keras": _describe_keras,
    "torch": _describe_torch,
}


def describe(value: Any) -> list[Any] | None:
    """None for a value that its pickle describes well enough."""
    for name in dict.fromkeys(kind.__module__.partition(".")[0] for kind in type(value).__mro__):
        if name in _LIBRARIES and (described := _LIBRARIES[name](sys.modules[name], value)):
            return [name, *described]
    return None
