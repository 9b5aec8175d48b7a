"""Parquet into tf.data, beside PyArrow through a generator; and the memory that a pass takes."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gangline
from harness import output_of, print_table
from reading import compare

ROWS, FEATURES, BATCH = 4_000_000, 16, 1024
PEAK = """
import gangline, re, sys
rows = sum(len(batch["y"]) for batch in gangline.data.parquet(sys.argv[1], 1024, shuffle=True))
print(rows, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write(path: Path, copies: int) -> None:
    """With PyArrow's default settings, which make row groups of a million rows."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)
    columns = {f"x{i}": random.random(ROWS, np.float32) for i in range(FEATURES)}
    table = pa.table({**columns, "y": random.integers(0, 2, ROWS, np.int32)})
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table)


def feed(path: Path) -> None:
    import pyarrow.parquet as pq
    import tensorflow as tf

    def generate() -> Iterator[Any]:
        for batch in pq.ParquetFile(path).iter_batches(BATCH):
            columns = {name: batch[name].to_numpy() for name in batch.schema.names}
            yield columns, columns.pop("y")

    def add_labels(dataset: Any) -> Any:
        """At a pass's end, tf.data may wait for its tuning thread for as long as the pass took."""
        options = tf.data.Options()
        options.autotune.enabled = False
        dataset = dataset.with_options(options)
        return lambda: int(dataset.reduce(0, lambda total, batch: total + tf.reduce_sum(batch[1])))

    inputs = {f"x{i}": tf.TensorSpec([None], tf.float32) for i in range(FEATURES)}
    signature = inputs, tf.TensorSpec([None], tf.int32)
    datasets = {
        "Gangline": gangline.data.parquet(path, BATCH).to_tf("y"),
        "Gangline, `stack=True`": gangline.data.parquet(path, BATCH).to_tf("y", stack=True),
        "Gangline, shuffled": gangline.data.parquet(path, BATCH, shuffle=True).to_tf("y"),
        "PyArrow through `from_generator`": tf.data.Dataset.from_generator(
            generate, output_signature=signature
        ).prefetch(2),
    }
    contenders = {name: add_labels(dataset) for name, dataset in datasets.items()}
    compare(f"Rows of Parquet into tf.data, in batches of {BATCH:,}", ROWS, contenders, 5)


def main() -> None:
    rows: list[list[object]] = [["Rows", "File, MiB", "Peak memory, MiB"]]
    with tempfile.TemporaryDirectory() as folder:
        for copies in (10, 1):
            write(path := Path(folder, "table.parquet"), copies)
            count, kib = map(int, output_of(sys.executable, "-c", PEAK, path).split())
            rows.insert(1, [f"{count:,}", f"{path.stat().st_size >> 20:,}", kib >> 10])
        feed(path)
    print_table("A shuffled pass", rows)
