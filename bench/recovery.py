"""What a kill costs, with each way of going on."""

from __future__ import annotations

import bisect
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import GANGLINE, HERE, output_of, print_table

PERIOD, NEVER = 30, 1e9  # seconds between kills
EPOCH = 250  # steps, as in recovery_rank.py
WAYS = {
    "`min_replicas`": ["--restarts=99", "--min-workers=1"],
    "`restarts`": ["--restarts=99"],
    "`BackupAndRestore`": ["--restarts=99", "--snapshots=off"],
}


class Timing(NamedTuple):
    steps: list[float]  # when each ended, on rank 0
    kills: list[float]

    @property
    def seconds(self) -> float:
        return self.steps[-1] - self.steps[0]

    def pauses(self) -> list[float]:
        """From each kill to the end of the next step, beyond the one that was under way."""
        following = [bisect.bisect(self.steps, kill + 0.01) for kill in self.kills]
        pairs = zip(following, self.kills)
        return [self.steps[at] - kill for at, kill in pairs if at < len(self.steps)]


def train(steps: int, period: float, flags: list[str], *words: str) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        script = [sys.executable, HERE / "recovery_rank.py", folder, steps, period, *words]
        output_of(GANGLINE, "run", "-n", 2, *flags, "--", *script)
        times = list(map(float, Path(folder, "steps").read_text().split()))
        return Timing(times, sorted(float(one.read_text()) for one in Path(folder).glob("kill-*")))


def main() -> None:
    """Each run is as long as gives about two kills."""
    step = train(4 * EPOCH, NEVER, ["--snapshots=off"]).seconds / (4 * EPOCH)
    steps = round(2.2 * PERIOD / step / EPOCH) * EPOCH
    plain = train(steps, NEVER, ["--snapshots=off"]).seconds
    rows: list[list[object]] = [
        ["", "Kills", "Seconds to the next step", "Steps taken again", "Useful work"]
    ]
    for name, flags in WAYS.items():
        timing = train(steps, PERIOD, flags, *["backup"] * ("Backup" in name))
        again = (len(timing.steps) - steps) / len(timing.kills)
        pause = f"{statistics.median(timing.pauses()):.2f}"
        rows.append(
            [name, len(timing.kills), pause, f"{again:.0f}", f"{plain / timing.seconds:.0%}"]
        )
    print_table(f"{steps} steps in {plain:.0f} s, with a kill every {PERIOD} s", rows)
    often = train(steps, NEVER, ["--restarts=1", "--snapshots=1s"]).seconds
    print(f"\nWith no kill and a snapshot every second, the useful work is {plain / often:.1%}")
