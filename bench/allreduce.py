"""A float32 sum beside Open MPI and Gloo. Every contender's results must have the same checksum."""

from __future__ import annotations

import statistics
import sys
import tempfile
from pathlib import Path

import gangline
from harness import BIN, GANGLINE, HERE, MPIRUN, output_of, print_table

REPEATS = 7
SIZES = {
    "1 KiB": 1 << 10,
    "64 KiB": 1 << 16,
    "1 MiB": 1 << 20,
    "16 MiB": 1 << 24,
    "100 MiB": 100 << 20,
}
MPI_OVER_TCP = [
    "--mca",
    "pml",
    "ob1",
    "--mca",
    "btl",
    "tcp,self",
    "--mca",
    "btl_tcp_if_include",
    "lo",
]


def compare(title: str, contenders: dict[str, list[object]]) -> None:
    """The first contender is Gangline from C, and the ratios are to it."""
    times: dict[str, list[list[float]]] = {name: [] for name in contenders}
    checksums = set()
    for _ in range(REPEATS):
        for name, command in contenders.items():
            rows = [line.split() for line in output_of(*command, *SIZES.values()).splitlines()]
            times[name].append([float(row[1]) for row in rows])
            checksums.add(tuple(row[2] for row in rows))
    if len(checksums) != 1:
        sys.exit(f"the results differ: {checksums}")

    medians = {name: list(map(statistics.median, zip(*runs))) for name, runs in times.items()}
    ours = medians["Gangline"]
    table: list[list[object]] = [["", *SIZES]]
    for name, row in medians.items():
        cells = [f"{time:,.{2 if time < 10 else 0}f}" for time in row]
        ratios = [f" ({time / own:.1f}x)" * (row is not ours) for time, own in zip(row, ours)]
        table.append([name, *map(str.__add__, cells, ratios)])
    print_table(f"{title}: microseconds, and times Gangline's", table)


def build(ours: Path) -> None:
    package = Path(gangline.__file__).parent
    linking = [f"-L{package}/lib", f"-Wl,-rpath,{package}/lib", "-lgangline"]
    output_of("cc", "-O2", f"-I{package}/include", HERE / "allreduce.c", *linking, "-o", ours)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "gangline"), Path(folder, "mpi")
        build(ours)
        output_of(BIN / "mpicc", "-O2", "-DWITH_MPI", HERE / "allreduce.c", "-o", theirs)
        in_python = ["--", sys.executable, HERE / "allreduce_python.py"]
        two = [GANGLINE, "run", "-n", "2"]
        encrypted = [*two, "--env=GANGLINE_TRANSPORT=tcp"]
        plain = [*encrypted, "--encrypt=false"]  # as the peers are
        for way in ("apart", "in-place"):
            compare(
                f"All-reduce, two ranks, shared memory, {way}",
                {
                    "Gangline": [*two, "--", ours, way],
                    "Gangline from NumPy": [*two, *in_python, way],
                    "Open MPI": [*MPIRUN, "-n", 2, theirs, way],
                },
            )
        compare(
            "All-reduce, two ranks, TCP on loopback",
            {
                "Gangline": [*plain, "--", ours, "apart"],
                "Gangline, encrypted": [*encrypted, "--", ours, "apart"],
                "Gangline from NumPy, in place": [*plain, *in_python, "in-place"],
                "Open MPI": [*MPIRUN, *MPI_OVER_TCP, "-n", 2, theirs, "apart"],
                "Gloo from PyTorch": [*two, *in_python, "gloo"],
            },
        )
        yielding = ["--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", 1]
        compare(
            "All-reduce, four ranks on two CPUs, shared memory",
            {
                "Gangline": [GANGLINE, "run", "-n", 4, "--", ours, "apart"],
                "Open MPI": [*MPIRUN, *yielding, "-n", 4, theirs, "apart"],
            },
        )
