"""Describing functions and classes for `fingerprint`, without their files and line numbers."""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import inspect
import itertools
import types
from typing import Any, NamedTuple

_GLOBAL_OPERATIONS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
# What Python adds to a class by itself, some of it only once the class has been used.
_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}


class _Listing(NamedTuple):
    steps: list[Any]
    global_names: set[str]
    imports: set[str]
    imports_indirectly: bool  # by a relative name, or by one that it works out


def _list_steps(code: types.CodeType) -> list[Any]:
    """The instructions, without those that only mark a line, and with each jump by its number."""
    steps: list[Any] = []
    numbers = {}
    instructions = list(dis.get_instructions(code))
    for instruction, following in itertools.zip_longest(instructions, instructions[1:]):
        numbers[instruction.offset] = len(steps)
        is_line_number = following is not None and following.argval == "__firstlineno__"
        if instruction.opname not in ("NOP", "EXTENDED_ARG") and not is_line_number:
            steps.append(instruction)

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasconst:
            return code.co_consts[step.arg or 0]
        return numbers[step.argval] if step.opcode in _JUMPS else step.arg

    listed = [part for step in steps for part in (step.opname, operand(step))]
    for handler in getattr(dis.Bytecode(code), "exception_entries", ()):
        places = (handler.start, handler.end, handler.target)
        listed += [*(numbers.get(place) for place in places), handler.depth, handler.lasti]
    return listed


@functools.lru_cache(maxsize=256)
def _read(code: types.CodeType) -> _Listing:
    """The names and imports are those of the functions and classes within it too."""
    instructions = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    global_names = {step.argval for step in instructions if step.opname in _GLOBAL_OPERATIONS}
    imports = set()
    indirectly = not {"import_module", "__import__"}.isdisjoint(code.co_names)
    for level, step in zip(instructions, instructions[2:]):
        if step.opname == "IMPORT_NAME" and level.argval:
            indirectly = True
        elif step.opname == "IMPORT_NAME":
            imports.add(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner = _read(constant)
            global_names |= inner.global_names
            imports |= inner.imports
            indirectly |= inner.imports_indirectly
    return _Listing(_list_steps(code), global_names, imports, indirectly)


def describe_code(code: types.CodeType, imports: set[str]) -> list[Any]:
    listing = _read(code)
    imports.update(listing.imports)
    return [
        "code",
        code.co_name,
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        code.co_flags & ~inspect.CO_NESTED,
        *(code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        listing.steps,
    ]


def find_globals(function: types.FunctionType) -> dict[str, Any]:
    """The global variables that the function uses, which are pickled with it."""
    names = _read(function.__code__).global_names & function.__globals__.keys()
    return {name: function.__globals__[name] for name in sorted(names)}


def _describe_cell(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:  # its variable has no value yet
        return []


def describe_function(function: types.FunctionType, imports: set[str]) -> list[Any]:
    """Everything but its globals, which `find_globals` gives."""
    if _read(function.__code__).imports_indirectly:
        imports.add(function.__globals__.get("__package__") or "")
    return [
        "function",
        function.__name__,
        function.__doc__,
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        function.__annotations__,
        vars(function),
        [_describe_cell(cell) for cell in function.__closure__ or ()],
    ]


def describe_class(kind: type) -> list[Any]:
    attributes = {
        name: value
        for name, value in vars(kind).items()
        if name not in _BOOKKEEPING and not isinstance(value, types.MemberDescriptorType)
    }
    if not attributes.get("__annotations__"):  # reading it makes an empty one
        attributes.pop("__annotations__", None)
    if dataclasses.is_dataclass(kind):  # its defaults are printed there, with their addresses
        attributes.pop("__doc__", None)
    if issubclass(kind, enum.Enum):  # its tables of members are caches
        members = {name: member.value for name, member in kind.__members__.items()}
        attributes = {name: value for name, value in attributes.items() if not _is_sunder(name)}
        attributes.update(members, _member_names_=list(members))
    return [
        "class",
        kind.__qualname__,
        type(kind),
        kind.__bases__,
        dict(sorted(attributes.items())),
    ]


def _is_sunder(name: str) -> bool:
    return name != "_missing_" and name[:1] == name[-1:] == "_" and not name.startswith("__")
