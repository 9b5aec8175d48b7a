"""Making a sweep's list of parameters."""

from __future__ import annotations

import ctypes
import dataclasses
import itertools
import math
import numbers
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from gangline._core import native
from gangline._core.constants import MAX_TRIALS

_MOST_LISTED = 1_000_000  # of one key's values, when they come from an iterator


@dataclasses.dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, for `random_search`; whole ones if both ends are `int`."""

    __module__ = "gangline"

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low <= self.high or (self.log and self.low <= 0):
            raise ValueError(f"{self}: low must not be above high, and with log must be above zero")


def _choices(key: str, axis: Any) -> Sequence[Any]:
    """A text or a single value is one choice. A set has no order of its own, so it is sorted. A
    `range` may be far too long to list, and an iterator may have no end."""
    if isinstance(axis, (str, bytes, Mapping)) or not isinstance(axis, Iterable):
        return [axis]
    values: Any
    if isinstance(axis, (set, frozenset)):
        values = sorted(axis, key=repr)
    elif isinstance(axis, Sequence) or hasattr(axis, "__array_interface__"):
        values = axis
    else:
        values = list(itertools.islice(axis, _MOST_LISTED + 1))
        if len(values) > _MOST_LISTED:
            raise ValueError(
                f"{key} has more than {_MOST_LISTED:,} values, and a sweep has at most "
                f"{MAX_TRIALS:,} trials; give random_search a list, a range or a Range"
            )
    if _count(values) == 0:
        raise ValueError(f"{key} has no values")
    return cast(Sequence[Any], values)


def _count(values: Sequence[Any]) -> int:
    if isinstance(values, range) and values:  # `len` fails from 2**63
        return (values[-1] - values[0]) // values.step + 1
    return len(values)


def check_count(count: int) -> None:
    if count > MAX_TRIALS:
        raise ValueError(f"a sweep has at most {MAX_TRIALS:,} trials; draw some with random_search")


def grid(space: Mapping[str, Any] | None = None, /, **axes: Any) -> list[dict[str, Any]]:
    """Every combination, as in `grid(lr=[0.1, 0.01], units=[32, 64])`. The last turns fastest."""
    choices = {key: _choices(key, axis) for key, axis in {**(space or {}), **axes}.items()}
    for key, values in choices.items():
        if isinstance(values[0], Range):
            raise ValueError(f"{key} is a Range, which only random_search can draw from")
    check_count(math.prod(map(_count, choices.values())))
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


def _draw(state: ctypes.c_uint64, axis: Range | Sequence[Any]) -> Any:
    if not isinstance(axis, Range):
        return axis[_draw(state, Range(0, _count(axis) - 1))]
    is_whole = all(isinstance(end, numbers.Integral) for end in (axis.low, axis.high))
    value = native.library().gang_random_search_draw(
        ctypes.byref(state), axis.low, axis.high, axis.log, is_whole
    )
    if not is_whole:
        return value
    # Past 2**53 the ends were rounded on their way into C.
    return min(max(int(value), int(axis.low)), int(axis.high))


def list_axes(space: Mapping[str, Any]) -> dict[str, Range | Sequence[Any]]:
    return {
        key: axis if isinstance(axis, Range) else _choices(key, axis) for key, axis in space.items()
    }


def random_search(space: Mapping[str, Any], n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Draw `n` sets of parameters. Each key has a list to choose from, or a `Range`.

    A seed always gives the same draws, and a larger `n` starts with the same ones. They are also
    those of `gangline sweep --random`, given the keys in the same order.
    """
    check_count(n)
    axes = list_axes(space)
    state = ctypes.c_uint64(operator.index(seed))
    return [{key: _draw(state, axis) for key, axis in axes.items()} for _ in range(n)]
