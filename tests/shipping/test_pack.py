"""`gangline pack`, and running in what it makes once the original has gone."""

import shutil
import subprocess
import sys
import tarfile

import gangline
import pytest
from support import need

SCRIPT = """#!/bin/sh
'''exec' {python} "$0" "$@"
' '''
import only_here
print(only_here.WORD)
"""
WHERE = "import only_here, ssl, sys; print(only_here.WORD, sys.prefix, ssl.__file__)"


def make_venv(python, venv):
    subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/python3*/site-packages")
    (site / "only_here.py").write_text("WORD = 'packed'")
    for package in ("tensorflow", "torch"):
        (site / package / "include").mkdir(parents=True)
        (site / package / "include" / f"{package}.h").touch()
    (site / "away.pth").write_text("/elsewhere\n")
    (venv / "bin/tool").write_text(SCRIPT.format(python=venv / "bin/python"))
    (venv / "share").mkdir()
    (venv / "share/model.opt-125m.json").write_text("{}")
    return site


@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"])
def test_a_venv_needs_no_python_where_it_runs(gl, python):
    need(shutil.which(python), python)
    make_venv(python, gl.folder / "venv")
    assert "away.pth leads out of the environment" in gl("pack", "venv").stderr
    shutil.rmtree(gl.folder / "venv")
    with tarfile.open(gl.folder / "env.tar.gz") as archive:
        assert "share/model.opt-125m.json" in archive.getnames()
        assert [name[-8:] for name in archive.getnames() if name.endswith(".h")] == ["/torch.h"]
        assert not [one for one in archive if one.linkname.startswith("/")]
    script = f"tool; python -c '{WHERE}'"
    done = gl(
        "run", "--python", "env.tar.gz", "--env", "PATH=/usr/bin:/bin", "--", "sh", "-c", script
    )
    tool, where = (line.split()[1:] for line in done.stdout.splitlines())
    assert tool == where[:1] == ["packed"]
    assert all(path.startswith(f"{gl.home}/cache/") for path in where[1:])


def test_a_function_runs_in_it(gl):
    site = make_venv(sys.executable, gl.folder / "venv")
    for name in ("gangline", "cloudpickle"):
        (site / name).symlink_to(__import__(name).__path__[0])
    gl("pack", "venv", "-o", "a.tgz")
    word = gangline.run(
        lambda: __import__("only_here").WORD, python=gl.folder / "a.tgz", home=gl.home
    )
    assert word == ["packed"]


def test_a_conda_environment(gl):
    need(shutil.which("micromamba"), "micromamba, to make one")
    create = ["micromamba", "create", "-qy", "-r", gl.folder / "mamba", "-p", gl.folder / "conda"]
    subprocess.run([*create, "-c", "conda-forge", "python=3.12"], check=True)
    (gl.folder / "conda/lib/python3.12/site-packages/only_here.py").write_text("WORD = 'conda'")
    gl("pack", env={"VIRTUAL_ENV": "", "CONDA_PREFIX": str(gl.folder / "conda")})
    shutil.rmtree(gl.folder / "conda")
    done = gl("run", "--python", "env.tar.gz", "--", "python", "-c", WHERE)
    assert done.stdout.startswith(f"[worker:0] conda {gl.home}/cache/")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pack", "."], "is not an environment, since it has no bin/python"),
        (["pack", ".", "-o", "env.zip"], "must end with .tar.gz"),
        (["run", "--python", ".", "--", "true"], "`gangline pack` makes one"),
        (["run", "--python", "empty.tar", "--", "true"], "has no bin/python that can run here"),
        (["run", "--python", "cut.tgz", "--", "true"], "--python: tar failed"),
    ],
)
def test_what_is_no_environment(gl, arguments, message):
    tarfile.open(gl.folder / "empty.tar", "w").close()
    gl.job(b"\x1f\x8b\x08", "cut.tgz")
    assert message in gl(*arguments, expect=125).stderr


def test_our_own_python_imports_nothing_from_the_current_folder(gl):
    for name in ("random.py", "select.py", "runpy.py"):
        gl.job("raise SystemExit('mine')", name)
    gl("pack", "--py-files")
    warnings = gl.json("plan", "--on", "spark", "--", "true")["warnings"]
    assert [text for text in warnings if "needs PySpark" not in text] == []
