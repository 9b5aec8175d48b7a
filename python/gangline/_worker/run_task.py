"""The program of each task of `gangline.run`: fetch the function, call it, and send the outcome."""

from __future__ import annotations

import contextlib
import pickle
import sys
from typing import NoReturn

from gangline._core import outcome, payload, pickling, user_modules
from gangline._worker.shutdown import Shutdown


def _send_failure(error: Exception, summary: str, traceback: str) -> int:
    pickled = b""
    with contextlib.suppress(Exception):
        pickled = pickling.dumps(error)
    outcome.send([memoryview(pickle.dumps(outcome.Raised(summary, traceback, pickled)))])
    return 1


def _main() -> int:
    try:
        reader = payload.Reader()
        function, args, kwargs = reader.load_call()
    except Exception as error:  # all ranks would print the same, so the caller alone says it
        return _send_failure(error, payload.explain_load_failure(error), "")
    try:
        pickled = outcome.pickle_value(function(*args, **kwargs))
    except Exception as error:
        traceback = outcome.format_traceback(error)
        sys.stderr.write(traceback)
        return _send_failure(error, str(error), traceback)
    outcome.send(pickled)
    return 0


def _exit_status(code: object) -> int:
    """What the interpreter makes of the argument of `sys.exit`."""
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1


def _run_and_end() -> NoReturn:
    shutdown = Shutdown(user_modules.Loaded())
    status = 1
    try:
        status = _main()
    except SystemExit as request:
        status = _exit_status(request.code)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        shutdown.end(status)


if __name__ == "__main__":
    _run_and_end()
