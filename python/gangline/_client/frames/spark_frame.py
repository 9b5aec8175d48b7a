"""What Gangline asks of a Spark DataFrame, and the expressions that it adds to one."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from typing import Any

from pyspark.sql import functions as sql
from pyspark.sql import types

from gangline._frames.columns import Columns
from gangline._private_api import pyspark_internals

# The classes of a logical plan's steps after which rows have no defined order.
_SHUFFLES = (
    *("Aggregate", "Deduplicate", "Distinct", "Except", "Intersect", "Join", "Window"),
    *("Repartition", "RepartitionByExpression", "FlatMapGroupsInPandas"),
)
_PLAIN = (
    *(types.NumericType, types.StringType, types.BinaryType, types.BooleanType, types.DateType),
    *(types.CharType, types.VarcharType, types.NullType, types.ArrayType, types.StructType),
)
_TIMES = (types.TimestampType, types.TimestampNTZType, types.DayTimeIntervalType)


def by_place(frame: Any) -> Any:
    """With the columns c0, c1 and so on, since the user's names may be repeated, or hold dots."""
    return frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))


def _walk(kind: Any) -> Iterator[Any]:
    yield kind
    if isinstance(kind, types.ArrayType):
        yield from _walk(kind.elementType)
    for field in kind.fields if isinstance(kind, types.StructType) else ():
        yield from _walk(field.dataType)


def describe_columns(frame: Any, places: Sequence[int] | None = None) -> Columns:
    fields = list(frame.schema)
    fields = fields if places is None else [fields[place] for place in places]
    special = {
        place: pickle.dumps(field.dataType)
        for place, field in enumerate(fields)
        if not isinstance(field.dataType, _TIMES)
        and not all(isinstance(kind, _PLAIN) for kind in _walk(field.dataType))
    }
    time_zone = frame.sparkSession.conf.get("spark.sql.session.timeZone")
    return Columns([field.name for field in fields], time_zone, special)


def check_keys(frame: Any, places: Sequence[int]) -> None:
    for field in (frame.schema[place] for place in places):
        for kind in _walk(field.dataType):
            is_exact = getattr(kind, "collation", "UTF8_BINARY") == "UTF8_BINARY"
            if not (is_exact and isinstance(kind, (*_PLAIN, *_TIMES))):
                raise ValueError(
                    f"group_by: the column {field.name!r} is of {field.dataType.simpleString()}, "
                    "which cannot be compared exactly; make a column of plain text or numbers "
                    "from it"
                )


def has_order(frame: Any) -> bool:
    """Spark defines none for rows that it has shuffled, or has read from several files, and has
    not sorted. They come as the executors deliver them, or by the sizes of the files."""
    plan = pyspark_internals.logical_plan(frame)
    steps, waiting = set(), [] if plan is None else [plan]
    while waiting:
        step = waiting.pop()
        steps.add(step.nodeName())
        children = step.children()
        waiting.extend(map(children.apply, range(children.size())))
    if plan is None or "Sort" in steps:
        return True
    return steps.isdisjoint(_SHUFFLES) and len(frame.inputFiles()) <= 1


def _hashed_parts(column: Any, kind: Any) -> list[Any]:
    """Spark's hash passes over a null, and refuses a map or a variant."""
    if isinstance(kind, types.MapType):
        pairs = (sql.map_keys(column), kind.keyType), (sql.map_values(column), kind.valueType)
        return [part for side, of in pairs for part in _hashed_parts(side, types.ArrayType(of))]
    if isinstance(kind, types.ArrayType):
        each = sql.transform(
            column, lambda item: sql.xxhash64(*_hashed_parts(item, kind.elementType))
        )
        is_simple = not kind.containsNull and isinstance(kind.elementType, types.NumericType)
        return [column.isNull(), sql.size(column), column if is_simple else each]
    if isinstance(kind, types.StructType):
        inner = (_hashed_parts(column.getField(one.name), one.dataType) for one in kind)
        return [column.isNull(), *(part for parts in inner for part in parts)]
    if isinstance(kind, types.StringType) or kind.typeName() == "variant":
        return [column.isNull(), column.cast("string").cast("binary")]
    return [column.isNull(), column]


def hash_row(frame: Any) -> Any:
    parts = (_hashed_parts(sql.col(field.name), field.dataType) for field in frame.schema)
    return sql.xxhash64(*(part for own in parts for part in own))


def _count_bytes(column: Any, kind: Any) -> Any:
    if isinstance(kind, (types.StringType, types.BinaryType)):
        return sql.octet_length(column)
    if isinstance(kind, types.ArrayType) and isinstance(kind.elementType, types.NumericType):
        return 8 * sql.greatest(sql.size(column), sql.lit(0)).cast("long")
    if isinstance(kind, types.AtomicType) and kind.typeName() != "variant":
        return sql.lit(0)
    return sql.octet_length(sql.to_json(sql.array(column)))


def estimate_bytes(frame: Any) -> int:
    """It takes a pass over the rows."""
    sizes = [
        sql.sum(8 + sql.coalesce(_count_bytes(sql.col(field.name), field.dataType), sql.lit(0)))
        for field in frame.schema
    ]
    return sum(size or 0 for size in frame.agg(*sizes).first())


def sort_by_key(frame: Any, places: Sequence[int], partitions: int | None = None) -> Any:
    """Each key's rows together in one partition, and in the order that they had."""
    keys = [f"c{place}" for place in places]
    numbered = frame.withColumn("number", sql.monotonically_increasing_id())
    dealt = numbered.repartition(*([partitions] if partitions else []), *keys)
    return dealt.sortWithinPartitions(*keys, "number").drop("number")
