"""The types of a table's columns, and what is said of a table that cannot be read."""

import datetime
import json
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arrow_tables import rows_of
from gangline import DataError, StorageError, data

VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
SPARSE = {"type": 0, "size": 3, "indices": [2], "values": [7.0]}
DENSE = {"type": 1, "values": [1.0, 2.0, 3.0]}
MOMENT = datetime.datetime(2026, 1, 2, 3, 4, 5, 6000)


@pytest.fixture
def table(tmp_path):
    """Writes a file for each dict of columns, and gives their folder."""

    def write(*files, **options):
        for number, columns in enumerate(files):
            pq.write_table(pa.table(columns), tmp_path / f"part-{number}", **options)
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("cells", "kind", "name", "right"),
    [
        ([2**64 - 1], pa.uint64(), "uint64", None),
        ([Decimal("0.07"), Decimal("1e-2")], pa.decimal128(9, 2), "float64", [0.07, 0.01]),
        ([Decimal(2**62 + 1)], pa.decimal128(38, 0), "int64", [2**62 + 1]),
        ([MOMENT.date()], pa.date32(), "datetime64[D]", None),
        ([MOMENT], pa.timestamp("ms"), "datetime64[us]", None),
        ([MOMENT], pa.timestamp("us", "Asia/Tokyo"), "datetime64[us]", None),
        ([datetime.timedelta(2)], pa.duration("s"), "timedelta64[us]", None),
        ([datetime.time(0, 1)], pa.time32("ms"), "timedelta64[us]", [datetime.timedelta(0, 60)]),
        ([b"\xff\0", None], pa.binary(), "bytes", [b"\xff\0", b""]),
        ([b"ab"], pa.binary(2), "bytes", None),
        (["b", None, "b"], pa.dictionary(pa.int8(), pa.string()), "str", ["b", "", "b"]),
        ([[1, 2], [3, 4]], pa.list_(pa.int16(), 2), "int16", None),
        ([[[1, 2], [3, 4]], [], [[5, 6]]], pa.list_(pa.list_(pa.int8())), "int8", None),
        ([SPARSE, DENSE], VECTOR, "float64", [[0, 0, 7], [1, 2, 3]]),
    ],
)
def test_a_type_keeps_its_values(table, cells, kind, name, right):
    reader = data.parquet(table({"a": pa.array(cells, kind), "after": range(len(cells))}))
    assert reader.columns == {"a": name, "after": "int64"}
    assert rows_of(reader) == [{"a": one, "after": i} for i, one in enumerate(right or cells)]


def test_an_int96_may_lie_past_the_year_2262(table):
    far = MOMENT.replace(year=9999)
    folder = table({"a": [far]}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert rows_of(data.parquet(folder)) == [{"a": far}]


def test_structs_and_maps_give_a_column_for_each_field(table):
    columns = {
        "m": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64())),
        "s": [{"a": 1.5, "in": {"b": "x"}}, None],
        "items": [[{"n": 1, "p": 2.0}, {"n": 3, "p": 4.0}], []],
    }
    folder = table(columns)
    assert rows_of(data.parquet(folder, fill={"s.a": 0})) == [
        {"m.key": ["k"], "m.value": [1], "s.a": 1.5, "s.in.b": "x"}
        | {"items.n": [1, 3], "items.p": [2, 4]},
        {"m.key": [], "m.value": [], "s.a": 0, "s.in.b": "", "items.n": [], "items.p": []},
    ]
    chosen = data.parquet(folder, columns=["items.p", "s.in", 1])
    assert rows_of(chosen)[0] == {"items.p": [2, 4], "s.in.b": "x", "m.value": [1]}


def test_a_schema_may_have_grown(table):
    old = {"n": pa.array([1], pa.int8()), "s": [{"a": 1}], "late": [None], "v": [None]}
    new = {"n": [2**40], "s": [{"a": 2, "b": "x"}], "late": [0.5], "v": pa.array([DENSE], VECTOR)}
    first, second = rows_of(data.parquet(table(old, new), fill={"late": -1, "v": 0}))
    assert first == {"n": 1, "s.a": 1, "late": -1, "s.b": "", "v": [0, 0, 0]}
    assert second == {"n": 2**40, "s.a": 2, "late": 0.5, "s.b": "x", "v": [1, 2, 3]}


def test_types_and_fill_settle_what_is_missing_or_in_conflict(table):
    folder = table(
        {"n": [1, None], "id": [7, 8], "day": [MOMENT.date(), None], "e": [[1, 2], None]},
        {"id": ["x"], "flag": [True]},
    )
    types = {"n": "float32", "id": str, "e": ("float32", 2)}
    [batch] = data.parquet(folder, types=types, fill={"day": "1970-01-03", "flag": False})
    np.testing.assert_array_equal(batch["n"], [1, np.nan, np.nan])
    np.testing.assert_array_equal(batch["e"], [[1, 2], [np.nan] * 2, [np.nan] * 2])
    assert list(batch["id"]) == ["7", "8", "x"] and list(batch["flag"]) == [False, False, True]
    assert list(batch["day"].astype(int)) == [20455, 2, 2]


def test_partitions_are_typed_and_the_index_of_pandas_is_no_column(tmp_path):
    for folder in ("d=2026-01-02/n=-1/zip=007/x=0.5", "d=2026-01-03/n=2/zip=a%2Fb/x=1"):
        (tmp_path / folder).mkdir(parents=True)
        pd.DataFrame({"a": [1, 2, 3, 4]}).iloc[[0, 1, 3]].to_parquet(tmp_path / folder / "t")
    (tmp_path / "_SUCCESS").write_text("{}")
    (tmp_path / "d=2026-01-03/.t.crc").write_text("crc")
    (tmp_path / "d=2026-01-03/empty").touch()
    rows = rows_of(data.parquet(tmp_path))
    assert rows[0] == {"a": 1, "d": MOMENT.date(), "n": -1, "zip": "007", "x": 0.5}
    assert rows[5]["zip"] == "a/b" and data.parquet(tmp_path, columns=["n"]).count() == 6
    assert list(data.parquet(tmp_path / "d=2026-01-02").columns) == ["a", "n", "zip", "x"]


def test_only_what_a_streaming_query_has_committed_is_read(table):
    folder = table({"a": [1]}, {"a": [2]})
    (folder / "_spark_metadata").mkdir()
    (folder / "_spark_metadata/0").write_text("v1\n" + json.dumps({"path": "file:///x/part-1"}))
    assert rows_of(data.parquet(folder)) == [{"a": 2}]


def test_json_keeps_an_integer_of_64_bits(save):
    path = save(f'{{"id": 1, "s": {{"a": [1]}}}}\n{{"id": {2**64 - 1}, "x": 1.5}}\n')
    rows = rows_of(data.json_lines(path, fill={"x": 0}))
    assert rows == [{"id": 1, "s.a": [1], "x": 0}, {"id": 2**64 - 1, "s.a": [], "x": 1.5}]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ([{"a": [1, None]}], {}, r'part-0: "a" has a missing value.*give fill=\{"a": 0\}'),
        ([{"a": [1]}, {"b": [1.0]}], {}, 'part-1: "a" has a missing value'),
        ([{"a": [1]}, {"a": ["x"]}], {}, '"a" is int64 in .*part-0, but str in .*part-1.*types='),
        ([{"a": [1]}, {"a": [[1]]}], {}, "but a list of int64 in .*part-1; leave it out"),
        ([{"a": [1]}, {"a": [{"b": 1}]}], {}, "but a struct in .*part-1"),
        ([{"a": [2**53 + 1]}, {"a": [0.5]}], {}, 'part-0: "a" cannot be read as float64'),
        ([{"a": [Decimal(2**70)]}], {}, 'part-0: "a" cannot be read as int64.*types='),
        ([{"a": [300]}], {"types": "int8"}, '"a" cannot be read as int8'),
        ([{"a": [0.5]}], {"types": "int64"}, '"a" cannot be read as int64'),
        ([{"a": [b"\xff"]}], {"types": "str"}, '"a" cannot be read as str'),
        ([{"a": [[[1], [1, 2]]]}], {}, "lists or vectors of 1 and of 2 values"),
        ([{"price": [1]}], {"columns": ["prize"]}, "no column 'prize'; did you mean \"price\""),
        ([{"a": [1]}], {"fill": {"b": 1}}, "no column 'b'; it has a"),
        ([{"a": [1]}], {"fill": {"a": "x"}}, '"a" is int64, so "x" cannot fill it'),
        ([{"a": [1]}], {"version": 1}, "version goes with a Delta table"),
        ([], {}, "holds no files"),
    ],
)
def test_bad_input_names_the_file_the_cause_and_the_fix(table, files, options, message):
    with pytest.raises(ValueError, match=message):
        list(data.parquet(table(*files), **options))


def test_a_conflict_in_a_column_that_is_not_chosen_does_not_matter(table):
    folder = table({"a": [1], "b": [1]}, {"a": ["x"], "b": [2]})
    assert rows_of(data.parquet(folder, columns=["b"])) == [{"b": 1}, {"b": 2}]


@pytest.mark.parametrize("damage", ["cut", "flipped", "text"])
def test_a_damaged_file_is_named(table, damage):
    folder = table({"a": [0]}, {"a": range(5000)}, write_page_checksum=True, compression="none")
    whole = (folder / "part-1").read_bytes()
    damaged = {
        "cut": whole[:-100],
        "flipped": whole[:900] + b"\xff" + whole[901:],
        "text": b"a\n1\n",
    }
    (folder / "part-1").write_bytes(damaged[damage])
    with pytest.raises(DataError, match=r"part-1 cannot be read as Parquet: .*write it again"):
        list(data.parquet(folder))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": \n', "a line that is not one JSON object: '{\"a\": '"),
        ('[{"a": 1}]', "a line that is not one JSON object"),
        ('{\n"a": {"b": 1}\n}\n', "a line that is not one JSON object: '{'"),
        ('{"a": 1}\n{"a": "x"}\n', "each field must have one type"),
        (f'{{"a": {2**53 + 1}}}\n{{"a": 0.5}}', '"a" has an integer that a float would round'),
        (f'{{"a": {{"b": [{2**64 - 1}]}}}}', '"a" has an integer that a float would round'),
    ],
)
def test_bad_json_is_named(save, text, message):
    with pytest.raises(DataError, match=rf"rows\.json.*{message}"):
        list(data.json_lines(save(text, "rows.json")))


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("metadata/v1.metadata.json", "an Iceberg"),
        (".hoodie/x", "a Hudi"),
        ("_delta_log/x", "a Delta"),
    ],
)
@pytest.mark.parametrize("given", ["", "t/data", "t/data/*/*"])
def test_another_kind_of_table_is_never_read_as_plain_files(tmp_path, save, marker, name, given):
    save("{}", f"t/{marker}")
    pq.write_table(pa.table({"a": [1]}), save("", "t/data/k=1/part.parquet"))
    with pytest.raises(DataError, match=f"{tmp_path}/t is {name} table"):
        data.parquet(tmp_path / given)


def test_a_delta_table_in_a_partitions_folder_is_refused_too(tmp_path, save):
    save("{}", "day=1/_delta_log/x")
    pq.write_table(pa.table({"a": [1]}), tmp_path / "day=1/part")
    with pytest.raises(DataError, match="day=1 is a Delta table"):
        data.parquet(tmp_path)


@pytest.mark.parametrize(
    ("written", "right"),
    [(["1.1", "1.10"], ["1.1", "1.10"]), (["12E3"], ["12E3"]), (["1.0E-8", "1e-7"], [1e-8, 1e-7])],
)
def test_a_partition_is_a_float_only_if_that_loses_nothing(tmp_path, save, written, right):
    for value in written:
        pq.write_table(pa.table({"a": [1]}), save("", f"k={value}/part"))
    assert [row["k"] for row in rows_of(data.parquet(tmp_path))] == right


def test_times_as_integers_have_one_unit(table):
    folder = table(*({"t": pa.array([MOMENT], pa.timestamp(unit))} for unit in ("ms", "ns")))
    first, second = rows_of(data.parquet(folder, types="int64"))
    assert first == second


def test_a_file_that_has_changed_is_refused(table):
    reader = data.parquet(table({"a": [1]}))
    table({"a": [1, 2]})
    with pytest.raises(StorageError, match="part-0 has changed since this reader was made"):
        list(reader)


def test_a_missing_library_is_named_with_its_install(table, monkeypatch):
    folder = table({"a": [1]})
    (folder / "_delta_log").mkdir()
    (folder / f"_delta_log/{0:020}.json").touch()
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match="pip install deltalake"):
        data.parquet(folder)
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(StorageError, match=r"memory://x/y.*run `pip install fsspec`"):
        data.parquet("memory://x/y")


def test_feather_as_pandas_writes_it(tmp_path):
    frame = pd.DataFrame({"city": pd.Categorical(["b", "a", None]), "n": [1.5, None, 3]})
    frame.to_feather(tmp_path / "t", compression="zstd")
    rows = rows_of(data.arrow(tmp_path, fill={"n": 0}))
    assert [tuple(row.values()) for row in rows] == [("b", 1.5), ("a", 0), ("", 3)]
