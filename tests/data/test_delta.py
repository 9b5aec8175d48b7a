"""Delta tables, as delta-rs writes them. tests/spark/test_tables.py has those of Spark."""

import json
import pickle
import struct
import uuid
import zlib

import deltalake
import pyarrow as pa
import pytest
from arrow_tables import rows_of
from gangline import DataError, data
from support import lines_by_task, python


def append(path, ids, **options):
    table = pa.table({"id": pa.array(ids, pa.int64()), "k": [[None, "a/b %"][i % 2] for i in ids]})
    deltalake.write_deltalake(path, table, mode="append", **options)


def ids_of(*readers):
    return sorted(row["id"] for reader in readers for row in rows_of(reader))


def test_a_reader_keeps_to_its_version(tmp_path):
    append(tmp_path, range(10), partition_by="k")
    deltalake.DeltaTable(tmp_path).delete("id < 4")
    reader = data.parquet(tmp_path)
    grown = pa.table({"id": [10], "k": ["c"], "x": [0.5]})
    deltalake.write_deltalake(tmp_path, grown, mode="append", schema_mode="merge")
    assert reader.version == 1
    assert ids_of(reader) == ids_of(pickle.loads(pickle.dumps(reader))) == list(range(4, 10))
    assert ids_of(data.parquet(tmp_path, version=0)) == list(range(10))
    rows = sorted(rows_of(data.parquet(tmp_path, fill={"x": 0})), key=lambda row: row["id"])
    assert [tuple(row.values()) for row in rows[-3:]] == [
        (8, "", 0),
        (9, "a/b %", 0),
        (10, "c", 0.5),
    ]
    with pytest.raises(ValueError, match=r"version is 3, and the latest of .* is 2"):
        data.parquet(tmp_path, version=3)
    deltalake.DeltaTable(tmp_path).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(DataError, match="is in the Delta log, but has gone; was it vacuumed"):
        data.parquet(tmp_path, version=0)


def test_a_table_whose_rows_have_all_gone_still_has_its_columns(tmp_path):
    append(tmp_path, range(3))
    deltalake.DeltaTable(tmp_path).delete()
    reader = data.parquet(tmp_path)
    assert list(reader) == [] and reader.columns == {"id": "int64", "k": "str"}


def test_ranks_read_one_version_while_the_table_grows(gl):
    append(gl.folder / "t", range(10))
    code = """if True:
        import gangline, deltalake, pyarrow as pa
        if gangline.rank() == 1:
            gangline.barrier()
        first = gangline.data.parquet("t")
        if gangline.rank() == 0:
            deltalake.write_deltalake("t", pa.table({"id": [10], "k": ["c"]}), mode="append")
            gangline.barrier()
        for reader in (first, gangline.data.parquet("t")):
            print(reader.version, gangline.allreduce(sum(len(batch["id"]) for batch in reader)))"""
    printed = lines_by_task(gl("run", "-n2", *python(code)).stdout)
    assert list(printed.values()) == [["0 10", "1 11"]] * 2


def test_a_feature_that_cannot_be_honoured_is_refused_by_name(tmp_path):
    append(tmp_path, range(3))
    features = {"readerFeatures": ["timeTravelling"], "writerFeatures": ["timeTravelling"]}
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    (tmp_path / f"_delta_log/{1:020}.json").write_text(json.dumps(protocol))
    with pytest.raises(DataError, match="timeTravelling"):
        data.parquet(tmp_path)


def delete_by_vector(table, rows):
    """Commit a deletion vector for the table's one file, which delta-rs cannot. See Delta's
    protocol: it is a Roaring bitmap with one array, in a file that is named by a UUID of zeroes."""
    bitmap = struct.pack(
        f"<IQIIIHHI{len(rows)}H", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16, *rows
    )
    stored = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (table / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(stored)
    actions = map(json.loads, (table / f"_delta_log/{0:020}.json").read_text().splitlines())
    [added] = [action["add"] for action in actions if "add" in action]
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    vector.update(sizeInBytes=len(bitmap), cardinality=len(rows))
    commit = (
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": {**added, "deletionVector": vector}},
    )
    (table / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, commit)))


@pytest.mark.parametrize("shards", [1, 2, 7])
def test_deleted_rows_are_left_out_and_the_shards_stay_even(tmp_path, shards):
    table = tmp_path / "a table %41"
    append(
        tmp_path / "t",
        range(100),
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=deltalake.WriterProperties(max_row_group_size=10),
    )
    deleted = [0, 3, *range(10, 31), 77]
    delete_by_vector((tmp_path / "t").rename(table), deleted)
    readers = [data.parquet(table, shard=(index, shards)) for index in range(shards)]
    assert ids_of(*readers) == sorted(set(range(100)) - set(deleted))
    assert {reader.count() for reader in readers} <= {76 // shards, 76 // shards + 1}
    assert ids_of(data.parquet(table, version=0)) == list(range(100))
