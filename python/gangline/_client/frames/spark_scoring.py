"""`predict` for a Spark DataFrame. Its rows are sorted by key, so a task holds one model."""

from __future__ import annotations

import atexit
import contextlib
import functools
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from gangline import fs
from gangline._client import staging
from gangline._client.frames import executors, groups, spark_frame, store
from gangline._client.frames.predict import Models
from gangline._client.results import Trial
from gangline._core import pickling
from gangline._core.errors import Error
from gangline._engines.spark import settings
from gangline._frames import scoring

_SMALL_BYTES = 16 << 20  # of values that simply go to every worker
_MOST_WITHOUT_STORE = 256 << 20
_SAMPLE_ROWS = 64
_USUAL_PARTITIONS = 200
_COPIES_AT_ONCE = 8

_copies = contextlib.ExitStack()  # the scored DataFrame may be computed at any later time
atexit.register(_copies.close)


def _widen(kind: Any) -> Any:
    """The next group's predictions may be larger than the sample's, or not null."""
    if kind is None or pa.types.is_null(kind) or pa.types.is_floating(kind):
        return pa.float64()
    if pa.types.is_list(kind):
        return pa.list_(_widen(kind.value_type))
    if pa.types.is_decimal(kind):
        return pa.decimal128(38, 18)
    return pa.int64() if pa.types.is_integer(kind) else kind


class Scoring:
    def __init__(self, frame: Any, models: Models, key_places: list[int]) -> None:
        if frame.isStreaming and key_places:
            raise ValueError("a stream cannot be sorted by key; call predict in foreachBatch")
        spark_frame.check_keys(frame, key_places)
        self._frame, self._models, self._key_places = frame, models, key_places
        self._session, self._placed = frame.sparkSession, spark_frame.by_place(frame)
        self._keys = [f"c{place}" for place in key_places]
        self._imports: set[str] = set()

    def _take_census(self) -> tuple[list[str], Any]:
        """The digests of the keys whose models are needed, and the rows of one of those."""
        if not self._keys:
            return list(self._models.by_key), self._placed
        hashed = sql.xxhash64(*self._keys)
        counts = self._placed.groupBy(self._keys).count().withColumn("hash", hashed)
        ask = functools.partial(scoring.take_census, frozenset(self._models.by_key))
        parts = executors.ask_partitions(counts, ask)
        self._models.check_kinds(kind for part in parts for kind in part.kinds)
        needed = [digest for part in parts for digest in part.needed]
        missing, rows = (
            sum(part.missing_keys for part in parts),
            sum(part.missing_rows for part in parts),
        )
        examples = [key for part in parts for key in part.examples]
        self._models.warn_of_missing(missing, missing + len(needed), rows, examples, depth=2)
        sample = next((part.sample for part in parts if part.sample is not None), None)
        return needed, self._placed.where(hashed.eqNullSafe(sample))

    def _locate(self, model: Any) -> Path | bytes:
        if not isinstance(model, Trial):
            return pickling.dumps(model, self._imports)
        self._imports.update(model._origin.modules)
        return model._locate_value(self._imports)

    def _deliver(self, values: dict[str, Path | bytes], given_store: Any) -> dict[str, str | bytes]:
        """Each pickle, or a path at which the executors can read it."""

        def read(value: Path | bytes) -> bytes:
            return value if isinstance(value, bytes) else value.read_bytes()

        def copy(digest: str) -> str:
            with fs.open(f"{folder}/{digest}", "wb") as file:
                file.write(read(values[digest]))
            return f"{folder}/{digest}"

        size = sum(
            len(one) if isinstance(one, bytes) else one.stat().st_size for one in values.values()
        )
        trial = next((one for one in self._models.by_key.values() if isinstance(one, Trial)), None)
        home, place = (
            (trial._origin.home, given_store or trial._origin.store)
            if trial
            else (None, given_store)
        )
        if size > _SMALL_BYTES and len(values) > 1:
            if folder := store.find(self._session, place, home, _copies):
                with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
                    return dict(zip(values, pool.map(copy, values)))
            if size > _MOST_WITHOUT_STORE:
                raise Error(
                    f"the models are {size >> 20:,} MiB, and at most {_MOST_WITHOUT_STORE >> 20} "
                    f"MiB may pass through the driver; add {store.EXAMPLE}"
                )
        return {digest: read(value) for digest, value in values.items()}

    def _make_plan(
        self, score: Any, places: list[int], needed: list[str], given_store: Any
    ) -> scoring.Plan:
        try:
            pickled = pickling.dumps(score, self._imports)
            values = {digest: self._locate(self._models.by_key[digest]) for digest in needed}
        except Error:
            raise
        except Exception as error:
            raise TypeError(f"cannot send score and the model to the executors: {error}") from error
        modules = staging.pack(staging.find_modules(self._imports))
        shipped = scoring.Shipped(pickled, modules, self._deliver(values, given_store))
        return scoring.Plan(
            uuid.uuid4().hex,
            spark_frame.describe_columns(self._frame, places),
            places,
            list(self._models.group_by),
            self._key_places,
            shipped
            if settings.is_connect(self._session)
            else self._session.sparkContext.broadcast(shipped),
        )

    def _find_type(self, plan: scoring.Plan, sample: Any) -> Any:
        if sample.isStreaming:
            raise ValueError('to score a stream, give its output_type, such as "double"')
        ask = functools.partial(scoring.find_type, plan)
        found = executors.ask_partitions(sample.limit(_SAMPLE_ROWS), ask)
        kind = next((one for one in found if one is not None), None)
        if isinstance(kind, Error):
            raise kind
        return from_arrow_type(_widen(kind))

    def _count_partitions(self, models: int) -> int:
        """Spark would go by the bytes alone, and load all models of a small table in one task."""
        setting = self._session.conf.get("spark.sql.shuffle.partitions")
        return min(int(setting) if setting.isdigit() else _USUAL_PARTITIONS, 4 * max(models, 1))

    def add_column(
        self, score: Any, places: list[int] | None, output: str, kind: Any, given_store: Any
    ) -> Any:
        needed, sample = self._take_census()
        names, own = self._frame.columns, self._placed.columns
        plan = self._make_plan(score, places or list(range(len(names))), needed, given_store)
        empty = sql.lit(None).cast(kind or self._find_type(plan, sample))
        schema = self._placed.withColumn("prediction", empty).schema
        task = functools.partial(scoring.score_partition, plan, to_arrow_type(schema[-1].dataType))
        rows = self._placed
        if self._keys:
            rows = spark_frame.sort_by_key(
                rows, self._key_places, self._count_partitions(len(needed))
            )
        spell = groups.spelling(self._frame)
        kept = [pair for pair in zip(own, names) if spell(pair[1]) != spell(output)]
        scored = executors.map_batches(rows, task, schema)
        return scored.select(
            *(sql.col(column).alias(name) for column, name in kept),
            sql.col("prediction").alias(output),
        )
