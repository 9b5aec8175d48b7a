"""What `import gangline` finds in the zip of `gangline pack --py-files`, which is also what Spark's
Python workers get.

Libraries cannot be loaded from a zip, so this unpacks it, and imports the real package instead.
"""

import atexit
import importlib
import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _unpack(path: Path, parent: "Path | None") -> Path:
    folder = Path(tempfile.mkdtemp(dir=parent))
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            Path(archive.extract(member, folder)).chmod(0o700)
    return folder


def _unpack_for_workers(path: Path) -> Path:
    """Once for an executor, and where Spark will remove it. Its workers run no exit hooks."""
    folder = path.with_suffix(".unpacked")
    if not folder.exists():
        draft = _unpack(path, path.parent)
        try:
            draft.rename(folder)
        except OSError:  # another worker was first
            shutil.rmtree(draft)
    return folder


def _unpack_and_import() -> None:
    path = Path(__file__).absolute().parents[1]
    if re.fullmatch(r"gangline-[0-9a-f]{16}\.zip", path.name):  # see frames/executors.py
        folder = _unpack_for_workers(path)
        sys.path.insert(0, str(folder / "pickler"))
    else:  # A container's own folder may run programs, where /tmp may not.
        folder = _unpack(path, Path.cwd() if "CONTAINER_ID" in os.environ else None)
        atexit.register(_remove, folder, os.getpid())
    sys.path.insert(0, str(folder / "ours"))
    sys.path.extend(str(folder / name) for name in ("pickler", "spare"))
    del sys.modules["gangline"]
    importlib.import_module("gangline")


_unpack_and_import()
