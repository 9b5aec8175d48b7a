"""Every public name is used by some test: those of Python, of C, of the commands and of job files.

This reads the tests' text, so it shows that a name is not forgotten. `make coverage` shows how much
of the code behind the name runs.
"""

import ast
import functools
import json
import re
import subprocess
from pathlib import Path

import python_names
from support import EXECUTABLE

ROOT = Path(__file__).parents[2]

# Keras, TensorFlow and PyTorch call these methods, so a test has only to hand over the object.
FRAMEWORK_HOOKS = re.compile(r"on_(train|epoch)_\w+|begin|after_create_session|forward")


def without_comments(file):
    text = file.read_text()
    if file.suffix == ".c":
        return re.sub(r"(?s)/\*.*?\*/", "", text)
    if file.suffix == ".yaml":
        return text
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""  # a docstring
    return ast.unparse(tree).replace("\\n", "\n")  # programs and job files are often in strings


@functools.cache
def sources(suffix):
    files = set(ROOT.glob(f"tests/**/*{suffix}")) - {Path(__file__), Path(python_names.__file__)}
    return [without_comments(file) for file in files]


def is_used(*patterns, suffix=".py"):
    """Whether one file of the tests matches all of the patterns."""
    return any(all(re.search(one, text) for one in patterns) for text in sources(suffix))


def is_imported_and_used(module, name):
    """Horovod's frameworks share most names, so the test must also import the right package."""
    parts = module.replace("gangline.horovod", "horovod").split(".")
    package = r"\.".join(parts[:2])
    is_named = rf"\.{name}\b|import (\([^)]*|.*)\b{name}\b"
    if len(parts) > 1:
        package += rf"|from {parts[0]} import .*\b{parts[1]}\b"
    return is_used(package, is_named)


def test_every_python_name_is_used():
    objects = python_names.public_objects()
    everything = {".".join(alias) for aliases in objects.values() for alias in aliases}
    assert {"gangline.run", "gangline.horovod.torch.grouped_allreduce"} <= everything
    unused = [
        ".".join(aliases[0])
        for aliases in objects.values()
        if not any(is_imported_and_used(*alias) for alias in aliases)
    ]
    assert not unused, "\n".join(unused)


def test_every_python_method_is_used():
    methods = {
        method: ".".join(aliases[0])
        for home, aliases in python_names.public_objects().items()
        for method in python_names.methods(*home)
    }
    assert {"best", "record_batch"} <= set(methods)
    unused = [
        f"{owner}.{method}"
        for method, owner in methods.items()
        if not FRAMEWORK_HOOKS.fullmatch(method) and not is_used(rf"\.{method}\b")
    ]
    assert not unused, "\n".join(unused)


def test_every_c_function_is_used():
    headers = "".join(header.read_text() for header in ROOT.glob("include/gangline/*.h"))
    functions = re.findall(r"(?m)^GANG_API [^(]*\b(gang_\w+)\(", headers)
    assert {"gang_init", "gang_dataset_columns"} <= set(functions)
    unused = [name for name in functions if not is_used(rf"\b{name}\(", suffix=".c")]
    assert not unused, "\n".join(unused)


def help_pages(*words):
    """The help of each command under `gangline WORDS`, by the command's last word."""
    page = subprocess.check_output([EXECUTABLE, *words, "--help"], text=True)
    yield (words[-1] if words else "--help"), page
    for command in re.findall(r"(?m)^  ([a-z]+)  ", page.partition("\nCommands:\n")[2]):
        yield from help_pages(*words, command)


def as_argument(*words):
    """A pattern for any of the words in a command line, or as a string of its own."""
    return rf"""['" ]({"|".join(words)})['" =]"""


def test_every_command_and_flag_is_used():
    pages = list(help_pages())
    assert {"run", "mkdir"} <= set(dict(pages))
    unused = [command for command, _ in pages if not is_used(rf"""['"]{command}['"]""")]

    # Commands that describe a flag in the same words share its code, so one of them is enough.
    takers = {}
    for command, page in pages:
        for flag in re.findall(r"(?m)^  (?:(-\w), )?(--[\w-]+)(.*)", page):
            takers.setdefault(flag, []).append(command)
    assert any(flag == "--restarts" for _, flag, _ in takers)
    for (short, flag, _), commands in takers.items():
        spellings = [flag, flag[1:], short or flag]  # Hadoop's users write one dash
        if not is_used(as_argument(*commands), as_argument(*spellings)):
            unused.append(f"{commands[0]} {flag}")
    assert not unused, "\n".join(unused)


def keys_under(schema, parents=()):
    """The path to each key of a job file. A role's own name is left out of it."""
    inner = schema.get("additionalProperties") or schema
    for key, value in inner.get("properties", {}).items():
        yield (*parents, key)
        yield from keys_under(value, (*parents, key))


def test_every_key_of_the_job_file_is_used():
    paths = list(keys_under(json.loads((ROOT / "share/job.schema.json").read_text())))
    assert {("restarts",), ("roles", "min_replicas"), ("timeouts", "stall")} <= set(paths)
    unused = []
    for path in paths:
        patterns = [rf"""\b{key}['"]?[:=]""" for key in path]  # in YAML, a dict, or keywords
        if not is_used(*patterns) and not is_used(*patterns, suffix=".yaml"):
            unused.append(".".join(path))
    assert not unused, "\n".join(unused)
