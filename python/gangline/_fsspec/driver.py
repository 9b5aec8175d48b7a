"""A file system's operations, on fsspec. The drivers find their own credentials.

Only their methods for one file are used, since the others take a name such as "[1]" for a pattern.
"""

from __future__ import annotations

import contextlib
import datetime
import errno
import functools
import hashlib
import importlib.util
import os
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from . import retry
from .retry import Refusal

_Item = TypeVar("_Item")

_PART = 4 << 20  # of a range, for one request
_AT_ONCE = 8  # requests
_BYTES_IN_A_TIMEOUT = 16 << 20  # the least that an upload or a copy must move
_PACKAGES = {"s3fs": ("s3", "s3a"), "adlfs": ("abfs", "abfss", "az"), "gcsfs": ("gs", "gcs")}
_TIMES = ("LastModified", "last_modified", "mtime", "created")
_VERSIONS = ("ETag", "etag", "generation")

# An object store has no empty folder, so this process remembers those that it was told to make.
_made_folders: set[str] = set()


class Status(NamedTuple):
    size: int = 0
    modified: int = 0  # in whole seconds, since a listing may have more digits than a look has
    identity: int = 0
    is_folder: bool = True


def _onelake_options(host: str, kind: Any) -> dict[str, str]:
    """adlfs knows only Azure Storage's own hosts. OneLake serves the same interface for blobs."""
    if not host.endswith(".fabric.microsoft.com") or not kind.__module__.startswith("adlfs."):
        return {}
    blob_host = host.replace(".dfs.", ".blob.")
    return {"account_name": host.partition(".")[0], "account_host": blob_host}


def open_file_system(url: str) -> tuple[Any, str]:
    """And the path in it. `url` is given to the driver whole, so it may hold credentials."""
    scheme, _, rest = url.partition("://")
    package = next((name for name, schemes in _PACKAGES.items() if scheme in schemes), "fsspec")
    try:
        import fsspec

        kind = fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        if importlib.util.find_spec(package):
            raise Refusal(0, f"the driver for {scheme}:// cannot be imported: {error}") from None
        raise Refusal(0, f"{scheme}:// needs {package}; run `pip install {package}`") from None
    except ValueError:
        raise Refusal(0, f"neither Gangline nor fsspec knows {scheme}://") from None
    host = rest.partition("/")[0].rpartition("@")[2]
    fs, path = fsspec.core.url_to_fs(url, **_onelake_options(host, kind))
    return fs, path.rstrip("/")


def _locate(url: str) -> tuple[Any, str]:
    """As on a disk, "a//b" and "a/./b" are "a/b". Stores differ in what they make of those."""
    scheme, _, rest = url.partition("://")
    authority, *parts = rest.split("/")
    if ".." in parts:
        raise Refusal(0, 'a URL takes no ".."')
    name = "/".join(part for part in parts if part not in ("", "."))
    fs, root = open_file_system(f"{scheme.lower()}://{authority}/")
    path = f"{root}/{name}" if name else root or "/"
    if name and not fs._strip_protocol(path).endswith(name):
        raise Refusal(0, f"the driver for {scheme}:// would take that name for another")
    fs.invalidate_cache()
    return fs, path


def _to_status(info: dict[str, Any]) -> Status:
    if info["type"] == "directory":
        return Status()
    time = next((info[key] for key in _TIMES if info.get(key)), 0)
    seconds = time.timestamp() if isinstance(time, datetime.datetime) else time
    modified = int(seconds) if isinstance(seconds, (int, float)) else 0
    version = next((str(info[key]).strip('"') for key in _VERSIONS if info.get(key)), seconds)
    digest = hashlib.blake2b(f"{version} {info['size']}".encode(), digest_size=8).digest()
    if info["size"] is None:
        raise Refusal(0, "its server does not give its size")
    return Status(info["size"], modified, int.from_bytes(digest, "little"), False)


def _refuse(number: int) -> Refusal:
    return Refusal(number, os.strerror(number))


def _in_parallel(operation: Callable[[_Item], Any], items: Iterable[_Item]) -> None:
    waiting = list(items)
    for first in range(0, len(waiting), _AT_ONCE):
        some = waiting[first : first + _AT_ONCE]
        futures = [retry.start(functools.partial(operation, item)) for item in some]
        for error in [future.exception() for future in futures]:
            if error:
                raise error


def _made_within(url: str) -> set[str]:
    prefix = url.rstrip("/") + "/"
    return {made for made in list(_made_folders) if made.startswith(prefix)}


def stat(url: str) -> Status:
    def look() -> Status:
        fs, path = _locate(url)
        return _to_status(fs.info(path))

    try:
        return retry.persist(look)
    except FileNotFoundError:
        if _made_within(url):
            return Status()
        raise


def list_folder(url: str) -> dict[str, Status]:
    """By name."""

    def look() -> dict[str, Status]:
        fs, path = _locate(url)
        found = {one["name"].rstrip("/"): one for one in fs.ls(path, detail=True)}
        inside = {name: one for name, one in found.items() if name.strip("/") != path.strip("/")}
        is_odd = any(
            one["type"] == "directory" for name, one in found.items() if name not in inside
        )
        if is_odd and any("//" in name for name in fs.find(path)):
            raise Refusal(0, 'it holds objects with "//" in their names, which no path can name')
        return {name.rpartition("/")[2]: _to_status(one) for name, one in inside.items()}

    entries = {}
    with contextlib.suppress(FileNotFoundError):
        entries = retry.persist(look, timeouts=10)
    if not entries and not stat(url).is_folder:
        raise _refuse(errno.ENOTDIR)
    made = (one[len(url.rstrip("/")) + 1 :].partition("/")[0] for one in _made_within(url))
    return {**dict.fromkeys(filter(None, made), Status()), **entries}


def make_folders(fs: Any, path: str) -> None:
    """For a driver that has real folders. Those of the object stores are asynchronous."""
    parts = [] if fs.async_impl else path.split("/")
    for count in range(2, len(parts) + 1):
        with contextlib.suppress(Exception):  # it exists, or else a write will say why not
            fs.mkdir("/".join(parts[:count]), create_parents=False)


def make_folder(url: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if not stat(url).is_folder:
            raise _refuse(errno.EEXIST)
    with contextlib.suppress(PermissionError):  # the user's rights may start below the bucket
        if _locate(url)[0].async_impl:
            stat("/".join(url.split("/")[:3]))
    retry.persist(lambda: make_folders(*_locate(url)))
    _made_folders.add(url.rstrip("/") + "/")


def _remove_file(url: str) -> None:
    def remove_once() -> None:
        fs, path = _locate(url)
        with contextlib.suppress(FileNotFoundError):  # an earlier try has done it
            fs.rm_file(path)

    retry.persist(remove_once)


def _remove_empty_folder(url: str) -> None:
    """On an object store it has gone with its last file, unless a program has left a marker."""

    def remove_once() -> None:
        fs, path = _locate(url)
        with contextlib.suppress(FileNotFoundError):
            if not fs.async_impl:
                fs.rmdir(path)
            elif "/" in path.strip("/"):  # a bucket stays
                fs.rm_file(path + "/")

    _made_folders.discard(url.rstrip("/") + "/")
    retry.persist(remove_once)


def _walk(url: str) -> tuple[dict[str, Status], list[str]]:
    """The files and the folders below it, by their paths from it; a folder after those in it."""
    files, folders = {}, []
    for name, status in list_folder(url).items():
        if not status.is_folder:
            files[f"/{name}"] = status
            continue
        try:
            inner_files, inner_folders = _walk(f"{url}/{name}")
        except FileNotFoundError:  # some stores list a folder for a while after it has gone
            continue
        files.update({f"/{name}{inner}": one for inner, one in inner_files.items()})
        folders += [f"/{name}{inner}" for inner in inner_folders]
    return files, [*folders, ""]


def remove(url: str, with_contents: bool) -> None:
    url = url.rstrip("/")
    if not stat(url).is_folder:
        _remove_file(url)
        return
    if not with_contents and list_folder(url):
        raise _refuse(errno.ENOTEMPTY)
    files, folders = _walk(url)
    _in_parallel(lambda name: _remove_file(url + name), files)
    for name in folders:
        _remove_empty_folder(url + name)


def _copy_file(source: str, target: str, size: int) -> None:
    def copy_once() -> None:
        (fs, path), (_, new_path) = _locate(source), _locate(target)
        make_folders(fs, new_path.rpartition("/")[0])
        fs.cp_file(path, new_path)

    retry.persist(copy_once, timeouts=1 + size / _BYTES_IN_A_TIMEOUT)
    if stat(target).size != size:
        raise Refusal(0, "the store has not finished the copy, so the original is kept")


def rename(source: str, target: str) -> None:
    """Nothing is removed until all has been copied."""
    source, target = source.rstrip("/"), target.rstrip("/")
    (fs, path), (new_fs, new_path) = _locate(source), _locate(target)
    if fs != new_fs:
        raise Refusal(0, "they are on different file systems")
    status = stat(source)
    if path == new_path:
        return
    if new_path.startswith(path + "/"):
        raise Refusal(0, "a folder cannot be moved into itself")
    with contextlib.suppress(FileNotFoundError):
        if stat(target).is_folder != status.is_folder:
            raise _refuse(errno.ENOTDIR if status.is_folder else errno.EISDIR)
        if status.is_folder and list_folder(target):
            raise _refuse(errno.ENOTEMPTY)
    files, folders = _walk(source) if status.is_folder else ({"": status}, [])
    _in_parallel(lambda name: _copy_file(source + name, target + name, files[name].size), files)
    _in_parallel(lambda name: _remove_file(source + name), files)
    for name in folders:
        make_folder(target + name)
        _remove_empty_folder(source + name)


def read(url: str, identity: int, offset: int, buffer: memoryview) -> None:
    def fetch(first: int, end: int) -> bytes:
        fs, path = _locate(url)
        got: bytes = fs.cat_file(path, start=offset + first, end=offset + end)
        if len(got) != end - first and _to_status(fs.info(path)).identity == identity:
            raise ConnectionError(f"the store sent {len(got)} bytes of {end - first}")
        return got[: end - first].ljust(end - first)  # a replaced file is refused below

    def fill(first: int) -> None:
        end = min(first + _PART, len(buffer))
        buffer[first:end] = retry.persist(lambda: fetch(first, end))

    _in_parallel(fill, range(0, len(buffer), _PART))
    if stat(url).identity != identity:
        raise Refusal(0, "it has been replaced since it was opened")


def put_file(fs: Any, file: str, path: str, **options: Any) -> None:
    make_folders(fs, path.rpartition("/")[0])
    fs.put_file(file, path, **options)


def upload(file: str, url: str) -> None:
    """A try that is given up on may go on after the caller has closed the file."""
    own = os.open(file, os.O_RDONLY)

    def upload_once() -> None:
        fs, path = _locate(url)
        put_file(fs, f"/proc/self/fd/{own}", path)

    weakref.finalize(upload_once, os.close, own).atexit = False
    retry.persist(upload_once, timeouts=1 + os.fstat(own).st_size / _BYTES_IN_A_TIMEOUT)
