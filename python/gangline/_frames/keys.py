"""The key of a group: a tuple of Python's own values, one for each column of `group_by`."""

from __future__ import annotations

import datetime
import decimal
import hashlib
import json
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Key = tuple[Any, ...]


def kind_of(value: Any) -> str | None:
    """Values of two kinds are never equal. A null has none."""
    if isinstance(value, datetime.datetime):
        return "times" if value.tzinfo is None else "times with a zone"
    kinds: list[tuple[Any, str]] = [
        (bool, "booleans"),
        (numbers.Number, "numbers"),
        (str, "text"),
        ((bytes, bytearray), "bytes"),
        (datetime.date, "dates"),
    ]
    found = (name for kind, name in kinds if isinstance(value, kind))
    return None if value is None else next(found, "other values")


def _spell_number(number: Any) -> str:
    """7, 7.0 and Decimal("7.00") are one key, since pandas makes floats of integers with a null."""
    exact = decimal.Decimal(number)
    return str(exact.as_integer_ratio()) if exact.is_finite() else str(float(exact))


def _spell(value: Any) -> Any:
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, (int, float, decimal.Decimal)):
        return {"number": _spell_number(value)}
    if isinstance(value, (list, tuple, Mapping)):
        return list(map(_spell, value.values() if isinstance(value, Mapping) else value))
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.timezone.utc)
    if isinstance(value, datetime.timedelta):
        return {"duration": [value.days, value.seconds, value.microseconds]}
    return {"other": value.isoformat() if hasattr(value, "isoformat") else repr(value)}


def digest(key: Key) -> str:
    """Equal for equal keys, in any process. As in Spark, NaN equals itself, and is not null.

    Journals keep it, so that `predict` finds a key's model. It must not change.
    """
    return hashlib.blake2b(json.dumps(_spell(key)).encode(), digest_size=16).hexdigest()


def order(value: Any) -> tuple[Any, ...]:
    """To sort keys by. NaN and then null come last."""
    if isinstance(value, (list, tuple, Mapping)):
        return 0, tuple(map(order, value.values() if isinstance(value, Mapping) else value))
    if value is None or value != value:
        return (2 if value is None else 1,)
    return 0, value


def read(batch: Any, places: Sequence[int], row: int) -> Key:
    return tuple(batch.column(place)[row].as_py() for place in places)


def split(batch: Any, places: Sequence[int]) -> Iterator[tuple[Key, Any]]:
    """Each key of an Arrow batch that is sorted by key, with its rows."""
    start = 0
    while start < len(batch):
        key = read(batch, places, start)
        spelled, inside, end = _spell(key), start, len(batch)
        while end - inside > 1:
            middle = (inside + end) // 2
            if _spell(read(batch, places, middle)) == spelled:
                inside = middle
            else:
                end = middle
        yield key, batch.slice(start, end - start)
        start = end
