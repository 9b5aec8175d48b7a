"""Training small networks on tables, measured as in training.py. A turn is an epoch of `fit`."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from harness import GANGLINE, print_table
from training import rate, spread, take_turns

MODELS = {
    "small-32": "Small, `steps_per_execution=32`",
    "small": "Small",
    "wide": "Wide",
    "wide-plain": "Wide, without oneDNN",
    "embedding": "Embedding",
}
WAYS = {
    "gangline": "Gangline",
    "sharded": "Sharded",
    "whole": "With the update whole",
    "stepwise": "Step by step, with Keras's update",
    "tuned": "Unconnected, and tuned",
}
TURNS = 11


def measure(launcher: Sequence[object], model: str, ways: Sequence[str], size: int) -> list[str]:
    program = "training_tables_rank.py"
    rounds = take_turns(launcher, program, model, ["apart", *ways], TURNS, size)
    shares = [spread([rate(turn[way]) / rate(turn["apart"]) for turn in rounds]) for way in ways]
    rows = statistics.median(rate(turn["apart"]) for turn in rounds)
    return [MODELS[model], f"{rows:,.0f}", *shares]


def compare(
    title: str, launcher: Sequence[object], models: Sequence[str], *ways: str, size: int = 2
) -> None:
    rows = [measure(launcher, model, ways, size) for model in models]
    print_table(title, [["", "Unconnected, rows/s", *map(WAYS.get, ways)], *rows])


def main() -> None:
    compare("Training on tables", [GANGLINE], list(MODELS), "gangline", "tuned")
    for size in (2, 4):
        compare(f"{size} ranks on two CPUs", [GANGLINE], ["wide"], "sharded", "whole", size=size)
