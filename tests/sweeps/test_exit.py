"""How a trial ends, and that no value is lost."""

import gzip
import os
import pickle
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import gangline
import pytest

KEEPER = """
import atexit, ctypes, gzip, logging.handlers, multiprocessing, os, subprocess, tempfile, threading
import time, zipfile

at_import = open("at_import", "a")
atexit.register(lambda: open("hook_at_import", "a").write("x"))
shared = tempfile.TemporaryDirectory(prefix="shared", dir=".")

class Saver:
    def __del__(self):
        self.file.write("x")

def late(name):
    time.sleep(2.5)  # longer than what a task leaves behind is given
    open(name, "a").write("x")

def work(_):
    global plain, packed, archive, saver, scratch, lock
    at_import.write("x")
    plain = open("plain", "a")
    plain.write("x")
    packed = gzip.open("packed", "at")
    packed.write("x")
    archive = zipfile.ZipFile("archive", "a")
    archive.writestr(str(os.getpid()), "x")
    saver = Saver()
    saver.file, saver.cycle = open("saver", "a"), saver
    scratch = tempfile.TemporaryDirectory(prefix="scratch", dir=".")
    log = logging.getLogger("mine")
    log.addHandler(logging.handlers.MemoryHandler(9, target=logging.FileHandler("log")))
    log.warning("x")
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    libc.fputs(b"x", ctypes.c_void_p(libc.fopen(b"stdio", b"a")))
    atexit.register(lambda: open("hook", "a").write("x"))
    threading.Thread(target=late, args=("thread",)).start()
    multiprocessing.get_context("fork").Process(target=late, args=("process",)).start()
    subprocess.Popen("sleep 5; printf x >> popen", shell=True)
    lock = multiprocessing.get_context("spawn").Lock()  # which starts the resource tracker
    return os.path.isdir(shared.name)
"""


@pytest.fixture
def write_module(gl, monkeypatch):
    monkeypatch.syspath_prepend(gl.folder)
    return lambda name, text: (gl.folder / f"{name}.py").write_text(text)


@pytest.mark.parametrize("preload", [["keeper"], ["logging", "multiprocessing.util", "tempfile"]])
def test_a_trial_leaves_what_a_python_program_would(sweep, write_module, preload, capsys):
    def work(p):
        import keeper

        return keeper.work(p)

    write_module("keeper", KEEPER)
    assert [trial.value for trial in sweep(work, [0], preload=preload)] == [True]
    names = "at_import hook_at_import plain saver log stdio hook thread process popen"
    for name in names.split():
        assert Path(name).read_text().strip() == "x", name
    assert gzip.decompress(Path("packed").read_bytes()) == b"x"
    with zipfile.ZipFile("archive") as archive:
        assert len(archive.namelist()) == 1
    assert not list(Path().glob("scratch*"))
    assert "gave up" not in capsys.readouterr().err


def test_what_a_preloaded_module_made_lasts_for_every_trial(sweep, write_module):
    write_module("keeper", KEEPER + "at_import.write('once ')")

    def work(p):
        keeper = sys.modules["keeper"]
        keeper.at_import.write(p)
        return Path(keeper.shared.name).is_dir()

    assert [trial.value for trial in sweep(work, [*"ab"], preload=["keeper"], slots=1)] == [
        True
    ] * 2
    assert Path("at_import").read_text() == "once ab"


def test_a_trial_says_what_it_waits_for_and_gives_up_on_what_is_idle(sweep, capsys):
    def leave(what):
        import atexit

        def save_later():
            time.sleep(600)

        atexit.register(Path(f"hook-{what}").touch)
        sys.kept = open(what, "w")  # noqa: PTH123, SIM115
        sys.kept.write("x")
        if what == "thread":
            threading.Thread(target=time.sleep, args=(600,), name="uploader").start()
        elif what == "process":
            subprocess.Popen(["sleep", "600"])
        else:
            atexit.register(save_later)
        return what

    kinds = ["thread", "process", "hook"]
    assert [trial.value for trial in sweep(leave, kinds, slots=3)] == kinds
    said = capsys.readouterr().err
    for awaited in ("the thread 'uploader'", "the process sleep", "save_later in"):
        assert f"waiting for {awaited}" in said and f"s on {awaited}" in said
    assert [Path(kind).read_text() for kind in kinds] == ["x"] * 3
    assert Path("hook-thread").exists()


def test_a_worker_of_run_gives_up_on_an_idle_thread(capsys):
    def leave():
        threading.Thread(target=time.sleep, args=(600,), name="uploader").start()
        return 7

    assert gangline.run(leave, workers=1) == [7]
    assert "s on the thread 'uploader'" in capsys.readouterr().err


@pytest.mark.long
def test_a_thread_that_is_at_work_gets_longer(sweep):
    def upload():
        end = time.monotonic() + 14
        while time.monotonic() < end:
            pass
        Path("uploaded").touch()

    sweep(lambda _: threading.Thread(target=upload).start(), [0])
    assert Path("uploaded").exists()


def test_no_value_fails_for_its_size_or_its_looks(sweep):
    def make(kind):
        class Shy:
            def __str__(self):
                raise RuntimeError("no")

        if kind == "nested":
            return {f"k{i}": [["x" * 500] * 11] * 33 for i in range(100)}
        return {Shy(): 1} if kind == "shy" else b"x" * (120 << 20)

    nested, shy, large = sweep(make, ["nested", "shy", "large"], memory="200m")
    assert nested.value == make("nested") and len(repr(nested)) < 70_000
    assert list(shy.value.values()) == [1] and len(large.value) == 120 << 20


def return_what_the_caller_lacks(*_):
    sys.path.insert(0, "lib")
    import only_there

    return only_there.Model()


def test_a_value_that_the_caller_cannot_unpickle_is_kept(sweep, monkeypatch):
    Path("lib").mkdir()
    Path("lib/only_there.py").write_text("class Model: pass")
    with pytest.raises(gangline.Error, match="No module named 'only_there'") as from_run:
        gangline.run(return_what_the_caller_lacks, workers=2)
    (trial,) = sweep(return_what_the_caller_lacks, [0])
    with pytest.raises(gangline.Error, match="No module named 'only_there'") as from_trial:
        _ = trial.value
    monkeypatch.syspath_prepend("lib")
    for caught in (from_run, from_trial):
        file = Path(str(caught.value).split()[-1])
        assert type(pickle.loads(file.read_bytes())).__name__ == "Model"
    assert type(trial.value).__name__ == "Model"


def test_a_rank_that_fails_does_not_cost_the_others_values(sweep, gl):
    def work():
        while gangline.rank() and gangline.status()["tasks"][0]["state"] != "succeeded":
            time.sleep(0.01)
        return 1 / (1 - gangline.rank())

    with pytest.raises(ZeroDivisionError) as caught:
        gangline.run(work, workers=2)
    assert pickle.loads(Path(caught.value.status["folder"], "results/worker.0.0").read_bytes()) == 1


def test_text_that_is_not_utf8_is_logged(sweep):
    name = os.fsdecode(b"caf\xe9\0")
    (trial,) = sweep(lambda _: gangline.log(**{"file": name, name: 1}), [0])
    assert trial.metrics == {"file": "caf\\udce9\\0", "caf\\udce9\\0": 1}
