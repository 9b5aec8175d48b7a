"""Horovod's interface beside each framework's own means. Both must reach the same values."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Mapping, Sequence

from allreduce import SIZES
from harness import GANGLINE, HERE, output_of, print_table

REPEATS = 3
NETS = {"CNN, 0.2 M weights": "cnn", "Dense, 5.8 M weights": "wide"}


def compare(
    title: str,
    framework: str,
    peers: Mapping[str, str],
    cases: Mapping[str, object],
    scale: float,
    launcher: Sequence[object] = (GANGLINE,),
) -> None:
    """`peers` has the name of each other way that horovod_rank.py takes."""
    times: dict[str, list[list[float]]] = {whose: [] for whose in ("ours", *peers)}
    checks = set()
    rank = [*launcher, "run", "-n", 2, "--", sys.executable, HERE / "horovod_rank.py", framework]
    for whose in list(times) * REPEATS:
        rows = [line.split() for line in output_of(*rank, whose, *cases.values()).splitlines()]
        times[whose].append([float(seconds) * scale for seconds, _ in rows])
        checks.add(tuple(check for _, check in rows))
    if len(checks) != 1:
        sys.exit(f"the results differ: {checks}")
    ours, *others = (list(map(statistics.median, zip(*runs))) for runs in times.values())
    table = [["", *cases], ["Gangline", *(f"{time:,.1f}" for time in ours)]]
    for peer, theirs in zip(peers.values(), others):
        table.append(
            [peer, *(f"{time:,.1f} ({time / own:.2f}x)" for time, own in zip(theirs, ours))]
        )
    print_table(f"{title}, and times Gangline's", table)


def main() -> None:
    title = "All-reduce in a tf.function, two ranks: microseconds"
    compare(title, "tensorflow", {"theirs": "TensorFlow's own"}, SIZES, 1e6)
    title = "A training step in PyTorch, two ranks: milliseconds"
    compare(title, "torch", {"theirs": "DDP on Gloo"}, NETS, 1e3)
