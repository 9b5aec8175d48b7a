"""Having the executors write a Spark DataFrame as Parquet, so that no row passes the driver."""

from __future__ import annotations

import functools
import re
import uuid
from collections.abc import Sequence
from typing import Any

from gangline import fs
from gangline._client.frames import executors, spark_frame, store
from gangline._core import constants
from gangline._core.errors import Error
from gangline._frames import writer
from gangline._frames.pieces import Piece

_MOST_THROUGH_DRIVER = 256 << 20
_CHUNKS_IN_FILE = 2000  # a trial parses the whole footer, which lists each column of each group


def _limit_through_driver(session: Any) -> int:
    setting = session.conf.get("spark.driver.maxResultSize", None) or "0"
    found = re.fullmatch(r"(\d+)([kmgtp]?)b?", setting.strip().lower())
    most = int(found[1]) << 10 * " kmgtp".index(found[2] or " ") if found else 0
    return min(most // 2 or _MOST_THROUGH_DRIVER, _MOST_THROUGH_DRIVER)


def _check_is_small(frame: Any) -> None:
    size, limit = spark_frame.estimate_bytes(frame), _limit_through_driver(frame.sparkSession)
    if size > limit:
        raise Error(
            f"the DataFrame is about {size >> 20:,} MiB, and at most {limit >> 20} MiB may pass "
            f"through the driver; add {store.EXAMPLE}"
        )


def _check_group_count(frame: Any, key_places: Sequence[int]) -> None:
    """Before the shuffle, since a column of ids would give a piece for each row."""
    keys = frame.select([f"c{place}" for place in key_places]).distinct()
    if keys.limit(constants.MAX_TRIALS + 1).count() > constants.MAX_TRIALS:
        raise ValueError(
            f"group_by: there are more than {constants.MAX_TRIALS:,} keys, and a sweep has at most "
            "that many trials"
        )


def write(frame: Any, plan: writer.Plan) -> list[Piece]:
    """`frame` has its columns by place, and each partition sorted by any key."""
    if plan.folder:
        plan = plan._replace(folder=f"{plan.folder}/{uuid.uuid4().hex[:8]}")
        fs.makedirs(str(plan.folder))
        fs.open(f"{plan.folder}/{writer.MARKER}", "wb").close()
    hashed = frame.withColumn("hash", spark_frame.hash_row(frame))
    files = executors.collect(hashed, functools.partial(writer.write_partition, plan))
    return [piece for pieces in files for piece in pieces]


def stage(
    frame: Any, folder: str | None, key_places: Sequence[int] = (), keeps_names: bool = False
) -> list[Piece]:
    """A piece for each key; or with no key, for each partition. With no `folder`, the pieces hold
    their files, and so the DataFrame must be small."""
    if frame.isStreaming:
        raise ValueError("data= takes no streaming DataFrame; read its table with spark.read")
    placed = spark_frame.by_place(frame)
    if not folder:
        _check_is_small(placed)
    if key_places:
        _check_group_count(placed, key_places)
        placed = spark_frame.sort_by_key(placed, key_places)
    names = (frame if keeps_names else placed).columns
    groups_in_file = max(_CHUNKS_IN_FILE // len(names), 1) if folder else 1
    return write(placed, writer.Plan(folder, names, list(key_places), groups_in_file))
