"""A sweep's progress bar in a notebook. On a terminal the executable draws its own."""

from __future__ import annotations

import contextlib
import json
import socket
import sys
import warnings
from collections.abc import Iterator
from typing import Any


class Progress:
    """It reads the lines that src/report/progress.h writes to `far_end`."""

    def __init__(self) -> None:
        self.near_end, self.far_end = socket.socketpair()
        self._unread = ""
        self._bar: Any = None

    def write(self, text: str) -> None:
        *lines, self._unread = (self._unread + text).split("\n")
        for counts in map(json.loads, lines[-1:]):
            if self._bar is None:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # that there are no widgets, so it is text
                    from tqdm.auto import tqdm

                    self._bar = tqdm(
                        total=counts["trials"], initial=counts["resumed"], unit="trial"
                    )
            self._bar.set_postfix(
                {key: counts[key] for key in ("failed", "pruned") if counts[key]}, refresh=False
            )
            self._bar.update(counts["finished"] - self._bar.n)
            if counts["finished"] == counts["trials"]:
                self._bar.close()

    def close(self) -> None:
        for part in (self._bar, self.near_end, self.far_end):
            if part is not None:
                part.close()


@contextlib.contextmanager
def in_notebook() -> Iterator[Progress | None]:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if hasattr(shell, "kernel"):
        with contextlib.closing(Progress()) as progress:
            yield progress
    else:
        yield None
