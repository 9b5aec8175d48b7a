"""Write python/gangline/_core/constants.py from the C headers.

Run it after changing one of the enums below; a test fails until you have. With --print, it prints
the module instead. The C compiler gives the values, so this only has to find the names.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MODULE = ROOT / "python/gangline/_core/constants.py"

# A header, an enum in it, and the name of a dict to make of it, or None for a constant for each
# member. A dict's keys are the members' names in lower case, without the prefix that all share.
ENUMS = [
    ("include/gangline/error.h", "gang_error_code", None),
    ("include/gangline/collective.h", "gang_kind", None),
    ("include/gangline/collective.h", "gang_op", "OPS"),
    ("include/gangline/collective.h", "gang_type", "TYPES"),
    ("include/gangline/data.h", "gang_choice", None),
    ("include/gangline/data.h", "gang_data_format", "DATA_FORMATS"),
    ("include/gangline/data.h", "gang_column_type", "COLUMN_TYPES"),
    ("src/fs/fs.h", "gang_fs_mode", None),
    ("src/staging/imports.h", "gang_package_file", None),
    ("src/task/gauges.h", "gang_gauge", None),
]
SINGLE_CONSTANTS = [
    ("include/gangline/data.h", "GANG_NO_CHARACTER"),
    ("src/base/error.h", "GANG_EXIT_ERROR"),
    ("src/base/error.h", "GANG_EXIT_TIMEOUT"),
    ("src/spec/sweep.h", "GANG_MAX_TRIALS"),
]


def evaluate(headers: list[str], expressions: list[str]) -> dict[str, int]:
    """Compile and run a program that prints each of these integer expressions."""
    lines = ["#include <stddef.h>", "#include <stdio.h>"]
    lines += [f'#include "{header}"' for header in headers]
    lines.append("int main(void) {")
    lines += [f'printf("%lld\\n", (long long)({expression}));' for expression in expressions]
    lines.append("}")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "constants")
        flags = ["-D_GNU_SOURCE", "-I.", "-Iinclude", "-Isrc"]
        command = [os.environ.get("CC", "cc"), *flags, "-x", "c", "-", "-o", str(program)]
        subprocess.run(command, input="\n".join(lines), text=True, cwd=ROOT, check=True)
        printed = subprocess.check_output([program], text=True)
    return dict(zip(expressions, map(int, printed.split())))


def list_members(header: str, enum: str) -> list[str]:
    source = re.sub(r"/\*.*?\*/", "", (ROOT / header).read_text(), flags=re.S)
    body = re.search(rf"\benum {enum} \{{(.*?)\}}", source, re.S)
    if not body:
        sys.exit(f"{header} has no enum {enum}")
    return re.findall(r"(?:^|,)\s*(\w+)", body[1])


def write_constant(name: str, value: int) -> str:
    return f"{name.removeprefix('GANG_')} = {value}"


def write_dict(name: str, members: dict[str, int]) -> list[str]:
    prefix = next(iter(members)).rpartition("_")[0] + "_"
    if not all(member.startswith(prefix) for member in members):
        sys.exit(f"the members for {name} do not all start with {prefix}")
    entries = [
        f'    "{member.removeprefix(prefix).lower()}": {value},'
        for member, value in members.items()
    ]
    return [f"{name} = {{", *entries, "}"]


def generate() -> str:
    members = {enum: list_members(header, enum) for header, enum, _ in ENUMS}
    headers = [row[0] for row in ENUMS] + [row[0] for row in SINGLE_CONSTANTS]
    names = [name for listed in members.values() for name in listed]
    values = evaluate(headers, names + [name for _, name in SINGLE_CONSTANTS])

    lines = [
        '"""The C headers\' enums and constants. scripts/generate_constants.py writes this."""'
    ]
    for header, enum, dict_name in ENUMS:
        lines += ["", f"# enum {enum}, of {header}"]
        if dict_name:
            lines += write_dict(dict_name, {name: values[name] for name in members[enum]})
        else:
            lines += [write_constant(name, values[name]) for name in members[enum]]
    lines.append("")
    for header, name in SINGLE_CONSTANTS:
        lines.append(f"{write_constant(name, values[name])}  # of {header}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] == ["--print"]:
        print(generate(), end="")
    else:
        MODULE.write_text(generate())
