"""Nothing that a user sees or stores depends on where our private modules lie."""

import importlib
import inspect
import pickle
import traceback

import gangline
import pytest
from gangline._client.resume.fingerprint import Walker


@pytest.mark.parametrize("name", ["gangline", "gangline.data", "gangline.fs", "gangline.spark"])
def test_public_classes_give_their_public_module(name):
    module = importlib.import_module(name)
    classes = list(filter(inspect.isclass, (getattr(module, one) for one in module.__all__)))
    assert classes
    for kind in classes:
        assert kind.__module__ == name
        assert pickle.loads(pickle.dumps(kind)) is kind


def test_a_traceback_names_an_error_as_the_user_would_catch_it():
    with pytest.raises(gangline.DataError) as caught:
        raise gangline.DataError("bad")
    assert traceback.format_exception_only(caught.type, caught.value) == [
        "gangline.DataError: bad\n"
    ]


def test_a_fingerprint_survives_a_move_of_one_of_our_functions(monkeypatch):
    log = gangline.log
    before = Walker().digest([log])
    monkeypatch.setattr(log, "__module__", "gangline._core.native")
    monkeypatch.setattr("gangline._core.native.log", log, raising=False)
    assert before and Walker().digest([log]) == before
    assert Walker().digest([gangline.rank]) != before
