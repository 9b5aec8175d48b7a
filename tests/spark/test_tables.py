"""Reading the tables that Spark writes."""

from pathlib import Path

import pytest
from gangline import DataError, data
from random_tables import assert_read_as_pandas_does, make_table
from tables import rows_of

TYPES = {"small": "int", "signed": "long", "id": "long", "float": "double", "price": "double",
         "bool": "boolean"}  # fmt: skip


@pytest.fixture
def numbers(spark):
    """Its parts take several of Hadoop's blocks of compression, and the first is empty."""
    frame = spark.range(0, 150_000, numPartitions=3).where("id >= 50000")
    return frame.selectExpr("id", "id * 7 % 1000 as v")


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "bzip2", "deflate"])
def test_every_compression(numbers, tmp_path, codec):
    numbers.write.option("compression", codec).csv(str(tmp_path / "out"))
    assert data.count(tmp_path / "out") == 100_000
    assert rows_of(data.csv(tmp_path / "out")) == [
        [i, i * 7 % 1000] for i in range(50_000, 150_000)
    ]


def test_a_binary_format_is_named(numbers, tmp_path):
    numbers.write.orc(str(tmp_path / "out"))
    with pytest.raises(DataError, match="is an ORC file"):
        data.count(tmp_path / "out")


def test_partitions_and_escapes(spark, tmp_path):
    rows = [[1, 'a "b", c', 7, "x/y: 5%"], [2, "C:\\dir, \\", 8, None], [3, "C:\\dir", 8, "a=b"]]
    frame = spark.createDataFrame(rows, "n long, s string, _day long, place string")
    frame.write.partitionBy("_day", "place").csv(str(tmp_path / "out"), header=True)
    reader = data.csv(tmp_path / "out")
    assert list(reader.columns) == frame.columns
    assert sorted(rows_of(reader)) == [[*row[:3], row[3] or ""] for row in rows]


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.long) for n in range(8, 60))]
)
def test_a_random_table_is_read_as_pandas_reads_it(spark, tmp_path, seed):
    table = make_table(seed)
    schema = ", ".join(f"`{name}` {TYPES.get(kind, 'string')}" for name, (kind, _) in table.items())
    rows = [
        [
            v.replace("C:\\", "") if isinstance(v, str) else v for v in row
        ]  # see tests/data/test_pandas.py
        for row in zip(*(values for _, values in table.values()))
    ]
    spark.createDataFrame(rows, schema).coalesce(1).write.csv(str(tmp_path / "out"), header=True)
    [part] = Path(tmp_path, "out").glob("part-*")
    assert_read_as_pandas_does(tmp_path / "out", part.read_text(), escapechar="\\")
