"""`gangline.fs` and its command on object stores, held to what the drivers themselves see."""

import errno
import os
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import flaky_proxy
import pytest
from gangline import StorageError, fs
from gangline._fsspec import driver

LARGE = random.Random(0).randbytes(11_000_003)


def stored(url):
    system, path = driver.open_file_system(url)
    system.invalidate_cache()
    return {name[len(path) + 1 :]: system.cat_file(name) for name in system.find(path)}


def read(path):
    with fs.open(path, "rb") as file:
        return file.read()


def test_files_and_folders_behave_as_local_ones(folder, put):
    assert not fs.exists(folder)
    fs.makedirs(f"{folder}/empty")
    assert fs.listdir(folder) == ["empty"] and fs.listdir(f"{folder}/empty") == []
    put(f"{folder}/a/b/one", "1")
    put(f"{folder}/a/none", "")
    for text in ("2", "3"):
        with fs.open(f"{folder}/a/log", "a") as file:
            file.write(text)
    assert fs.glob(f"{folder}/**/o*") == [f"{folder}/a/b/one"]
    assert fs.stat(f"{folder}/a").is_folder and fs.stat(f"{folder}/a/log").size == 2
    for error, call in [
        (FileExistsError, lambda: fs.open(f"{folder}/a/log", "x")),
        (FileNotFoundError, lambda: fs.open(f"{folder}/a/lo")),
        (FileNotFoundError, lambda: fs.listdir(f"{folder}/b")),
        (FileNotFoundError, lambda: fs.remove(f"{folder}/b")),
        (IsADirectoryError, lambda: fs.open(f"{folder}/a", "w")),
        (NotADirectoryError, lambda: fs.listdir(f"{folder}/a/log")),
    ]:
        with pytest.raises(error, match=folder):
            call()
    with pytest.raises(OSError, match=folder) as caught:
        fs.remove(f"{folder}/a")
    assert caught.value.errno == errno.ENOTEMPTY
    fs.rename(f"{folder}/a", f"{folder}/c")
    fs.rename(f"{folder}/c/log", f"{folder}/c/log")
    assert stored(folder) == {"c/b/one": b"1", "c/log": b"23", "c/none": b""}
    fs.remove(folder, recursive=True)
    assert not fs.exists(folder) and stored(folder) == {}


def test_two_spellings_of_a_path_are_one_file(folder, put):
    put(f"{folder}//a", "kept")
    fs.rename(f"{folder}/a", f"{folder}/./a")
    with pytest.raises(StorageError, match=r'takes no "\.\."'):
        fs.rename(f"{folder}/a", f"{folder}/b/../a")
    assert stored(folder) == {"a": b"kept"}


def test_no_folder_is_made_in_a_bucket_that_is_not_there():
    with pytest.raises(FileNotFoundError, match="s3://mistyped/x"):
        fs.makedirs("s3://mistyped/x")


def test_odd_names_are_taken_as_they_are(folder, put):
    names = ["a b", "a+b", "a%20b", "é=ü", "[ab]", "a", "*", "x&y;z", "a::b", "{a,b}", "a#1"]
    for name in names:
        put(f"{folder}/{name}", name)
    assert fs.listdir(folder) == sorted(names, key=str.encode)
    assert [read(f"{folder}/{name}").decode() for name in names] == names
    for name in ("*", "[ab]"):
        fs.remove(f"{folder}/{name}")
    assert len(fs.listdir(folder)) == len(names) - 2


@pytest.mark.parametrize(
    ("folder", "count"),
    [("s3", 1005), pytest.param("azure", 5005, marks=pytest.mark.long)],
    indirect=["folder"],
)
def test_a_listing_of_several_pages(folder, count):
    system, path = driver.open_file_system(folder)
    names = [f"{number:05}" for number in range(count)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: system.pipe_file(f"{path}/{name}", b"x"), names))
    assert fs.listdir(folder) == names


def test_a_write_appears_whole_or_not_at_all(folder, put):
    path = put(f"{folder}/file", "old")
    with pytest.raises(KeyError), fs.open(path, "wb") as file:
        file.write(LARGE)
        file.flush()
        assert stored(folder) == {"file": b"old"}
        raise KeyError
    assert stored(folder) == {"file": b"old"}


@pytest.mark.parametrize("way", ["up", "down"])
def test_a_connection_that_is_cut_is_tried_again(folder, put, way):
    flaky_proxy.ask(cut=way, after=1_500_000, times=3)
    assert read(put(f"{folder}/file", LARGE)) == LARGE
    assert flaky_proxy.ask()["faults"] == 3


def test_a_write_that_never_gets_through_leaves_the_old_file(folder, put, monkeypatch):
    path = put(f"{folder}/file", "old")
    monkeypatch.setenv("GANGLINE_FSSPEC_TIMEOUT", "1500ms")
    flaky_proxy.ask(cut="up", after=1_500_000, times=1000)
    with pytest.raises(StorageError, match=f"cannot write {path}: .*the store"):
        put(path, LARGE)
    assert stored(folder) == {"file": b"old"}


def test_throttling_is_waited_out_and_silence_is_not(s3, put, monkeypatch):
    path = put(f"{s3}/file", "text")
    flaky_proxy.ask(answer="throttle", times=4)
    assert read(path) == b"text"
    assert flaky_proxy.ask(answer="never", times=100)["faults"] == 4
    monkeypatch.setenv("GANGLINE_FSSPEC_TIMEOUT", "1s")
    with pytest.raises(StorageError, match=f"{path}: waited 1s for the store's answer"):
        read(path)


def test_a_file_that_is_replaced_while_it_is_read_is_refused(folder, put):
    with fs.open(put(f"{folder}/file", LARGE), "rb") as file:
        file.read(10)
        put(f"{folder}/file", LARGE[::-1])
        with pytest.raises(StorageError, match="has been replaced since it was opened"):
            file.read()


def test_wrong_credentials_are_named_and_not_shown(gl, folder, put):
    path = put(f"{folder}/file", "text")
    token = re.sub("sig=[^&]*", "sig=aHVzaA", os.environ["AZURE_STORAGE_SAS_TOKEN"])
    wrong = {"AWS_SECRET_ACCESS_KEY": "aHVzaA==", "AZURE_STORAGE_SAS_TOKEN": token}
    said = gl("fs", "cat", path, env=wrong, expect=125).stderr
    assert f"{path}: access is denied" in said and "renew the credentials" in said
    assert "aHVzaA" not in said


def test_expired_credentials_are_named(s3, put):
    path = put(f"{s3}/table.csv", "a\n1\n")
    with fs.open(path, "rb") as file:
        flaky_proxy.ask(answer="expire", times=100)
        with pytest.raises(PermissionError, match=f"{path}.*has expired.*renew the credentials"):
            file.read()


def test_the_command_copies_both_ways(gl, folder):
    (gl.folder / "tree/inner").mkdir(parents=True)
    (gl.folder / "tree/inner/large").write_bytes(LARGE)
    (gl.folder / "tree/lines").write_text("a\nb\n")
    gl("fs", "put", "tree", folder)
    assert stored(folder) == {"inner/large": LARGE, "lines": b"a\nb\n"}
    assert gl("count", "-n2", f"{folder}/lines").stdout == "2\n"
    gl("fs", "get", folder, "back")
    assert (gl.folder / "back/inner/large").read_bytes() == LARGE
    gl("fs", "rm", "-r", folder)
    assert stored(folder) == {}


def test_a_file_that_is_left_open_appears_at_exit_unless_the_script_has_failed(onelake):
    code = f"import gangline; file = gangline.fs.open('{onelake}/left', 'w'); file.write('open')"
    subprocess.run([sys.executable, "-c", code], check=True)
    failed = subprocess.run([sys.executable, "-c", code + "; file.write('half'); 1 / 0"])
    assert failed.returncode == 1 and stored(onelake) == {"left": b"open"}
