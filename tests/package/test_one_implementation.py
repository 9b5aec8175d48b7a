"""The executable and the Python package agree, where both offer the same thing."""

import sys

import gangline
import pytest
from gangline._client import staging

SEARCHES = [
    ("--range=lr=1e-4:0.1:log", "lr", gangline.Range(1e-4, 0.1, log=True)),
    ("--grid=units=32,64,128", "units", [32, 64, 128]),
    ("--range=layers=1:8", "layers", gangline.Range(1, 8)),
    ("--range=batch=16:4096:log", "batch", gangline.Range(16, 4096, log=True)),
    ("--range=shift=-1.0:1", "shift", gangline.Range(-1.0, 1)),
    ("--range=beta=0.9999991:0.9999999", "beta", gangline.Range(0.9999991, 0.9999999)),
]


@pytest.mark.parametrize("seed", [0, 7])
def test_the_command_line_and_python_draw_the_same_trials(gl, seed):
    flags = [flag for flag, _, _ in SEARCHES]
    gl("sweep", *flags, "--random", 12, "--seed", seed, "--", "true")
    typed = [trial["params"] for trial in gl.json("results", "last")]
    assert typed == gangline.random_search({key: axis for _, key, axis in SEARCHES}, 12, seed)
    betas = {params["beta"] for params in typed}
    assert len(betas) == 12 and all(0.9999991 <= beta <= 0.9999999 for beta in betas)


def test_a_seed_gives_the_draws_that_the_command_line_always_has():
    """A stored sweep is resumed by its parameters. These are from the first release."""
    space = {
        "lr": gangline.Range(1e-4, 0.1, log=True),
        "units": [32, 64],
        "n": gangline.Range(1, 9),
    }
    drawn = [tuple(params.values()) for params in gangline.random_search(space, 3, seed=1)]
    assert drawn == [(0.00500824, 64, 9), (0.00215317, 32, 7), (0.0428594, 64, 3)]


def test_whole_numbers_stay_within_ends_that_a_float_cannot_hold():
    low = 2**63 + 1
    drawn = gangline.random_search({"n": gangline.Range(low, low + 5)}, 20)
    assert all(low <= params["n"] <= low + 5 for params in drawn)


def test_a_command_and_a_function_depend_on_the_same_modules(gl, monkeypatch):
    files = {
        "entry_point.py": "\ufeffimport os, helper_module as h  # , unused_module\n",
        "helper_module.py": "if True: from own_package.inner import x\nimport compiled_package",
        "own_package/__init__.py": "",
        "own_package/inner.py": "x = 1",
        "own_package/words.txt": "data",
        "own_package/.secret": "hidden",
        "compiled_package/__init__.py": "",
        "compiled_package/speed.so": "",
        "unused_module.py": "",
    }
    for name, text in files.items():
        (gl.folder / name).parent.mkdir(exist_ok=True)
        (gl.folder / name).write_text(text)
    expected = set(list(files)[:5])

    monkeypatch.syspath_prepend(gl.folder)
    assert set(staging.find_modules(["entry_point"])) == expected

    gl("sweep", "--grid=a=1", "--", sys.executable, "entry_point.py")
    parts = gl.events("run")[0]["job"]["sweep"]["identity"]["parts"]
    assert {part.removeprefix("the file ") for part in parts if "the file" in part} == expected
