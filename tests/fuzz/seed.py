"""Writes a few sound inputs for each of the fuzzer's targets: `seed.py FOLDER`."""

import gzip
import json
import os
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

ROOT = Path(__file__).parents[2]
TONY = b"""<configuration>
<property><name>tony.worker.instances</name><value>2</value></property>
<property><name>tony.worker.memory</name><value>${size}</value></property>
<property><name>size</name><value>4g</value><final>true</final></property>
</configuration>"""
TABLE = 'id,name,score,ok\r\n1,"a, ""b""\nc",1.5e3,true\r\n-2,é,,false\r\n'


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def make_example():
    features = {b"a": (3, b"\x01\xff\x01"), b"b": (2, struct.pack("<2f", 1, 2)), b"c": (1, b"text")}
    entries = [
        field(1, key) + field(2, field(kind, field(1, values)))
        for key, (kind, values) in features.items()
    ]
    return field(1, b"".join(field(1, entry) for entry in entries))


def make_record(payload):
    def checked(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return checked(struct.pack("<Q", len(payload))) + checked(payload)


def make_block():
    """A DataNode's reply, with CRC32 over each 100 bytes, and three packets."""
    reply = b"\x08\x00" + field(4, field(1, b"\x08\x01\x10\x64") + b"\x10\x00")
    stream = bytes([len(reply)]) + reply
    for offset, data in [(0, bytes(100)), (100, bytes(100)), (200, bytes(100)), (300, b"")]:
        head = struct.pack("<BqBBBi", 9, offset, 24, not data, 37, len(data))
        sums = struct.pack(">I", zlib.crc32(data)) if data else b""
        stream += struct.pack(">IH", 4 + len(sums + data), len(head)) + head + sums + data
    return stream


def make_answers():
    """A NameNode's: to a listing of two pages, and then to opening a file of two blocks."""
    file = {"type": "FILE", "length": 9, "blockSize": 5, "fileId": 1, "permission": "644"}
    pages = [
        {
            "partialListing": {"FileStatuses": {"FileStatus": [{**file, "pathSuffix": name}]}},
            "remainingEntries": left,
        }
        for name, left in [("a", 1), ("b", 0)]
    ]
    blocks = [
        {"startOffset": start, "block": {"numBytes": 5}, "locations": [{"hostName": "one"}]}
        for start in (0, 5)
    ]
    answers = [
        {"FileStatus": {"type": "DIRECTORY"}},
        *({"DirectoryListing": page} for page in pages),
        {"FileStatus": file},
        {"LocatedBlocks": {"locatedBlocks": blocks}},
        {"FileStatus": file},
    ]
    return "\n".join(map(json.dumps, answers)).encode()


def make_journal():
    code = "from gangline import *; import time; log(loss=1); time.sleep(rank() * 9); barrier()"
    with tempfile.TemporaryDirectory() as home:
        command = [
            "gangline",
            "run",
            "-n",
            "2",
            "--stall-timeout=2s",
            "--",
            sys.executable,
            "-c",
            code,
        ]
        subprocess.run(command, env={**os.environ, "GANGLINE_HOME": home}, capture_output=True)
        return next(Path(home).rglob("journal.jsonl")).read_bytes()


def read(*patterns):
    return [file.read_bytes() for pattern in patterns for file in ROOT.glob(pattern)]


def main():
    heads = [
        b'{"type":"output"}',
        b'{"type":"left","generation":1,"rank":2,"text":"gone","lost":true}',
        b'{"type":"agreed","caller":1,"value":{},"hosts":[]}',
        b'{"type":"drained","leftovers":0,"cpu_seconds":0.5,"peak_memory_bytes":1}',
    ]
    kind = b"HDFS_DELEGATION_TOKEN"
    entry = struct.pack("=QQQdqIi5B3x", 1, 2, 0, -1, 0, 8, 0, 0, 10, 0, 0, 1) + bytes(8)
    seeds = {
        "job": [TONY, *read("examples/**/*.yaml", "tests/engines/*.yaml")],
        "wire": [
            struct.pack(f"{order}II", len(head) + 6, len(head)) + head + b"hi"
            for head in heads
            for order in "<>"
        ],
        "notices": [bytes([len(entry) // 8]) * 8 + entry * 2],
        "journal": [make_journal(), *read("tests/*/format-1/*/journal.jsonl")],
        "log": [b"gangline tape 1\n@journal.jsonl 0 3\nabc", b"@1\no+a\no<b\no|\ne|c\n"],
        "csv": [
            TABLE.encode(),
            TABLE.encode("utf-16"),
            gzip.compress(b"1\t2\n3\t4\n"),
            b"a;b\n1,5;2\n",
        ],
        "tfrecord": [make_record(b"one") + make_record(make_record(b"two"))],
        "example": [make_example()],
        "datanode": [make_block()],
        "namenode": [make_answers()],
        "tokens": [b"HDTS\0\1\1s\1i\1p" + bytes([len(kind)]) + kind + b"\1s\1\1k\1v", b"HDTS\1\0"],
    }
    for target, inputs in seeds.items():
        Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            Path(sys.argv[1], target, f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main()
