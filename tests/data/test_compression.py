"""Compressed files are read, and no other binary file is taken for text."""

import bz2
import gzip
import io
import lzma
import pickle
import re
import struct
import tarfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet
import pytest
from gangline import DataError, data
from tables import edge_list, frame, gather, lines_of

TEXT = edge_list(30_000)[0].encode()


def hadoop(codec, chunk=100_000, chunks_in_a_block=2):
    """tests/spark/test_tables.py reads what Hadoop's own writer makes."""

    def pack(text):
        out = b""
        for start in range(0, max(len(text), 1), chunk * chunks_in_a_block):
            block = text[start : start + chunk * chunks_in_a_block]
            out += struct.pack(">I", len(block))
            for at in range(0, len(block), chunk):
                packed = pa.compress(block[at : at + chunk], codec, asbytes=True)
                out += struct.pack(">I", len(packed)) + packed
        return out

    return pack


PACKERS = {
    "gzip": gzip.compress,
    **{f"zlib {n}": lambda text, n=n: zlib.compress(text, n) for n in (1, 3, 6, 9)},
    "zstd": lambda text: pa.compress(text, "zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": lambda text: lzma.compress(text, preset=1),
    "LZ4": lambda text: pa.compress(text, "lz4", asbytes=True),
    "Hadoop's Snappy": hadoop("snappy"),
    "Hadoop's LZ4": hadoop("lz4_raw"),
    "Hadoop's Snappy in one chunk": hadoop("snappy", 1 << 20),
}


@pytest.mark.parametrize("name", PACKERS)
def test_a_compressed_file_is_known_by_its_content(save, name):
    pack = PACKERS[name]
    for text in (TEXT, b"a\nb\n", b""):
        assert lines_of(save(pack(text))) == text.decode().splitlines()
    joined = save(pack(TEXT[:1001]) + pack(b"") + pack(TEXT[1001:]))
    assert data.count(joined) == 30_000
    assert gather(data.csv(joined))["column_0"] == list(range(30_000))
    assert data.count(save(pack(frame(b"a\nb") * 7))) == 7


@pytest.mark.parametrize("name", PACKERS)
def test_a_compressed_file_that_is_cut_off_is_refused(save, name):
    packed = PACKERS[name](TEXT)
    for size in (100, len(packed) // 2, len(packed) - 1):
        with pytest.raises(DataError, match=r"is cut off at byte|it is not text"):
            data.count(save(packed[:size]))


def written_by(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def tar(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(__file__, "a.txt")


TABLE = pa.table({"n": range(1000)})
RANDOM = np.random.default_rng(0)
BINARY = {
    "is an ORC file": written_by(lambda file: pyarrow.orc.write_table(TABLE, file)),
    "is a Parquet file": written_by(lambda file: pyarrow.parquet.write_table(TABLE, file)),
    "is an Arrow or Feather": written_by(lambda file: pyarrow.feather.write_feather(TABLE, file)),
    "is a NumPy file": written_by(lambda file: np.save(file, np.arange(9))),
    "is a pickle": pickle.dumps(list(range(1000)), 4),
    "is a tar archive": gzip.compress(written_by(tar)),
    "is xz inside gzip": gzip.compress(lzma.compress(TEXT[:99])),
    "it is not text": RANDOM.bytes(100_000),
    "it is not text,": RANDOM.random(5000, "float32").tobytes(),
    "it is not text, ": pa.compress(
        b"".join(b"%d,oak\n" % i for i in range(9999)), "snappy", asbytes=True
    ),
    "it is not text, s": bytes(1000),
}


@pytest.mark.parametrize("message", BINARY)
def test_binary_data_is_refused_by_every_reader_of_text(save, tmp_path, message):
    save("a,b\n1,2\n", "both/a.csv")
    path = save(BINARY[message], "both/b.csv")
    for read in (data.count, lines_of, lambda path: list(data.csv(path))):
        for given in (path, path.parent):
            if read is data.count and given == path and re.search("ORC|Parquet|Arrow", message):
                assert read(given) == len(TABLE)
                continue
            with pytest.raises(DataError, match=f"b.csv:? {message}"):
                read(given)


@pytest.mark.parametrize(
    "text",
    [
        b"line\0\nsecond line\nthird line\nfourth!!\n",
        b"x^2,gr\xf6\xdfe\n1,2\n4,3\n9,4\n",
        b"x\xdaa\nb\nc\nd\n",
        b"x\x01y\n1\x012\n3\x014\n5\x016\n",
        b"ORCID\nPAR1\n\x1b[31mred\x1b[0m\nend\x1a",
    ],
)
def test_text_is_not_taken_for_anything_else(save, text):
    path = save(text)
    assert data.count(path) == data.count(path, encoding="utf-8") == 4
    assert lines_of(path, encoding="cp1252") == text.decode("cp1252").splitlines()


def test_an_encoding_that_is_given_wins(save):
    assert lines_of(save(b"\xff\xfea\nb\n"), encoding="latin-1") == ["ÿþa", "b"]
    assert lines_of(save("a\0b\0\n\0c\0"), encoding="utf-8") == ["a\0b\0", "\0c\0"]
