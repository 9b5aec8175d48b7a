"""The readers against Python's own, for any number of shards and any size of buffer."""

import csv
import gzip
import io
import math
import struct
from fractions import Fraction

import numpy as np
import pytest
from gangline import data
from hypothesis import given
from hypothesis import strategies as st
from tables import frame, gather, lines_of, rows_of

pytestmark = pytest.mark.filterwarnings("error")

ways = st.fixed_dictionaries(
    {
        "buffer_size": st.sampled_from([1, 2, 3, 7, 16, 64, 1000]),
        "batch_size": st.integers(1, 9),
        "threads": st.integers(1, 3),
        "split": st.sampled_from(["guess", "scan"]),
    }
)
shard_counts = st.integers(1, 9)
cells = st.lists(st.sampled_from([*'ab1 ,;\t"\n\r#é', "\r\n", '","', '\n"x",y\n']), max_size=6).map(
    "".join
)


def shards(count):
    return [(index, count) for index in range(count)]


@given(
    st.lists(st.sampled_from([*"ab\n\ré", "\r\n"]), max_size=80).map("".join), shard_counts, ways
)
def test_lines_are_pythons(save, text, count, way):
    path = save(text)
    expected = [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
    parts = [lines_of(path, shard=shard, **way) for shard in shards(count)]
    assert [line for part in parts for line in part] == expected
    assert [data.lines(path, shard=s, **way).count() for s in shards(count)] == list(
        map(len, parts)
    )


@given(
    st.integers(2, 4).flatmap(
        lambda n: st.lists(st.lists(cells, min_size=n, max_size=n), min_size=1, max_size=25)
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
    shard_counts,
    ways,
)
def test_tables_are_pythons(save, rows, separator, ending, quoting, ends_well, count, way):
    lines = []
    for row in [[f"name{i}" for i in range(len(rows[0]))], *rows]:
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n"))
    text = ending.join(lines) + ending * ends_well
    assert list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))[1:] == rows

    options = {"separator": separator, "header": True, "types": str, "comment": None, **way}
    path = save(text)
    readers = [data.csv(path, shard=shard, **options) for shard in shards(count)]
    parts = list(map(rows_of, readers))
    assert [row for part in parts for row in part] == rows
    assert [reader.count() for reader in readers] == list(map(len, parts))


payloads = st.recursive(
    st.binary(max_size=20),
    lambda inner: st.lists(inner, max_size=4).map(lambda p: b"".join(map(frame, p))),
    max_leaves=8,
)


@given(st.lists(payloads, max_size=12), shard_counts, ways)
def test_records_inside_records_are_not_read(save, records, count, way):
    path = save(b"".join(map(frame, records)))
    readers = [data.tfrecord(path, shard=shard, **way) for shard in shards(count)]
    assert [record for reader in readers for batch in reader for record in batch] == records
    assert sum(reader.count() for reader in readers) == len(records)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.booleans()), min_size=1, max_size=6),
    shard_counts,
    ways,
    st.booleans(),
)
def test_any_mix_of_files_is_read_once(tmp_path_factory, files, count, way, shuffle):
    folder = tmp_path_factory.mktemp("mix")
    expected = []
    for number, (length, is_packed) in enumerate(files):
        values = [f"{number}-{i}" for i in range(length)]
        text = "".join(f"{value}\n" for value in values).encode()
        (folder / f"part-{number}").write_bytes(gzip.compress(text) if is_packed else text)
        expected += values
    readers = [
        data.lines(folder, shard=s, shuffle=shuffle, equal_batches=True, **way)
        for s in shards(count)
    ]
    parts = list(map(list, readers))
    assert sorted(line for part in parts for batch in part for line in batch) == sorted(expected)
    assert len(set(map(len, parts))) == 1
    assert all(len(batch) <= way["batch_size"] for part in parts for batch in part)


def nearest_float32(text):
    exact = Fraction(text)
    guess = np.float32(float(text))
    around = [np.nextafter(guess, np.float32(way)) for way in (-math.inf, math.inf)]
    candidates = [one for one in (guess, *around) if np.isfinite(one)]
    return min(
        candidates, key=lambda one: (abs(Fraction(float(one)) - exact), one.view(np.int32) & 1)
    )


def test_floats_are_rounded_correctly(save):
    random = np.random.default_rng(1)
    texts = [
        repr(x)
        for x in (random.standard_normal(5000) * 10.0 ** random.integers(-30, 30, 5000)).tolist()
    ]
    for digits in range(1, 26):
        for exponent in range(-32, 12):
            number = "".join(map(str, random.integers(0, 10, digits)))
            texts += [
                f"{number}e{exponent}",
                f"0.{number}",
                f"-{number[:3]}.{number[3:]}E{exponent:+}",
            ]
    for bits in (24, 53):  # just at, under and over the half between two floats
        for shift in range(10):
            half = (2**bits + 2 * int(random.integers(0, 1000)) + 1) * 5**shift
            texts += [f"{half + nudge}e-{shift}" for nudge in (-1, 0, 1)]
    texts += ["4.9e-324", "2.2250738585072011e-308", "1e-400", "0.000", "-0.0", ".5", "5.", "+1"]
    path = save("\n".join(texts))

    doubles = gather(data.csv(path, types="float64", header=False))["column_0"]
    assert [struct.pack("d", x) for x in doubles] == [struct.pack("d", float(t)) for t in texts]
    singles = gather(data.csv(path, types="float32", header=False))["column_0"]
    assert singles == [float(nearest_float32(text)) for text in texts]


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
)
def test_integers_reach_their_limits_and_no_further(save, dtype):
    limits = np.iinfo(dtype)
    near = [
        sign * (10**power + step) for power in range(20) for step in (-1, 0) for sign in (1, -1)
    ]
    values = [limits.min, limits.max, *(n for n in near if limits.min <= n <= limits.max)]
    text = "".join(f"{value}\n" for value in values)
    [batch] = data.csv(save(text), types=dtype, header=False)
    assert (batch["column_0"].dtype, batch["column_0"].tolist()) == (dtype, values)
    for beyond in (limits.min - 1, limits.max + 1):
        with pytest.raises(
            ValueError, match=f'line {len(values) + 1}: .*"{beyond}", which overflows {dtype}'
        ):
            list(data.csv(save(f"{text}{beyond}\n"), types=dtype, header=False))
