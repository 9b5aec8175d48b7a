"""One trial of a function's sweep, in a process of its own."""

from __future__ import annotations

import dis
import json
import os
import sys
from pathlib import Path
from typing import Any

from gangline import _engines
from gangline._core import choices, native, outcome, payload, task, user_modules

_LONGEST_TRACEBACK = 20_000


def conclude(**fields: Any) -> None:
    native.call("gang_task_conclude", json.dumps(fields).encode())


def _is_inevitable(error: ModuleNotFoundError) -> bool:
    """Whether every trial would fail so: the function's own import failed, before any branch."""
    frames = error.__traceback__ and error.__traceback__.tb_next
    if not frames:
        return False
    steps = dis.get_instructions(frames.tb_frame.f_code)
    *earlier, last = (step.opname for step in steps if step.offset <= frames.tb_lasti)
    return last == "IMPORT_NAME" and not any("JUMP" in name or "FOR_" in name for name in earlier)


def _summarize(error: BaseException) -> str:
    return str(outcome.outline(f"{type(error).__name__}: {error}".strip().removesuffix(":")))


def _digest_imports(modules: user_modules.Loaded, foreseen: dict[str, str]) -> dict[str, Any]:
    """The user's files that the trial has imported, and that the sweep's identity does not cover:
    those that its code does not name, and those that were edited meanwhile. On a cluster a trial
    has only the copies that were shipped."""
    if not _engines.task_is_local():
        return {}
    digests = {file: user_modules.digest_file(Path(file)) for file in modules.files().values()}
    unforeseen = {
        task.clean_text(file): digest
        for file, digest in digests.items()
        if digest != foreseen.get(file)
    }
    return {"imported": unforeseen} if unforeseen else {}


def run(reader: payload.Reader, number: int, modules: user_modules.Loaded) -> int:
    """Return the exit status."""
    index = reader.index
    try:
        function, data = reader.load_call()
    except Exception as error:
        conclude(error=outcome.outline(payload.explain_load_failure(error)), fatal=True)
        return 1
    try:
        params, group = reader.load(index["params"][number])
        if choice := os.environ.pop("GANGLINE_CHOICE", None):
            params = {**params, **choices.to_params(choice, reader.load(index["lists"]))}
        value = function(
            params, *(data if group is None else [reader.load(index["groups"][group])])
        )
        pickled = outcome.pickle_value(value)
    except BaseException as error:
        if isinstance(error, payload.Unreadable) or (
            isinstance(error, ModuleNotFoundError) and _is_inevitable(error)
        ):
            conclude(error=payload.explain_load_failure(error), fatal=True)
            return 1
        text = outcome.format_traceback(error)
        if not isinstance(error, ModuleNotFoundError):  # the coordinator reports that once
            sys.stderr.write(text)
        conclude(
            error=_summarize(error),
            traceback=task.clean_text(text[-_LONGEST_TRACEBACK:]),
            **_digest_imports(modules, index["module_files"]),
        )
        return 1
    size = outcome.send(pickled)
    imported = _digest_imports(modules, index["module_files"])
    conclude(value=outcome.outline(value), value_bytes=size, **imported)
    return 0
