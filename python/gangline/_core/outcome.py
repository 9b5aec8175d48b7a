"""What a task sends back from a call: a pickled value or exception, and a short JSON outline."""

from __future__ import annotations

import contextlib
import enum
import functools
import json
import math
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gangline._core import native, pickling
from gangline._core.task import clean_text

_MOST_ITEMS, _DEEPEST, _LONGEST_TEXT = 100, 3, 1000
_LONGEST_OUTLINE = 64 << 10
_SENT_AT_ONCE = 1 << 20


class Raised(NamedTuple):
    """What a worker sends in place of a value when its function raises."""

    summary: str
    traceback: str
    exception: bytes
    """Pickled apart, so that the rest arrives even if this cannot be rebuilt."""


def format_traceback(error: BaseException) -> str:
    """The traceback, without the frames of ours that come before the user's function."""
    frames = error.__traceback__
    ours = (native.PACKAGE / "_core", native.PACKAGE / "_worker")
    while frames and frames.tb_next and Path(frames.tb_frame.f_code.co_filename).parent in ours:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def pickle_value(value: object) -> list[memoryview]:
    try:
        return pickling.dump_pieces(value)
    except Exception as error:
        raise TypeError(f"the function's return value cannot be sent back: {error}") from error


def send(pieces: Iterable[memoryview]) -> int:
    """Append these to the task's result, and return their size."""
    size = 0
    for piece in pieces:
        for start in range(0, len(piece), _SENT_AT_ONCE):
            chunk = bytes(piece[start : start + _SENT_AT_ONCE])
            native.call("gang_task_return", chunk, len(chunk))
        size += len(piece)
    return size


def _outline_within(value: Any, depth: int, deepest: int) -> Any:
    with contextlib.suppress(Exception):
        if getattr(value, "shape", None) == ():
            value = (value if hasattr(value, "item") else value.numpy()).item()
    if isinstance(value, str):
        return clean_text(value[:_LONGEST_TEXT] + "..." * (len(value) > _LONGEST_TEXT))
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if (
        isinstance(value, (Mapping, list, tuple))
        and depth < deepest
        and len(value) <= _MOST_ITEMS // 3**depth
    ):
        inner = functools.partial(_outline_within, depth=depth + 1, deepest=deepest)
        if isinstance(value, Mapping):
            return {inner(str(key)): inner(item) for key, item in value.items()}
        return [inner(item) for item in value]
    with contextlib.suppress(Exception):  # the user's `__str__` or `__getattr__` may raise
        if callable(value) and isinstance(getattr(value, "__name__", None), str):
            return outline(value.__name__)
        is_plain = type(value).__module__ in ("datetime", "decimal", "functools", "pathlib", "uuid")
        if is_plain or isinstance(value, (enum.Enum, int)) or hasattr(value, "isoformat"):
            return outline(str(value))
    return f"<{type(value).__name__}>"


def outline(value: Any) -> Any:
    """A short form of a value in JSON, for the journal and its tables. It never fails."""
    with contextlib.suppress(Exception):
        for deepest in range(_DEEPEST, 1, -1):
            likeness = _outline_within(value, 0, deepest)
            if len(json.dumps(likeness)) <= _LONGEST_OUTLINE:
                return likeness
        return _outline_within(value, 0, 1)  # which the other limits keep far below a frame's size
    return f"<{type(value).__name__}>"
