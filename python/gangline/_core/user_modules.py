"""Telling the user's own modules from those that are installed."""

from __future__ import annotations

import functools
import hashlib
import itertools
import re
import site
import sys
import sysconfig
import types
from collections.abc import Iterable
from pathlib import Path

# These come with Gangline or an engine, wherever they lie.
_LAUNCHERS = ("__main__", "cloudpickle", "gangline", "py4j", "pyspark", "sitecustomize")


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return f"{sysconfig.get_path('stdlib')}/", f"{site.getusersitepackages()}/"


def is_users(path: str) -> bool:
    """Whether a file is the user's own. Installed packages are not shipped to a cluster."""
    return not (path.startswith(_library_folders()) or re.search("/(site|dist)-packages/", path))


def digest_file(path: Path) -> str | None:
    """The same digest as src/cli/identity.c makes. None if the file cannot be read."""
    digest = hashlib.blake2b(digest_size=16)
    try:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    except OSError:
        return None
    return digest.hexdigest()


def _find_files(names: Iterable[str]) -> dict[str, str]:
    found = {}
    for name in names:
        module = sys.modules.get(name)
        if not issubclass(type(module), types.ModuleType) or name.partition(".")[0] in _LAUNCHERS:
            continue
        # A lazy module would load itself at any ordinary look at it.
        file = object.__getattribute__(module, "__dict__").get("__file__")
        if isinstance(file, str) and is_users(file) and Path(file).is_file():
            found[name] = str(Path(file).absolute())
    return found


class Loaded:
    """The user's modules in this process. It is made in a warm parent, so that a trial need not
    look at, and so copy the pages of, the thousands of modules that were there before it."""

    def __init__(self) -> None:
        names = list(sys.modules)
        self._preloaded, self._last = _find_files(names), names[-1]

    def files(self) -> dict[str, str]:
        """Each module's file, by the module's name."""
        added = list(itertools.takewhile(self._last.__ne__, reversed(sys.modules)))
        return {**self._preloaded, **_find_files(added)}
