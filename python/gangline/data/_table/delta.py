"""Which files and rows a Delta table has at one version. delta-rs reads the log.

It would look for credentials in its own way, and has its own HDFS client. So it is given a local
copy of the part of the log that it needs.
"""

from __future__ import annotations

import collections
import contextlib
import glob
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from gangline import fs
from gangline._core.errors import DataError
from gangline.data._table.format import for_each
from gangline.data._table.part import Part

LOG = "_delta_log"
_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}
_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(\.\d{10}\.(\d{10})|\.[-0-9a-f]{36})?\.\w+")


class Version(NamedTuple):
    parts: list[Part]
    schema: Any  # whose fields have the names that the files use in their metadata, if others


def find_latest(folder: str) -> int:
    commits = filter(None, map(_COMMIT.fullmatch, fs.listdir(f"{folder}/{LOG}")))
    if (latest := max((int(commit[1]) for commit in commits), default=None)) is None:
        raise DataError(f"{folder} is a Delta table, but its log has no commit")
    return latest


def _list_needed(folder: str, version: int) -> list[str]:
    """The last checkpoint that is whole, and the commits from there on."""
    names = fs.listdir(f"{folder}/{LOG}")
    checkpoints = collections.defaultdict(list)
    for found in filter(None, map(_CHECKPOINT.fullmatch, names)):
        checkpoints[int(found[1]), int(found[3] or 1)].append(found[0])
    whole = [key for key, some in checkpoints.items() if key[0] <= version and len(some) >= key[1]]
    start = max(whole, default=(0, 0))
    commits = filter(None, map(_COMMIT.fullmatch, names))
    needed = [
        *checkpoints[start],
        *(one[0] for one in commits if start[0] <= int(one[1]) <= version),
    ]
    if "_sidecars" in names:
        needed += [f"_sidecars/{name}" for name in fs.listdir(f"{folder}/{LOG}/_sidecars")]
    return [f"{LOG}/{name}" for name in needed]


def _copy(folder: str, names: list[str], to: str) -> None:
    def copy_one(name: str) -> None:
        Path(to, name).parent.mkdir(parents=True, exist_ok=True)
        with fs.open(f"{folder}/{name}", "rb") as source, Path(to, name).open("wb") as target:
            shutil.copyfileobj(source, target)

    for_each(copy_one, names)


@contextlib.contextmanager
def _reading_log(folder: str, version: int) -> Iterator[Any]:
    try:
        import deltalake
    except ImportError:
        raise ImportError(f"{folder} is a Delta table; run `pip install deltalake`") from None
    with tempfile.TemporaryDirectory(prefix="gangline-") as copy:
        try:
            yield deltalake, copy
        except (deltalake.exceptions.DeltaError, pa.ArrowException) as error:
            cause = " ".join(str(error).replace(copy, folder).split())
            raise DataError(f"cannot read version {version} of {folder}: {cause}") from None


def _check_features(folder: str, table: Any) -> None:
    unknown = set(table.protocol().reader_features or ()) - _FEATURES
    if table.metadata().configuration.get("delta.columnMapping.mode") == "id":
        unknown.add("columnMapping by id")
    if unknown:
        raise DataError(
            f"{folder} uses Delta's {', '.join(sorted(unknown))}, which Gangline cannot honour; "
            "have Spark write a copy without it"
        )


def _read_deletions(folder: str, table: Any, copy: str) -> dict[str, Any]:
    """Whether each row is kept, by the name of each file that has deleted rows."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    pattern = glob.escape(folder) + "/{,??/}deletion_vector_*.bin"
    _copy(folder, [path[len(folder) + 1 :] for path in fs.glob(pattern)], copy)
    found = {}
    for batch in pa.table(table.deletion_vectors()).to_batches():
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"]):
            found[unquote(uri).replace(f"file://{Path(copy).resolve()}", folder)] = kept.values
    return found


def _find_file(folder: str, action: dict[str, Any], deletions: dict[str, Any]) -> Part:
    written = unquote(action["path"])
    path = written if re.match(r"\w+:/|/", written) else f"{folder}/{written}"
    try:
        entry = fs.stat(path)
    except FileNotFoundError:
        raise DataError(f"{path} is in the Delta log, but has gone; was it vacuumed?") from None
    if action.get("deletion_vector") and path not in deletions:
        raise DataError(f"{path} has a deletion vector, which Gangline cannot find")
    return Part(entry, {}, deletions.get(path))


def read_version(folder: str, version: int) -> Version:
    if version > (latest := find_latest(folder)):
        raise ValueError(f"version is {version}, and the latest of {folder} is {latest}")
    with _reading_log(folder, version) as (deltalake, copy):
        _copy(folder, _list_needed(folder, version), copy)
        table = deltalake.DeltaTable(copy, version=version)
        _check_features(folder, table)
        deletions = _read_deletions(folder, table, copy)
        actions = pa.table(table.get_add_actions())
        schema = pa.schema(table.schema().to_arrow())
        keys = table.metadata().partition_columns
    if not len(actions):
        return Version([], schema)
    facts = actions.select(
        [one for one in actions.column_names if one in ("path", "deletion_vector")]
    )
    parts = for_each(lambda action: _find_file(folder, action, deletions), facts.to_pylist())
    for part, values in zip(parts, actions["partition"] if keys else ()):
        part.partition = {stored_name(schema.field(key)): values[key] for key in keys}
    return Version(sorted(parts, key=lambda part: part.path), schema)


def stored_name(field: Any) -> str:
    """With column mapping, a field that is renamed keeps its name in the files."""
    name = (field.metadata or {}).get(b"delta.columnMapping.physicalName")
    text = name.decode() if name else field.name
    return str(json.loads(text) if name and text.startswith('"') else text)
