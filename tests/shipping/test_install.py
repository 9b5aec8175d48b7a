"""What `cmake --install` leaves, from the build under the sanitizers."""

import json
import os
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from support import lines_by_task

ROOT = Path(__file__).parents[2]
CHECKED_BUILD = os.environ.get("CHECKED_BUILD", "build/checked")
SCHEMA = json.loads((ROOT / "share/job.schema.json").read_text())


def shell(script, prefix, *arguments):
    env = {
        **os.environ,
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "GANGLINE_HOME": f"{prefix}/home",
    }
    command = ["bash", "-ec", script, "bash", *arguments]
    return subprocess.check_output(command, cwd=prefix, env=env, text=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    shell('cmake --install "$1" --prefix "$PWD"', folder, ROOT / CHECKED_BUILD)
    return folder


def test_a_c_program_builds_against_it(prefix):
    build = 'cc -fsanitize=address,undefined "$1" $(pkg-config --cflags --libs gangline) -o sum'
    output = shell(f"{build}; gangline run -n 2 -- ./sum", prefix, ROOT / "examples/allreduce.c")
    assert lines_by_task(output)["worker:1"] == ["rank 1 of 2: the sum is 3"]


def test_the_man_page_has_every_command(prefix):
    page = shell("groff -man -Tascii -P-cbou -ww share/man/man1/gangline.1 2>&1", prefix)
    assert "warning:" not in page and "--stall-timeout TIME" in page
    assert {"RUN", "DOCTOR", "COUNT", "FS"} <= set(re.findall(r"(?m)^GANGLINE (\w+)$", page))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sw", "sweep"),
        ("run --rest", "--restarts"),
        ("run --on k", "kubernetes"),
        ("logs la", "last"),
        ("fs mk", "mkdir"),
        ("fs rm --sk", "--skip-trash"),
        ("run -- ls --rest", ""),
    ],
)
def test_completion(prefix, typed, offered):
    script = (
        '. share/bash-completion/completions/gangline; COMP_WORDS=(gangline "$@") COMP_CWORD=$#'
    )
    assert (
        shell(f'{script}; _gangline || true; echo "${{COMPREPLY[*]}}"', prefix, *typed.split())
        == f"{offered}\n"
    )


def test_the_schema_has_the_readers_keys():
    tables = re.findall(
        r"(?s)gang_(\w+)_fields\[\] = (.*?)\{0\}", (ROOT / "src/spec/job_file.c").read_text()
    )
    keys = SCHEMA["properties"]
    assert {name: set(re.findall(r'\{"(\w+)"', rows)) for name, rows in tables} == {
        "job": set(keys) - set(keys["engine"]["enum"]),  # each engine reads its own section
        "role": set(keys["roles"]["additionalProperties"]["properties"]),
        "timeout": set(keys["timeouts"]["properties"]),
    }


def test_the_schema_takes_our_job_files_and_no_slip():
    blocks = [
        block
        for page in ROOT.glob("docs/*.md")
        for block in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())
    ]
    jobs = map(
        yaml.safe_load, blocks + [file.read_text() for file in ROOT.glob("examples/**/*.yaml")]
    )
    ours = [job for job in jobs if not {"apiVersion", "args"} & set(job)]  # those are Kubeflow's
    assert len(ours) >= 4
    for job in ours:
        jsonschema.validate(job, SCHEMA)
    with pytest.raises(jsonschema.ValidationError, match="replica"):
        jsonschema.validate({"roles": {"worker": {"replica": 2}}}, SCHEMA)
