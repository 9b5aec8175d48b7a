"""The helper for a store that is an fsspec URL; see src/store/helper.h and src/store/messages.def.

It finds credentials in no way of its own: whatever works for the user's fsspec works here.
"""

from __future__ import annotations

import contextlib
import errno
import json
import socket
import time
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

_SOCKET_FD = 3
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

    def send(self, **message: Any) -> None:
        self._caller.write(json.dumps(message) + "\n")
        self._caller.flush()

    def _open(self, url: str) -> None:
        self._secrets = _list_secrets(url)
        try:
            import fsspec
        except ImportError:
            raise ImportError("it needs fsspec; run `pip install fsspec`") from None
        self._fs, root = fsspec.core.url_to_fs(url)
        self._root = root.rstrip("/")

    def _copy(self, source: IO[bytes], target: IO[bytes]) -> None:
        last_pulse = time.monotonic()
        while block := source.read(_STEP):
            target.write(block)
            if time.monotonic() - last_pulse > _PULSE_SECONDS:
                self.send()
                last_pulse = time.monotonic()

    def _make_folders(self, name: str) -> None:
        """One at a time, since `makedirs` would also create a bucket whose name was mistyped."""
        folders = [self._root] if "/" in self._root else []
        parts = name.split("/")
        folders += ["/".join([self._root, *parts[:count]]) for count in range(1, len(parts))]
        for folder in folders:
            with contextlib.suppress(Exception):  # it exists, or else the write will say why not
                self._fs.mkdir(folder, create_parents=False)

    def _upload(self, file: str, name: str) -> None:
        with Path(file).open("rb") as source, self._fs.open(f"{self._root}/{name}", "wb") as target:
            self._copy(source, target)

    def _put(self, file: str, name: str) -> None:
        try:
            self._upload(file, name)
        except Exception:  # drivers differ in what they raise for a missing folder
            self._make_folders(name)
            self._upload(file, name)

    def _get(self, name: str, file: str) -> None:
        with self._fs.open(f"{self._root}/{name}", "rb") as source, Path(file).open("wb") as target:
            self._copy(source, target)

    def _remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fs.rm(f"{self._root}/{name}", recursive=True)

    def obey(self, request: dict[str, Any]) -> None:
        operations: dict[str, Any] = {
            "open": self._open,
            "put": self._put,
            "get": self._get,
            "remove": self._remove,
        }
        try:
            operations[request.pop("type")](**request)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            for secret in self._secrets:
                reason = reason.replace(secret, "***")
            is_lasting = (
                isinstance(error, _LASTING) or getattr(error, "errno", 0) in _LASTING_ERRNOS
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
