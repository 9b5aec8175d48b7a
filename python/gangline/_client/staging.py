"""Packing what a cluster's machines may lack: Gangline, and the modules of a function."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import io
import os
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path

from gangline._core import constants, native
from gangline._core.errors import Error
from gangline._core.user_modules import is_users

_MOST_BYTES = 256 << 20

Entries = dict[str, Path]  # by their names in an archive


def _walk(root: Path, name: str) -> Entries:
    if not root.is_dir():
        return {name: root}
    found = {}
    for folder, inner, files in os.walk(root, followlinks=True):
        here = Path(folder).resolve()
        circles = {one for one in inner if here.is_relative_to(Path(folder, one).resolve())}
        inner[:] = set(inner) - circles - {"__pycache__", ".git"}
        paths = (Path(folder, file) for file in files)
        found.update({f"{name}/{p.relative_to(root)}": p for p in paths if p.is_file()})
    return found


def pack(entries: Entries) -> bytes:
    if sum(path.stat().st_size for path in entries.values()) > _MOST_BYTES:
        largest = max(entries.values(), key=lambda path: path.stat().st_size)
        raise Error(
            f"the files and modules to ship are more than {_MOST_BYTES >> 20} MiB, and the largest "
            f"is {largest}; keep data where the cluster can read it"
        )
    file = io.BytesIO()
    with zipfile.ZipFile(
        file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for name, path in sorted(entries.items()):
            archive.write(path, name)
    return file.getvalue()


def walk_package(name: str, folder: str) -> Entries:
    """An installed package, as it would lie in `folder`."""
    return _walk(Path(importlib.import_module(name).__path__[0]), f"{folder}/{name}")


@functools.cache
def pack_gangline() -> bytes:
    """A zip of Gangline and the caller's cloudpickle, since only that version can be sure to read
    the pickled function."""
    return pack({**walk_package("gangline", "ours"), **walk_package("cloudpickle", "pickler")})


def pack_importable() -> bytes:
    """The same, as a zip from which `import gangline` works; see zip_loader.py."""
    file = io.BytesIO(pack_gangline())
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.write(Path(__file__).with_name("zip_loader.py"), "gangline/__init__.py")
        for name, path in walk_package("tqdm", "spare").items():
            archive.write(path, name)
    return file.getvalue()


def _find_users_files(name: str) -> Entries:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    with contextlib.suppress(ImportError, OSError, ValueError):
        spec = spec or importlib.util.find_spec(name)
    if not spec or name in ("__main__", "gangline", "cloudpickle", "pyspark", "py4j"):
        return {}
    if spec.submodule_search_locations is None:
        origin = spec.origin or ""
        is_source = origin.endswith(".py") and is_users(origin) and Path(origin).is_file()
        return {f"{name}.py": Path(origin)} if is_source else {}
    files: Entries = {}
    for folder in filter(is_users, (f"{place}/" for place in spec.submodule_search_locations)):
        files.update(_walk(Path(folder), name) if Path(folder).is_dir() else {})
    return _choose_package_files(files, has_init=spec.origin is not None)


def _choose_package_files(files: Entries, has_init: bool) -> Entries:
    classify = native.library().gang_imports_classify
    kinds = {
        name: classify(os.fsencode(name), path.stat().st_size, has_init)
        for name, path in files.items()
    }
    if constants.PACKAGE_FILE_COMPILED in kinds.values():
        return {}
    return {name: files[name] for name in files if kinds[name] == constants.PACKAGE_FILE_TRAVELS}


def _imports_of(path: Path) -> list[str]:
    if path.suffix != ".py":
        return []
    source = path.read_bytes()
    names = ctypes.create_string_buffer(len(source) + 1)
    native.library().gang_imports_scan(source, len(source), names)
    return names.value.decode().split()


def find_modules(names: Iterable[str]) -> Entries:
    """The user's own among these modules, and among those that they import."""
    found: Entries = {}
    seen = {""}
    waiting = list(names)
    while waiting:
        name = waiting.pop().partition(".")[0]
        if name not in seen:
            seen.add(name)
            files = _find_users_files(name)
            found.update(files)
            waiting.extend(module for path in files.values() for module in _imports_of(path))
    return found
