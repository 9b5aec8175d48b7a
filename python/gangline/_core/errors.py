"""The exceptions that Gangline raises.

Like every public class in a private module, each sets `__module__` to where users import it from.
Tracebacks and pickles then show that name, which does not change when this file moves.
"""

from __future__ import annotations

from typing import Any


class Error(RuntimeError):
    """The base of Gangline's exceptions."""

    __module__ = "gangline"


class MismatchError(Error):
    """The ranks disagree on an operation. It failed on all of them, and the next may succeed."""

    __module__ = "gangline"


class PeerError(Error):
    """A rank that an operation needs has died or left."""

    __module__ = "gangline"


class StallError(Error):
    """An operation waited for another rank for longer than `timeouts.stall`."""

    __module__ = "gangline"


class DataError(Error, ValueError):
    """A file does not hold what it should. The message names it, and the line or the offset."""

    __module__ = "gangline"


class DataWarning(UserWarning):
    """A reader has passed something over, or has made a choice that may surprise."""

    __module__ = "gangline"


class StorageError(Error, OSError):
    """A file system failed, in a way that has no exception of Python's own."""

    __module__ = "gangline"


class JobError(Error):
    """A job that `gangline.run` started did not succeed.

    If a worker raised an exception, this is an instance of that exception's class as well.
    """

    __module__ = "gangline"

    status: dict[str, Any]
    """The run's status, as `gangline.status` gives it."""
