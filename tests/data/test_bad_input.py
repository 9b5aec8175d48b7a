"""A flaw is named with its place, and nothing is dropped in silence."""

import gzip
import re

import pytest
from gangline import DataError, DataWarning, StorageError, data
from tables import frame, gather, rows_of

GOOD_ROWS = 150_000


@pytest.fixture(scope="module")
def good():
    return "n,x\n" + "".join(f"{i},{i}.5\n" for i in range(GOOD_ROWS))


TYPES = {"n": "int64", "x": "float64"}
FLAWS = {
    "7x,1": 'the column "n" has "7x", which is not int64',
    "7.5,1": 'types={"n": "float64"}',
    ",1": 'the column "n" has no value',
    "9223372036854775808,1": "which overflows int64",
    "7,1e999": "which overflows float64",
    '7,"1,5"': 'the decimal mark is "."',
    "7": "the row has 1 cell, and the table has 2",
    "7,1,2": "the row has 3 cells",
    '"7"7,1': "text follows a cell's closing quote",
}


@pytest.mark.parametrize("row", FLAWS)
@pytest.mark.parametrize(
    "packing", [bytes, lambda text: gzip.compress(text, 1)], ids=["plain", "gzip"]
)
def test_a_bad_row_names_its_line_or_is_counted(save, good, row, packing):
    path = save(packing(f"{good}\n{row}\n8,8\n".encode()))
    with pytest.raises(DataError) as caught:
        list(data.csv(path, shard=(2, 3), types=TYPES))
    assert str(caught.value).startswith(f"{path}, line {GOOD_ROWS + 3}: ")
    assert FLAWS[row] in str(caught.value)

    reader = data.csv(path, skip_bad_rows=True, types=TYPES)
    with pytest.warns(DataWarning, match=f"skipped 1 bad row.s. of {GOOD_ROWS + 2}"):
        numbers = gather(reader)["n"]
    assert (numbers, reader.skipped) == ([*range(GOOD_ROWS), 8], 1)
    assert reader.count() == GOOD_ROWS + 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\r\n1,x\r\n2,"y\r\nz"\r\n3\r\n', "line 5: the row has 1 cell"),
        ("1,2\n1,2,3\n4,5,6\n", "line 1: the row has 2 cells"),
        ("a,7\n1,2,3\n4,5,6\n", "line 1: .*give skip_lines"),
        ('a,b\n1,x\n2,"cut', "line 3: a quote in this row is never closed"),
        ('{"a": 1, "b": 2}\n{"a": 2, "b": 3}\n', "it is JSON or JSON lines"),
        ('{"a": NaN, "b": 2}\n{"a": 2, "b": 3}\n', "it is JSON or JSON lines"),
        ('[\n  {"a": 1, "b": 2},\n  {"a": 2, "b": 3}\n]\n', "it is JSON or JSON lines"),
        pytest.param("[" + '{"a": 1, "b": 2},' * 99_999 + "{}]", "it is JSON", id="long JSON"),
        (b"PAR1\x15\x04rest", "is a Parquet file"),
        (b"PK\x03\x04rest", "is a zip or Excel file"),
        (frame(b"abc"), "is a TFRecord file"),
        (b"\x00\x01\x02\x00\x00\x00\n", "it is not text"),
        (gzip.compress(b"a,b\n1,2\n")[:-9], "is cut off at byte"),
        (gzip.compress(b"a,b\n1,2\n")[:-8] + b"12345678", "it is not gzip: incorrect data check"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], "is cut off at byte 17, in the middle of its UTF-16"),
    ],
)
def test_a_small_bad_table(save, text, message):
    with pytest.raises(DataError, match=f"table.csv.*{message}"):
        list(data.csv(save(text)))


def test_the_first_bad_row_is_named_whatever_is_wrong_with_it(save):
    with pytest.raises(DataError, match='line 3: the column "a"'):
        list(data.csv(save("a,b\n1,2\nx,2\n3,4\n5,y\n6,7\n"), types=int))


def test_text_among_numbers_is_a_bad_row_if_those_are_to_be_skipped(save):
    reader = data.csv(save("n,x\n" + "1,2\n" * 20 + "oops,2\n3,2.5\n"), skip_bad_rows=True)
    with pytest.warns(DataWarning, match="skipped 1 bad row"):
        assert rows_of(reader) == [[1, 2]] * 20 + [[3, 2.5]]


RECORDS = b"".join(frame(b"%10d" % i) for i in range(100))  # 26 bytes each


def damaged(offset):
    return RECORDS[:offset] + b"\xff" + RECORDS[offset + 1 :]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (damaged(26 * 50 + 15), "at byte 1300: a record's data has a wrong checksum"),
        (damaged(26 * 50 + 2), "at byte 1300: a record's length has a wrong checksum"),
        (RECORDS[:-3], "at byte 2574: the file is cut off, 23 bytes into a record"),
        (RECORDS + b"\n", "at byte 2600: the file is cut off, 1 byte into"),
        (b"a,b\n1,2\n3,4\n5,6\n", "at byte 0: .* or is not TFRecord"),
    ],
    ids=["data", "length", "cut", "added", "text"],
)
@pytest.mark.parametrize("shards", [1, 7])
def test_a_damaged_record_names_its_offset(save, content, message, shards):
    path = save(content, "part.tfrecord")
    for way in (list, data.Reader.count):
        with pytest.raises(DataError, match=f"part.tfrecord, {message}"):
            for i in range(shards):
                way(data.tfrecord(path, shard=(i, shards)))


def test_a_record_with_damaged_data_can_be_skipped(save):
    reader = data.tfrecord(save(damaged(26 * 50 + 15)), skip_bad_rows=True)
    with pytest.warns(DataWarning):
        assert list(map(int, gather(reader))) == [i for i in range(100) if i != 50]


@pytest.mark.parametrize("buffer_size", [64, 1 << 20])
@pytest.mark.parametrize(
    ("open_reader", "content", "place"),
    [
        (data.lines, b"a\n" + b"b" * 5000 + b"\nc\n", "line 2"),
        (data.csv, b"n,s\n" + b"1,a\n" * 3 + b'2,"' + b"b\n" * 2500 + b'"\n3,c\n', "line 5"),
        (data.tfrecord, frame(b"a") + frame(b"b" * 5000), "at byte 17"),
    ],
    ids=["lines", "csv", "tfrecord"],
)
def test_a_record_over_the_limit_is_refused(save, open_reader, content, place, buffer_size):
    path = save(content)
    for way in (list, data.Reader.count):
        assert way(open_reader(path, record_limit=5100, buffer_size=buffer_size))
        with pytest.raises(DataError, match="a record is longer than record_limit, which is 1 KiB"):
            way(open_reader(path, record_limit=1024, buffer_size=buffer_size))
    with pytest.raises(DataError, match=place):
        list(open_reader(path, record_limit=1024, buffer_size=buffer_size))


def test_a_guess_that_is_wrong_is_an_error_and_a_scan_is_right(save):
    """The table's start shows no quoted line break, and then a cell holds a long table."""
    inner = "7,x\n" * 500_000
    path = save("n,s\n" + "1,a\n" * 300_000 + f'2,"{inner}"\n3,b\n')
    expected = [[1, "a"]] * 300_000 + [[2, inner], [3, "b"]]
    with pytest.raises(DataError, match=r'was split at byte \d+.*split="scan"'):
        list(data.csv(path, shard=(0, 2)))
    assert rows_of(data.csv(path)) == expected  # between threads, it mends itself
    assert [
        r for i in (0, 1) for r in rows_of(data.csv(path, shard=(i, 2), split="scan"))
    ] == expected


def test_long_tables_in_cells_are_split_rightly_if_the_start_has_one(save):
    cells = ["7,x\n" * length for length in (2, 300_000, 5, 200_000)]
    path = save("n,s\n" + "".join(f'{i},"{cell}"\n' for i, cell in enumerate(cells)))
    found = [row for i in range(5) for row in rows_of(data.csv(path, shard=(i, 5)))]
    assert found == [[i, cell] for i, cell in enumerate(cells)]


@pytest.mark.parametrize(
    ("path", "kind", "message"),
    [
        ("dbfs:/x.csv", ValueError, "does not read dbfs://; give the mounted path"),
        ("nowhere://x", StorageError, "neither Gangline nor fsspec knows nowhere://"),
        ("memory://me:hush@x/y", ValueError, r"me:\*+@x/y: a path takes no password"),
        ("memory://me:hu/sh@x/y", ValueError, r"me:\*+@x/y: a path takes no password"),
        ("memory://x/y?sig=hush", ValueError, r"x/y\?\*+: a path takes no password and no query"),
        ("/no/such/file", FileNotFoundError, "/no/such/file: No such file"),
        ("/no/such/*.csv", FileNotFoundError, "nothing matches /no/such/"),
        ("/dev/null", StorageError, "is a pipe, a device or a broken link"),
        ("", ValueError, "the path is empty"),
        ([], ValueError, "there is no path"),
        (7, TypeError, "path is 7"),
    ],
)
def test_a_bad_path(path, kind, message):
    with pytest.raises(kind, match=message):
        data.count(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard": (2, 2)}, "there is no shard 2 of 2"),
        ({"shard": 1}, "it takes (index, count)"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"split": "exact"}, "it takes one of: guess, scan"),
        ({"separator": "123456789"}, "a separator has 1 to 8 bytes"),
        ({"quote": "''"}, "one ASCII character"),
        ({"thousands": ",", "decimal": ","}, "and not the decimal mark"),
        ({"missing": {"a": "?"}}, "it takes a list"),
        ({"separator": '"'}, "cannot also be the quote"),
        ({"types": {"a": "complex64"}}, "the type of 'a' is 'complex64'"),
        ({"fill": {"a": "x"}}, '"a" is int64, so "x" cannot fill it'),
        ({"encoding": "klingon"}, 'does not know the encoding "klingon"'),
        ({"header": 0}, "it takes True, False"),
        ({"seed": 1}, "seed goes with shuffle=True"),
        ({"sep": ","}, "there is no option 'sep'"),
        ({"record_limit": 1 << 40}, "at most 1 GiB"),
    ],
)
def test_a_bad_option(save, options, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        data.csv(save("a,b\n1,2\n"), **options)


def test_a_file_that_has_changed_is_not_read_as_the_old_one(save):
    reader = data.lines(save("a\nb\n"))
    save("a\nb\nc\n")
    with pytest.raises(StorageError, match="has changed since this reader was made"):
        list(reader)
