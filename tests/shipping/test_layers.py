"""The linter of the layers, on a copy of the source with one fault added."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def lint(tmp_path, file, line):
    for folder in ("src", "python"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(f"\n{line}\n")
    command = [sys.executable, ROOT / "scripts/check_layers.py", tmp_path]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("src/spec/a.c", '#include "formats/tony/keys.h"', ":2: spec may not include formats/"),
        ("src/data/csv/a.c", '#include "spec/job.h"', ":2: data may not include spec/"),
        ("src/coordinator/core/a.c", '#include "journal/record.h"', ":2: coordinator/core may not"),
        ("src/cli/a.c", '#include "engine/kubernetes/layout.h"', ":2: cli may not include engine/"),
        ("src/engine/yarn/a.c", '#include "engine/local/fit.h"', ":2: engine/yarn may not"),
        ("src/new/a.c", "", ": its folder is in no layer"),
        ("src/cli/a.c", 'if (gang_text_is(job->engine, "yarn"))', ':2: "yarn" is outside'),
        ("src/engine/spark/a.c", "type == &gang_local_engine", ":2: gang_local_engine is outside"),
        ("python/gangline/a.py", 'if engine == "kubernetes": pass', ':2: "kubernetes" is outside'),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, file, line, complaint):
    done = lint(tmp_path, file, line)
    assert done.returncode == 1
    assert done.stderr.startswith(file + complaint)
    assert done.stderr.count("\n") == 1


def test_an_engine_may_name_itself(tmp_path):
    done = lint(tmp_path, "src/engine/yarn/a.c", '#include "remote/replica.h"\n"yarn"')
    assert (done.returncode, done.stderr) == (0, "")
