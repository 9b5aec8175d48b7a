"""Turning a Spark DataFrame's rows from Arrow into pandas, as `applyInPandas` would give them."""

from __future__ import annotations

import contextlib
import pickle
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gangline._private_api import pyspark_internals

_LARGEST_EXACT_FLOAT = 2**53


class Columns(NamedTuple):
    names: list[str]  # which may be repeated
    time_zone: str  # the session's
    special: dict[int, bytes]
    """By place, the pickled types whose values only PySpark can make, such as vectors and maps."""

    def _convert(self, place: int, column: Any) -> Any:
        if column.type == pa.int64() and column.null_count:
            ends = [end or 0 for end in pc.min_max(column).as_py().values()]
            if max(map(abs, ends)) > _LARGEST_EXACT_FLOAT:
                return column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        cells = column.to_pandas()
        if place in self.special:
            kind = pickle.loads(self.special[place])
            return pyspark_internals.finish_conversion(cells, kind, self.time_zone)
        if pa.types.is_timestamp(column.type) and column.type.tz:
            cells = cells.dt.tz_convert(self.time_zone).dt.tz_localize(None)
        if cells.dtype.kind in "mM":
            with contextlib.suppress(ValueError):  # it is outside the years 1677 to 2262
                cells = cells.astype(f"{cells.dtype.kind}8[ns]")
        return cells

    def to_pandas(self, table: Any) -> Any:
        """Unlike PySpark, it rounds no integer that stands beside a null."""
        frame = pd.DataFrame(
            dict(enumerate(map(self._convert, range(len(self.names)), table.columns)))
        )
        frame.columns = self.names
        return frame
