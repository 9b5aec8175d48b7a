"""Finding the columns of `group_by`, and the groups of a pandas DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gangline._client import search_space
from gangline._frames.keys import Key


def is_spark(data: Any) -> bool:
    kinds = type(data).__mro__
    return hasattr(type(data), "toPandas") and any("pyspark" in kind.__module__ for kind in kinds)


def is_pandas(data: Any) -> bool:
    return hasattr(type(data), "iloc") and hasattr(type(data), "columns")


def listed(names: Any) -> list[Any]:
    return list(names) if isinstance(names, (list, tuple)) else [names]


def spelling(frame: Any) -> Callable[[Any], Any]:
    """What makes two names of columns the same. Unless it is told otherwise, Spark ignores case."""
    if is_spark(frame) and frame.sparkSession.conf.get("spark.sql.caseSensitive").lower() != "true":
        return lambda name: name.lower() if isinstance(name, str) else name
    return lambda name: name


def find_places(frame: Any, names: Sequence[Any], option: str) -> list[int]:
    spell = spelling(frame)
    known = list(map(spell, frame.columns))
    for name in names:
        if spell(name) not in known:
            there = ", ".join(map(str, frame.columns))
            raise ValueError(f"{option}: there is no column {name!r}; there are {there}")
        if (count := known.count(spell(name))) > 1:
            raise ValueError(f"{option}: {count} columns are named {name!r}")
    if not names:
        raise ValueError(f"{option} names no column")
    return [known.index(spell(name)) for name in names]


def _first(column: Any) -> Any:
    """The column's first cell, as one of Python's own values."""
    first = column.iloc[:1].tolist()[0]
    return first.item() if type(first).__module__ == "numpy" else first


def split_pandas(frame: Any, names: Sequence[Any]) -> Iterator[tuple[Key, Any]]:
    """Each key, with its rows. Nulls make a group too."""
    try:
        grouped = frame.groupby([frame[name] for name in names], dropna=False, observed=True)
        search_space.check_count(grouped.ngroups)
    except TypeError as error:
        raise ValueError(f"group_by: the values of {names} cannot be compared: {error}") from None
    for _, rows in grouped:
        yield (
            tuple(None if _first(rows[name].isna()) else _first(rows[name]) for name in names),
            rows,
        )
