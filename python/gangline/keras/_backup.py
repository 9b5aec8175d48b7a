"""What Keras's `BackupAndRestore` leaves out: the place in the data, and the random layers' draws.
Those go into a file of ours in its folder."""

from __future__ import annotations

import json
from typing import Any

import keras
import tensorflow as tf

from gangline.keras import _batches, _sync_state, _variables
from gangline.keras._callbacks import Callbacks
from gangline.keras._cursor import Place
from gangline.keras._feed import Feed
from gangline.keras._trainer import Trainer

_FORMAT = 1


def _paths(callbacks: Callbacks) -> list[str]:
    backups = callbacks.of_kind(keras.callbacks.BackupAndRestore)
    return [f"{one.backup_dir}/gangline.json" for one in backups if one.save_freq == "epoch"]


def _seeds(trainer: Trainer) -> list[Any]:
    return list(filter(_sync_state.is_seed, trainer.model.variables))


def save(callbacks: Callbacks, epochs: int, trainer: Trainer, feed: Feed) -> None:
    for path in _paths(callbacks):
        seeds = [seed.numpy().tolist() for seed in _seeds(trainer)]
        facts = {"format": _FORMAT, "epochs": epochs, "seeds": seeds, "events": feed.place.events}
        with tf.io.gfile.GFile(path, "w") as file:
            file.write(json.dumps(facts))


def _read(path: str) -> Any:
    try:
        return json.loads(tf.io.gfile.GFile(path).read())
    except (tf.errors.NotFoundError, ValueError):  # Keras alone made the backup, or it was cut off
        return {}


def restore(callbacks: Callbacks, epochs: int, trainer: Trainer, feed: Feed) -> None:
    """Every member calls it, once the first has gone back to the end of that many epochs."""
    facts = _batches.send(next(map(_read, _paths(callbacks)), {}), 0)
    seeds = _seeds(trainer)
    if (facts.get("format"), facts.get("epochs")) == (_FORMAT, epochs):
        if len(seeds) == len(facts["seeds"]):
            _variables.adopt(seeds, [tf.constant(seed, seeds[0].dtype) for seed in facts["seeds"]])
        feed.move_to(Place(facts["events"], dealer=feed.place.dealer).as_dict())
