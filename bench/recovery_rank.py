"""One rank of bench/recovery.py: `FOLDER SECONDS SECONDS_BETWEEN_KILLS [backup]`."""

from __future__ import annotations

import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import gangline
import keras
import numpy as np
from gangline._core import snapshots

FOLDER, SECONDS, PERIOD = Path(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
STEPS_IN_EPOCH, BATCH = 250, 256
LOG = (FOLDER / "log").open("a", buffering=1)


def note(kind: str, number: int = 0) -> None:
    LOG.write(f"{kind} {time.time()} {number}\n")


def age() -> float:
    """Since the first step of the first attempt."""
    if not (start := FOLDER / "start").exists():
        start.touch()
    return time.time() - start.stat().st_mtime


class Watch(keras.callbacks.Callback):
    """Rank 0 notes each step, and rank 1 is killed at each multiple of the period."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if gangline.rank() == 0:
            note("step", self.epoch * STEPS_IN_EPOCH + batch)
            self.model.stop_training = age() > SECONDS
        elif 0 < (number := age() // PERIOD) < SECONDS / PERIOD and (
            not (mark := FOLDER / f"kill-{number}").exists()
        ):
            mark.touch()
            note("kill")
            os.kill(os.getpid(), signal.SIGKILL)


def start_snapshot(*arguments: Any, start: Any = snapshots.Writer.start) -> None:
    note("snapshot")
    start(*arguments)


snapshots.Writer.start = start_snapshot  # type: ignore[method-assign,assignment]
keras.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(STEPS_IN_EPOCH * BATCH * 2, 64)).astype("f4")
hidden = [keras.layers.Dense(512, "relu") for _ in range(3)]
model = keras.Sequential([keras.Input((64,)), *hidden, keras.layers.Dense(1)])
model.compile("adam", "mse")
gangline.keras.distribute(model)
backups = [keras.callbacks.BackupAndRestore(str(FOLDER / "backup"))] if sys.argv[4:] else []
model.fit(x, x.sum(1), batch_size=BATCH, epochs=10**6, callbacks=[Watch(), *backups], verbose=0)
