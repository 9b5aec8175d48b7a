"""Each case of the *_cases.py files, on every rank of a real job."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from cases import Cases, names

# The first test of a module runs all of its cases.
pytestmark = pytest.mark.timeout(1800)

ONE_THREAD = {"TF_NUM_INTEROP_THREADS": "1"}
FIRST_SPEED_CASES = [
    "case_a_sharded_update_is_kerass_own",
    "case_sparse_gradients_of_any_length",
    "case_runs_end_where_kerass_epochs_do",
    "case_a_slow_rank_gets_fewer_rows",
]
MORE_SPEED_CASES = [name for name in names("speed_cases") if name not in FIRST_SPEED_CASES]


def cases_fixture(module, **job):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory):
        return Cases(module, tmp_path_factory.mktemp(module), timeouts={"stall": "2m"}, **job)

    return fixture


ops = cases_fixture("op_cases", workers=2, env=ONE_THREAD)
pair = cases_fixture("keras_cases", workers=2, env={"TF_NUM_INTEROP_THREADS": "4"})
division = cases_fixture("division_cases", workers=2, env=ONE_THREAD)
uneven = cases_fixture("uneven_cases", workers=3, env={**ONE_THREAD, "GANGLINE_TRANSPORT": "tcp"})
speed = cases_fixture("speed_cases", chosen=FIRST_SPEED_CASES, workers=2, env=ONE_THREAD)
more_speed = cases_fixture("speed_cases", chosen=MORE_SPEED_CASES, workers=2, env=ONE_THREAD)
mirrored = cases_fixture("strategy_cases", workers=2, env=ONE_THREAD)
drawn = cases_fixture("strategy_draws", workers=3, env=ONE_THREAD)
replicas = cases_fixture("replica_cases", workers=2, env=ONE_THREAD)


@pytest.mark.parametrize("name", names("op_cases"))
def test_ops(ops, name):
    ops.check(name)


@pytest.mark.parametrize("name", names("keras_cases"))
def test_keras(pair, name):
    pair.check(name)


@pytest.mark.parametrize("name", names("division_cases"))
def test_which_rows_are_trained_on(division, name):
    division.check(name)


@pytest.mark.parametrize("name", names("uneven_cases"))
def test_uneven_data(uneven, name):
    uneven.check(name)


@pytest.mark.parametrize("name", FIRST_SPEED_CASES)
def test_faster_paths(speed, name):
    speed.check(name)


@pytest.mark.long
@pytest.mark.parametrize("name", MORE_SPEED_CASES)
def test_faster_paths_further(more_speed, name):
    more_speed.check(name)


@pytest.mark.parametrize("name", names("strategy_cases"))
def test_strategy(mirrored, name):
    mirrored.check(name)


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_strategy_with_every_built_in(drawn):
    drawn.check("case_every_built_in")


@pytest.mark.parametrize("name", names("replica_cases"))
def test_several_replicas_to_a_worker(replicas, name):
    replicas.check(name)


def test_the_strategy_outside_a_job():
    script = Path(__file__).with_name("strategy_alone.py")
    done = subprocess.run([sys.executable, script], capture_output=True, check=True)
    assert json.loads(done.stdout) == pytest.approx([2, -3], abs=0.05)
