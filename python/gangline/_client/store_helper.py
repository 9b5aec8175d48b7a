"""The helper for a store or a home that is a URL; see helper.h and messages.def in src/store.

It finds credentials in no way of its own: whatever works for the user's fsspec works here.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import socket
import time
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from gangline import fs
from gangline._core import constants
from gangline._fsspec import driver, retry

_SOCKET_FD = 3
_JOURNAL = "journal.jsonl"
_STEP = 8 << 20
_PULSE_SECONDS = 5
_LASTING = (PermissionError, FileNotFoundError, NotADirectoryError, ImportError, ValueError)
_LASTING_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


def _list_secrets(url: str) -> list[str]:
    """The longest come first, since one may be part of another."""
    parts = urlsplit(url)
    values = [pair.partition("=")[2] for pair in parts.query.split("&")]
    user = None if parts.scheme.startswith(("abfs", "az", "wasb")) else parts.username
    # A short value of a query is a flag or a version, and hiding it would garble the message.
    found = [parts.password or user, parts.query, *(value for value in values if len(value) > 7)]
    spellings = {form for secret in found if secret for form in (secret, unquote(secret))}
    return sorted(spellings, key=len, reverse=True)


class _Store:
    def __init__(self, caller: IO[str]) -> None:
        self._caller = caller
        self._secrets: list[str] = []
        self._fs: Any = None
        self._root = ""
        self._last_pulse = time.monotonic()

    def send(self, **message: Any) -> None:
        self._caller.write(json.dumps(message) + "\n")
        self._caller.flush()

    def _open(self, url: str) -> None:
        self._secrets = _list_secrets(url)
        if url.startswith("hdfs://"):
            fs.register_with_fsspec()
        self._fs, self._root = driver.open_file_system(url)

    def _pulse(self, *_: Any, **__: Any) -> None:
        if time.monotonic() - self._last_pulse > _PULSE_SECONDS:
            self.send()
            self._last_pulse = time.monotonic()

    def _put(self, file: str, name: str) -> None:
        from fsspec.callbacks import Callback

        progress = Callback(hooks={"pulse": self._pulse})
        driver.put_file(self._fs, file, f"{self._root}/{name}", callback=progress)

    def _get(self, name: str, file: str) -> None:
        with self._fs.open(f"{self._root}/{name}", "rb") as source, Path(file).open("wb") as target:
            while block := source.read(_STEP):
                target.write(block)
                self._pulse()

    def _list(self, name: str, method: str) -> list[str]:
        """What is in a folder, as paths from it."""
        folder = f"{self._root}/{name}"
        self._fs.invalidate_cache()
        try:
            found = getattr(self._fs, method)(folder, detail=False)
        except FileNotFoundError:
            return []
        start = len(folder.lstrip("/")) + 1
        return [path.strip("/")[start:] for path in found]

    def _fetch_names(self, name: str, runs: Path) -> None:
        finished = {journal.parent.name for journal in runs.glob(f"*/{_JOURNAL}")}
        there = {run for run in self._list(name, "ls") if run[:1].isdigit()}
        for run in there:
            (runs / run).mkdir(0o700, parents=True, exist_ok=True)
        for run in finished - there:
            shutil.rmtree(runs / run, ignore_errors=True)

    def _fetch_run(self, name: str, run: Path, wants_all: bool) -> None:
        """The journal comes after the files that it speaks of. Only `alive` ever changes."""
        files = self._list(name, "find")
        for path in sorted(files, key=lambda path: path.startswith((_JOURNAL, "parts/"))):
            is_wanted = wants_all or not path.startswith(("results/", "outputs/"))
            is_missing = path == "alive" or not (run / path).exists()
            if not is_wanted or not is_missing or ".." in path.split("/"):
                continue
            (run / path).parent.mkdir(0o700, parents=True, exist_ok=True)
            draft = (run / path).with_name(f".{os.getpid()}.draft")
            with contextlib.suppress(FileNotFoundError):  # the run has ended meanwhile
                self._get(f"{name}/{path}", str(draft))
                draft.replace(run / path)

    def _fetch(self, name: str, folder: str, what: str) -> None:
        if what == "names":
            self._fetch_names(name, Path(folder))
        else:
            self._fetch_run(name, Path(folder), what == "all")

    def _remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fs.rm(f"{self._root}/{name}", recursive=True)

    def obey(self, request: dict[str, Any]) -> None:
        operations: dict[str, Any] = {
            "open": self._open,
            "put": self._put,
            "get": self._get,
            "remove": self._remove,
            "fetch": self._fetch,
        }
        try:
            operations[request.pop("type")](**request)
        except Exception as error:
            is_ours = isinstance(error, retry.Refusal)
            reason = retry.describe(error) if is_ours else f"{type(error).__name__}: {error}"
            for secret in self._secrets:
                reason = reason.replace(secret, "***")
            is_lasting = (
                isinstance(error, (retry.Refusal, *_LASTING))
                or getattr(error, "errno", 0) in _LASTING_ERRNOS
                or retry.code_of(error) == constants.ERROR_DENIED
            )
            self.send(type="failed", reason=" ".join(reason.split()), is_lasting=is_lasting)
        else:
            self.send(type="done")


def main() -> None:
    with socket.socket(fileno=_SOCKET_FD) as caller:
        store = _Store(caller.makefile("w", encoding="utf-8"))
        for line in caller.makefile(encoding="utf-8"):
            store.obey(json.loads(line))


if __name__ == "__main__":
    main()
