"""Asking about a run: its status, logs, outputs, findings and dashboard page."""

from __future__ import annotations

import html
import json
import os
from pathlib import Path
from typing import Any

from gangline._client import executable


def status(run: str = "last", *, home: executable.Home = None) -> dict[str, Any]:
    """What `gangline status RUN --json` prints."""
    return dict(json.loads(executable.ask(["status", "--json", "--", run], home)))


def logs(run: str = "last", task: str | None = None, *, home: executable.Home = None) -> str:
    """What `gangline logs RUN [TASK]` prints."""
    return executable.ask(["logs", "--", run, *([task] if task else [])], home)


def outputs(
    run: str = "last",
    task: str | None = None,
    to: str | os.PathLike[str] | None = None,
    *,
    home: executable.Home = None,
) -> list[dict[str, Any]]:
    """The files that a task wrote on a cluster, each as `{"task", "path", "bytes"}`.

    `task` is rank 0 by default, or all trials of a sweep. `to` is a folder to copy them into.
    """
    flags = ["--json", *([] if to is None else [f"--output={os.fspath(to)}"])]
    words = ["outputs", *flags, "--", run, *([task] if task else [])]
    return list(json.loads(executable.ask(words, home)))


def doctor(run: str = "last", *, home: executable.Home = None) -> dict[str, Any]:
    """What `gangline doctor RUN --json` prints."""
    return dict(json.loads(executable.ask(["doctor", "--json", "--", run], home)))


class _Page:
    def __init__(self, text: str) -> None:
        self._text = text

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self._text, encoding="utf-8")

    def _repr_html_(self) -> str:
        return (
            '<iframe sandbox="allow-scripts allow-popups allow-popups-to-escape-sandbox" '
            'style="width:100%;height:720px;border:0" '
            f'srcdoc="{html.escape(self._text)}"></iframe>'
        )


def show(run: str = "last", *, home: executable.Home = None) -> _Page:
    """A run's page of the dashboard, as it is now. A notebook shows it; `.save(path)` keeps it."""
    return _Page(executable.ask(["ui", "--save=-", "--", run], home))
