"""A sweep's `data=` and `group_by=`: collecting DataFrames, and splitting them into groups."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from typing import Any

from gangline._client import search_space
from gangline._private_api import pyspark_internals

_SPARK_INTEGERS = ("tinyint", "smallint", "int", "bigint")
_LARGEST_EXACT_FLOAT = 2**53
# The classes of a logical plan's steps after which rows have no defined order.
_SHUFFLES = (
    *("Aggregate", "Deduplicate", "Distinct", "Except", "Intersect", "Join", "Window"),
    *("Repartition", "RepartitionByExpression", "FlatMapGroupsInPandas"),
)


def is_spark(data: Any) -> bool:
    kinds = type(data).__mro__
    return hasattr(type(data), "toPandas") and any("pyspark" in kind.__module__ for kind in kinds)


def _to_pandas(data: Any, keys: Sequence[str] = ()) -> tuple[Any, list[Any]]:
    """The frame, and for each of `keys` whether each row has a null there.

    `toPandas` turns integers beside a null into floats, which rounds large ones, and a null float
    into NaN. So the nulls of those columns travel apart.
    """
    from pyspark.sql import functions

    names = list(data.columns)
    fields = list(data.schema)
    longs = [
        place
        for place, field in enumerate(fields)
        if field.nullable and field.dataType.simpleString() == "bigint"
    ]
    key_places = [names.index(key) for key in keys]
    prefix = uuid.uuid4().hex  # the user's names may be repeated, or hold dots
    own = [f"{prefix}_{place}" for place in range(len(names))]
    flags = {place: f"{own[place]}_null" for place in (*longs, *key_places)}
    frame = (
        data.toDF(*own)
        .withColumns({flag: functions.isnull(own[place]) for place, flag in flags.items()})
        .withColumns({own[at]: functions.coalesce(own[at], functions.lit(0)) for at in longs})
        .toPandas()
    )
    nulls = {place: frame.pop(flag).astype(bool) for place, flag in flags.items()}
    for place in longs:
        if nulls[place].any():
            column = frame[own[place]]
            fits = column.between(-_LARGEST_EXACT_FLOAT, _LARGEST_EXACT_FLOAT).all()
            frame[own[place]] = column.astype("float64" if fits else "Int64").mask(nulls[place])
    frame.columns = names
    return frame, [nulls[place] for place in key_places]


def collect(data: Any) -> Any:
    """Turn Spark DataFrames, alone or in a tuple, list or dict, into those of pandas."""
    if type(data) in (tuple, list) and any(hasattr(part, "toPandas") for part in data):
        return type(data)(map(collect, data))
    if type(data) is dict:
        return {key: collect(part) for key, part in data.items()}
    if is_spark(data):
        return _to_pandas(data)[0]
    return data.toPandas() if hasattr(type(data), "toPandas") else data


def _has_no_order(data: Any) -> bool:
    """Whether it is a Spark DataFrame whose rows have been shuffled, and never sorted. They then
    come in whichever order the executors happen to deliver them."""
    plan = pyspark_internals.logical_plan(data) if is_spark(data) else None
    if plan is None:
        return False
    steps = set()
    waiting = [plan]
    while waiting:
        step = waiting.pop()
        steps.add(step.nodeName())
        children = step.children()
        waiting.extend(map(children.apply, range(children.size())))
    return "Sort" not in steps and not steps.isdisjoint(_SHUFFLES)


def _sort_rows(frame: Any) -> Any:
    """Sort the rows into an order that depends only on what they hold."""
    import pandas as pd

    try:
        hashes = pd.util.hash_pandas_object(frame, index=False)
    except (TypeError, ValueError):  # a column of arrays
        hashes = pd.util.hash_pandas_object(frame.astype(str), index=False)
    return frame.iloc[hashes.to_numpy().argsort()].reset_index(drop=True)


def settle_order(data: Any, collected: Any) -> Any:
    """`collected`, which `collect` made of `data`, in the form that `resume` compares. Rows whose
    order Spark does not define are sorted, so that another order does not count as a change."""
    if collected is data:
        return data
    if type(data) in (tuple, list):
        return type(data)(map(settle_order, data, collected))
    if type(data) is dict:
        return {key: settle_order(part, collected[key]) for key, part in data.items()}
    return _sort_rows(collected) if _has_no_order(data) else collected


def settle_groups(data: Any, groups: list[Any]) -> list[Any]:
    """The same, for what `split` made of it."""
    return [_sort_rows(rows) for rows in groups] if _has_no_order(data) else groups


def _group(frame: Any, by: Sequence[Any]) -> Any:
    grouped = frame.groupby(by, dropna=False, observed=True)
    search_space.check_count(grouped.ngroups)
    return grouped


def _first(column: Any) -> Any:
    """The column's first cell, as one of Python's own values."""
    first = column.iloc[:1].tolist()[0]
    return first.item() if type(first).__module__ == "numpy" else first


def _split_pandas(frame: Any, columns: list[str]) -> tuple[list[dict[str, Any]], list[Any]]:
    groups = [rows for _, rows in _group(frame, [frame[column] for column in columns])]
    keys = [
        {name: None if _first(rows[name].isna()) else _first(rows[name]) for name in columns}
        for rows in groups
    ]
    return keys, groups


def _split_spark(data: Any, columns: list[str]) -> tuple[list[dict[str, Any]], list[Any]]:
    """As in `applyInPandas`, null and NaN are two keys, and each group's rows count from 0."""
    frame, nulls = _to_pandas(data, columns)
    integers = {name for name, kind in data.dtypes if kind in _SPARK_INTEGERS}
    keys, groups = [], []
    for _, rows in _group(frame, [*(frame[column] for column in columns), *nulls]):
        key = {name: _first(rows[name]) for name in columns}
        for name, is_null in zip(columns, nulls):
            if is_null[rows.index[0]]:
                key[name] = None
            elif name in integers:
                key[name] = int(key[name])
        keys.append(key)
        groups.append(rows.reset_index(drop=True))
    return keys, groups


def split(data: Any, group_by: str | Sequence[str]) -> tuple[list[dict[str, Any]], list[Any]]:
    """Return each group's key, as {column: value}, and its rows. Nulls make a group too."""
    columns: list[Any] = list(group_by) if isinstance(group_by, (list, tuple)) else [group_by]
    if not hasattr(type(data), "groupby") or not hasattr(data, "columns"):
        raise TypeError(
            f"group_by= needs a Spark or pandas DataFrame as data=, not {type(data).__name__}"
        )
    for column in columns:
        if column not in data.columns:
            known = ", ".join(map(str, data.columns))
            raise ValueError(f"group_by: there is no column {column!r}; there are {known}")
    if is_spark(data):
        return _split_spark(data, columns)
    return _split_pandas(collect(data), columns)
