"""What a kill costs, with each way of going on, and what a snapshot costs.

A step's time drifts on a shared machine, so each cost is measured against the undisturbed steps
that are nearest to it, in the same run.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import GANGLINE, HERE, output_of, print_table

PERIOD, NEVER = 30, 1e9  # seconds between kills
KILLS = 4
CALM = 12  # seconds at the end of a period, by when the gang has long been whole again
SNAPSHOT_PERIOD, DEFAULT_SNAPSHOT_PERIOD = 4, 600
WAYS = {
    "`min_replicas`": ["--restarts=99", "--min-workers=1"],
    "`restarts`": ["--restarts=99"],
    "`BackupAndRestore`": ["--restarts=99", "--snapshots=off"],
}


class Step(NamedTuple):
    end: float  # on rank 0
    number: int


class Cost(NamedTuple):
    pause: float  # from the kill to the end of the next step, beyond the one that was under way
    repeated: int
    useful: float


def train(seconds: float, period: float, flags: list[str], *words: str) -> dict[str, list[Step]]:
    """The steps; and the moments of the kills and of the snapshots, as steps with no number."""
    with tempfile.TemporaryDirectory() as folder:
        script = [sys.executable, HERE / "recovery_rank.py", folder, seconds, period, *words]
        output_of(GANGLINE, "run", "-n", 2, *flags, "--", *script)
        found: dict[str, list[Step]] = {"step": [], "kill": [], "snapshot": []}
        for kind, end, number in map(str.split, Path(folder, "log").read_text().splitlines()):
            found[kind].append(Step(float(end), int(number)))
        return found


def between(steps: list[Step], start: float, end: float) -> list[Step]:
    return [step for step in steps if start <= step.end < end]


def pace(steps: list[Step]) -> float:
    return (steps[-1].number - steps[0].number) / (steps[-1].end - steps[0].end)


def cost_of_kill(steps: list[Step], kill: float) -> Cost:
    before = between(steps, kill - CALM, kill + 0.01)
    after = between(steps, kill + 0.01, kill + PERIOD - 0.1)
    calm = (pace(before) + pace(between(after, kill + PERIOD - CALM, kill + PERIOD))) / 2
    repeated = max(before[-1].number + 1 - after[0].number, 0)
    return Cost(after[0].end - kill, repeated, pace([before[-1], after[-1]]) / calm)


def cost_of_snapshot(steps: list[Step], start: float) -> float:
    """The seconds that the first half of a period has lost, by the pace of the halves round it."""
    half = SNAPSHOT_PERIOD / 2
    before, during, after = (
        pace(between(steps, start + turn * half - 0.1, start + (turn + 1) * half - 0.1))
        for turn in (-1, 0, 1)
    )
    return half * (1 - during / ((before + after) / 2))


def measure_kills(name: str) -> list[object]:
    log = train((KILLS + 1) * PERIOD - 0.05, PERIOD, WAYS[name], *["backup"] * ("Backup" in name))
    pauses, repeated, useful = zip(
        *(cost_of_kill(log["step"], one.end) for one in log["kill"][:KILLS])
    )
    spread = f"{statistics.mean(useful):.1%} ({min(useful):.0%} to {max(useful):.0%})"
    return [name, f"{statistics.median(pauses):.2f}", f"{statistics.mean(repeated):.0f}", spread]


def measure_snapshots() -> None:
    log = train(20 * SNAPSHOT_PERIOD, NEVER, ["--restarts=1", f"--snapshots={SNAPSHOT_PERIOD}s"])
    costs = [cost_of_snapshot(log["step"], one.end) for one in log["snapshot"][:-1]]
    low, cost, high = statistics.quantiles(costs)
    print(
        f"\nA snapshot costs {cost * 1000:.0f} ms of training (the median of {len(costs)}, with "
        f"quartiles of {low * 1000:.0f} and {high * 1000:.0f}); the upper one is "
        f"{high / DEFAULT_SNAPSHOT_PERIOD:.3%} of the default period"
    )


def main() -> None:
    head: list[object] = ["", "Seconds to the next step", "Steps taken again", "Useful work"]
    print_table(f"{KILLS} kills, one every {PERIOD} s", [head, *map(measure_kills, WAYS)])
    measure_snapshots()
