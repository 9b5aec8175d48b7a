"""From a column as a file has it to the form that src/data/arrow/stream.h describes."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gangline._core.errors import DataError
from gangline.data._table import columns
from gangline.data._table.columns import RAGGED, Column
from gangline.data._table.part import Part

_SPARSE = 0  # a vector's "type"


@functools.cache
def _value_type(name: str) -> Any:
    if name in ("str", "bytes"):
        return pa.large_binary()
    kind = np.dtype(name).kind
    return pa.type_for_alias({"b": "uint8", "M": "int64", "m": "int64"}.get(kind, name))


def stream_type(column: Column) -> Any:
    kind = _value_type(column.type)
    if column.is_ragged:
        return pa.large_list(kind)
    return pa.list_(kind, column.width) if column.width > 1 else kind


def _plain(array: Any) -> Any:
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage)
    if isinstance(array, pa.MapArray):
        return array.cast(pa.list_(pa.field("entries", array.type.field(0).type, False)))
    return _plain(array.dictionary_decode()) if isinstance(array, pa.DictionaryArray) else array


def _lengths(array: Any) -> Any:
    """Of each list or vector; null for a null."""
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), pa.int64())
    if not columns.is_vector(array.type):
        return pc.list_value_length(array)
    kind, size, _, values = array.flatten()
    return pc.if_else(pc.equal(kind, _SPARSE), size, pc.list_value_length(values))


def _densify(vectors: Any, size: int) -> Any:
    """The values of those that are not null, which all have that size."""
    kind, _, indices, values = vectors.drop_null().flatten()
    is_sparse = pc.equal(kind, _SPARSE)
    rows = is_sparse.to_numpy(zero_copy_only=False)
    if not rows.any():
        return values.flatten()
    dense = np.zeros((len(values), size))
    dense[~rows] = values.filter(pc.invert(is_sparse)).flatten().to_numpy().reshape(-1, size)
    indices, values = indices.filter(is_sparse), values.filter(is_sparse)
    owners = np.repeat(np.flatnonzero(rows), pc.list_value_length(indices).to_numpy())
    dense[owners, indices.flatten().to_numpy()] = values.flatten().to_numpy()
    return pa.array(dense.reshape(-1))


class _Walk:
    """Down from a record batch to a column's values. What a file lacks is null."""

    def __init__(self, batch: Any, part: Part, column: Column) -> None:
        first, *self._names = column.path
        if (index := batch.schema.get_field_index(first)) >= 0:
            self.array = batch.column(index)
        elif first in part.partition:
            self.array = pa.repeat(part.partition[first], batch.num_rows)
        else:
            self.array = pa.nulls(batch.num_rows)

    def enter_structs(self) -> Any:
        self.array = _plain(self.array)
        while self._names and pa.types.is_struct(self.array.type):
            index = self.array.type.get_field_index(self._names.pop(0))
            inner = pc.struct_field(self.array, [index]) if index >= 0 else None
            self.array = pa.nulls(len(self.array)) if inner is None else _plain(inner)
        return self.array

    def enter_lists(self, size: int) -> None:
        if pa.types.is_null(self.array.type):
            self.array = pa.nulls(0)
        elif columns.is_vector(self.array.type):
            self.array = _densify(self.array, size)
        else:
            self.array = self.array.flatten()


def measure(batch: Any, part: Part, column: Column) -> Iterator[int]:
    """For each dimension, the first length in it that is not null or 0; or else 0."""
    walk = _Walk(batch, part, column)
    for _ in column.sizes:
        lengths = _lengths(walk.enter_structs()).fill_null(0).to_numpy()
        yield int(lengths[np.argmax(lengths > 0)]) if len(lengths) else 0
        if columns.is_vector(walk.array.type):
            return
        walk.enter_lists(0)


def _enter_fixed(walk: _Walk, lengths: Any, size: int) -> None:
    """A null list becomes that many nulls."""
    if len(others := lengths.filter(pc.not_equal(lengths, size))):
        raise ValueError(
            f"has lists or vectors of {size} and of {others[0]} values, where all must have "
            "one length; give it no shape in types=, or leave it out with columns="
        )
    walk.enter_lists(size)
    if lengths.null_count:
        is_valid = np.repeat(lengths.is_valid().to_numpy(zero_copy_only=False), size)
        walk.array = walk.array.take(pa.array(np.cumsum(is_valid) - 1, mask=~is_valid))


def _time_to_integers(values: Any, column: Column) -> Any:
    kind = values.type
    if pa.types.is_date(kind):
        values = values.cast(pa.date32())
    common_type = column.stored_type or column.type
    if common_type == "datetime64[D]":
        return values.cast(pa.int32())
    unit = "ns" if "[ns]" in common_type else "us"
    if pa.types.is_time(kind):
        return values.cast(pa.time64(unit)).cast(pa.int64())
    common = pa.duration(unit) if pa.types.is_duration(kind) else pa.timestamp(unit)
    return values.cast(common).cast(pa.int64())


def _cast(values: Any, column: Column) -> Any:
    """No value changes, unless the user has asked for floats."""
    kind, target = values.type, _value_type(column.type)
    if column.type == "str" and not pa.types.is_null(kind):
        values = values.cast(pa.large_string())
        values.validate(full=True)  # as UTF-8
    elif column.type == "bytes":
        values = values if "binary" in str(kind) else values.cast(pa.large_string())
    elif pa.types.is_temporal(kind):
        values = _time_to_integers(values, column)
    elif pa.types.is_decimal(kind) and pa.types.is_floating(target):
        values = values.cast(pa.string())  # Arrow's own conversion is not correctly rounded
    elif column.type == "bool":
        values = values.cast(pa.bool_())
    may_round = column.stored_type and pa.types.is_floating(target)
    return values if values.type == target else values.cast(target, safe=not may_round)


def _fill(values: Any, column: Column) -> Any:
    fill = column.fill
    if fill is None and (column.is_string or column.type.startswith("float")):
        fill = b"" if column.is_string else float("nan")
    if fill is None:
        raise ValueError(
            f"has a missing value, which {column.type} cannot hold; give "
            f'fill={{"{column.name}": 0}} or types={{"{column.name}": "float64"}}'
        )
    return values.fill_null(pa.scalar(fill, values.type))


def _convert(batch: Any, part: Part, column: Column) -> Any:
    walk, splits = _Walk(batch, part, column), None
    for size in column.sizes:
        lengths = _lengths(walk.enter_structs())
        if size is RAGGED:
            counts = lengths.fill_null(0).to_numpy().astype(np.int64)
            splits = pa.array(np.concatenate([[0], np.cumsum(counts * column.width)]))
            walk.enter_lists(0)
        else:
            _enter_fixed(walk, lengths, size)
    values = _cast(walk.enter_structs(), column)
    values = _fill(values, column) if values.null_count else values
    if splits is not None:
        return pa.LargeListArray.from_arrays(splits, values)
    return pa.FixedSizeListArray.from_arrays(values, column.width) if column.width > 1 else values


def convert(batch: Any, part: Part, column: Column) -> Any:
    try:
        return _convert(batch, part, column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError, IndexError) as error:
        raise DataError(
            f'{part.path}: "{column.name}" cannot be read as {column.type}: {error}; give it '
            "another type with types=, or leave it out with columns="
        ) from None
    except ValueError as error:
        raise DataError(f'{part.path}: "{column.name}" {error}') from None
