"""examples/yarn, as their headers say to run them, and other whole scripts."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import fit_scripts
import pytest
from gangline import fs
from support import EXECUTABLE, lines_by_task
from yarn import ON_YARN, await_text, containers, kill_processes

ROOT = Path(__file__).parents[2]
DOWNLOADS = ROOT / "build/downloads"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Packing and unpacking TensorFlow takes minutes, so this one only points at it."""
    venv = tmp_path_factory.mktemp("packed") / "venv"
    site = Path(sysconfig.get_path("purelib"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (venv / site.relative_to(sys.prefix) / "outside.pth").write_text(str(site))
    subprocess.run([EXECUTABLE, "pack", venv], cwd=venv.parent, check=True)
    shutil.rmtree(venv)
    return venv.with_name("env.tar.gz")


@pytest.mark.long
def test_the_parameter_server_resumes_after_a_container_is_killed(gl, folder, environment):
    shutil.copytree(ROOT / "examples/yarn", gl.folder, dirs_exist_ok=True)
    (gl.folder / "env.tar.gz").symlink_to(environment)
    gl("fs", "put", "/usr/share/datasets/fashion-mnist/*", f"{folder}/data/")
    job = (
        (gl.folder / "parameter_server.yaml")
        .read_text()
        .replace("hdfs:///data/fashion", f"{folder}/data")
    )
    job = job.replace('"hdfs:///jobs/fashion"', f'"{folder}/job", --steps, "200"')
    client = gl.start("run", gl.job(job))
    await_text(client, "epoch 1:")
    [server] = [one for _, one in containers().values() if one.get("GANGLINE_ROLE") == "ps"]
    assert "/__python__/bin:" in server["PATH"]
    kill_processes(CONTAINER_ID=server["CONTAINER_ID"])
    assert "ps:0 on node" in gl.finish(client).stderr
    said = gl("logs", "last", "chief", "--attempt", 1, "--raw").stdout.splitlines()
    assert said[0].startswith("resuming after epoch ")
    assert said[-1].startswith("epoch 5: accuracy ")
    assert float(said[-1].split()[-1]) > 0.78
    assert fs.exists(f"{folder}/job/ckpt-5.index")


@pytest.mark.long
@pytest.mark.parametrize("script", fit_scripts.JOBS)
def test_a_script_calls_fit_under_its_own_strategy(gl, environment, script):
    flags = [gl.job(fit_scripts.JOBS[script]), "--python", environment]
    fit_scripts.assert_trains_on_two_hosts(gl, script, *ON_YARN, *flags, "--", "python", script)


@pytest.mark.long
def test_photographs_are_labelled(gl, folder, environment):
    expected = {
        "chelsea.png": "cat",
        "coffee.png": "espresso",
        "motorcycle_left.png": "mo",
        "rocket.jpg": "",
    }
    shutil.copy(ROOT / "examples/yarn/classify.py", gl.folder)
    gl("fs", "put", *(DOWNLOADS / "skimage/data" / name for name in expected), f"{folder}/photos/")
    done = gl(
        *(*ON_YARN, "-n", 2, "--python", environment, "--files", DOWNLOADS / "resnet"),
        *("--", "python", "classify.py", "resnet", f"{folder}/photos", f"{folder}/labels"),
    )
    assert [len(lines) for lines in lines_by_task(done.stdout).values()] == [2, 2]
    for name, word in expected.items():
        top = json.load(fs.open(f"{folder}/labels/{name}.json"))["top"]
        scores = [one["score"] for one in top]
        assert (len(top), scores) == (5, sorted(scores, reverse=True))
        assert word in top[0]["label"], top
