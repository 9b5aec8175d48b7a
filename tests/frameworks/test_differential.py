"""Jobs drawn from Keras's built-ins give, on two to four ranks, what they give in one process."""

import importlib

import gangline
import pytest


def on_each_rank(seeds, traced, is_hurried):
    """TensorFlow is imported only there."""
    draws = importlib.import_module("draws")
    if seeds is None:
        assert not draws.unknown_built_ins(), "add them to draws.py"
        seeds = range(draws.DRAWS_FOR_ALL)
    return importlib.import_module("differential").run(seeds, traced, is_hurried)


def check(workers, seeds, traced, home, is_hurried=False):
    ranks = gangline.run(on_each_rank, (seeds, traced, is_hurried), workers=workers, home=home)
    assert all(ranks)
    failures = [failure for outcomes in ranks for failure in outcomes.values() if failure]
    assert not failures, "\n".join(failures)


def test_a_quick_draw(tmp_path):
    """It has each kind of input, a mask, ignore_class, and losses of the whole batch."""
    check(3, [0, 1, 9, 23, 25, 31, 33, 34, 44], [25, 34], tmp_path)


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("workers", [2, 3, 4])
def test_every_built_in(tmp_path, workers):
    check(workers, None, range(workers, 100, 3), tmp_path)


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_every_built_in_in_runs_with_fused_and_sharded_updates(tmp_path):
    check(2, None, range(100), tmp_path, is_hurried=True)
