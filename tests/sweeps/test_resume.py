"""`resume` notices each change, and nothing else."""

import json
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import gangline
import pandas as pd
import pytest

# Each {setting} is one thing that a trial depends on, and each # is a place for noise.
PROGRAM = """
import dataclasses, enum, functools, importlib, json, os, sys
import gangline, numpy as np
import direct
#
EPOCHS = {epochs}
UNUSED = {noise}
WORDS = {{"a", "b", "c", "w{words}"}}
Color = enum.Enum("Color", {{"RED": {color}}})
#
@dataclasses.dataclass
class Base:
    width: int = {width}
    def size(self): return self.width
class Net(Base):
    def size(self): return super().size() + {method}
#
def even(n): return n == 0 or odd(n - 1)
def odd(n):
    #
    return n != 0 and even(n - 1) or {helper} < 0
#
def make(captured):
    def fit(p, data, default={default}, *, bound):
        #
        from package import inner
        with open(os.environ["RAN"], "a") as ran:
            print(p["n"], file=ran)
        if p["n"] == 1:
            importlib.import_module("un" + "named")
        print(EPOCHS, "a" in WORDS, Color.RED.value, Net().size(), even(2), direct.X, captured)
        return {body}
    return fit
#
x = np.arange(600.0).reshape(20, 30)
x[7, 9] = {cell}
label = "".join(["la", "bel"])
data = (np.{layout}(x), [label, {alias}])
params = [{{"n": 0}}, {{"n": 1}}, {{"n": 2, "act": lambda x: x + {parameter}}}]
gangline.sweep(
    functools.partial(make({captured}), bound={bound}), params[::{step}], data=data, resume=True,
    env={{"RAN": "ran", "MODE": "{variable}"}}, files=["assets"], preload=[], slots={slots},
)
"""
FILES = {
    "direct.py": "import indirect\nX = {direct}",
    "indirect.py": "X = {indirect}",
    "unnamed.py": "X = {unnamed}",
    "package/__init__.py": "",
    "package/inner.py": "X = {inner}",
    "assets/table.txt": "{asset}",
    "unrelated.py": "X = {noise}",
}
ALL = [0, 1, 2]
# The trials that a change must run again, and what the message must name.
CHANGES = {
    **dict.fromkeys(("body", "default", "captured", "bound"), (ALL, "the function")),
    **dict.fromkeys(("width", "method"), (ALL, "the global Net")),
    "epochs": (ALL, "the global EPOCHS"),
    "words": (ALL, "the global WORDS"),
    "color": (ALL, "the global Color"),
    "helper": (ALL, "the global odd"),
    "cell": (ALL, "the data"),
    "variable": (ALL, "the variable MODE"),
    "direct": (ALL, "the module direct"),
    "indirect": (ALL, "the module indirect"),
    "inner": (ALL, "the module package"),
    "asset": (ALL, "the folder assets"),
    "unnamed": ([1], "the file FOLDER/unnamed.py"),
    "parameter": ([2], None),
}


def take_ran():
    ran = Path("ran")
    numbers = sorted(ran.read_text().split()) if ran.exists() else []
    ran.unlink(missing_ok=True)
    return numbers


def changes_in(said):
    found = re.search(r"a change to (.*?)(;|$)", said, re.MULTILINE)
    return found and found[1].replace(str(Path.cwd()), "FOLDER")


def run_program(settings, draw):
    """In a new process, with all that should not matter drawn afresh."""
    noise = {
        "noise": draw.random(),
        "layout": draw.choice(["ascontiguousarray", "asfortranarray"]),
        "alias": draw.choice(["label", "'label'"]),
        "step": draw.choice([1, -1]),
        "slots": draw.choice([1, 2]),
    }
    script = f"cell_{draw.randrange(10**6)}.py"
    program = re.sub("#", lambda _: "# a comment\n" * draw.randrange(3), PROGRAM)
    for name, text in {**FILES, script: program}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text.format(**settings, **noise))
    env = {"PYTHONHASHSEED": str(draw.randrange(10**6)), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, script], env={**os.environ, **env}, capture_output=True, text=True
    )
    assert done.returncode == 0 and "3 succeeded" in done.stderr, done.stderr
    return list(map(int, take_ran())), changes_in(done.stderr)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.long)])
def test_resume_notices_just_the_one_thing_that_has_changed(sweep, seed):
    draw = random.Random(seed)
    settings = dict.fromkeys(CHANGES, 1)
    assert run_program(settings, draw) == (ALL, None)
    for setting in draw.sample(sorted(CHANGES), len(CHANGES)):
        settings[setting] += draw.randrange(1, 9)
        assert run_program(settings, draw) == CHANGES[setting], setting
        if draw.random() < 0.3:
            assert run_program(settings, draw) == ([], None), setting
    assert run_program(dict.fromkeys(CHANGES, 1), draw)[0] == []  # as it was at first


@pytest.fixture
def note_ran():
    """A function that travels whole, so that no trial has to import this file."""

    def note(p, *data):
        with Path("ran").open("a") as ran:
            print("".join(map(str, p.values())), file=ran)

    return note


def test_a_named_run_keeps_its_results_and_they_stay_marked(sweep, capsys):
    def values(word, resume):
        trials = sweep(lambda p: os.environ["A"], [0], env={"A": word}, resume=resume)
        return trials, trials[0].value, changes_in(capsys.readouterr().err)

    first = values("old secret", None)[0]
    second, *rest = values("new secret", first.run)
    assert rest == ["old secret", "the variable A"]
    assert json.loads(second.to_json())[0]["stale"] == ["the variable A"]
    assert values("new secret", second.run)[1:] == ("old secret", "the variable A")
    assert values("new secret", True)[1] == "new secret"
    journal = Path(gangline.status()["folder"], "journal.jsonl")
    assert "secret" not in journal.read_text().splitlines()[0]


def test_results_come_from_every_sweep_that_has_them(sweep, note_ran):
    for numbers, ran in ([1, 2], ["1", "2"]), ([3], ["3"]), ([1, 3, 4], ["4"]):
        sweep(note_ran, {"n": numbers}, resume=True)
        assert take_ran() == ran


def test_only_the_group_whose_rows_have_changed_runs_again(sweep, note_ran, capsys):
    frame = pd.DataFrame({"store": [*"aabbc"], "y": range(5)})
    for sales, ran in (2, [*"abc"]), (2, []), (9, ["b"]):
        frame.loc[2, "y"] = sales
        sweep(note_ran, data=frame, group_by="store", resume=True, preload=["pandas"], slots=1)
        assert take_ran() == ran
    assert changes_in(capsys.readouterr().err) == "the group's rows"


def test_a_trial_that_was_cut_short_runs_again_under_other_rules(sweep):
    def fit(loss):
        gangline.log(loss=loss)
        while loss > 2 and not Path("go").exists():
            time.sleep(0.01)

    def states(losses, **options):
        return [trial.state for trial in sweep(fit, losses, resume=True, slots=1, **options)]

    assert states([3], timeout=0.5) == ["failed"]
    halving = gangline.Halving("loss", factor=2)
    assert states([float("inf")], halving=halving) == ["pruned"]
    Path("go").touch()
    assert states([3], timeout=0.5) + states([float("inf")], halving=halving) == [
        "failed",
        "pruned",
    ]
    assert states([3, float("inf")]) == ["succeeded"] * 2


class Opaque:
    """It can be sent, but only once."""

    is_refusing = True

    def __reduce__(self):
        Opaque.is_refusing = not Opaque.is_refusing
        if not Opaque.is_refusing:
            raise RuntimeError("not now")
        return int, ()


def test_what_cannot_be_fingerprinted_counts_as_changed(sweep, note_ran, capsys):
    for _ in range(2):
        sweep(note_ran, {"n": [1]}, data=Opaque(), resume=True)
        assert take_ran() == ["1"]
    assert changes_in(capsys.readouterr().err) == "perhaps the data (it cannot be fingerprinted)"


SCRIPTS = {
    "start": '#!/bin/sh\necho "$1" >> ran; exec "$2" "$3" "models/$1.py"\n',
    "../outside/train.py": "import beside, on_path\n",
    "../outside/beside.py": "",
    "lib/on_path.py": "",
    "models/a.py": "",
    "models/b.py": "",
    "table.csv": "",
    "unrelated.py": "",
}


def test_a_commands_resume_notices_just_the_file_that_has_changed(gl, sweep, monkeypatch):
    monkeypatch.setattr(gl, "folder", gl.folder / "project")
    for name, text in SCRIPTS.items():
        (gl.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (gl.folder / name).write_text(text)
    monkeypatch.chdir(gl.folder)
    Path("start").chmod(0o700)

    def resume(how="--resume-unchanged", *extra):
        flags = ["--grid", "m=a,b", "--env", "PYTHONPATH=lib", "--files", "table.csv", how]
        command = ["./start", "{m}", sys.executable, "../outside/train.py", "models/{m}.py"]
        said = gl("sweep", *flags, "--", *command, *extra).stderr
        return take_ran(), changes_in(said)

    assert resume() == (["a", "b"], None)
    for name in random.Random(0).sample(sorted(SCRIPTS), len(SCRIPTS)):
        with Path(name).open("a") as file:
            file.write("pass\n")
        change = None if name == "unrelated.py" else f"the file {name}"
        ran = {"models/a.py": ["a"], "models/b.py": ["b"], "unrelated.py": []}.get(name, ["a", "b"])
        assert resume("--resume=last") == ([], change)
        assert resume() == (ran, change), name
    assert resume("--resume-unchanged", "--fast") == (["a", "b"], "the command")
    for _ in range(2):
        assert resume("--resume-unchanged", "/in/the/image.py")[0] == ["a", "b"]
