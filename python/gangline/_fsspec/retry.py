"""Trying an operation of fsspec's again, within a deadline, and saying why it failed."""

from __future__ import annotations

import errno
import os
import random
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from .._core import constants

_Result = TypeVar("_Result")

_VARIABLE = "GANGLINE_FSSPEC_TIMEOUT"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_MOST_TRIES = 8  # each of which may be several, since the drivers retry too
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0

_CODES = {
    errno.ENOENT: constants.ERROR_NOT_FOUND,
    errno.EACCES: constants.ERROR_DENIED,
    errno.EEXIST: constants.ERROR_EXISTS,
    errno.EISDIR: constants.ERROR_IS_FOLDER,
    errno.ENOTDIR: constants.ERROR_NOT_FOLDER,
    errno.ENOTEMPTY: constants.ERROR_NOT_EMPTY,
}
# By the names of their classes, since a driver's library need not be installed.
_DENIALS = {
    "PermissionError",
    "NoCredentialsError",
    "PartialCredentialsError",
    "TokenRetrievalError",
    "ClientAuthenticationError",
    "GoogleAuthError",
}
_LASTING = (ImportError, NotImplementedError, TypeError, ValueError)


class Refusal(OSError):
    """Ours, with an errno or none, and a text that is the whole cause. It is never retried."""


def _causes(error: BaseException | None) -> list[BaseException]:
    """The drivers wrap some of their libraries' exceptions."""
    found: list[BaseException] = []
    while error and error not in found:
        found.append(error)
        error = error.__cause__
    return found


def _http_status(error: BaseException) -> int:
    given = (getattr(one, name, 0) for one in _causes(error) for name in ("status_code", "code"))
    return next((status for status in given if isinstance(status, int) and status >= 400), 0)


def code_of(error: BaseException) -> int:
    if isinstance(error, Refusal):
        return _CODES.get(error.errno or 0, constants.ERROR_STORAGE)
    kinds = {kind.__name__ for one in _causes(error) for kind in type(one).__mro__}
    if kinds & _DENIALS or _http_status(error) in (401, 403):
        return constants.ERROR_DENIED
    if isinstance(error, FileNotFoundError) or _http_status(error) == 404:
        return constants.ERROR_NOT_FOUND
    return constants.ERROR_STORAGE


def describe(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error.strerror)
    if code_of(error) == constants.ERROR_NOT_FOUND:
        return os.strerror(errno.ENOENT)
    cause = f"{type(error).__name__}: {' '.join(str(error).strip().splitlines()[:2])}"
    if code_of(error) == constants.ERROR_DENIED:
        return f"access is denied ({cause}); renew the credentials that fsspec finds, or ask for it"
    return cause


def _may_pass(error: BaseException) -> bool:
    """Throttling, a dropped connection and their like have no class in common."""
    if isinstance(error, (Refusal, *_LASTING)) or code_of(error) != constants.ERROR_STORAGE:
        return False
    status = _http_status(error)
    is_bad_request = 400 <= status < 500 and status not in (408, 429)
    is_bad_request |= type(error).__name__ == "ParamValidationError"
    return not is_bad_request and getattr(error, "errno", 0) != errno.EINVAL


def _read_timeout() -> float:
    text = os.environ.get(_VARIABLE, "60s")
    found = re.fullmatch(r"(\d+(?:\.\d+)?)(ms|s|m|h)", text)
    if not found:
        raise Refusal(0, f'{_VARIABLE} is "{text}"; write a time, such as 90s or 5m')
    return float(found[1]) * _UNITS[found[2]]


def start(operation: Callable[[], _Result]) -> Future[_Result]:
    """On a thread that does not keep the process alive, as a pool's would if it hung."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(operation())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="gangline-fsspec", daemon=True).start()
    return future


def persist(operation: Callable[[], _Result], timeouts: float = 1) -> _Result:
    """The deadline is that many of the user's timeouts away."""
    seconds = _read_timeout() * timeouts
    deadline, tries = time.monotonic() + seconds, 0
    last: Any = None
    while wait([future := start(operation)], deadline - time.monotonic()).done:
        if (last := future.exception()) is None or not _may_pass(last):
            return future.result()
        tries += 1
        pause = min(_FIRST_PAUSE * 2**tries, _LONGEST_PAUSE) * random.SystemRandom().uniform(0.5, 1)
        if tries == _MOST_TRIES or time.monotonic() + pause > deadline:
            raise Refusal(0, f"the store failed {tries} time(s), last with {describe(last)}")
        time.sleep(pause)
    earlier = f", after {describe(last)}" if last else ""
    raise Refusal(0, f"waited {seconds:.0f}s for the store's answer{earlier}; see {_VARIABLE}")
