"""A script with no checkpoint code, in which processes are killed: `... FOLDER SCENE KILLS`.

SCENE names its data and model. KILLS is JSON: a list of [moment, ranks, what]. A moment is a place
in the script, such as "step 0 2 5" for the end of batch 5 of epoch 2 in the first `fit`. `what` is
"task", "agent", "coordinator", "term", "raise", or a delay in seconds before the task is killed.
Each happens once. In a scene that is "unwatched" no callback sees the steps, so they go in runs,
and their moments are reached from inside the graph.
"""

import contextlib
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

# Keras would import these too, and every kill costs a start.
sys.modules.update(dict.fromkeys(["jax", "matplotlib", "pandas", "scipy", "sklearn", "torch"]))

# ruff: noqa: E402
import gangline
import keras
import numpy as np
import tensorflow as tf
from gangline._core import recovery
from gangline.keras import _pace, _session

FOLDER = Path(sys.argv[1])
RANK, SIZE = gangline.rank(), gangline.size()
ROWS, BATCH, EPOCHS = 250, 24 // SIZE, 4


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def reach(moment, kills):
    for number, (when, ranks, what) in enumerate(kills):
        mark = FOLDER / f"killed-{number}-{RANK}"
        if when != moment or RANK not in ranks or mark.exists():
            continue
        mark.write_text(str(time.time()))
        if what == "raise":
            mark.unlink()
            raise ValueError("a bug in the script")
        if what == "agent":
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
        if what == "coordinator":  # the parent of the agent's guard
            os.kill(parent_of(parent_of(os.getppid())), signal.SIGKILL)
        elif isinstance(what, float):
            threading.Timer(what, os.kill, (os.getpid(), signal.SIGKILL)).start()
        else:
            os.kill(os.getpid(), signal.SIGTERM if what == "term" else signal.SIGKILL)


def await_newcomer():
    """A replacement takes longer to start than all of this training does."""
    deadline = time.monotonic() + 40
    while recovery.roster().coming and not recovery.has_newcomer() and time.monotonic() < deadline:
        time.sleep(0.02)


class Killer(keras.callbacks.Callback):
    present = None

    def __init__(self, call, kills):
        super().__init__()
        self.call, self.reach = call, lambda moment: reach(moment, kills)
        self.steps, self.rates = 0, []
        Killer.present = self

    def on_epoch_begin(self, epoch, logs=None):
        self.epoch, self.first_step = epoch, int(self.model.optimizer.iterations)

    def note_step(self, batch):
        members = len(recovery.roster().ranks)
        with (FOLDER / f"steps-{RANK}").open("a") as file:
            print(self.call, self.epoch, batch, members, os.getpid(), time.time(), file=file)
        self.reach(f"step {self.call} {self.epoch} {batch}")

    def on_epoch_end(self, epoch, logs=None):
        self.rates.append(float(self.model.optimizer.learning_rate))
        self.reach(f"epoch {self.call} {epoch}")
        if recovery.roster().index == 0 and type(self) is Killer:
            await_newcomer()

    def on_train_end(self, logs=None):
        self.reach(f"end {self.call}")


class WatchingKiller(Killer):
    def on_train_batch_begin(self, batch, logs=None):
        self.reach(f"before {self.call} {self.epoch} {batch}")

    def on_train_batch_end(self, batch, logs=None):
        self.steps += 1
        self.note_step(batch)
        if batch % 3 == 2 and recovery.roster().index == 0:
            await_newcomer()

    def on_test_batch_end(self, batch, logs=None):
        self.reach(f"validation {self.call} {self.epoch} {batch}")


def inside_step(iteration):
    killer = Killer.present
    batch = iteration - killer.first_step
    killer.reach(f"before {killer.call} {killer.epoch} {batch}")
    killer.note_step(batch)
    return []


class Probe(keras.layers.Layer):
    def call(self, x, training=False):
        if training and not tf.executing_eagerly():
            tf.numpy_function(inside_step, [Killer.present.model.optimizer.iterations.value], [])
        return x


class Shuffled(keras.utils.PyDataset):
    def __init__(self, x, y):
        super().__init__()
        self.x, self.y, self.order = x, y, np.arange(len(x))

    def __len__(self):
        return -(-len(self.x) // BATCH)

    def __getitem__(self, index):
        rows = self.order[index * BATCH : (index + 1) * BATCH]
        return self.x[rows], self.y[rows]

    def on_epoch_end(self):
        np.random.shuffle(self.order)


def make_data(kind, x, y):
    """The arguments of `fit` that give the training data."""
    rows = tf.data.Dataset.from_tensor_slices((x, y))
    if kind == "arrays":
        return {"x": x, "y": y, "batch_size": BATCH}
    if kind == "steps":  # a pass lasts for two and a half epochs
        return {"x": rows.shuffle(99).batch(BATCH // 2), "steps_per_epoch": 8}
    if kind == "dataset":
        return {"x": rows.shuffle(ROWS).batch(BATCH)}
    if kind == "stream":
        return {"x": rows.shuffle(ROWS).repeat().batch(BATCH), "steps_per_epoch": 11}
    if kind == "shard":  # of unknown length
        return {"x": rows.shard(SIZE, RANK).shuffle(50).filter(lambda *_: True).batch(BATCH)}
    if kind == "own":
        return {"x": x[RANK::SIZE], "y": y[RANK::SIZE], "batch_size": BATCH}
    if kind == "pydataset":
        return {"x": Shuffled(x, y)}
    if kind == "table":
        del sys.modules["pandas"]  # which PyArrow looks for
        import pyarrow.parquet

        (folder := FOLDER / f"copy-{RANK}").mkdir(exist_ok=True)
        table = pyarrow.table({**dict(zip("dcba", x.T.tolist())), "y": y.tolist()})
        pyarrow.parquet.write_table(table, folder / "rows")
        reader = gangline.data.parquet(folder, BATCH, shuffle=True, types={"y": ("float32", 1)})
        return {"x": reader.to_tf(label="y")}
    assert kind == "reader"
    np.savetxt(FOLDER / f"rows-{RANK}", np.c_[x, y], delimiter=",", header="a,b,c,d,y", comments="")
    with contextlib.suppress(FileExistsError):  # another rank may be reading it
        os.link(FOLDER / f"rows-{RANK}", path := FOLDER / "rows.csv")
    (FOLDER / f"rows-{RANK}").unlink()
    reader = gangline.data.csv(path, BATCH, shuffle=True, seed=1, types="float32")
    join = lambda row, y: (tf.stack(list(row.values()), 1), y[:, None])  # noqa: E731
    return {"x": reader.to_tf(label="y").map(join)}


class TwoUpdates(keras.Sequential):
    """Its second exchange comes after an update."""

    def train_step(self, data):
        super().train_step(data)
        return super().train_step(data)


def label_square(y, _):
    return y**2


def make_model(kind, is_watched):
    layers = [keras.Input((4,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)]
    if kind == "random":  # whose result depends on the number of members
        layers[2:2] = keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)
    if kind == "synchronized":
        layers.insert(2, keras.layers.BatchNormalization(synchronized=True, center=False))
    if not is_watched:
        layers.append(Probe())
    model = (TwoUpdates if kind == "custom" else keras.Sequential)(layers)
    loss = (lambda y, out: keras.ops.mean((y - out) ** 2)) if kind == "synchronized" else "mse"
    optimizer = keras.optimizers.Adam(0.02, epsilon=1e-3, use_ema=kind == "plain")
    model.compile(optimizer, loss, metrics=["mae", label_square])
    return gangline.keras.distribute(model)


def train(scene, kills):
    data_kind, model_kind, *habits = scene.split()
    x = np.random.default_rng(0).normal(size=(ROWS + 70, 4)).astype("f4")
    y = np.sin(x.sum(1, keepdims=True)) + float(os.environ.get("SHIFT", "0"))
    if "barrier" in habits:
        gangline.barrier()
    if "allreduce" in habits:
        gangline.allreduce(1)
    if "unseeded" not in habits:
        keras.utils.set_random_seed(1)
    order = np.random.permutation(len(x)) if "split" in habits else np.arange(len(x))
    (x, held_x), (y, held_y) = (np.split(one[order], [ROWS]) for one in (x, y))
    if not (is_watched := "unwatched" not in habits):
        _pace.LEAST_STEPS = 0
    model, data = make_model(model_kind, is_watched), make_data(data_kind, x, y)
    result = {"label_square": float(np.mean(y**2)), "held_square": float(np.mean(held_y**2))}
    for call in range(2):
        killer = (WatchingKiller if is_watched else Killer)(call, kills)
        callbacks = [
            keras.callbacks.ReduceLROnPlateau(factor=0.7, patience=0, min_delta=9),
            keras.callbacks.EarlyStopping(
                patience=2, min_delta=9 * call, restore_best_weights=True
            ),
            killer,
            keras.callbacks.CSVLogger(f"log-{scene}.csv", append=call > 0),
            keras.callbacks.ModelCheckpoint(f"best-{scene}.weights.h5", save_weights_only=True),
        ]
        history = model.fit(
            **data,
            epochs=EPOCHS,
            validation_data=(held_x, held_y),
            validation_batch_size=BATCH,
            callbacks=callbacks,
            verbose=2,
        )
        reach(f"between {call}", kills)
        watcher = keras.callbacks.LambdaCallback(
            on_test_batch_end=lambda batch, logs, c=call: reach(f"evaluate {c} {batch}", kills)
        )
        result[f"fit {call}"] = {
            **history.history,
            "steps": [killer.steps, int(model.optimizer.iterations)],
            "rates": killer.rates,
            "weights": np.concatenate([w.ravel() for w in model.get_weights()]).tolist(),
            "evaluation": model.evaluate(held_x, held_y, BATCH, 0, callbacks=[watcher]),
        }
    reach("save", kills)
    if gangline.rank() == 0:
        result["log"] = Path(f"log-{scene}.csv").read_text()
        Path(f"{scene}.json").write_text(json.dumps(result))


def kill_in_recovery(kills):
    rejoin = _session.Session._rejoin

    def watched(session, needs):
        rejoin(session, needs)
        reach("recovery", kills)

    _session.Session._rejoin = watched


if __name__ == "__main__":
    kill_in_recovery(json.loads(sys.argv[3]))
    for name in sys.argv[2].split(","):
        train(name, json.loads(sys.argv[3]))
