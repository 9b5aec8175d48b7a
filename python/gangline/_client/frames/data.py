"""What `data=` becomes on its way to a sweep's trials, or to the ranks of `gangline.run`."""

from __future__ import annotations

import contextlib
import datetime
import functools
import io
import os
import urllib.parse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gangline._client import executable
from gangline._client.frames import groups
from gangline._client.resume.identity import ANY, Parts
from gangline._core.pickling import MadeOnArrival
from gangline._frames import keys

if TYPE_CHECKING:
    from gangline._frames.pieces import Piece


class Group(NamedTuple):
    key: keys.Key
    params: dict[Any, Any]  # the key, as the trials see it
    content: Any  # what travels to them
    rows: int
    size: int
    parts: Parts | None  # for `resume`; None where that is to fingerprint `content`


def _describe_rows(pieces: Sequence[Piece], has_order: bool, name: str) -> Parts:
    from gangline._frames.pieces import Digest

    digest = functools.reduce(Digest.followed_by, (one.digest for one in pieces), Digest())
    return {
        name: f"{digest.rows}-{digest.content:x}",
        f"the order of {name}": f"{digest.order:x}" if has_order else ANY,
    }


def _as_in_frame(value: Any, time_zone: str) -> Any:
    """A key's time is given as its rows have it: in the session's zone, and with no zone."""
    import pandas as pd

    if not isinstance(value, datetime.datetime):
        return value
    time = pd.Timestamp(value)
    return time if time.tzinfo is None else time.tz_convert(time_zone).tz_localize(None)


def choose_store(store: Any) -> Any:
    """None for one that only a coordinator reaches: a claim, or a URL that holds credentials."""
    url = urllib.parse.urlsplit(os.fspath(store or ""))
    return None if url.scheme == "pvc" or (url.scheme and (url.password or url.query)) else store


class Stager:
    """What it has staged stays until `stack` closes. `may_stage` says whether the tasks could read
    what the executors write."""

    def __init__(
        self, store: Any, home: executable.Home, may_stage: bool, stack: contextlib.ExitStack
    ) -> None:
        self.store, self._home, self._may_stage, self._stack = store, home, may_stage, stack
        self._folders: dict[Any, str | None] = {}  # by session
        self.parts: Parts = {}
        """For `resume`, what all trials have from Spark DataFrames."""
        self.is_read_by_tasks = False

    def _stage(
        self, frame: Any, key_places: Sequence[int] = (), keeps_names: bool = False
    ) -> list[Piece]:
        from gangline._client.frames import executors

        executors.require_arrow()
        from gangline._client.frames import stage, store

        session = frame.sparkSession
        if self._may_stage and session not in self._folders:
            self._stack.enter_context(executable.putting_off_sigterm())
            self._folders[session] = store.find(session, self.store, self._home, self._stack)
        return stage.stage(frame, self._folders.get(session), key_places, keeps_names)

    def _note_columns(self, frame: Any, name: str) -> Any:
        from gangline._client.frames import spark_frame

        columns = spark_frame.describe_columns(frame)
        kinds = [field.dataType.simpleString() for field in frame.schema]
        zone = columns.time_zone if any("timestamp" in kind for kind in kinds) else ""
        self.parts[f"the columns of {name}"] = keys.digest((columns.names, kinds, zone))
        return columns

    def _for_all_trials(self, frame: Any, name: str) -> Any:
        pieces = self._stage(frame)
        from gangline._client.frames import spark_frame
        from gangline._frames.pieces import read_frame, read_shared_frame

        columns = self._note_columns(frame, name)
        self.parts.update(_describe_rows(pieces, spark_frame.has_order(frame), name))
        if not pieces or isinstance(pieces[0].source, bytes):
            return read_frame(pieces, columns)
        self.is_read_by_tasks = True
        return MadeOnArrival(read_shared_frame, (pieces, columns))

    def for_trials(self, data: Any, name: str = "the data") -> tuple[Any, Any]:
        """What to send, and what `resume` is to fingerprint beside `parts`. A Spark DataFrame,
        alone or in a tuple, list or dict, will arrive as one of pandas."""
        if type(data) in (tuple, list) and any(hasattr(part, "toPandas") for part in data):
            pairs = [self.for_trials(part, f"{name}[{at}]") for at, part in enumerate(data)]
            return type(data)(sent for sent, _ in pairs), type(data)(seen for _, seen in pairs)
        if type(data) is dict:
            both = {key: self.for_trials(part, f"{name}[{key!r}]") for key, part in data.items()}
            return {key: sent for key, (sent, _) in both.items()}, {
                key: seen for key, (_, seen) in both.items()
            }
        if groups.is_spark(data):
            return self._for_all_trials(data, name), None
        data = data.toPandas() if hasattr(type(data), "toPandas") else data
        return data, data

    def _split_spark(self, frame: Any, names: list[str], places: list[int]) -> list[Group]:
        """As in `applyInPandas`, null and NaN are two keys, and each group's rows count from 0."""
        from gangline._client.frames import executors

        executors.require_arrow()
        from gangline._client.frames import spark_frame
        from gangline._frames.pieces import read_frame

        spark_frame.check_keys(frame, places)
        pieces = sorted(self._stage(frame, places), key=lambda piece: keys.order(piece.key))
        columns, has_order = self._note_columns(frame, "the data"), spark_frame.has_order(frame)
        self.is_read_by_tasks = True
        found = []
        for piece in pieces:
            params = {
                name: _as_in_frame(one, columns.time_zone) for name, one in zip(names, piece.key)
            }
            content = MadeOnArrival(read_frame, ([piece], columns, f"the group {params!r:.200}"))
            parts = _describe_rows([piece], has_order, "the group's rows")
            found.append(Group(piece.key, params, content, piece.digest.rows, piece.size, parts))
        return found

    def split(self, data: Any, names: list[Any]) -> list[Group]:
        """The groups, in the order of their keys."""
        if not hasattr(type(data), "groupby") or not hasattr(data, "columns"):
            raise TypeError(
                f"group_by= needs a Spark or pandas DataFrame as data=, not {type(data).__name__}"
            )
        places = groups.find_places(data, names, "group_by")
        if groups.is_spark(data):
            return self._split_spark(data, names, places)
        return [
            Group(
                key,
                dict(zip(names, key)),
                rows,
                len(rows),
                int(rows.memory_usage(index=False).sum()),
                None,
            )
            for key, rows in groups.split_pandas(self.for_trials(data)[0], names)
        ]

    def for_ranks(self, data: Any) -> Any:
        """A DataFrame will arrive as a reader of the rank's share."""
        if not groups.is_spark(data) and not groups.is_pandas(data):
            return data
        groups.find_places(data, list(data.columns), "data")
        if groups.is_spark(data):
            sources = [piece.source for piece in self._stage(data, keeps_names=True)]
        else:
            file = io.BytesIO()
            data.rename(columns=str).to_parquet(file, index=False, row_group_size=1 << 16)
            sources = [file.getvalue()] if len(data) else []
        if not sources:
            raise ValueError("data: the DataFrame has no rows")
        from gangline._frames.pieces import open_reader

        return MadeOnArrival(open_reader, (sources,))
