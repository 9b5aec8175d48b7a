"""The launcher at ten times the usual size, and under 500 faults."""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from harness import GANGLINE, HERE, output_of, print_table

LOGGER = "import gangline, sys\nfor step in range(int(sys.argv[1])): gangline.log(step=step)"
SWEEPER = """
import gangline, resource, sys
params = gangline.random_search(dict.fromkeys("abcd", gangline.Range(0.0, 1.0)), int(sys.argv[1]))
gangline.sweep(lambda p: {"loss": p["a"]}, params, slots=4, preload=[]).best("loss")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    client_mib: float
    coordinator_mib: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.1f}", f"{self.coordinator_mib:.0f}", f"{self.client_mib:.0f}"]


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def cost_of(*arguments: object) -> Cost:
    """The peaks are the kernel's own, as last read before each process ended."""
    command = [GANGLINE, *map(str, arguments)]
    began, peaks = time.perf_counter(), [0.0, 0.0]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as client:
        children = Path(f"/proc/{client.pid}/task/{client.pid}/children")
        while client.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                peaks[0] = peak_mib(client.pid)
                peaks[1] = peak_mib(int(children.read_text().split()[0]))
            time.sleep(0.02)
    if client.returncode != 0:
        sys.exit(f"{' '.join(command)} ended with {client.returncode}")
    return Cost(time.perf_counter() - began, *peaks)


def roll_call_seconds() -> float:
    """From the last run's first event to its first launch, before which every agent has come."""
    folder = json.loads(output_of(GANGLINE, "status", "last", "--json"))["folder"]
    with Path(folder, "journal.jsonl").open() as journal:
        events = map(json.loads, journal)
        began = next(events)["time"]
        return float(next(event["time"] for event in events if event["event"] == "launch") - began)


def measure_sweep(count: int) -> list[str]:
    space = [f"--range={key}=0:1" for key in "abcd"]
    cost = cost_of("sweep", "--slots", 4, *space, "--random", count, "--", "true")
    output_of(GANGLINE, "rm", "last")
    return [f"A sweep of {count:,} trials, of four parameters", *cost.cells()]


def measure_sweep_of_function(count: int) -> list[str]:
    began = time.perf_counter()
    peak = int(output_of(sys.executable, "-c", SWEEPER, count)) / 1024
    seconds = time.perf_counter() - began
    output_of(GANGLINE, "rm", "last")
    return [f"{count:,} trials of a function, from Python", f"{seconds:.1f}", "", f"{peak:.0f}"]


def main() -> None:
    gangs = [(cost_of("run", "-n", 1000, "--", "true"), roll_call_seconds()) for _ in range(5)]
    rows = [
        ["1,000 tasks: roll call", f"{statistics.median(call for _, call in gangs):.1f}", "", ""],
        ["1,000 tasks: the whole run", *sorted(gangs)[2][0].cells()],
    ]
    rows += [*map(measure_sweep, (10_000, 100_000)), measure_sweep_of_function(100_000)]
    for count in (100_000, 1_000_000):
        cost = cost_of("run", "--", sys.executable, "-c", LOGGER, count)
        rows.append([f"A task that logs {count:,} metrics", *cost.cells()])
        cost = cost_of("doctor", "last")
        rows.append(["`doctor` on that run", f"{cost.seconds:.2f}", "", f"{cost.client_mib:.0f}"])
    print_table("Scale", [["", "Seconds", "Coordinator, MiB", "Client, MiB"], *rows])


def faults() -> None:
    tests = HERE.parent / "tests"
    path = os.pathsep.join(map(str, [tests, tests / "clusters"]))
    print("\nFaults\n", flush=True)
    command = [sys.executable, str(tests / "faults/faults.py"), "500"]
    if subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, check=False).returncode:
        sys.exit("some faults ended in neither a right result nor a clear error")
