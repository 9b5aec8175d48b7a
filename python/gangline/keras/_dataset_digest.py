"""What a dataset, a generator or a PyDataset is made from, found without running it.

That is the tables that it holds, and a digest of all else: its steps, their arguments, and what its
functions refer to. Seeds are left out. Ranks that have the same digest, and copies of the same
tables, have one dataset, however each shuffles and augments it.
"""

from __future__ import annotations

import dataclasses
import dis
import functools
import hashlib
import random
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gangline._private_api import tensorflow_internals
from gangline.data import Reader
from gangline.keras import _row_hashes, _tf_data

_MOST_OBJECTS, _MOST_DEPTH, _LONGEST_LIST, _LONGEST_CONSTANT = 20_000, 40, 8, 32
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_VALUES = (type(None), bool, int, float, str, bytes, range, slice, PurePath, np.generic)
_RANDOM = (random.Random, np.random.Generator, np.random.RandomState, tf.random.Generator)
_NAMED = (type, types.ModuleType, types.BuiltinFunctionType, np.ufunc)
_INERT = (keras.Layer, np.dtype, tf.DType, tf.TypeSpec, tf.TensorShape, *_RANDOM)
# Through these, code can find out which rank it is on while it runs.
_RANK_FINDERS = {"rank", "local_rank", "get_rank", "environ", "getenv", "argv", "gethostname"}


@dataclasses.dataclass
class Recipe:
    tables: list[list[Any]] = dataclasses.field(default_factory=list)  # each a list of columns
    digest: Any = dataclasses.field(default_factory=hashlib.sha256)
    facts: list[Any] = dataclasses.field(default_factory=list)  # all that went into the digest
    codes: list[types.CodeType] = dataclasses.field(default_factory=list)  # the user's own
    is_complete: bool = True  # else it holds something that could not be looked into
    has_rows: bool = False  # a table is a dataset's source, or too long to be a mere constant
    has_own_shard: bool = False  # it reads through one of our readers, which is divided already


def _is_table(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return len(value) > _LONGEST_LIST and all(isinstance(one, _VALUES) for one in value)
    if isinstance(value, tf.Tensor) and value.dtype in (tf.resource, tf.variant):
        return False
    kind = type(value)  # a value may answer to any name, as a dict of settings does
    is_array = issubclass(kind, (np.ndarray, tf.Tensor, tf.SparseTensor, tf.RaggedTensor))
    return (is_array or hasattr(kind, "iloc") or hasattr(kind, "tocoo")) and len(value.shape) > 0


def _column_of(cells: Any) -> Any:
    """None unless they are values, arrays, or lists of values."""
    if all(isinstance(cell, _VALUES) for cell in cells):
        return np.array(cells, object)
    if all(isinstance(cell, np.ndarray) and not cell.dtype.hasobject for cell in cells):
        return _row_hashes.hash_bytes(cell.tobytes() for cell in cells)
    if all(isinstance(c, (list, tuple)) and all(isinstance(v, _VALUES) for v in c) for c in cells):
        return _row_hashes.hash_bytes(repr(cell).encode() for cell in cells)
    return None


def _table_of_records(value: Any) -> list[Any] | None:
    """For a long list of rows, such as (path, label) pairs or sequences of differing lengths."""
    if not isinstance(value, (list, tuple)) or len(value) <= _LONGEST_CONSTANT:
        return None
    rows = [tuple(row.values()) if isinstance(row, dict) else row for row in value]
    widths = {len(row) if isinstance(row, (list, tuple)) else 0 for row in rows}
    has_fields = len(widths) == 1 and 0 < max(widths) <= _LONGEST_CONSTANT
    columns = [_column_of(cells) for cells in (zip(*rows) if has_fields else [rows])]
    return None if any(column is None for column in columns) else columns


def is_users(value: Any) -> bool:
    """Whether it is a class or a module of the user's own."""
    if not isinstance(value, (type, types.ModuleType)):
        return False
    module = sys.modules.get(value.__module__) if isinstance(value, type) else value
    path = getattr(module, "__file__", None)
    return not path.startswith(LIBRARIES) if path else module is sys.modules["__main__"]


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


class _Walk:
    def __init__(self) -> None:
        self.recipe = Recipe()
        self._seen: dict[int, Any] = {}  # which keeps them alive, and so their ids apart

    def _note(self, fact: Any) -> None:
        self.recipe.facts.append(fact)
        self.recipe.digest.update(repr(fact).encode(errors="replace"))

    def _visit_named(self, values: Any, depth: int) -> None:
        for name, value in values.items():
            if "seed" not in str(name).lower():
                self._note(name)
                self.visit(value, depth + 1)

    def _visit_code(self, code: types.CodeType, namespace: dict[str, Any], depth: int) -> None:
        self._note(code.co_name)
        if code.co_filename.startswith(LIBRARIES):
            self.recipe.is_complete &= code.co_name not in _RANK_FINDERS
            return
        self.recipe.codes.append(code)
        for one in _codes(code):
            if _RANK_FINDERS.intersection(one.co_names):
                self.recipe.is_complete = False
            names = [i.argval for i in dis.get_instructions(one) if i.opname == "LOAD_GLOBAL"]
            used = {name: namespace.get(name) for name in names}
            self._visit_named(used, depth)
            for holder in filter(is_users, used.values()):  # as in `config.part`
                self._visit_named({name: vars(holder).get(name) for name in one.co_names}, depth)

    def _visit_function(self, function: types.FunctionType, depth: int) -> None:
        self._visit_code(function.__code__, function.__globals__, depth)
        self.visit((function.__defaults__, function.__kwdefaults__), depth + 1)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            try:
                self._visit_named({name: cell.cell_contents}, depth)
            except ValueError:  # it has not been assigned yet
                continue

    def _visit_reader(self, request: dict[str, Any]) -> None:
        self.recipe.has_own_shard |= request["shard"]["count"] > 1
        self.recipe.tables.append([np.array(request["paths"], object)])
        if "table" in request:  # its options have a Delta table's version
            self._note(repr((request["table"], request["stream"]["digest"])))
        self.recipe.has_rows = True

    def _visit_dataset(self, dataset: Any, depth: int) -> None:
        self._note(type(dataset).__name__)
        if request := _tf_data.reader_request(dataset):
            self._visit_reader(request)
        elif table := _tf_data.table_of(dataset):
            self.recipe.tables.append(table)
            self.recipe.has_rows = True
        else:
            self._visit_named(_tf_data.arguments_of(dataset), depth)
        for part in (*tensorflow_internals.python_functions(dataset), *_tf_data.inputs_of(dataset)):
            self.visit(part, depth + 1)

    def _visit_object(self, value: Any, depth: int) -> None:
        self._note(type(value).__name__)
        self._visit_named(vars(value), depth)
        for kind in type(value).__mro__:
            for member in vars(kind).values():
                is_function = isinstance(member, types.FunctionType)
                if is_function and member.__name__ != "__init__":
                    self._visit_code(member.__code__, member.__globals__, depth)

    def _visit_inside(self, value: Any, depth: int) -> None:
        if isinstance(value, Reader):
            self._visit_reader(value._request)
        elif isinstance(value, (tf.Variable, keras.Variable)):
            self.visit(np.asarray(value), depth + 1)
        elif isinstance(value, tf.data.Dataset):
            self._visit_dataset(value, depth)
        elif isinstance(value, dict):
            self._visit_named(value, depth)
        elif table := _table_of_records(value):
            self.recipe.tables.append(table)
            self.recipe.has_rows = True
        elif isinstance(value, (list, tuple)):
            self._visit_named(dict(enumerate(value)), depth)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, depth)
        elif isinstance(value, types.MethodType):
            self.visit((value.__func__, value.__self__), depth + 1)
        elif isinstance(value, functools.partial):
            self.visit((value.func, value.args, value.keywords), depth + 1)
        elif isinstance(value, types.GeneratorType) and value.gi_frame:
            self._visit_code(value.gi_code, value.gi_frame.f_globals, depth)
            self._visit_named(value.gi_frame.f_locals, depth)
        elif hasattr(type(value), "python_function"):  # a tf.function
            self.visit(value.python_function, depth + 1)
        elif getattr(value, "__dict__", None):
            self._visit_object(value, depth)
        elif not _tf_data.is_lock(value):
            self.recipe.is_complete = False

    def visit(self, value: Any, depth: int) -> None:
        if isinstance(value, _VALUES):
            self._note(value)
        elif isinstance(value, _NAMED):
            self._note(value.__name__)
        elif isinstance(value, _INERT) or id(value) in self._seen:
            self._note(type(value).__name__)
        elif len(self._seen) > _MOST_OBJECTS or depth > _MOST_DEPTH:
            self.recipe.is_complete = False
        elif _is_table(value):
            self._seen[id(value)] = value
            self.recipe.tables.append([np.array(value, object) if type(value) is tuple else value])
            self.recipe.has_rows |= _row_hashes.count_rows(value) > _LONGEST_CONSTANT
        elif isinstance(value, (tf.Tensor, np.ndarray)):
            self._note(np.asarray(value) if value.dtype not in (tf.resource, tf.variant) else "")
        else:
            self._seen[id(value)] = value
            self._visit_inside(value, depth)


def recipe_of(source: Any) -> Recipe:
    walk = _Walk()
    try:
        walk.visit(source, 0)
    except Exception:  # looking at a user's object may run any code
        walk.recipe.is_complete = False
    return walk.recipe
