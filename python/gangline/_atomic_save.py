"""Writing a model's file whole. It needs nothing else of Gangline's, since the hook has a copy."""

from __future__ import annotations

import functools
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any


def is_url(filepath: Any) -> bool:
    """Hadoop also writes hdfs:/path. python/hook/gangline_keras_urls.py takes files there whole."""
    return "://" in str(filepath) or bool(re.match("(s?web)?hdfs:/", str(filepath), re.IGNORECASE))


def atomically(save: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `save` to write beside the file and then rename.

    A script may save on every rank or on one, so this cannot wait for the others. With a rename,
    ranks that write the same path, or one that is killed while writing, leave a whole file.
    """

    @functools.wraps(save)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not args and "filepath" not in kwargs:
            return save(**kwargs)  # a subclass's own, with other parameters
        filepath, *rest = args or [kwargs.pop("filepath")]
        overwrite = rest[0] if rest else kwargs.get("overwrite", True)
        path = Path(os.path.realpath(filepath)) if isinstance(filepath, (str, Path)) else None
        is_plain_file = path and path.suffix in (".keras", ".h5") and not is_url(filepath)
        if not path or not is_plain_file or not overwrite or not path.parent.is_dir():
            return save(filepath, *rest, **kwargs)
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=path.parent) as folder:
            result = save(str(Path(folder, path.name)), *rest, **kwargs)
            for written in Path(folder).iterdir():  # sharded weights are several files
                written.replace(path.with_name(written.name))
        return result

    return wrapper
