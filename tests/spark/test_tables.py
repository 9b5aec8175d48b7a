"""The table readers give Spark's rows, for tables that Spark wrote."""

import datetime
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pyspark
import pytest
from arrow_tables import rows_of
from gangline import data
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

COLUMNS = """id long, big long, price decimal(9, 2), day date, at timestamp_ntz, name string,
    raw binary, tags array<string>, place struct<x: double, city: string>, part string"""


def make_row(i):
    at = datetime.datetime(2026, 1, 2, 3, 4, 5, i)
    price, part = Decimal(i) / 100, [None, "a/b", "é =%"][i % 3]
    return (
        i,
        2**62 + i,
        price,
        at.date(),
        at,
        f"é{i}",
        bytes([i]),
        ["t"] * (i % 3),
        (i / 2, "c"),
        part,
    )


def ours(read, path, **options):
    shards = (read(path, 7, shard=(index, 3), **options) for index in range(3))
    return sorted((row for shard in shards for row in rows_of(shard)), key=lambda row: row["id"])


def sparks(frame):
    """As a reader gives them."""

    def flatten(row):
        cells = row.asDict(recursive=True)
        cells.update({f"place.{key}": cell for key, cell in cells.pop("place", {}).items()})
        plain = {Decimal: float, bytearray: bytes, type(None): lambda _: ""}
        return {key: plain.get(type(cell), lambda same: same)(cell) for key, cell in cells.items()}

    return list(map(flatten, frame.orderBy("id").collect()))


@pytest.mark.fabric
def test_parquet_whose_schema_has_grown(spark, tmp_path):
    path = str(tmp_path / "t")
    frame = spark.createDataFrame(map(make_row, range(60)), COLUMNS)
    frame.where("id < 40").repartition(2).write.partitionBy("part").parquet(path)
    later = frame.where("id >= 40").withColumn("note", sql.lit("new"))
    later.write.partitionBy("part").mode("append").parquet(path)
    assert ours(data.parquet, path) == sparks(spark.read.option("mergeSchema", True).parquet(path))


@pytest.mark.fabric
def test_vectors_int96_and_an_empty_part(spark, tmp_path):
    vectors = [Vectors.dense(1, 2, 3), Vectors.sparse(3, [1], [5]), Vectors.sparse(3, [], [])]
    frame = spark.createDataFrame(enumerate(vectors), ["id", "features"])
    frame = frame.withColumn("at", sql.timestamp_seconds(sql.col("id") * 10**10))
    for rows in (frame.limit(0), frame):
        rows.write.mode("append").parquet(str(tmp_path / "t"))
    start = datetime.datetime(1970, 1, 1)
    assert ours(data.parquet, tmp_path / "t") == [
        {
            "id": i,
            "features": list(vector.toArray()),
            "at": start + datetime.timedelta(0, i * 10**10),
        }
        for i, vector in enumerate(vectors)
    ]


def test_orc_and_json(spark, tmp_path):
    frame = spark.createDataFrame(map(make_row, range(60)), COLUMNS).drop("at")
    frame.write.partitionBy("part").orc(str(tmp_path / "orc"))
    assert ours(data.orc, tmp_path / "orc") == sparks(frame)
    frame.write.partitionBy("part").json(str(tmp_path / "json"), compression="gzip")
    assert ours(data.json_lines, tmp_path / "json") == sparks(
        spark.read.json(str(tmp_path / "json"))
    )


def check_delta(folder):
    """In a process of its own, since a JVM takes its jars only when it starts."""
    jars = Path(__file__).parents[2].glob("build/clusters/delta-jars/*.jar")
    settings = {
        "spark.master": "local[1]",
        "spark.jars": ",".join(map(str, jars)),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    spark, table = SparkSession.builder.config(map=settings).getOrCreate(), f"delta.`{folder}`"
    writer = spark.createDataFrame(map(make_row, range(60)), COLUMNS).write.format("delta")
    features = {
        "delta.enableDeletionVectors": "true",
        "delta.columnMapping.mode": "name",
        "delta.checkpointPolicy": "v2",
        "delta.checkpointInterval": "2",
    }
    writer.options(**features).partitionBy("part").save(folder)
    spark.sql(f"DELETE FROM {table} WHERE id % 7 = 0")
    spark.sql(f"ALTER TABLE {table} RENAME COLUMN place.city TO town")
    spark.sql(f"ALTER TABLE {table} DROP COLUMN raw")
    assert list(Path(folder).glob("**/deletion_vector_*.bin"))
    assert ours(data.parquet, folder) == sparks(spark.sql(f"SELECT * FROM {table}"))
    assert data.count(folder) == 51


@pytest.mark.long
@pytest.mark.fabric
@pytest.mark.skipif(not pyspark.__version__.startswith("3.5"), reason="the jars are for Spark 3.5")
def test_delta_with_deletion_vectors_and_renamed_columns(tmp_path):
    code = f"import test_tables; test_tables.check_delta('{tmp_path}/t')"
    variables = {key: one for key, one in os.environ.items() if "PYSPARK_GATEWAY" not in key}
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, "-c", code], env=variables, check=True)
