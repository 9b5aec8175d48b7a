"""A rank of tuning.py's: `tuning_rank.py train|time|alternate`."""

from __future__ import annotations

import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gangline
import gangline.horovod.common.basics as hvd
import keras
from training_rank import WORK, compiled, make_data

CNN = WORK["cnn"]
PAIRS, STEPS = 100, 8

Spell = Callable[[], list[float]]  # gives the time at which each step ended


def make_spell(model: Any, steps: int) -> Spell:
    """It times that many steps, after one that it does not."""
    data = make_data(model, CNN)

    def spell() -> list[float]:
        ends: list[float] = []
        clock = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: ends.append(time.perf_counter())
        )
        model.fit(data, steps_per_epoch=steps + 1, callbacks=[clock], shuffle=False, verbose=0)
        return ends

    return spell


def rate(spell: Spell) -> float:
    ends = spell()
    return gangline.size() * CNN.batch * (len(ends) - 1) / (ends[-1] - ends[0])


def rate_watched(spell: Spell, trace: str) -> float:
    hvd.start_timeline(trace, mark_cycles=True)
    result = rate(spell)
    hvd.stop_timeline()
    return result


def rate_unwatched(spell: Spell) -> float:
    """Sampling has no switch, so the agent is paused."""
    os.kill(os.getppid(), signal.SIGSTOP)
    try:
        return rate(spell)
    finally:
        os.kill(os.getppid(), signal.SIGCONT)


def alternate(spell: Spell) -> tuple[list[float], float]:
    hvd.init()
    with tempfile.NamedTemporaryFile() as trace:
        ratios = [
            rate_watched(spell, trace.name) / rate_unwatched(spell)
            if pair % 2
            else 1 / rate_unwatched(spell) * rate_watched(spell, trace.name)
            for pair in range(PAIRS)
        ]
    agent_seconds = int(Path(f"/proc/{os.getppid()}/schedstat").read_text().split()[0]) / 1e9
    return ratios, agent_seconds / time.process_time()


def main() -> None:
    model = gangline.keras.distribute(compiled(CNN))
    if sys.argv[1] == "train":
        model.fit(make_data(model, CNN), steps_per_epoch=10**6, shuffle=False, verbose=0)
    make_spell(model, STEPS)()  # to warm up
    is_timing = sys.argv[1] == "time"
    spell = make_spell(model, 40 // gangline.size() if is_timing else STEPS)
    result = rate(spell) if is_timing else alternate(spell)
    if gangline.rank() == 0:
        print(json.dumps(result))


if __name__ == "__main__":
    main()
