"""One rank of training_tables.py: `training_tables_rank.py MODEL WAY SOCKET`.

It is an ordinary `fit` on shuffled NumPy arrays. For each line that comes on the socket it goes on
for an epoch, and answers as training_rank.py does.
"""

from __future__ import annotations

import json
import math
import os
import socket
import sys
import time
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

# TensorFlow uses oneDNN by default only on some processors, and it halves a wide network's step.
if "wide" in sys.argv[1]:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0" if sys.argv[1] == "wide-plain" else "1"

import gangline
import keras
import numpy as np
from keras import layers


class Work(NamedTuple):
    make_layers: Callable[[], list[Any]]
    columns: int
    batch: int
    steps: int  # in an epoch
    steps_per_execution: int = 1
    ids: int = 0  # if the columns hold ids, how many there are


def dense(width: int) -> Callable[[], list[Any]]:
    return lambda: [layers.Dense(width, "relu"), layers.Dense(width, "relu")]


WORK = {
    "small-32": Work(dense(64), 16, 32, 3200, steps_per_execution=32),
    "small": Work(dense(64), 16, 32, 3200),
    "wide": Work(dense(2048), 784, 64, 32),
    "wide-plain": Work(dense(2048), 784, 64, 32),
    "embedding": Work(
        lambda: [layers.Embedding(100_000, 32), layers.Flatten()], 8, 256, 128, ids=100_000
    ),
}


def make_model(work: Work, way: str) -> Any:
    inputs = keras.Input((work.columns,), dtype="int32" if work.ids else "float32")
    model = keras.Sequential([inputs, *work.make_layers(), layers.Dense(1)])
    if way == "tuned":
        model.compile("adam", "mse", steps_per_execution=32, jit_compile=True)
    else:
        model.compile("adam", "mse", steps_per_execution=work.steps_per_execution)
    if way in ("apart", "tuned"):
        return model
    from gangline.keras import _pace, _sharded_update, _stepper

    if way == "stepwise":
        _pace.LEAST_STEPS = sys.maxsize
    if way in ("sharded", "whole"):
        _sharded_update.LEAST_RANKS = 2 if way == "sharded" else sys.maxsize
    _stepper._SHARDED_RUN_SECONDS *= gangline.size() / 2  # as many steps as on a CPU of its own
    return gangline.keras.distribute(model)


class Turns(keras.callbacks.Callback):
    def __init__(self, harness: socket.socket, rows: int) -> None:
        super().__init__()
        self.harness, self.lines, self.rows = harness, harness.makefile(), rows

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if not self.lines.readline():
            sys.exit()
        self.began = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        seconds = time.perf_counter() - self.began
        if not math.isfinite(logs["loss"]):
            sys.exit(f"the loss is {logs['loss']}")
        checksum = zlib.crc32(b"".join(one.tobytes() for one in self.model.get_weights()))
        answer = {"batch": self.rows, "seconds": [seconds], "checksum": checksum}
        self.harness.sendall(json.dumps(answer).encode() + b"\n")


def main() -> None:
    work, way = WORK[sys.argv[1]], sys.argv[2]
    own_rows, random = work.batch * work.steps, np.random.default_rng(0)
    shape = own_rows * (1 if way in ("apart", "tuned") else gangline.size()), work.columns
    x = random.integers(0, work.ids, shape) if work.ids else random.random(shape, np.float32)
    y = random.random(len(x), np.float32)
    model = make_model(work, way)
    with socket.socket(socket.AF_UNIX) as harness:
        harness.connect(sys.argv[3])
        model.fit(x, y, work.batch, 10**6, verbose=0, callbacks=[Turns(harness, own_rows)])


if __name__ == "__main__":
    main()
