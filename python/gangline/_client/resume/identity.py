"""What a sweep's trials depend on, in named parts, for `resume` to compare.

This has the parts that only Python can see; src/cli/identity.c adds the job's. A part's digest is
None if it cannot be fingerprinted. A change to what a digest covers makes every stored sweep look
changed.
"""

from __future__ import annotations

import hashlib
import json
import sys
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Union

from gangline._client import staging
from gangline._client.resume.fingerprint import Walker
from gangline._core import outcome, user_modules

Parts = dict[str, Union[str, bool, None]]
ANY = True  # in place of a digest: the part does not count, whatever it was before

_PLAIN = (type(None), bool, int, float, str)
_STRETCHING_ROUNDS = 10_000


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _find_namespace(function: Any) -> dict[str, Any]:
    """The globals of the user's program."""
    namespace = getattr(getattr(function, "func", function), "__globals__", None)
    return vars(sys.modules["__main__"]) if namespace is None else namespace


def _digest_global(walker: Walker, value: Any) -> str | None:
    digest = walker.digest(value)
    if digest is None or not isinstance(value, (str, bytes)):
        return digest
    # It may be a password, and the digest goes into the journal. So guessing must be slow.
    return hashlib.pbkdf2_hmac("sha256", digest.encode(), b"", _STRETCHING_ROUNDS, 16).hex()


class Identity:
    def __init__(self, function: Any, data: Sequence[Any], preload: Iterable[str]) -> None:
        self._files: dict[str, str | None] = {}
        self._modules: dict[frozenset[str], Parts] = {}
        self._values: dict[int, tuple[Any, str | None, set[str]]] = {}

        namespace = _find_namespace(function)
        walker = Walker(namespace)
        self.parts: Parts = {"the function": walker.digest(function)}
        if data:
            self.parts["the data"] = walker.digest(data)
        described: set[str] = set()
        while names := sorted(walker.names - described):
            described.update(names)
            for name in names:
                self.parts[f"the global {name}"] = _digest_global(walker, namespace[name])
        modules = staging.find_modules({*walker.imports, *preload})
        self.parts.update(self._digest_modules(modules))
        self.module_files = {
            str(path.absolute()): self._digest_file(path) for path in modules.values()
        }
        """By path, the digests of the modules that all trials share."""

    def _digest_file(self, path: Path) -> str | None:
        if str(path) not in self._files:
            self._files[str(path)] = user_modules.digest_file(path)
        return self._files[str(path)]

    def _digest_modules(self, files: staging.Entries) -> Parts:
        modules: dict[str, dict[str, str | None]] = {}
        for name, path in sorted(files.items()):
            module = name.partition("/")[0].removesuffix(".py")
            modules.setdefault(module, {})[name] = self._digest_file(path)
        return {
            f"the module {module}": None if None in digests.values() else _hash(digests)
            for module, digests in modules.items()
        }

    def _digest(self, value: Any, imports: set[str]) -> str | None:
        """Each value has a walker of its own, so its digest does not depend on the other trials."""
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._values:
            walker = Walker()
            self._values[id(value)] = value, walker.digest(value), walker.imports
        _, digest, own_imports = self._values[id(value)]
        imports.update(own_imports)
        return digest

    def _make_key(self, params: Any, imports: set[str]) -> str:
        """The order of a trial's parameters does not count."""
        if type(params) is dict:
            pairs = [[self._digest(one, imports) for one in pair] for pair in params.items()]
        else:
            pairs = [[self._digest(params, imports)]]
        is_known = all(None not in pair for pair in pairs)
        return _hash(sorted(pairs)) if is_known else uuid.uuid4().hex

    def describe_trial(
        self, params: Any, rows: Any = None, parts: Parts | None = None
    ) -> dict[str, Any]:
        """A trial in the form that src/spec/sweep.h describes. `rows` are those of its group,
        unless `parts` stand for them."""
        imports: set[str] = set()
        outline = outcome.outline(params)
        trial = {"params": outline, "key": self._make_key(params, imports)}
        own: Parts = dict(parts or {})
        if rows is not None and not parts:
            own["the group's rows"] = self._digest(rows, imports)
        names = frozenset(imports)
        if names not in self._modules:
            self._modules[names] = self._digest_modules(staging.find_modules(names))
        own.update(pair for pair in self._modules[names].items() if pair[0] not in self.parts)
        if own:
            trial["parts"] = own
        if _is_outlined_whole(params, outline):
            trial["is_plain"] = True
        return trial


def _is_outlined_whole(value: Any, outline: Any) -> bool:
    if type(value) is dict and type(outline) is dict:
        return list(value) == list(outline) and _is_outlined_whole(
            list(value.values()), list(outline.values())
        )
    if type(value) in (list, tuple) and type(outline) is list:
        return all(map(_is_outlined_whole, value, outline))
    return type(value) in _PLAIN and bool(value == outline)
