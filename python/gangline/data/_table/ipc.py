"""Arrow's IPC formats. A file's groups are its record batches; a stream is one group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from gangline.data._table.format import Format, Want
from gangline.data._table.part import Part, open_part

_FILE_MAGIC = b"ARROW1"


def _open(file: Any, fields: Sequence[int]) -> Any:
    """With no fields, it reads all."""
    file.seek(0)
    is_file = file.read(len(_FILE_MAGIC)) == _FILE_MAGIC
    file.seek(0)
    options = pa.ipc.IpcReadOptions(included_fields=list(fields), use_threads=False)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file, options=options)


def _batches(opened: Any, groups: range | None = None) -> Iterator[Any]:
    if isinstance(opened, pa.ipc.RecordBatchFileReader):
        return map(opened.get_batch, range(opened.num_record_batches) if groups is None else groups)
    return (batch for batch in opened)


class Ipc(Format):
    name = "Arrow"

    def inspect(self, part: Part) -> None:
        """No footer has the number of rows, so one column is read for that."""
        with open_part(part) as file:
            part.schema = _open(file, []).schema
            numbers = [i for i, one in enumerate(part.schema) if pa.types.is_primitive(one.type)]
            opened = _open(file, numbers[:1] or [0])
            rows = list(map(len, _batches(opened)))
        is_file = isinstance(opened, pa.ipc.RecordBatchFileReader)
        part.group_rows = rows if is_file else [sum(rows)]
        part.group_bytes = part.entry.size // max(len(rows), 1)

    def decode(self, part: Part, groups: range, want: Want) -> Iterator[Any]:
        names = {path[0] for path in want.paths}
        chosen = [number for number, name in enumerate(part.schema.names) if name in names]
        with open_part(part) as file:
            for batch in _batches(_open(file, chosen or [0]), groups):
                batch.validate(full=True)  # nothing else has checked its offsets
                yield batch
