"""Our HDFS client as a file system of fsspec's, by which pandas and PyArrow need no JVM."""

from __future__ import annotations

import errno
import os
import re
import shutil
from typing import IO, Any

import fsspec

from gangline import fs

_URL = re.compile(r"hdfs:(?://([^/]*))?(.*)", re.IGNORECASE | re.DOTALL)


class HadoopFileSystem(fsspec.AbstractFileSystem):
    """Its paths start with a slash. `host` is a name service, or a NameNode with its port."""

    protocol, root_marker = "hdfs", "/"

    def __init__(self, host: str = "", port: int = 0, **options: Any) -> None:
        super().__init__(**options)
        self._prefix = f"hdfs://{host}:{port}" if port else f"hdfs://{host}"

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(one) for one in path]
        found = _URL.fullmatch(os.fspath(path))
        return "/" + (found[2] if found else os.fspath(path)).strip("/")

    @staticmethod
    def _get_kwargs_from_urls(url: str) -> dict[str, str]:
        found = _URL.fullmatch(url)
        return {"host": found[1]} if found and found[1] else {}

    def _url(self, path: str) -> str:
        return f"{self._prefix}{self._strip_protocol(path)}"

    def _describe(self, entry: fs.Entry) -> dict[str, Any]:
        return {
            "name": self._strip_protocol(entry.path),
            "size": entry.size,
            "type": "directory" if entry.is_folder else "file",
            "mtime": entry.modified,
        }

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return self._describe(fs.stat(self._url(path)))

    def exists(self, path: str, **_: Any) -> bool:
        return fs.exists(self._url(path))

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        try:
            found = list(map(self._describe, fs.list_entries("gang_fs_list", self._url(path))))
        except NotADirectoryError:
            found = [self.info(path)]
        return found if detail else [one["name"] for one in found]

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        fs.makedirs(self._url(path))

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not exist_ok and self.exists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), self._url(path))
        self.mkdir(path)

    def _rm(self, path: str) -> None:
        fs.remove(self._url(path))

    rmdir = _rm

    def mv(self, path1: str, path2: str, **_: Any) -> None:
        fs.rename(self._url(path1), self._url(path2))

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        if self.isdir(path1):
            self.mkdir(path2)
            return
        with self._open(path1) as source, self._open(path2, "wb") as target:
            shutil.copyfileobj(source, target)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> IO[Any]:
        file = fs.open(self._url(path), mode)
        if "r" in mode:
            vars(file)["size"] = file.seek(0, os.SEEK_END)  # fsspec's own methods look for it
            file.seek(0)
        return file
