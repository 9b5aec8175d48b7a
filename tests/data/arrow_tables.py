"""Writing a table in each format that PyArrow decodes, and a reader's batches as Python's rows."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
from gangline.data import Ragged


def write_ipc(new_writer):
    def write(table, path, group_rows):
        with new_writer(str(path), table.schema) as writer:
            writer.write_table(table, group_rows)

    return write


def write_json(table, path, group_rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))


FORMATS = {
    "parquet": lambda table, path, rows: pq.write_table(table, path, row_group_size=rows),
    "orc": lambda table, path, rows: pa.orc.write_table(
        table, path, batch_size=rows, stripe_size=1
    ),
    "arrow": write_ipc(pa.ipc.new_file),
    "arrow_stream": write_ipc(pa.ipc.new_stream),
    "json_lines": write_json,
}


def cells_of(column):
    if not isinstance(column, Ragged):
        return column.tolist()
    values, splits = column.values.tolist(), column.row_splits
    return [values[start:end] for start, end in zip(splits, splits[1:])]


def rows_of(batches):
    return [
        dict(zip(batch, cells))
        for batch in batches
        for cells in zip(*map(cells_of, batch.values()))
    ]
