"""Horovod's exceptions."""

from __future__ import annotations

from gangline._core.errors import Error

HorovodInternalError = Error  # the base of what a failed collective raises, outside TensorFlow


class HostsUpdatedInterrupt(RuntimeError):
    """Raised in `elastic.run`, it has the ranks form anew without going back to the last commit."""

    def __init__(self, skip_sync: bool) -> None:
        super().__init__(skip_sync)
        self.skip_sync = skip_sync
