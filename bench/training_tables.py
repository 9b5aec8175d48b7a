"""Training small networks on tables, measured as in training.py. A turn is an epoch of `fit`."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Sequence

from harness import GANGLINE, print_table
from training import rate, spread, take_turns

MODELS = {
    "small-32": "Small, `steps_per_execution=32`",
    "small": "Small",
    "wide": "Wide",
    "embedding": "Embedding",
}
WAYS = {"gangline": "Gangline", "whole": "With no sharding", "tuned": "Unconnected, and tuned"}
TURNS = 9


def measure(launcher: Sequence[object], model: str, ways: Sequence[str]) -> list[str]:
    ways = [way for way in ways if way != "whole" or model == "wide"]  # no other is sharded
    rounds = take_turns(launcher, "training_tables_rank.py", model, ["apart", *ways], TURNS)
    shares = {
        way: spread([rate(turn[way]) / rate(turn["apart"]) for turn in rounds]) for way in ways
    }
    rows = statistics.median(rate(turn["apart"]) for turn in rounds)
    return [MODELS[model], f"{rows:,.0f}", *(shares.get(way, "") for way in WAYS)]


def compare(launcher: Sequence[object], models: Sequence[str], ways: Sequence[str]) -> None:
    rows = [measure(launcher, model, ways) for model in models]
    print_table("Training on tables", [["", "Unconnected, rows/s", *WAYS.values()], *rows])


def main() -> None:
    compare([GANGLINE], list(MODELS), list(WAYS))


if __name__ == "__main__":
    compare([GANGLINE], sys.argv[1:], list(WAYS))
