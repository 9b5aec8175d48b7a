"""From the schemas of a table's files to the columns of its reader.

A struct gives a column for each field, named as "address.city". A list gives a dimension.
"""

from __future__ import annotations

import dataclasses
import difflib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gangline._core.errors import DataError
from gangline.data._table.format import Path

NULL = "null"  # the type of a column that has no value yet
RAGGED, UNKNOWN = None, 0  # sizes of a dimension: any in each row; one that a row must tell

_VECTOR = [("type", "int8"), ("size", "int32"), ("indices", "list"), ("values", "list")]
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclasses.dataclass
class Column:
    name: str
    path: Path  # in the files
    type: str  # NumPy's name for it, "str", "bytes" or NULL
    sizes: list[int | None]  # of its dimensions in a row; only the first can be RAGGED
    origin: str  # a file that has it
    problem: str = ""  # why it cannot be read; which matters only if it is chosen
    stored_type: str = ""  # what `type` was, if the user has given another
    fill: Any = None

    @property
    def is_ragged(self) -> bool:
        return self.sizes[:1] == [RAGGED]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a row; or if it is ragged, of one step."""
        return tuple(size for size in self.sizes if size is not RAGGED)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def is_time(self) -> bool:
        return self.type.startswith(("datetime", "timedelta"))

    @property
    def is_string(self) -> bool:
        return self.type in ("str", "bytes")


def plain_type(kind: Any) -> Any:
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return plain_type(kind.value_type) if pa.types.is_dictionary(kind) else kind


def is_list(kind: Any) -> bool:
    return "list" in str(kind).partition("<")[0] or pa.types.is_map(kind)


def is_vector(kind: Any) -> bool:
    """Spark ML's, dense or sparse."""
    fields = kind if pa.types.is_struct(kind) and kind.num_fields == len(_VECTOR) else ()
    return [(one.name, str(one.type).partition("<")[0]) for one in fields] == _VECTOR


def _name_type(kind: Any) -> str | None:
    base = re.split(r"[(\[]", str(kind))[0]
    if pa.types.is_integer(kind) or base in ("bool", NULL):
        return base
    if pa.types.is_floating(kind):
        return "float64" if base == "double" else "float32"
    if pa.types.is_decimal(kind):
        return "float64" if kind.scale > 0 else "int64"
    if "string" in base or "binary" in base:
        return "str" if "string" in base else "bytes"
    if pa.types.is_date(kind):
        return "datetime64[D]"
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind):
        unit = "ns" if kind.unit == "ns" else "us"
        return f"{'datetime' if base == 'timestamp' else 'timedelta'}64[{unit}]"
    return None


def _flatten(kind: Any, column: Column, rename: Callable[[Any], str]) -> Iterator[Column]:
    order = list(getattr(kind, "permutation", None) or ())
    kind = plain_type(kind)
    if order != sorted(order):
        yield dataclasses.replace(column, problem=f"is a permuted tensor in {column.origin}")
    elif is_vector(kind):
        yield dataclasses.replace(column, type="float64", sizes=[*column.sizes, UNKNOWN])
    elif pa.types.is_struct(kind):
        for field in kind:
            name = f"{column.name}.{field.name}" if column.path else field.name
            inner = dataclasses.replace(column, name=name, path=(*column.path, rename(field)))
            yield from _flatten(field.type, inner, rename)
    elif is_list(kind):
        size = getattr(kind, "list_size", UNKNOWN if column.sizes else RAGGED)
        inner = dataclasses.replace(column, sizes=[*column.sizes, size])
        yield from _flatten(kind.field(0).type, inner, rename)
    elif name := _name_type(kind) or "":
        yield dataclasses.replace(column, type=name)
    else:
        problem = f"is {kind} in {column.origin}, a type that no array can hold"
        yield dataclasses.replace(column, problem=problem)


def list_columns(
    schema: Any, origin: str, rename: Callable[[Any], str] = lambda field: field.name
) -> list[Column]:
    """`rename` gives a field's name in the files."""
    root = Column("", (), NULL, [], origin)
    found: dict[str, Column] = {}
    for field in schema:
        for column in _flatten(pa.struct([field]), root, rename):
            if found.setdefault(column.name, column) is not column:
                found[column.name].problem = f"names two columns of {origin}"
    return list(found.values())


def _widen(one: str, other: str) -> str | None:
    if one == other or NULL in (one, other):
        return other if one == NULL else one
    kinds = {np.dtype(name).kind for name in (one, other)}
    is_alike = kinds <= set("iuf") or kinds in ({"M"}, {"m"})
    return str(np.result_type(one, other)) if is_alike else None


def _spell(column: Column) -> str:
    return "a list of " * len(column.sizes) + column.type


def _merge(old: Column, new: Column) -> Column:
    """A file that has only nulls in a column does not say how deep its lists are."""
    if old.problem or new.problem:
        return old if old.problem else new
    shallow, deep = sorted((old, new), key=lambda column: len(column.sizes))
    fits = len(shallow.sizes) == len(deep.sizes) or shallow.type == NULL
    kind = _widen(old.type, new.type)
    if not fits or not kind:
        problem = f"is {_spell(old)} in {old.origin}, but {_spell(new)} in {new.origin}"
        return dataclasses.replace(old, problem=problem, type="" if fits else NULL)
    loose = [RAGGED, *[UNKNOWN] * len(deep.sizes)]
    pairs = zip([*shallow.sizes, *deep.sizes[len(shallow.sizes) :]], deep.sizes, loose)
    sizes = [size if size == other else any_size for size, other, any_size in pairs]
    origin = new.origin if old.type == NULL else old.origin
    return dataclasses.replace(old, type=kind, sizes=sizes, origin=origin)


def unify(lists: Iterable[Sequence[Column]]) -> list[Column]:
    """Schemas may have grown: a file may lack a column, or have it in a narrower type."""
    found: dict[str, Column] = {}
    for column in (column for columns in lists for column in columns):
        found[column.name] = _merge(found.get(column.name, column), column)
    structs = {c.path[:end]: c for c in found.values() for end in range(1, len(c.path))}
    for column in list(found.values()):
        if (inner := structs.get(column.path)) and column.type == NULL:
            del found[column.name]
        elif inner:
            problem = f"is {_spell(column)} in {column.origin}, but a struct in {inner.origin}"
            found[column.name] = dataclasses.replace(column, problem=problem, type=NULL)
    return list(found.values())


def find(columns: Sequence[Column], key: str | int) -> list[Column]:
    """The column of that name or position, or those of the struct of that name."""
    if isinstance(key, int):
        found = list(columns[key : key + 1])
    else:
        found = [one for one in columns if one.name == key]
        found = found or [one for one in columns if one.name.startswith(f"{key}.")]
    if found:
        return found
    names = [one.name for one in columns]
    close = difflib.get_close_matches(str(key), names, 1)
    listed = ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
    advice = f'did you mean "{close[0]}"?' if close else f"it has {listed or 'none'}"
    raise DataError(f"there is no column {key!r}; {advice}")


def _set_type(column: Column, name: str, shape: Sequence[int] | None) -> None:
    if column.problem and not column.type:  # the files' types conflict, and this settles it
        column.problem = ""
    column.type, column.stored_type = name, column.stored_type or column.type or NULL
    if shape is not None and len(shape) != len(column.sizes):
        raise ValueError(f'"{column.name}" has {len(column.sizes)} dimension(s), so not {shape}')
    if shape is not None:
        column.sizes = list(shape)


def _read_fill(column: Column, text: str) -> Any:
    if column.is_string:
        return text.encode()
    try:
        if column.type == "bool":
            return {"true": 1, "1": 1, "false": 0, "0": 0}[text.lower()]
        is_number = column.is_time and re.fullmatch(r"-?\d+", text)
        value = np.array(int(text) if is_number else text).astype(column.type)
    except (KeyError, OverflowError, ValueError):
        raise ValueError(f'"{column.name}" is {column.type}, so "{text}" cannot fill it') from None
    return (value.astype("int64") if column.is_time else value).item()


def choose(columns: Sequence[Column], options: Mapping[str, Any]) -> list[Column]:
    """Apply the reader's `columns`, `types` and `fill`."""
    if options["other_type"]:
        for column in columns:
            _set_type(column, options["other_type"], None)
    for key, name, shape in options["types"]:
        for column in find(columns, key):
            _set_type(column, name, shape)
    for key, text in options["fill"]:
        for column in find(columns, key):
            column.fill = text
    chosen = [column for key in options["columns"] for column in find(columns, key)]
    chosen = chosen or [one for one in columns if not _PANDAS_INDEX.fullmatch(one.name)]
    for column in {one.name: one for one in chosen}.values():
        if column.problem:
            settle = "" if column.type else f', or give types={{"{column.name}": "str"}}'
            raise DataError(f'"{column.name}" {column.problem}; leave it out with columns={settle}')
        column.type = "float64" if column.type == NULL else column.type
        column.fill = None if column.fill is None else _read_fill(column, column.fill)
    return list({one.name: one for one in chosen}.values())
