"""Parquet, ORC, Arrow and JSON lines give PyArrow's rows, for any files, shards and batch size."""

import gzip
import itertools
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from arrow_tables import FORMATS, rows_of
from gangline import data
from gangline.data._table import json_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from support import python

texts = st.text(st.characters(codec="utf-8"), max_size=5)
integers = st.integers(-(2**63), 2**63 - 1)
KINDS = {
    "integer": (pa.int64(), integers, -7),
    "small": (pa.int8(), st.integers(-128, 127), 5),
    "float": (pa.float64(), st.floats(allow_nan=False, allow_infinity=False), 0.5),
    "flag": (pa.bool_(), st.booleans(), True),
    "text": (pa.string(), texts, "none"),
    "ids": (pa.list_(pa.int64()), st.lists(integers, max_size=3), []),
    "words": (pa.list_(pa.string()), st.lists(texts, max_size=3), []),
}


@st.composite
def files(draw):
    """Tables with an id in each row. Any but the first may be empty, lack columns or have nulls."""
    names, tables = draw(st.lists(st.sampled_from(list(KINDS)), unique=True, min_size=1)), []
    for number in range(draw(st.integers(1, 4))):
        rows = draw(st.integers(0 if number else 1, 12))
        columns = {"id": pa.array(range(100 * number, 100 * number + rows), pa.int64())}
        for name in names:
            kind, cells, _ = KINDS[name]
            cells = cells | st.none() if number else cells.filter(lambda cell: cell != [])
            if not number or draw(st.integers(0, 3)):
                columns[name] = pa.array(draw(st.lists(cells, min_size=rows, max_size=rows)), kind)
        tables.append(pa.table(columns))
    return tables


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=60)
@given(
    files(), st.integers(1, 6), st.integers(1, 7), st.integers(1, 9), st.booleans(), st.booleans()
)
def test_the_shards_have_pyarrows_rows(name, tables, group, shards, size, shuffles, is_even):
    whole = pa.concat_tables(tables, promote_options="default")
    fills = {key: KINDS[key][2] for key in whole.column_names[1:]}
    with tempfile.TemporaryDirectory() as folder:
        for number, table in enumerate(tables):
            FORMATS[name](table, f"{folder}/part-{number}", group)
        if name in ("parquet", "orc", "arrow"):
            whole = pa.dataset.dataset(folder, whole.schema, name).to_table()
        options = {"shuffle": shuffles, "equal_batches": is_even}
        options["fill"] = {key: fill for key, fill in fills.items() if fill != []}
        read = getattr(data, name.removesuffix("_stream"))
        readers = [read(folder, size, shard=(i, shards), **options) for i in range(shards)]
        passes = [list(reader) for reader in readers]
        assert [reader.count() for reader in readers] == [len(rows_of(one)) for one in passes]
    rows = [row for batches in passes for row in rows_of(batches)]
    right = [
        {key: fills[key] if cell is None else cell for key, cell in row.items()}
        for row in whole.to_pylist()
    ]
    is_in_order = not shuffles and name != "json_lines"
    assert (rows if is_in_order else sorted(rows, key=lambda row: row["id"])) == right
    if is_even:
        assert len(set(map(len, passes))) == 1
    else:
        assert all(len(batch["id"]) == size for batches in passes for batch in batches[:-1])


def ids_of(batches):
    return np.concatenate([batch["id"] for batch in batches])


def test_one_row_group_feeds_all_shards_evenly(tmp_path):
    pq.write_table(pa.table({"id": range(1_000_003)}), tmp_path / "t", row_group_size=1 << 30)
    shards = [ids_of(data.parquet(tmp_path, shard=(i, 4))) for i in range(4)]
    assert np.array_equal(np.concatenate(shards), np.arange(1_000_003))
    assert {len(shard) for shard in shards} == {250_000, 250_001}


def test_a_shuffle_mixes_partitions_and_its_seed_repeats_it(tmp_path):
    """The table is larger than what is mixed at once, and each file has one label."""
    for label in range(4):
        (tmp_path / f"label={label}").mkdir()
        ids = np.arange(label, 8_000_000, 4)
        pq.write_table(pa.table({"id": ids}), tmp_path / f"label={label}/t", use_dictionary=False)
    reader = data.parquet(tmp_path, 256, shuffle=True, seed=3)
    copy = pickle.loads(pickle.dumps(reader))
    first, second = next(iter(reader)), next(iter(reader))
    assert set(first["label"]) == {0, 1, 2, 3} and np.array_equal(first["id"] % 4, first["label"])
    assert not np.array_equal(first["id"], second["id"])
    assert np.array_equal(next(iter(copy))["id"], first["id"])
    alone = data.parquet(tmp_path, 256, shuffle=True, seed=3, threads=1)
    assert np.array_equal(next(iter(alone))["id"], first["id"])


@pytest.mark.parametrize("files", [1, 30])
def test_json_lines_as_people_save_them(tmp_path, monkeypatch, files):
    monkeypatch.setattr(json_lines, "_PIECE", 200)
    for file in range(files):
        lines = (f'{{"id": {100 * file + i}, "at": "2026-01-02"}}\r\n' for i in range(100))
        text = ("\ufeff" + " \r\n".join(lines)).rstrip().encode()
        (tmp_path / f"{file}").write_bytes(gzip.compress(text) if file % 2 else text)
    readers = [data.json_lines(tmp_path, shard=(i, 3)) for i in range(3)]
    assert sorted(ids_of(batch for one in readers for batch in one)) == list(range(100 * files))
    assert readers[0].columns == {"id": "int64", "at": "str"}
    assert data.count(tmp_path, format="json_lines") == 100 * files


@pytest.mark.parametrize("name", FORMATS)
def test_count_knows_each_format(gl, name):
    FORMATS[name](pa.table({"id": range(1234)}), gl.folder / "table", 500)
    flags = ["--format=json_lines"] * (name == "json_lines")
    assert gl.json("count", *flags, "table")["count"] == data.count(gl.folder / "table") == 1234


def test_ranks_divide_a_table_and_refuse_to_divide_two(gl):
    for rank in range(2):
        (gl.folder / str(rank)).mkdir()
        pq.write_table(pa.table({"id": range(rank, 10 + rank)}), gl.folder / f"{rank}/t")
    code = (
        "import gangline as g; print(g.allreduce(sum(b['id'].sum() for b in g.data.parquet({}))))"
    )
    assert gl("run", "-n2", *python(code.format("'0'"))).stdout.count("45") == 2
    said = gl("run", "-n2", *python(code.format("str(g.rank())")), expect=1).stderr
    assert "where another rank reads other files" in said


def test_two_readers_of_one_table_have_one_pickle(tmp_path):
    pq.write_table(pa.table({"id": range(10)}), tmp_path / "t")
    assert len({pickle.dumps(data.parquet(tmp_path)) for _ in range(2)}) == 1


def test_a_child_of_fork_begins_its_own_pass(tmp_path):
    pq.write_table(pa.table({"id": range(300_000)}), tmp_path / "t")
    code = f"""if True:
        import os, gangline
        reader = gangline.data.parquet("{tmp_path}", 1000)
        begun = iter(reader)
        next(begun)
        if os.fork() == 0:
            os._exit(sum(len(batch["id"]) for batch in reader) != 300_000)
        assert os.wait()[1] == 0"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=100)


def test_a_thread_reads_on_after_the_main_one_has_returned(tmp_path):
    pq.write_table(pa.table({"id": range(10)}), tmp_path / "t")
    code = f"""if True:
        import threading, gangline.data._table.stream
        def train():
            threading.main_thread().join()
            print(sum(len(batch["id"]) for batch in gangline.data.parquet("{tmp_path}")))
        threading.Thread(target=train).start()"""
    assert subprocess.check_output([sys.executable, "-c", code], timeout=100) == b"10\n"


def test_a_large_dictionary_does_not_shrink_the_chunks(tmp_path):
    names = pa.array([f"user-{i:020}" for i in range(300_000)]).dictionary_encode()
    pq.write_table(pa.table({"id": names}), tmp_path / "t")
    reader = data.parquet(tmp_path)
    chunks = reader._dataset.table.chunks((0, 1), None, None)
    assert len(list(itertools.islice(chunks, 1000))) < 200
    assert list(ids_of(reader)) == names.to_pylist()


MEASURE = """
import gangline, re, sys
rows = sum(len(batch["id"]) for batch in gangline.data.parquet(sys.argv[1], shuffle=True))
print(rows, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write_repeated_text(path):
    """2 GB of text in a dictionary, so that the footer gives no hint of it."""
    text = pa.DictionaryArray.from_arrays(np.zeros(20_000, "i4"), ["x" * 100_000])
    pq.write_table(pa.table({"id": range(20_000), "text": text}), path, store_schema=False)
    return 20_000


def write_long_categories(path):
    text = pa.DictionaryArray.from_arrays(np.zeros(250_000, "i4"), ["x" * 4000])
    pq.write_table(pa.table({"id": range(250_000), "text": text}), path)
    return 250_000


def write_late_images(path):
    images = pa.DictionaryArray.from_arrays(np.arange(20_000) // 5000 % 2, [b"", b"x" * 50_000])
    pq.write_table(pa.table({"id": range(20_000), "image": images}), path, store_schema=False)
    return 20_000


def write_one_wide_group(path):
    ids = pa.chunked_array([pa.array(np.random.default_rng(0).random(100_000))] * 20)
    table = pa.table({"id": ids, **{f"c{i}": ids for i in range(60)}})
    pq.write_table(table, path, row_group_size=1 << 30, compression="none", use_dictionary=False)
    return len(table)


@pytest.mark.parametrize(
    "write",
    [
        write_repeated_text,
        write_long_categories,
        write_late_images,
        pytest.param(write_one_wide_group, marks=pytest.mark.long),
    ],
)
def test_memory_stays_under_512_mib(tmp_path, write):
    right = write(tmp_path / "t")
    rows, kib = map(int, subprocess.check_output([sys.executable, "-c", MEASURE, tmp_path]).split())
    (tmp_path / "t").unlink()
    assert rows == right and kib < 512 << 10
