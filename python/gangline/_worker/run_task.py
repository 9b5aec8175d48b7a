"""The program of each task of `gangline.run`: fetch the function, call it, and send the outcome."""

from __future__ import annotations

import contextlib
import pickle
import sys

from gangline._core import outcome, payload, pickling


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


if __name__ == "__main__":
    sys.exit(_main())
