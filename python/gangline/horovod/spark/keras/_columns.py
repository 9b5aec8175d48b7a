"""Fitting a DataFrame's columns to a model's inputs and outputs, or saying why they do not fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypedDict

from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as sql
from pyspark.sql import types


class Slot(TypedDict):
    """One of a model's inputs or outputs. Its columns are joined, and then given its shape."""

    columns: list[str]
    shape: list[int]
    dtype: str


def named(name: str) -> Any:
    """Even if it has dots in it."""
    return sql.col("`" + name.replace("`", "``") + "`")


def type_of(frame: Any, name: str, use: str) -> Any:
    matches = [field for field in frame.schema if field.name == name] or [
        field for field in frame.schema if field.name.lower() == name.lower()
    ]
    if not matches:
        raise ValueError(
            f'{use} names "{name}", and the DataFrame has only: {", ".join(frame.columns)}'
        )
    return matches[0].dataType


def is_vector(kind: Any) -> bool:
    return type(kind).__name__ == "VectorUDT"


def check_kinds(frame: Any, slots: Sequence[Slot], use: str) -> None:
    """Text goes only where the model takes text, and numbers only where it does not."""
    for slot in slots:
        for name in slot["columns"]:
            is_text = "string" in type_of(frame, name, use).simpleString()
            if is_text != (slot["dtype"] == "string"):
                kind, cure = ("text", "use StringIndexer") if is_text else ("numbers", "cast it")
                raise ValueError(
                    f'{use} names "{name}", which has {kind}, and the model takes '
                    f"{slot['dtype']}; {cure}"
                )


def flatten(frame: Any, name: str, use: str) -> Any:
    """The column as a flat array of numbers or of texts, or null."""
    kind, column = type_of(frame, name, use), named(name)
    if is_vector(kind):
        return sql.when(column.isNotNull(), vector_to_array(column))
    if not isinstance(kind, types.ArrayType):
        kind, column = types.ArrayType(kind), sql.when(column.isNotNull(), sql.array(column))
    while isinstance(kind.elementType, types.ArrayType):
        kind, column = kind.elementType, sql.flatten(column)
    if isinstance(kind.elementType, (types.BooleanType, types.DecimalType)):
        return column.cast("array<double>")
    if not isinstance(kind.elementType, (types.NumericType, types.StringType)):
        raise ValueError(
            f'{use} names "{name}", which is of {kind.elementType.simpleString()}; '
            "cast it to numbers"
        )
    return column


def type_to_read(kind: Any) -> str:
    """For a `flatten`ed column of this type."""
    names = {"string": "str", "float": "float32", "double": "float64"}
    return names.get(kind.elementType.typeName(), "int64")


def measure(frame: Any, names: Sequence[str]) -> dict[str, int]:
    """Each column's width. `frame` starts with them, `flatten`ed."""
    questions = []
    for field in list(frame.schema)[: len(names)]:
        column = sql.col(field.name)
        is_float = isinstance(field.dataType.elementType, types.FractionalType)
        is_bad = sql.exists(
            column,
            (lambda one: one.isNull() | sql.isnan(one)) if is_float else (lambda one: one.isNull()),
        )
        questions += [
            sql.count(sql.when(column.isNull() | is_bad, 1)),
            sql.min(sql.size(column)),
            sql.max(sql.size(column)),
        ]
    rows, *answers = frame.agg(sql.count("*"), *questions).first()
    widths = {}
    for number, name in enumerate(names):
        bad, least, most = answers[3 * number : 3 * number + 3]
        if bad:
            raise ValueError(
                f'the column "{name}" has a null or a NaN in {bad} of {rows} rows; '
                "use df.dropna() or df.fillna(...)"
            )
        if least != most:
            raise ValueError(
                f'the column "{name}" has from {least} to {most} values in a row; '
                "pad them to one length"
            )
        widths[name] = most
    return widths


def _fit_shape(wanted: Sequence[int | None], width: int) -> list[int] | None:
    known = math.prod(size for size in wanted if size is not None)
    open_axes = list(wanted).count(None)
    if open_axes > 1 or not known or (width % known if open_axes else width != known):
        return None
    return [width // known if size is None else size for size in wanted]


def _deal(columns: Sequence[str], names: Sequence[str], use: str, side: str) -> list[list[str]]:
    """One column for each, by name if the names are the same; or all columns for the only one."""
    if len(names) == 1:
        return [list(columns)]
    if len(names) != len(columns):
        raise ValueError(
            f"{use} has {len(columns)} columns, and the model {len(names)} {side}s; "
            "give one for each, or join them with VectorAssembler"
        )
    return [[name] for name in (names if sorted(names) == sorted(columns) else columns)]


def _misfit(group: Sequence[str], width: int, side: str, shape: Sequence[int | None]) -> str:
    return (
        f"the model's {side} has the shape {tuple(shape)}, and {', '.join(group)} "
        f"give{'s' * (len(group) == 1)} it {width} value{'s' * (width != 1)} in each row"
    )


def _ask(model: Any, attribute: str) -> Any:
    try:
        return getattr(model, attribute)
    except (AttributeError, ValueError):  # it is a subclass, or has not been built
        return None


def plan_inputs(model: Any, columns: Sequence[str], widths: dict[str, int]) -> list[Slot]:
    tensors = _ask(model, "inputs")
    if not tensors:
        is_joined = hasattr(model, "add") or all(widths[name] == 1 for name in columns)
        return [
            {"columns": group, "shape": [sum(widths[name] for name in group)], "dtype": "float32"}
            for group in ([list(columns)] if is_joined else [[name] for name in columns])
        ]
    structure = _ask(model, "input")
    names = sorted(structure) if isinstance(structure, dict) else [one.name for one in tensors]
    slots: list[Slot] = []
    for tensor, group in zip(tensors, _deal(columns, names, "feature_cols", "input")):
        width, wanted = sum(widths[name] for name in group), tuple(tensor.shape)[1:]
        shape = _fit_shape(wanted, width)
        if shape is None:
            raise ValueError(_misfit(group, width, f'input "{tensor.name}"', wanted))
        slots.append(
            {"columns": group, "shape": shape, "dtype": getattr(tensor.dtype, "name", tensor.dtype)}
        )
    return slots


def _label_shape(output: Sequence[int], width: int, loss: Any) -> list[int] | None:
    """A sparse loss, or one of the user's own, may take labels of another shape than the output."""
    if width == math.prod(output):
        return list(output)
    if "sparse" in f"{loss} {getattr(loss, 'name', '')}".lower():
        return _fit_shape(output[:-1], width)
    module = getattr(loss, "__module__", None) or ""
    return None if isinstance(loss, str) or module.startswith(("keras", "tf_keras")) else [width]


def plan_labels(
    model: Any,
    outputs: Sequence[Sequence[int]],
    columns: Sequence[str],
    widths: dict[str, int],
    losses: Any,
    shapes: Any,
) -> list[Slot]:
    """`outputs` are the shapes of one row's; `shapes` are the user's, one for each column."""
    structure = _ask(model, "output")
    names = sorted(structure) if isinstance(structure, dict) else _ask(model, "output_names")
    names = names or [""] * len(outputs)
    if shapes and len(shapes) != len(columns):
        raise ValueError(f"label_shapes has {len(shapes)} shapes, for {len(columns)} label_cols")
    if isinstance(losses, dict):
        losses = [losses.get(name) for name in names]
    elif not isinstance(losses, (list, tuple)):
        losses = [losses]
    slots: list[Slot] = []
    for number, group in enumerate(_deal(columns, names, "label_cols", "output")):
        width = sum(widths[name] for name in group)
        wanted: Sequence[int | None] = outputs[number]
        if shapes and len(group) == 1:
            wanted = [None if size == -1 else size for size in shapes[columns.index(group[0])][1:]]
            shape = _fit_shape(wanted, width)
        else:
            shape = _label_shape(outputs[number], width, losses[number % len(losses)])
        if shape is None:
            hint = '; for class numbers, use loss="sparse_categorical_crossentropy"' * (width == 1)
            raise ValueError(_misfit(group, width, "output", wanted) + hint)
        slots.append({"columns": group, "shape": shape, "dtype": "float32"})
    return slots
