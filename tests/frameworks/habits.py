"""What scripts do around `fit`, with a kill in each call: `... FOLDER HABITS KILLS`.

KILLS is as in recovering.py. A call's number is its habit's place among HABITS.
"""

import json
import sys
from pathlib import Path

from recovering import RANK, Killer

# isort: split
import gangline
import keras
import numpy as np
from gangline.keras import _records

X = np.random.default_rng(0).normal(size=(96, 4)).astype("f4")
Y = np.sin(X.sum(1, keepdims=True))


def make_model():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.05), "mse")
    return gangline.keras.distribute(model)


def fit(model, *callbacks, data=(X, Y, 8)):
    model.fit(*data, epochs=3, callbacks=callbacks, verbose=0)
    return model


def weights_of(model):
    return model.get_weights()[0].ravel().tolist()


class PerRank(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.own, self.saves = [], 0

    def on_epoch_end(self, epoch, logs=None):
        self.own.append(10 * RANK + epoch)
        self.saves += RANK == 0


def per_rank(killer):
    fit(make_model(), callback := PerRank(), killer)
    return [*callback.own, callback.saves]


class Scorer(keras.callbacks.Callback):
    def __init__(self, scores):
        super().__init__()
        self.scores = scores

    def on_epoch_end(self, epoch, logs=None):
        self.scores.append(self.model.evaluate(X[:32], Y[:32], verbose=0))


def scores_in_a_list_of_the_script(killer):
    fit(make_model(), Scorer(scores := []), killer)
    return scores


class Lessons(keras.utils.PyDataset):
    def __init__(self):
        super().__init__()
        self.level = 1

    def __len__(self):
        return 12

    def __getitem__(self, index):
        rows = slice(8 * index, 8 * index + 8)
        return X[rows], Y[rows] * self.level


class Teacher(keras.callbacks.Callback):
    def __init__(self, lessons):
        super().__init__()
        self.lessons = lessons

    def on_epoch_end(self, epoch, logs=None):
        self.lessons.level += 1


def curriculum(killer):
    lessons = Lessons()
    return weights_of(fit(make_model(), Teacher(lessons), killer, data=[lessons]))


def own_checkpoint(killer):
    model, path = make_model(), Path("last.weights.h5")
    if path.exists():
        model.load_weights(path)
    saver = keras.callbacks.ModelCheckpoint(path, save_weights_only=True)
    return weights_of(fit(model, saver, killer))


def more_calls_than_are_kept(killer):
    _records._MOST_BYTES, model = 200, make_model()
    for _ in range(12):
        model.fit(X, Y, 48, verbose=0)
    return weights_of(fit(model, killer))


def barrier_in_a_callback(killer):
    waiter = keras.callbacks.LambdaCallback(on_train_begin=lambda logs: gangline.barrier())
    return weights_of(fit(make_model(), waiter, killer))


if __name__ == "__main__":
    keras.utils.set_random_seed(1)
    kills, names = json.loads(sys.argv[3]), sys.argv[2].split(",")
    result = {name: globals()[name](Killer(call, kills)) for call, name in enumerate(names)}
    Path(f"result-{RANK}.json").write_text(json.dumps(result))
