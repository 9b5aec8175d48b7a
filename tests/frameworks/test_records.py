"""The records of finished calls stay within their limit."""

import keras
import numpy as np
import pytest
from gangline.keras import _records


@pytest.fixture
def records(monkeypatch):
    """With room for two of `add`'s, beside those of the models that are alive."""
    monkeypatch.setattr(_records, "_MOST_BYTES", 800)
    monkeypatch.setattr(_records, "_weights", {})
    return _records.Records()


def add(records, model):
    records.add({"model": model, "variables": {"weights": [np.zeros(100, "f4")]}})
    return records.make_room()


def kept(records):
    return [number for number, record in enumerate(records.all) if record["variables"]]


def test_the_oldest_unused_weights_go_first(records):
    for call in range(6):
        assert add(records, 0)
        if call == 1:
            records.note_use(0)
    assert kept(records) == [1, 4, 5]


def test_there_is_no_room_if_the_script_has_used_them_all(records):
    rooms = []
    for _ in range(4):
        rooms.append(add(records, 0))
        records.note_use(0)
    assert rooms == [True, True, True, False] and kept(records) == [0, 1, 2, 3]


def test_a_model_that_has_gone_counts_toward_the_limit(records):
    alive = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    _records.watch(0, alive)
    add(records, 0)
    for serial in range(1, 6):
        _records.watch(serial, keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]))
        assert add(records, serial)
    assert kept(records) == [0, 4, 5]
