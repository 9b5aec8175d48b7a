"""The private names that Gangline takes from other libraries exist, and are kept in one place."""

import dis
import functools
import inspect

import pytest
from gangline._private_api import keras_internals
from private_names import (
    LOOKED_FOR,
    OF_OTHER_RELEASES,
    OWNERS,
    PYTHON,
    find_private_imports,
    find_private_names,
)

# These travel to tasks that lack the package, so they cannot use gangline._private_api.
TRAVELS_ALONE = ("hook", "_strategies", "_joining.py")
# Those of Python itself, pandas, fsspec and PyArrow, each of which only one file uses.
ELSEWHERE = {
    "gangline/_fsspec/bridge.py": {"_register_atexit"},  # the hook has a copy of these two
    "gangline/_fsspec/driver.py": {"_strip_protocol"},
    "gangline/data/_table/stream.py": {"_export_to_c"},  # which Arrow documents
    "gangline/_client/resume/fingerprint_data.py": {"_metadata"},
    "gangline/_core/native.py": {"_name"},
    "gangline/_worker/shutdown.py": {"_current_frames", "_registry", "_run_exitfuncs", "_shutdown"},
    "gangline/data/_reader.py": {"_getframe"},
}


def resolve(path):
    """Import "module" or "module:name.name", where the first name may be a submodule."""
    module, _, names = path.partition(":")
    first = names.partition(".")[0]
    found = __import__(module, fromlist=[first or "__name__"])
    return functools.reduce(getattr, filter(None, names.split(".")), found)


def attributes_set_by(kind):
    """Those that any method of the class or of its bases assigns."""
    members = (member for base in kind.__mro__ for member in vars(base).values())
    functions = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    steps = (step for function in functions for step in dis.get_instructions(function))
    return {step.argval for step in steps if step.opname == "STORE_ATTR"}


def may_use_private_names(path):
    return not {"_private_api", *TRAVELS_ALONE}.isdisjoint(path.relative_to(PYTHON).parts)


@pytest.mark.parametrize("path", OWNERS)
def test_each_private_attribute_exists(path):
    owner = resolve(path)
    missing = {name for name in OWNERS[path].split() if not hasattr(owner, name)}
    if missing and inspect.isclass(owner):
        missing -= attributes_set_by(owner)
    assert not missing


def test_each_private_import_exists():
    paths = {path for _, path in find_private_imports()} | set(keras_internals.IMPORTS.values())
    assert "keras.src.backend.tensorflow.trainer:TFEpochIterator" in paths  # from _strategies
    for path in sorted(paths):
        resolve(path)


def test_the_table_has_every_private_name_that_is_used():
    listed = LOOKED_FOR.union(OF_OTHER_RELEASES, *(names.split() for names in OWNERS.values()))
    used = set(find_private_names())
    assert (PYTHON / "gangline/_private_api/pyspark_internals.py", "_jsc") in used
    assert {(path.name, name) for path, name in used if name not in listed} == set()


def test_private_names_are_used_only_in_their_own_modules():
    strays = set()
    for path, name in (*find_private_names(), *find_private_imports()):
        file = str(path.relative_to(PYTHON))
        if not may_use_private_names(path) and name not in ELSEWHERE.get(file, ()):
            strays.add((file, name))
    assert strays == set()
