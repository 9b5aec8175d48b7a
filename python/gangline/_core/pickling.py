"""Pickling functions and values, Keras models among them."""

from __future__ import annotations

import dis
import importlib
import io
import marshal
import pickle
import sys
import tempfile
import types
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import cloudpickle

from gangline._core import old_names
from gangline._private_api import cloudpickle_internals, keras_internals

_FRAMEWORKS = ("keras", "tf_keras", "tensorflow", "gangline")


def load_keras_model(saved: bytes, custom_objects: dict[str, Any]) -> Any:
    """Stored values call this function, so keep its parameters; to move it, see old_names.py."""
    keras = importlib.import_module("keras")
    with tempfile.NamedTemporaryFile(suffix=".keras") as file:
        file.write(saved)
        file.flush()
        return keras.saving.load_model(file.name, custom_objects, safe_mode=False)


def _flatten(nested: Any) -> Iterator[Any]:
    if isinstance(nested, (dict, list, tuple)):
        for item in nested.values() if isinstance(nested, dict) else nested:
            yield from _flatten(item)
    else:
        yield nested


def find_users_parts(model: Any) -> list[Any]:
    """The classes and functions in a model that are not Keras's own."""
    layers = keras_internals.all_layers(model)
    optimizer = getattr(model, "optimizer", None)
    metrics = keras_internals.given_metrics(model)
    compiled = [
        optimizer,
        keras_internals.given_learning_rate(optimizer),
        getattr(model, "loss", None),
    ]
    settings = [value for layer in layers for value in vars(layer).values() if callable(value)]
    parts = [*layers, *settings, *_flatten([compiled, metrics])]
    kinds = (part if isinstance(part, types.FunctionType) else type(part) for part in parts)
    return [
        kind
        for kind in dict.fromkeys(kinds)
        if (kind.__module__ or "").partition(".")[0] not in _FRAMEWORKS
        and (isinstance(kind, types.FunctionType) or hasattr(kind, "get_config"))
    ]


def reduce_keras_model(keras: Any, model: Any) -> Any:
    """Pickle a model as a .keras file, with the user's own classes and functions beside it.

    Keras's own pickle finds a custom layer or loss only if it has been registered, and stores a
    lambda without the globals that it uses. Lambdas get names here, so that Keras looks them up.
    """
    parts = find_users_parts(model)
    lambdas = [part for part in parts if part.__name__ == "<lambda>"]
    try:
        for number, function in enumerate(lambdas):
            function.__name__ = f"lambda_{number}"
        _, (saved,) = keras.Model.__reduce__(model)
        custom_objects = {keras.saving.get_registered_name(part): part for part in parts}
    finally:
        for function in lambdas:
            function.__name__ = "<lambda>"
    return load_keras_model, (saved.getvalue(), custom_objects)


def _find_imports(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _find_imports(constant)


class Deferred(NamedTuple):
    """A value that arrives still pickled, as bytes, so that the receiver can set up first."""

    content: Any


class MadeOnArrival:
    """It is unpickled as what the function returns."""

    __slots__ = ("_arguments", "_function")

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, self._arguments


class Pickler(cloudpickle.CloudPickler):
    def __init__(self, file: Any, imports: set[str], **options: Any) -> None:
        super().__init__(file, protocol=5, **options)
        self._imports = imports

    def reducer_override(self, value: Any) -> Any:
        keras: Any = sys.modules.get("keras")
        owner = value if isinstance(value, (type, types.FunctionType)) else type(value)
        self._imports.add(
            value.__name__ if isinstance(value, types.ModuleType) else owner.__module__ or ""
        )
        if (
            owner.__name__ == "Broadcast"
            and owner.__module__.startswith("pyspark")
            and owner is not value
        ):
            return types.SimpleNamespace, (), {"value": value.value}  # a task is no Spark worker
        if isinstance(value, types.CodeType):
            self._imports.update(_find_imports(value))
            return marshal.loads, (marshal.dumps(value),)  # with the file's name, for tracebacks
        if isinstance(value, Deferred):
            return bytes, (dumps(value.content, self._imports),)
        if isinstance(value, getattr(keras, "Model", ())) and keras.__version__.startswith("3."):
            return reduce_keras_model(keras, value)
        return super().reducer_override(value)


def dumps(
    value: Any,
    imports: set[str] | None = None,
    set_aside: Callable[[pickle.PickleBuffer], None] | None = None,
) -> bytes:
    """`imports` gets the modules that it refers to or imports. `set_aside` takes arrays' memory."""
    file = io.BytesIO()
    Pickler(file, set() if imports is None else imports, buffer_callback=set_aside).dump(value)
    return file.getvalue()


def dump_pieces(value: Any) -> list[memoryview]:
    """The pickle in pieces, among which large arrays and bytes are the value's own memory. A copy
    could take a task past its `memory` when its work is already done."""
    pieces: list[memoryview] = []

    def write(piece: Any) -> None:
        pieces.append(pickle.PickleBuffer(piece).raw())

    Pickler(types.SimpleNamespace(write=write), set()).dump(value)
    return pieces


class _Unpickler(pickle.Unpickler):
    """Reads a value that a task has returned, which an earlier release may have stored.

    A class of the caller's own is left as it is. cloudpickle would replace its methods with those
    that came back, which hold a frozen copy of the caller's variables.
    """

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._known = cloudpickle_internals.classes_pickled_by_value()

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(*old_names.locate(module, name))
        if cloudpickle_internals.is_class_state_setter(module, name):
            return lambda kind, state: kind if kind in self._known else found(kind, state)
        return found


def load_returned(file: IO[bytes]) -> Any:
    return _Unpickler(file).load()
