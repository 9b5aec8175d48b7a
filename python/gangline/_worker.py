"""The program of each task of `gangline.run`: fetch the function, call it, and send the outcome."""

from __future__ import annotations

import contextlib
import pickle
import sys

from gangline import _outcome, _payload, _pickling


def _send_failure(error: Exception, summary: str, traceback: str) -> int:
    pickled = b""
    with contextlib.suppress(Exception):
        pickled = _pickling.dumps(error)
    _outcome.send([memoryview(pickle.dumps(_outcome.Raised(summary, traceback, pickled)))])
    return 1


def _main() -> int:
    try:
        payload = _payload.Reader()
        function, args, kwargs = payload.load_call()
    except Exception as error:  # all ranks would print the same, so the caller alone says it
        return _send_failure(error, _payload.explain_load_failure(error), "")
    try:
        pickled = _outcome.pickle_value(function(*args, **kwargs))
    except Exception as error:
        traceback = _outcome.format_traceback(error)
        sys.stderr.write(traceback)
        return _send_failure(error, str(error), traceback)
    _outcome.send(pickled)
    return 0


if __name__ == "__main__":
    sys.exit(_main())
