"""Training on two ranks of one CPU each, as a share of two unconnected processes' images/s.

Each way is a job of its own. All are alive at once and take turns, so they see the same machine.
Turns are short and many, since a shared machine's speed can change by a quarter within seconds.
"""

from __future__ import annotations

import contextlib
import json
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from harness import GANGLINE, HERE, print_table

MODELS = {"cnn": ("CNN of 1.2 M parameters, batch 128", 61), "resnet": ("ResNet-50, batch 8", 25)}
WAYS = {
    "gangline": "Gangline",
    "horovod": "Its Horovod optimizer",
    "at-once": "With no overlap",
    "mirrored": "MultiWorkerMirroredStrategy",
}
TIMEOUT_SECONDS = 600
WARM_TURNS = 3  # in which the step is traced, and the heap grows

Spell = list[dict[str, Any]]  # each rank's answer


@contextlib.contextmanager
def job(launcher: Sequence[object], model: str, way: str) -> Iterator[list[TextIO]]:
    """Start two ranks, and give a connection to each. They end when those close."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(folder / "turns"))
        listener.listen()
        script = [sys.executable, HERE / "training_rank.py", model, way, folder / "turns"]
        command = list(map(str, [*launcher, "run", "-n", 2, "--cpus", 1, "--", *script]))
        log = stack.enter_context((folder / "log").open("w"))
        stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        try:
            ranks = [stack.enter_context(listener.accept()[0]) for _ in range(2)]
            yield [stack.enter_context(rank.makefile("rw")) for rank in ranks]
        except (OSError, ValueError):
            sys.exit(f"{model}, {way}, gave no answer:\n{(folder / 'log').read_text()}")


def take_turn(ranks: list[TextIO]) -> Spell:
    for rank in ranks:
        print(file=rank, flush=True)
    return [json.loads(rank.readline()) for rank in ranks]


def rate(spell: Spell) -> float:
    return float(sum(rank["batch"] / statistics.mean(rank["seconds"]) for rank in spell))


def rate_in_step(spell: Spell) -> float:
    """What these steps would give if waiting for the slower rank were the only cost."""
    slowest = map(max, zip(*(rank["seconds"] for rank in spell)))
    return float(sum(rank["batch"] for rank in spell) / statistics.mean(slowest))


def spread(shares: list[float]) -> str:
    low, middle, high = statistics.quantiles(shares, n=4)
    return f"{middle:.0%} ({low:.0%} to {high:.0%})"


class Result(NamedTuple):
    images: float  # a second, of the two unconnected processes
    step_seconds: float  # of one of them
    shares: dict[str, list[float]]  # of those images, in each turn: by way, and for the "bound"


def measure(launcher: Sequence[object], model: str, ways: Sequence[str]) -> Result:
    socket.setdefaulttimeout(TIMEOUT_SECONDS)
    with contextlib.ExitStack() as stack:
        jobs = {way: stack.enter_context(job(launcher, model, way)) for way in ("apart", *ways)}
        rounds = [
            {way: take_turn(ranks) for way, ranks in jobs.items()}
            for _ in range(MODELS[model][1] + WARM_TURNS)
        ]
    del rounds[:WARM_TURNS]
    for way in ways:
        if len({rank["checksum"] for rank in rounds[-1][way]}) != 1:
            sys.exit(f"under {WAYS[way]}, the ranks ended with different weights")
    shares = {way: [rate(turn[way]) / rate(turn["apart"]) for turn in rounds] for way in ways}
    bound = [rate_in_step(turn["apart"]) / rate(turn["apart"]) for turn in rounds]
    images = statistics.median(rate(turn["apart"]) for turn in rounds)
    return Result(images, 2 * rounds[0]["apart"][0]["batch"] / images, {"bound": bound, **shares})


def compare(
    title: str, launcher: Sequence[object], ways: dict[str, list[str]]
) -> dict[str, Result]:
    results = {model: measure(launcher, model, ways[model]) for model in MODELS}
    table = [
        ["", *(name for name, _ in MODELS.values())],
        ["Unconnected", *(f"{result.images:,.1f} images/s" for result in results.values())],
    ]
    for way, name in {"bound": "Bound", **WAYS}.items():
        shares = [result.shares.get(way) for result in results.values()]
        if any(shares):
            table.append([name, *(spread(share) if share else "" for share in shares)])
    print_table(f"{title}: median (and quartiles)", table)
    return results


def main() -> None:
    compare(
        "Training efficiency", [GANGLINE], {model: ["gangline", "mirrored"] for model in MODELS}
    )
