"""Counting and parsing cached local files, beside Polars, PyArrow, wc and tf.data."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gangline
from harness import output_of, print_table, race

BATCH = 65536
EDGES_AT_ONCE = 4_000_000


def edge_list(size: float) -> Iterator[bytes]:
    """About `size` bytes like a follower graph's: two ids of up to eight digits, and a tab."""
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    while size > 0:
        ids = random.integers(12, 61_578_415, (2, EDGES_AT_ONCE))
        text = io.BytesIO()
        pl.DataFrame({"a": np.sort(ids[0]), "b": ids[1]}).write_csv(
            text, separator="\t", include_header=False
        )
        size -= text.tell()
        yield text.getvalue()


def compare(
    title: str, records: int, contenders: dict[str, Callable[[], object]], repeats: int
) -> None:
    race(contenders, 1)
    seconds = race(contenders, repeats)
    rows = [
        [name, f"{records / time / 1e6:,.2f}", f"{time / seconds['Gangline']:.2f}"]
        for name, time in seconds.items()
    ]
    print_table(title, [["", "Million a second", "Times Gangline's time"], *rows])


def scan(path: Path) -> Any:
    import polars as pl

    schema = {"a": pl.Int64, "b": pl.Int64}
    return pl.scan_csv(path, separator="\t", has_header=False, quote_char=None, schema=schema)


def count(path: Path, written: str) -> None:
    import polars as pl

    counters: dict[str, Callable[[], object]] = {
        "Gangline": lambda: gangline.data.count(path, progress=False),
        "Polars": lambda: scan(path).select(pl.len()).collect().item(),
        "wc -l": lambda: int(output_of("wc", "-l", path).split()[0]),
    }
    title = f"Count the lines of a 500 MB edge list, written {written}"
    compare(title, gangline.data.count(path), counters, 31)


def parse(path: Path) -> None:
    import pyarrow.compute
    import pyarrow.csv

    def by_polars(engine: str) -> int:
        return int(sum(scan(path).sum().collect(engine=engine).row(0)))

    def by_pyarrow() -> int:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=["a", "b"]),
            pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        )
        return sum(pyarrow.compute.sum(column).as_py() for column in table.columns)

    parsers: dict[str, Callable[[], object]] = {
        "Gangline": lambda: sum(
            int(ids.sum()) for b in gangline.data.csv(path) for ids in b.values()
        ),
        "Polars, streaming": lambda: by_polars("streaming"),
        "Polars, in memory": lambda: by_polars("in-memory"),
        "PyArrow": by_pyarrow,
    }
    compare("Parse its two columns, and sum them", gangline.data.count(path), parsers, 5)


def sum_of(dataset: Any) -> Callable[[], object]:
    """All of a dataset's values, added up in the graph."""
    import tensorflow as tf

    def add(total: Any, batch: Any) -> Any:
        return total + sum(tf.reduce_sum(tf.cast(one, tf.int64)) for one in tf.nest.flatten(batch))

    return lambda: int(dataset.reduce(tf.constant(0, tf.int64), add))


def feed_table(path: Path) -> None:
    import tensorflow as tf

    def decode(lines: Any) -> Any:
        return tf.io.decode_csv(lines, [tf.zeros([0], tf.int64)] * 2, "\t", use_quote_delim=False)

    theirs = (
        tf.data.TextLineDataset(path, buffer_size=1 << 20)
        .batch(BATCH)
        .map(decode, tf.data.AUTOTUNE)
    )
    contenders = {
        "Gangline": sum_of(gangline.data.csv(path, BATCH).to_tf()),
        "Batched decode_csv": sum_of(theirs.prefetch(tf.data.AUTOTUNE)),
    }
    compare("200 MB of those rows into tf.data", gangline.data.count(path), contenders, 3)


def feed_records(path: Path) -> None:
    import numpy as np
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for label, values in enumerate(np.random.default_rng(0).normal(0, 100, (20_000, 32))):
            example = tf.train.Example()
            example.features.feature["x"].float_list.value.extend(values)
            example.features.feature["label"].int64_list.value.append(label % 1000)
            writer.write(example.SerializeToString())
    path.write_bytes(path.read_bytes() * 100)
    features = {
        "x": tf.io.FixedLenFeature([32], tf.float32),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    batch = 4096
    theirs = tf.data.TFRecordDataset(path, buffer_size=1 << 20).batch(batch)
    theirs = theirs.map(lambda records: tf.io.parse_example(records, features), tf.data.AUTOTUNE)
    contenders = {
        "Gangline": sum_of(gangline.data.tfrecord(path, features, batch).to_tf()),
        "Batched parse_example": sum_of(theirs.prefetch(tf.data.AUTOTUNE)),
    }
    compare("TFRecords of 32 floats and a label into tf.data", 2_000_000, contenders, 3)


def write_edges(path: Path, size: float, at_once: int = 1 << 30) -> Path:
    """The size of a write decides the size of the pages in which Linux caches the file."""
    with path.open("wb", buffering=0) as file:
        for text in edge_list(size):
            for start in range(0, len(text), at_once):
                file.write(text[start : start + at_once])
        os.fsync(file.fileno())
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        edges = write_edges(Path(folder, "edges"), 5e8)
        count(edges, "in large pieces")
        count(write_edges(Path(folder, "small-pages"), 5e8, 4096), "4 KiB at a time")
        parse(edges)
        feed_table(write_edges(Path(folder, "fewer"), 2e8))
        feed_records(Path(folder, "records"))
