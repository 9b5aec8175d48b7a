"""The linter of circles, on small programs that have one or none."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts/check_cycles.py"


def calls(name, other):
    return f"void {other}(void); void {name}(void) {{ {other}(); }}"


def lint(tmp_path, files, compiles=True):
    entries = []
    for name, text in files.items():
        file = tmp_path / "src" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n")
        if file.suffix == ".c":
            command = f"cc -o {file.stem}.o -c {file}"
            entries.append({"directory": str(tmp_path), "command": command, "file": str(file)})
            if compiles:
                subprocess.run(command.split(), cwd=tmp_path, check=True)
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
    command = [sys.executable, SCRIPT, tmp_path, "--sources", tmp_path / "src"]
    return subprocess.run(command, capture_output=True, text=True)


def test_calls_that_go_one_way_pass(tmp_path):
    files = {"x/a.c": calls("a", "b"), "x/b.c": calls("b", "c"), "x/c.c": calls("c", "c")}
    done = lint(tmp_path, files)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_circle_of_calls_through_an_inner_folder_is_named(tmp_path):
    files = {"x/a.c": calls("a", "b"), "x/y/b.c": calls("b", "c"), "x/c.c": calls("c", "a")}
    done = lint(tmp_path, {**files, "x/d.c": calls("d", "a")})
    assert done.returncode == 1
    assert done.stderr.splitlines()[1:] == [
        "    x/a.c uses b of x/y/b.c",
        "    x/y/b.c uses c of x/c.c",
        "    x/c.c uses a of x/a.c",
    ]


def test_a_circle_of_includes_is_named(tmp_path):
    files = {"x/a.c": "int a;", "x/a.h": '#include "x/b.h"', "x/b.h": '#include "x/a.h"'}
    done = lint(tmp_path, files)
    assert done.returncode == 1
    assert "x/a.h includes x/b.h" in done.stderr


def test_a_folder_that_was_not_built_does_not_pass(tmp_path):
    done = lint(tmp_path, {"x/a.c": "int a;"}, compiles=False)
    assert done.returncode == 1
    assert "a.o is missing" in done.stderr
