"""From the readers' arguments to a request."""

from __future__ import annotations

import codecs
import contextlib
import glob
import math
import operator
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gangline._core import constants, task
from gangline._core.constants import NO_CHARACTER
from gangline.data._binding import TYPES, Request

_LARGEST = 2**63 - 1

# Python's names for encodings, where iconv has others.
_ENCODINGS = {
    "utf-8-sig": "utf-8",
    "utf-16-le": "utf-16le",
    "utf-16-be": "utf-16be",
    "mac-roman": "macintosh",
}


@dataclass(frozen=True)
class Steps:
    """The shape of a feature whose rows have any number of steps."""

    shape: tuple[int, ...]  # of one step
    padding: Any  # what fills a short row of a dense tensor; None for zero


def whole(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}; it takes a whole number") from None
    if not least <= number <= _LARGEST:
        raise ValueError(f"{name} is {number}; it takes a number from {least} to 2**63 - 1")
    return number


def choose(name: str, value: Any, choices: Mapping[str, int]) -> int:
    if str(value).lower() not in choices:
        raise ValueError(f"{name} is {value!r}; it takes one of: {', '.join(choices)}")
    return choices[str(value).lower()]


def _absolute(text: str) -> str:
    if not text or re.match(r"\w+:/", text):
        return text
    path = Path(text).expanduser()
    is_pattern = re.search(r"[*?[{]", text) and not os.path.lexists(path)
    return str(Path(glob.escape(str(Path.cwd())), path) if is_pattern else path.absolute())


def paths(given: Any) -> list[str]:
    """They are made absolute, since a pass opens them later."""
    many = [given] if isinstance(given, (str, bytes, os.PathLike)) else given
    if not isinstance(many, Iterable):
        raise TypeError(f"path is {given!r}; it takes a path, or a list of them")
    return [_absolute(os.fsdecode(one)) for one in many]


def shard(given: Any) -> Request:
    if given is None:
        is_ranked = not task.is_service()
        return (
            {"index": task.rank(), "count": task.size(), "by_rank": True}
            if is_ranked
            else shard((0, 1))
        )
    try:
        index, count = given
    except (TypeError, ValueError):
        raise TypeError(f"shard is {given!r}; it takes (index, count)") from None
    if whole("a shard's index", index, 0) >= whole("the count of shards", count, 1):
        raise ValueError(f"there is no shard {index} of {count}; they are numbered from 0")
    return {"index": int(index), "count": int(count), "by_rank": False}


def encoding(given: str | None) -> str | None:
    with contextlib.suppress(LookupError):
        given = given and codecs.lookup(given).name
    return given and _ENCODINGS.get(given, given).replace("_", "-")


def character(name: str, given: str | None, if_none: int = 0) -> int:
    if given is None or given == "detect":
        return if_none if given is None else 0
    if not isinstance(given, str) or len(given) != 1 or not 0 < ord(given) < 128:
        raise ValueError(f"{name} is {given!r}; it takes one ASCII character")
    return ord(given)


def _choice(name: str, given: bool | None) -> int:
    if given is not None and not isinstance(given, bool):
        raise TypeError(f"{name} is {given!r}; it takes True, False, or None to detect it")
    return {None: constants.DETECT, True: constants.YES, False: constants.NO}[given]


def _separator(given: str | None) -> str | None:
    if given is None or given == "detect":
        return None
    if not isinstance(given, str):
        raise TypeError(f"separator is {given!r}; it takes a text")
    return " " if given == r"\s+" else given  # as pandas is told of aligned columns


def _missing(given: Any) -> list[str]:
    if isinstance(given, Mapping):
        raise TypeError(f"missing is {given!r}; it takes a list, which holds for every column")
    is_one = isinstance(given, (str, bytes)) or not isinstance(given, Iterable)
    return [fill_text(one) for one in ([given] if is_one else given)]


def layout(
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: Any = (),
    quote: str | None = '"',
    escape: str | None = "detect",
    comment: str | None = "detect",
    skip_lines: int = 0,
    skip_empty_rows: bool | None = None,
) -> Request:
    return {
        "header": _choice("header", header),
        "long_separator": _separator(separator),
        "decimal": character("decimal", decimal),
        "thousands": character("thousands", thousands),
        "missing": [] if missing is None else _missing(missing),
        "quote": character("quote", quote, NO_CHARACTER),
        "escape": character("escape", escape, NO_CHARACTER),
        "comment": character("comment", comment, NO_CHARACTER),
        "skip_lines": whole("skip_lines", skip_lines, 0),
        "skip_empty_rows": _choice("skip_empty_rows", skip_empty_rows),
    }


def type_number(what: str, given: Any, strings: str = "str") -> int:
    """`given` is a type of NumPy's, TensorFlow's or Python's, or its name."""
    name = getattr(given, "name", None) or getattr(given, "__name__", given)
    name = {"string": strings, "object": strings, "str_": "str", "bytes_": "bytes"}.get(name, name)
    if name not in TYPES:
        with contextlib.suppress(TypeError):
            name = np.dtype(name).name
    choices = {kind: number for kind, number in TYPES.items() if kind != "detect"}
    return choose(f"the type of {what}", name, choices)


def fill_text(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    return value.decode() if isinstance(value, bytes) else str(value)


def _name_or_position(key: Any) -> str | int:
    return key if isinstance(key, str) else whole("a column", key, 0)


def column(key: Any, **facts: Any) -> Request:
    return {"name" if isinstance(key, str) else "position": _name_or_position(key), **facts}


def _fills(fill: Any) -> list[tuple[str | int, str]]:
    if fill is not None and not isinstance(fill, Mapping):
        raise TypeError(f"fill is {fill!r}; it takes a dict from columns to values")
    return [(_name_or_position(key), fill_text(value)) for key, value in (fill or {}).items()]


def column_types(types: Any, fill: Mapping[Any, Any] | None) -> Request:
    if isinstance(types, (list, tuple)):
        types = dict(enumerate(types))
    by_column = types if isinstance(types, Mapping) else {}
    return {
        "other_type": 0 if types is None or types is by_column else type_number("all", types),
        "types": [
            *(column(key, type=type_number(repr(key), one)) for key, one in by_column.items()),
            *(column(key, fill=text) for key, text in _fills(fill)),
        ],
    }


def _shape(name: str, given: Any) -> tuple[int, ...]:
    sizes = given if isinstance(given, Iterable) else [given]
    return tuple(whole(f"a size of {name!r}", size, 1) for size in sizes)


def feature(name: str, spec: Any) -> tuple[Request, Any]:
    """Return it for the request, and its shape: a tuple, Steps, "sparse", or its splits' type."""
    kind = type(spec).__name__
    default = None
    if kind == "FixedLenFeature":
        dtype, shape, default = spec.dtype, spec.shape, spec.default_value
    elif kind == "FixedLenSequenceFeature":
        steps = Steps(_shape(name, spec.shape), spec.default_value)
        number = type_number(repr(name), spec.dtype, strings="bytes")
        width = math.prod(steps.shape)
        return {"name": name, "type": number, "is_ragged": True, "width": width}, steps
    elif kind == "VarLenFeature":
        dtype, shape = spec.dtype, "sparse"
    elif kind == "RaggedFeature" and not spec.partitions and spec.value_key in (None, name):
        dtype, shape = spec.dtype, spec.row_splits_dtype.name
    elif type(spec) in (tuple, list) and len(spec) in (2, 3):
        dtype, shape, default = (*spec, None)[:3]
    elif kind.endswith("Feature"):
        raise TypeError(f"the feature {name!r} is a {kind}, which only TensorFlow's parser reads")
    else:
        dtype, shape = spec, ()
    number = type_number(repr(name), "float32" if dtype is float else dtype, strings="bytes")
    if shape is None or isinstance(shape, str):
        return {"name": name, "type": number, "is_ragged": True}, shape or "int64"

    shape = _shape(name, shape)
    fills = set() if default is None else set(map(fill_text, np.asarray(default, object).flat))
    if len(fills) > 1:
        raise ValueError(f"the default of {name!r} must be one value, or the same value throughout")
    width = math.prod(shape)
    return {"name": name, "type": number, "width": width, "fill": next(iter(fills), None)}, shape


def _table_type(what: str, given: Any) -> tuple[str, Any]:
    """A type, or (type, shape), as a name and a shape or None."""
    kind, shape = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    number = type_number(what, kind)
    name = next(name for name, one in TYPES.items() if one == number)
    return name, None if shape is None else _shape(what, shape)


def table(kind: str, columns: Any, types: Any, fill: Any, version: int | None) -> Request:
    """The options of a table that PyArrow decodes."""
    if isinstance(types, list):
        types = dict(enumerate(types))
    by_column = types if isinstance(types, Mapping) else {}
    return {
        "format": kind,
        "columns": [] if columns is None else list(map(_name_or_position, columns)),
        "other_type": None if types is None or types is by_column else _table_type("all", types)[0],
        "types": [
            (_name_or_position(one), *_table_type(repr(one), given))
            for one, given in by_column.items()
        ],
        "fill": _fills(fill),
        "version": None if version is None else whole("version", version, 0),
    }
