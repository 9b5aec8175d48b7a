"""One rank of bench/recovery.py: `FOLDER STEPS SECONDS_BETWEEN_KILLS [backup]`."""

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

FOLDER, STEPS, PERIOD = Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
STEPS_IN_EPOCH, BATCH = 250, 256


class Watch(keras.callbacks.Callback):
    """Rank 0 notes each step's time, and rank 1 is killed at each multiple of the period."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        now, start = time.time(), FOLDER / "start"
        if gangline.rank() == 0:
            with (FOLDER / "steps").open("a") as file:
                print(now, file=file)
            return
        if not start.exists():
            start.touch()
        number = int((now - start.stat().st_mtime) / PERIOD)
        if number and not (mark := FOLDER / f"kill-{number}").exists():
            mark.write_text(str(now))
            os.kill(os.getpid(), signal.SIGKILL)


keras.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(STEPS_IN_EPOCH * BATCH * 2, 64)).astype("f4")
hidden = [keras.layers.Dense(512, "relu") for _ in range(3)]
model = keras.Sequential([keras.Input((64,)), *hidden, keras.layers.Dense(1)])
model.compile("adam", "mse")
gangline.keras.distribute(model)
backups = [keras.callbacks.BackupAndRestore(str(FOLDER / "backup"))] if sys.argv[4:] else []
epochs = STEPS // STEPS_IN_EPOCH
model.fit(x, x.sum(1), batch_size=BATCH, epochs=epochs, callbacks=[Watch(), *backups], verbose=0)
