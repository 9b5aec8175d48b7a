"""A digest of a value that is the same in every process, and differs whenever the value does.

A pickle will not do for that. It changes with the order of sets, with which equal objects are
shared, with an array's layout, and with the file and line of a function. So this walks the objects
that a pickle would hold, and hashes what each *is*. `_describe` says that for one object, as a list
of other values.
"""

from __future__ import annotations

import dataclasses
import hashlib
import io
import marshal
import pickle
import types
import typing
from collections.abc import Iterable, Iterator
from typing import Any

from gangline._client.resume import fingerprint_code, fingerprint_data
from gangline._core import pickling

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_MARSHAL_FORMAT = 2  # the last that does not record which objects are shared
_ATOMS_AT_ONCE = 4096
_LONGEST_ATOM = 1 << 20
_DEEPEST = 100_000
_HEAP_TYPE = 1 << 9  # the flag of a class that is not built into the interpreter or a library


def _is_flat(value: Any) -> bool:
    return type(value) in (list, tuple) and _ATOMS.issuperset(map(type, value))


def _hash_flat(items: Any) -> bytes:
    digest = hashlib.sha256()
    for start in range(0, len(items), _ATOMS_AT_ONCE):
        digest.update(marshal.dumps(items[start : start + _ATOMS_AT_ONCE], _MARSHAL_FORMAT))
    return digest.digest()


def _rough_order(value: Any, depth: int = 3) -> str:
    """Puts a set's members in an order that does not depend on their hashes or addresses."""
    if type(value) in _ATOMS:
        return repr(value)
    if isinstance(value, (type, types.FunctionType)):
        return value.__qualname__
    inner = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    parts = [_rough_order(one, depth - 1) for one in inner] if depth else []
    return f"{type(value).__qualname__}({','.join(parts)})"


def _public_part(module: str | None) -> str | None:
    """Cut the name of one of our private modules back to its public package.

    A digest then stays the same when a release moves one of our functions, such as `gangline.log`.
    """
    if module and module.startswith("gangline."):
        return module.partition("._")[0]
    return module


class _Members(list[Any]):
    """Values whose order means nothing."""


@dataclasses.dataclass
class _Visit:
    """An object whose description is being hashed."""

    parts: Iterator[Any]
    place: int  # in `Walker._unsettled`
    earliest: int  # the lowest place there that it leads back to
    is_unordered: bool = False
    hashed: list[bytes] = dataclasses.field(default_factory=list)

    def digest(self) -> bytes:
        hashed = sorted(self.hashed) if self.is_unordered else self.hashed
        return hashlib.sha256(b"".join(hashed)).digest()


class Walker:
    """Digests values, and each object in them once.

    A function whose globals are `namespace` is described with only the names of those that it uses.
    They collect in `names`, so that each can have a digest of its own. The modules that the values
    refer to or import collect in `imports`.
    """

    def __init__(self, namespace: dict[str, Any] | None = None) -> None:
        self.names: set[str] = set()
        self.imports: set[str] = set()
        self._namespace = namespace
        self._pickler = pickling.Pickler(io.BytesIO(), set())
        self._settled: dict[int, tuple[Any, bytes]] = {}  # by id; the object keeps its id in use
        # As in Tarjan's algorithm, an object stays here until every cycle through it is complete.
        self._unsettled: list[Any] = []
        self._places: dict[int, int] = {}

    def digest(self, value: Any) -> str | None:
        """None for a value that cannot be described, which therefore equals no other."""
        try:
            return self._walk(value).hex()[:32]
        except Exception:
            self._unsettled.clear()
            self._places.clear()
            return None

    def _walk(self, root: Any) -> bytes:
        visits = [_Visit(iter([root]), 0, 0)]
        while True:
            visit = visits[-1]
            inner = self._advance(visit)
            if inner is not None:
                visits.append(inner)
                if len(visits) > _DEEPEST:
                    raise RecursionError
                continue
            visits.pop()
            digest = visit.digest()
            if not visits:
                return digest
            if visit.earliest == visit.place:
                self._settle(visit.place, digest)
            visits[-1].earliest = min(visits[-1].earliest, visit.earliest)
            visits[-1].hashed.append(b"#" + digest)

    def _advance(self, visit: _Visit) -> _Visit | None:
        """Hash the visit's parts up to one that needs a visit of its own, and return that."""
        for part in visit.parts:
            kind = type(part)
            if kind in _ATOMS and (kind is not bytes or len(part) <= _LONGEST_ATOM):
                visit.hashed.append(marshal.dumps(part, _MARSHAL_FORMAT))
            elif id(part) in self._settled:
                visit.hashed.append(b"#" + self._settled[id(part)][1])
            elif id(part) in self._places:
                place = self._places[id(part)]
                visit.earliest = min(visit.earliest, place)
                visit.hashed.append(b"^%d;" % (len(self._unsettled) - place))
            elif kind in (list, tuple) and len(part) < 64 and _is_flat(part):
                visit.hashed.append(marshal.dumps(part, _MARSHAL_FORMAT))
            else:
                place = self._places[id(part)] = len(self._unsettled)
                self._unsettled.append(part)
                return _Visit(iter(self._describe(part)), place, place, kind is _Members)
        return None

    def _settle(self, place: int, digest: bytes) -> None:
        """The objects from `place` on are one, or form a cycle; `digest` covers them all."""
        for number, value in enumerate(self._unsettled[place:]):
            del self._places[id(value)]
            own = hashlib.sha256(b"%d:" % number + digest).digest() if number else digest
            self._settled[id(value)] = value, own
        del self._unsettled[place:]

    def _describe(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind is _Members:
            return list(value)
        if kind in (list, tuple):
            if _is_flat(value):
                return [f"flat {kind.__name__}", _hash_flat(value)]
            return [kind.__name__, *value]
        if kind is dict:
            return ["dict", list(value), list(value.values())]
        if kind in (bytes, bytearray, pickle.PickleBuffer):
            return [kind.__name__, hashlib.sha256(pickle.PickleBuffer(value).raw()).digest()]
        if isinstance(value, (set, frozenset)):
            members = _Members(sorted(value, key=_rough_order))
            return ["set", kind, members, getattr(value, "__dict__", None)]
        if kind is pickling.Deferred:
            return ["deferred", value.content]
        if kind is types.CodeType:
            return fingerprint_code.describe_code(value, self.imports)
        if isinstance(value, (type, types.FunctionType)):
            return self._describe_definition(value)
        if isinstance(value, types.ModuleType):
            self.imports.add(value.__name__)
        if kind is typing.TypeVar:  # cloudpickle would give it a random id
            return ["type variable", value.__name__, value.__bound__, value.__constraints__]
        return fingerprint_data.describe(value) or self._describe_reduction(value)

    def _describe_definition(self, value: Any) -> list[Any]:
        """A function or class travels by its name if that can be imported, and else whole."""
        if self._pickler.reducer_override(value) is NotImplemented:
            self.imports.add(value.__module__ or "")
            return ["name", _public_part(value.__module__), value.__qualname__]
        if isinstance(value, type) and not value.__flags__ & _HEAP_TYPE:
            return ["name", value.__module__, value.__qualname__]  # as `type(None)`
        if isinstance(value, type):
            return fingerprint_code.describe_class(value)
        used = fingerprint_code.find_globals(value)
        if value.__globals__ is self._namespace:
            self.names.update(used)
            used = {}
        return [*fingerprint_code.describe_function(value, self.imports), used]

    def _describe_reduction(self, value: Any) -> list[Any]:
        """What `pickle` would be told to make it from."""
        reduction: Any = self._pickler.reducer_override(value)
        if reduction is NotImplemented:
            reducer = self._pickler.dispatch_table.get(type(value))
            reduction = reducer(value) if reducer else value.__reduce_ex__(5)
        if isinstance(reduction, str):
            module = getattr(value, "__module__", None) or type(value).__module__
            self.imports.add(module)
            wrapped = getattr(value, "__wrapped__", None) if module == "__main__" else None
            return ["name", _public_part(module), reduction, wrapped]
        make, arguments, state, items, pairs, setter = (tuple(reduction) + (None,) * 4)[:6]
        if type(state) is dict and state.keys() == getattr(value, "__dict__", {}).keys():
            state = ("attributes", dict(sorted(state.items())))  # in whichever order they were set
        return ["object", make, arguments, state, list(items or ()), list(pairs or ()), setter]
