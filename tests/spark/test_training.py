"""An unchanged `fit` on executors, one of which is lost."""

import contextlib
import os
import signal

import pytest
import saved_model
from sessions import executor_of
from support import parent_of


@pytest.mark.long
@saved_model.each_way
def test_training_loses_an_executor_and_its_model_comes_back_right(gl, sessions, flags):
    sessions.stop()  # an earlier test's would hold all of the cores
    client = saved_model.start(gl, "spark", flags, "python")
    task = int(gl("logs", "last", "worker:0", "--raw").stdout.split("in process ")[1].split()[0])
    for pid in (executor_of(task), parent_of(task), task):
        with contextlib.suppress(ProcessLookupError):  # it has ended with its parent
            os.kill(pid, signal.SIGKILL)
    saved_model.assert_it_comes_back(gl, client, flags)
