"""A slot's warm parent: it does the slow imports once, and forks a process for each trial.

It unpickles nothing of the user's and runs no TensorFlow op, since TensorFlow's threads would not
survive a fork. src/agent/warm.h has the agent's side.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import importlib.util
import json
import os
import socket
import struct
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from gangline._core import native, payload, user_modules
from gangline._core.errors import Error
from gangline._worker import trial
from gangline._worker.shutdown import Shutdown

_AGENT_FD = 3  # a socket


def _preload(names: Sequence[str] | None) -> None:
    usual = [name for name in ("tensorflow", "keras") if importlib.util.find_spec(name)]
    for name in usual if names is None else names:
        importlib.import_module(name)


def _receive(line: socket.socket) -> tuple[dict[str, Any], list[int]]:
    """The next order to fork, with the trial's stdout and stderr. Exits if the agent has gone."""
    text, outputs, _, _ = socket.recv_fds(line, 1 << 16, 2)
    while text and not text.endswith(b"\n") and (more := line.recv(1 << 16)):
        text += more
    if not text.endswith(b"\n"):
        os._exit(0)
    return json.loads(text), outputs


def _become_task(order: dict[str, Any], outputs: Sequence[int]) -> None:
    """Set up what the agent would have, had it started this process."""
    os.setsid()
    for stream, output in enumerate(outputs, 1):
        os.dup2(output, stream)
        os.close(output)
    for name, value in {**order["env"], "GANGLINE_AGENT": order["task_server"]}.items():
        if name in ("PATH", "PYTHONPATH"):
            continue  # this process has the job's already, with what the agent added to them
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    # Where the machine runs out of memory, the kernel is to kill a trial and not an executor.
    settings = {f"{folder}/cgroup.procs": "0" for folder in order["cgroups"]}
    for path, text in {**settings, "/proc/self/oom_score_adj": "1000"}.items():
        with contextlib.suppress(OSError):
            Path(path).write_text(text)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # or all trials would draw the same numbers


def _run_trial(
    reader: payload.Reader,
    order: dict[str, Any],
    outputs: Sequence[int],
    modules: user_modules.Loaded,
    shutdown: Shutdown,
) -> NoReturn:
    exit_status = 1
    try:
        os.close(_AGENT_FD)
        _become_task(order, outputs)
        exit_status = trial.run(reader, int(order["env"]["GANGLINE_TRIAL"]), modules)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        shutdown.end(exit_status)


def _serve(reader: payload.Reader, line: socket.socket) -> NoReturn:
    modules = user_modules.Loaded()
    shutdown = Shutdown(modules)
    with Path(os.devnull).open("wb") as null:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(null.fileno(), stream.fileno())
    native.library().gang_task_hang_up()
    gc.freeze()  # so that no child's collector touches, and so copies, every page
    line.sendall(b"\n")
    while True:
        order, outputs = _receive(line)
        pid = native.fork_for_agent()
        if pid == 0:
            _run_trial(reader, order, outputs, modules, shutdown)
        line.sendall(struct.pack("=i", pid))
        for output in outputs:
            os.close(output)


def _main() -> int:
    line = socket.socket(fileno=_AGENT_FD)
    line.set_inheritable(False)
    try:
        reader = payload.Reader()
        os.environ.update({**reader.index["variables"], **os.environ})
        _preload(reader.index["preload"])
        if reader.index["reads_staged_rows"]:
            importlib.import_module("gangline._frames.pieces").warm_up()
    except (Error, ModuleNotFoundError) as error:
        trial.conclude(error=payload.explain_load_failure(error))
        return 1
    _serve(reader, line)


if __name__ == "__main__":
    sys.exit(_main())
