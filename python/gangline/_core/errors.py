"""The exceptions that Gangline raises."""

from __future__ import annotations

from typing import Any


class Error(RuntimeError):
    """The base of Gangline's exceptions."""


class MismatchError(Error):
    """The ranks disagree on an operation. It failed on all of them, and the next may succeed."""


class PeerError(Error):
    """A rank that an operation needs has died or left."""


class StallError(Error):
    """An operation waited for another rank for longer than `timeouts.stall`."""


class DataError(Error, ValueError):
    """A file does not hold what it should. The message names it, and the line or the offset."""


class DataWarning(UserWarning):
    """A reader has passed something over, or has made a choice that may surprise."""


class StorageError(Error, OSError):
    """A file system failed, in a way that has no exception of Python's own."""


class JobError(Error):
    """A job that `gangline.run` started did not succeed.

    If a worker raised an exception, this is an instance of that exception's class as well.
    """

    status: dict[str, Any]
    """The run's status, as `gangline.status` gives it."""
