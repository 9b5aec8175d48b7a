"""The scripts of tests/frameworks that call `fit` under a strategy, for the tests on clusters."""

import json
import shutil
from pathlib import Path

import pytest
from support import lines_by_task

MIRRORED, PARAMETER_SERVER = "tf_fit_mirrored.py", "tf_fit_parameter_server.py"
# The Spark cluster has four slots.
JOBS = {
    MIRRORED: "placement: spread\nroles: {worker: {replicas: 2}}",
    PARAMETER_SERVER: "placement: spread\nsuccess: chief\n"
    "roles: {chief: {}, worker: {}, ps: {replicas: 2}}",
}


def assert_trains_on_two_hosts(gl, script, *arguments):
    """`arguments` are those of the command that runs it."""
    shutil.copy(Path(__file__).with_name("frameworks") / script, gl.folder)
    said = lines_by_task(gl(*arguments).stdout)
    for task in ["worker:0", "worker:1"] if script == MIRRORED else ["chief:0"]:
        assert json.loads(said[task][-1]) == pytest.approx([2, -3], abs=0.05)
    assert {task["host"] for task in gl.status()["tasks"]} == {"node1", "node2"}
