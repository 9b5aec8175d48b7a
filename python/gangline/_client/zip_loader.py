"""What `import gangline` finds in the zip of `gangline pack --py-files`.

Libraries cannot be loaded from a zip, so this unpacks it, and imports the real package instead.
"""

import atexit
import importlib
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _unpack_and_import() -> None:
    # A container's own folder may run programs, where /tmp may not.
    folder = Path(tempfile.mkdtemp(dir=Path.cwd() if "CONTAINER_ID" in os.environ else None))
    atexit.register(_remove, folder, os.getpid())
    with zipfile.ZipFile(Path(__file__).parents[1]) as archive:
        for member in archive.infolist():
            Path(archive.extract(member, folder)).chmod(0o700)
    sys.path.insert(0, str(folder / "ours"))
    sys.path.extend(str(folder / name) for name in ("pickler", "spare"))
    del sys.modules["gangline"]
    importlib.import_module("gangline")


_unpack_and_import()
