"""The readers on object stores."""

import io

import deltalake
import flaky_proxy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arrow_tables import FORMATS, rows_of
from gangline import data


def test_every_format_is_read_exactly_once(folder, put, tmp_path):
    table = pa.table({"id": range(3000), "text": [f"row {i}" for i in range(3000)]})
    for name, write in FORMATS.items():
        write(table, tmp_path / name, 700)
        path = put(f"{folder}/{name}/k=a%2Fb/part-0", (tmp_path / name).read_bytes())
        put(f"{folder}/{name}/_SUCCESS", "")
        read = getattr(data, name.removesuffix("_stream"))
        rows = [row for i in range(2) for row in rows_of(read(f"{folder}/{name}", shard=(i, 2)))]
        assert rows == [{**row, "k": "a/b"} for row in table.to_pylist()], path


def test_text_is_read_through_cut_connections(folder, put):
    path = put(f"{folder}/table.csv", "id\n" + "".join(f"{i}\n" for i in range(1_500_000)))
    readers = [data.csv(path, shard=(i, 2)) for i in range(2)]
    flaky_proxy.ask(cut="down", after=1_000_000, times=2)
    ids = np.concatenate([batch["id"] for reader in readers for batch in reader])
    assert np.array_equal(ids, np.arange(1_500_000)) and flaky_proxy.ask()["faults"] == 2


def test_only_the_chosen_columns_of_the_shard_are_fetched(s3, put):
    values = np.random.default_rng(0).random((16, 100_000))
    file = io.BytesIO()
    table = pa.table({f"c{i}": column for i, column in enumerate(values)})
    pq.write_table(table, file, row_group_size=25_000, use_dictionary=False)
    path = put(f"{s3}/table", file.getvalue())
    flaky_proxy.ask()
    [batch] = data.parquet(path, columns=["c7"], shard=(1, 2))
    assert np.array_equal(batch["c7"], values[7, 50_000:])
    assert flaky_proxy.ask()["down"] < 1.5 * batch["c7"].nbytes


def test_a_delta_table_in_a_lakehouse(gl, onelake, tmp_path):
    local = tmp_path / "table"
    for first in (0, 10, 20):
        rows = pa.table({"id": range(first, first + 10), "k": ["a b", "c%"] * 5})
        deltalake.write_deltalake(local, rows, mode="append", partition_by="k")
        if first == 10:
            deltalake.DeltaTable(local).create_checkpoint()
    deltalake.DeltaTable(local).delete("id % 3 = 0")
    gl("fs", "put", local, onelake)
    rows = sorted((row["id"], row["k"]) for row in rows_of(data.parquet(onelake)))
    assert rows == [(i, ["a b", "c%"][i % 2]) for i in range(30) if i % 3]
    assert data.count(onelake, version=0) == 10
    assert gl("count", onelake).stdout == "20\n"


def test_an_object_that_changes_after_the_reader_was_made_is_refused(folder, put):
    reader = data.csv(put(f"{folder}/table.csv", "a\n1\n"))
    put(f"{folder}/table.csv", "a\n2\n")
    with pytest.raises(OSError, match="has changed since this reader was made"):
        list(reader)
