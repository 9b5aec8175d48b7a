"""ORC, whose groups are its stripes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow.orc

from gangline.data._table.format import Format, Want
from gangline.data._table.part import Part, open_part

_ROWS_COUNTED_AT_ONCE = 1 << 20


class Orc(Format):
    name = "ORC"

    def inspect(self, part: Part) -> None:
        if not hasattr(pyarrow.orc.ORCFile, "iter_batches"):
            raise ImportError("ORC needs a later PyArrow; run `pip install --upgrade pyarrow`")
        with open_part(part) as file:
            opened = pyarrow.orc.ORCFile(file)
            part.schema = opened.schema
            part.group_rows = [
                sum(map(len, opened.iter_batches(_ROWS_COUNTED_AT_ONCE, [stripe], [])))
                for stripe in range(opened.nstripes)
            ]
            part.group_bytes = part.entry.size // max(opened.nstripes, 1)

    def decode(self, part: Part, groups: range, want: Want) -> Iterator[Any]:
        names = {path[0] for path in want.paths}
        chosen = [number for number, name in enumerate(part.schema.names) if name in names]
        with open_part(part) as file:
            opened = pyarrow.orc.ORCFile(file)
            # The batches all have one size, so a few rows are decoded first, to choose it.
            for batch in itertools.islice(opened.iter_batches(64, groups[:1], chosen), 4):
                want.sizer.note(batch)
            yield from opened.iter_batches(want.sizer.rows, groups, chosen)
