"""What is older than docs/installing.md says is refused by name, though only by our own front ends.

The old libraries here are stand-ins with nothing but a version, so a refusal that came after any
use of them would fail these. check_release.py has a real old Python.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gangline
import pytest
from support import need, python

ROOT = Path(__file__).parents[2]
OLDEST = dict(
    re.findall(r"(?m)^\| (\w+) \| ([\d.]+) \|", (ROOT / "docs/installing.md").read_text())
)


def refusal(name, version):
    return rf"needs {name} {OLDEST[name]} or later, and \S+ is {name} {version}"


def stand_in(folder, version, *modules):
    for module in modules:
        package = folder / "old" / module
        package.mkdir(parents=True)
        (package / "__init__.py").write_text(f"__version__ = {version!r}")
    return {"PYTHONPATH": str(folder / "old")}


def complaint(code, env=None):
    done = subprocess.run(python(code)[1:], env=env, capture_output=True, text=True, timeout=60)
    return done.stderr.strip().rpartition("\n")[2]


def test_an_old_python():
    code = "import sys; sys.version_info, sys.version = (3, 8, 18), '3.8.18 (x)'; import gangline"
    assert re.search(refusal("Python", "3.8.18"), complaint(code))


@pytest.mark.parametrize(
    "module", ["keras", "tensorflow", "data._to_tf", "horovod.tensorflow", "horovod.keras"]
)
def test_an_old_tensorflow(tmp_path, module):
    env = stand_in(tmp_path, "2.9.3", "tensorflow", "keras")
    assert re.search(refusal("TensorFlow", "2.9.3"), complaint(f"import gangline.{module}", env))


def test_an_old_keras(tmp_path):
    stand_in(tmp_path, OLDEST["TensorFlow"], "tensorflow")
    env = stand_in(tmp_path, "3.9.2", "keras")
    assert re.search(refusal("Keras", "3.9.2"), complaint("import gangline.keras", env))


def test_the_launcher_runs_an_old_tensorflow(gl):
    env = stand_in(gl.folder, "1.15.5", "tensorflow")
    code = "import gangline, tensorflow; print(tensorflow.__version__, gangline.size())"
    assert gl("run", *python(code), env=env).stdout == "[worker:0] 1.15.5 1\n"


def test_the_package_knows_its_version_where_it_was_only_copied(gl):
    shutil.copytree(gangline.__path__[0], gl.folder / "gangline", ignore=lambda *_: ["bin", "lib"])
    code = "import gangline; print('gangline', gangline.__version__)"
    said = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=gl.folder, text=True)
    assert said == gl("--version").stdout


def test_an_old_spark(gl):
    env = stand_in(gl.folder, "3.4.4", "pyspark", "pyspark/sql")
    said = gl("run", "--on", "spark", "--", "true", env=env, expect=125).stderr
    assert re.search(refusal("Spark", "3.4.4"), said)
    said = complaint("import gangline, pyspark.sql; gangline.run(print, on='spark')", env)
    assert re.search(refusal("Spark", "3.4.4"), said)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.10.2", refusal("Hadoop", "2.10.2")),
        ("3.0.0-cdh6.3.2", refusal("Hadoop", "3.0.0-cdh6.3.2")),
        ("3.1.1.3.1.5.0-152", "Hadoop finds no yarn-site.xml"),
    ],
)
def test_an_old_hadoop(gl, version, expected):
    jars = ROOT / "build/clusters/hadoop-jars"
    need(jars.is_dir(), "Hadoop's jars, which come with its test cluster")
    (gl.folder / "common-version-info.properties").write_text(f"version={version}")
    hadoop = gl.folder / "hadoop"
    hadoop.write_text(
        f'#!/bin/sh\nshift\nexec java -cp "{gl.folder}:{jars}/*" org.apache.hadoop.util.RunJar "$@"'
    )
    hadoop.chmod(0o755)
    env = {"PATH": f"{gl.folder}:{os.environ['PATH']}"}
    assert re.search(expected, gl("run", "--on", "yarn", "--", "true", env=env, expect=125).stderr)
