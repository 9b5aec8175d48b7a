"""A folder that the driver and the executors share, for what is needed only during one call."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import socket
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gangline import fs
from gangline._client import executable
from gangline._client.frames import executors
from gangline._core.errors import Error
from gangline._engines.spark import hdfs_record, settings
from gangline._frames import writer

EXAMPLE = 'store="hdfs:///user/me/gangline", or another folder or URL that the executors share'
_LONGEST_USE = 30 * 24 * 3600
_PROBES = 8, 64  # the fewest and the most tasks that look at a folder


class NotShared(Error, ValueError):
    """A store that the executors cannot use."""


def _name_process_space() -> str:
    """The same for all processes whose ids mean the same."""
    facts = (
        Path("/proc/sys/kernel/random/boot_id").read_text(),
        Path("/proc/self/ns/pid").stat().st_ino,
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _remove_abandoned(root: str) -> None:
    """The folders of drivers that were killed, or whose machines have gone."""
    for name in fs.listdir(root):
        found = re.fullmatch(r"(\d{10})-(\w{12})-(\d+)-\w{8}", name)
        if not found:
            continue
        has_died = found[2] == _name_process_space() and not Path("/proc", found[3]).exists()
        if has_died or time.time() - int(found[1]) > _LONGEST_USE:
            with contextlib.suppress(OSError):
                fs.remove(f"{root}/{name}", recursive=True)


def _check_is_shared(session: Any, root: str, folder: str, is_default: bool) -> None:
    slots = 0 if settings.is_connect(session) else session.sparkContext.defaultParallelism
    count = min(max(2 * slots, _PROBES[0]), _PROBES[1])
    tasks = session.range(count, numPartitions=count)
    found = executors.ask_partitions(
        tasks, lambda _: (socket.gethostname(), writer.find_obstacle(folder, writes=True))
    )
    is_unproven = "://" not in root and {host for host, _ in found} == {socket.gethostname()}
    if is_default and is_unproven and not settings.has_one_host(session):
        raise NotShared(f"an executor that starts later, on another host, may not see {root}")
    if obstacles := sorted({obstacle for _, obstacle in found if obstacle}):
        raise NotShared(
            f"the executors cannot see the store's {root}, which is on "
            f"{socket.gethostname()}: {'; '.join(obstacles[:3])}. Use HDFS, an object store, or a "
            "folder that all hosts have mounted"
        )


@contextlib.contextmanager
def claim(session: Any, root: str, is_default: bool = False) -> Iterator[str]:
    """A new folder in `root`, which is removed afterwards. Raises `Error` if it is not shared."""
    name = f"{int(time.time())}-{_name_process_space()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    folder = f"{root}/{name}"
    try:
        try:
            fs.makedirs(folder)
            fs.open(f"{folder}/{writer.MARKER}", "wb").close()
            _remove_abandoned(root)
        except OSError as error:
            raise Error(f"cannot write to the store: {error}") from None
        _check_is_shared(session, root, folder, is_default)
        yield folder
    finally:
        with contextlib.suppress(OSError, ValueError, Error):
            fs.remove(folder, recursive=True)
            if not is_default:
                fs.remove(root)  # if it is empty


def _resolve(place: Any) -> str:
    text = os.fspath(place).removeprefix("file://")
    return str(text.rstrip("/") if "://" in text else Path(text).expanduser().absolute())


def _list_defaults(session: Any, home: executable.Home) -> Iterator[str]:
    """Beside the run folders; or else on the cluster's own HDFS. Only their owner may enter."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    root = _resolve(home or os.environ.get("GANGLINE_HOME") or f"{state}/gangline") + "/staged"
    with contextlib.suppress(OSError):
        if "://" not in root:
            Path(root).mkdir(0o700, parents=True, exist_ok=True)
        yield root
    if on_hdfs := hdfs_record.make_folder_on_hdfs(session, "staged"):
        yield on_hdfs


def find(
    session: Any, store: Any, home: executable.Home, stack: contextlib.ExitStack
) -> str | None:
    """A folder that lasts until `stack` closes. None if there is no `store`, nor a default."""
    if store is not None:
        return stack.enter_context(claim(session, f"{_resolve(store)}/staged"))
    for root in _list_defaults(session, home):
        with contextlib.suppress(Error):
            return stack.enter_context(claim(session, root, is_default=True))
    return None
