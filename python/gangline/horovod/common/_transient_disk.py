"""Warning of a file that will go with its container."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any

from gangline import _engines

_SHARED = (
    "nfs",
    "fuse",
    "lustre",
    "ceph",
    "cifs",
    "smb",
    "gpfs",
    "beegfs",
    "wekafs",
    "9p",
    "virtiofs",
)


def is_on_a_cluster() -> bool:
    return not _engines.task_is_local()


def _is_own(path: Path) -> bool:
    mounts = [line.split()[1:3] for line in Path("/proc/self/mounts").read_text().splitlines()]
    point, kind = max(
        reversed([one for one in mounts if path.is_relative_to(one[0])]),
        key=lambda one: len(one[0]),
    )
    if _engines.task_is_in_pod():  # any other mount is a volume of the user's
        return point == "/" or point.startswith("/gangline/")
    return not kind.startswith(_SHARED)


def warn_if_transient(what: str, path: Any) -> None:
    if not is_on_a_cluster() or not isinstance(path, (str, os.PathLike)) or "://" in str(path):
        return
    place = Path(os.fsdecode(path)).resolve()
    if _is_own(place) and "gangline-own-" not in str(place):
        warnings.warn(
            f"gangline: the {what} {place} is on a disk of this task's own, "
            f"on {os.uname().nodename}, and may go with its container; "
            "write it to HDFS or a shared folder",
            stacklevel=3,
        )
