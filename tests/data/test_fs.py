"""`gangline fs` and `gangline.fs`, on local files."""

import glob
import json
import re
import signal
import socket
import subprocess
import threading
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from gangline import data, fs
from support import python, wait_for


@pytest.fixture(autouse=True)
def _without_hadoop(monkeypatch, tmp_path):
    """Where the site files name a cluster, even a path that is only read needs its scheme."""
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "no-site-files"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cp", "a", "b"], "it has ls, cat, put, get, mkdir, mv and rm"),
        (["cat", "missing"], "missing: No such file"),
        (["rm", "file://HERE/."], "is a folder; give -r"),
        (["rm", "-r", "file://HERE/."], "is not removed"),
        (["rm", "-r", "file://name"], "file:// takes an absolute path"),
        (["mv", "file://HERE", "hdfs:///x"], "copy with put or get"),
    ],
)
def test_a_bad_command(gl, arguments, message):
    arguments = [word.replace("HERE", str(gl.folder)) for word in arguments]
    done = gl("fs", *arguments, env={"HADOOP_CONF_DIR": str(gl.folder)}, expect=125)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    "arguments",
    [
        ["rm", "-r", "PATH"],
        ["rm", "-r", "-f", "file://HERE/other", "PATH"],
        ["put", "other", "PATH"],
        ["mkdir", "PATH/new"],
        ["mv", "file://HERE/other", "PATH"],
        ["mv", "PATH", "file://HERE/new"],
        ["ls", "PATH"],
        ["cat", "PATH"],
        ["get", "PATH", "new"],
    ],
)
@pytest.mark.parametrize("path", ["data", "./data", "HERE/data"])
def test_a_path_that_may_be_meant_for_hdfs_needs_its_scheme(gl, save, arguments, path):
    site = "<property><name>fs.defaultFS</name><value>hdfs://127.0.0.1:1</value></property>"
    save(f"<configuration>{site}</configuration>", "conf/core-site.xml")
    save("kept", "data/file")
    save("kept", "other")
    env = {"HADOOP_CONF_DIR": "conf" if arguments[0] in ("ls", "cat", "get") else "none"}
    words = [word.replace("PATH", path).replace("HERE", str(gl.folder)) for word in arguments]
    before = sorted(gl.folder.rglob("*"))
    said = gl("fs", *words, env=env, expect=125).stderr
    assert sorted(gl.folder.rglob("*")) == before

    bare, local = re.search(r"is (\S+) on HDFS.* Write hdfs:///\S+ or (\S+)", said).groups()
    gl("fs", *(local if word == bare else word for word in words), env=env)


def test_mkdir_and_mv(gl, save):
    here = f"file://{gl.folder}"
    for name in ("a.txt", "b.txt", "tree/deep/c.txt"):
        save(name, f"in/{name}")
    gl("fs", "mkdir", f"{here}/x/y", f"{here}/in")
    gl("fs", "-mkdir", "-p", f"{here}/x/y")
    assert "give -f" in gl("fs", "mv", f"{here}/in/a.txt", f"{here}/in/b.txt", expect=125).stderr
    assert "not a folder" in gl("fs", "mv", f"{here}/in/*.txt", f"{here}/z", expect=125).stderr
    gl("fs", "mv", f"{here}/in", f"{here}/in/tree", expect=125)
    gl("fs", "mv", "-f", f"{here}/in/a.txt", f"{here}/in/b.txt")
    gl("fs", "mv", f"{here}/in/**", f"{here}/x/y")
    gl("fs", "mv", f"{here}/x", f"{here}/out/")
    found = {str(p.relative_to(gl.folder)): p.read_text() for p in gl.folder.rglob("*.txt")}
    assert found == {"out/x/y/b.txt": "a.txt", "out/x/y/tree/deep/c.txt": "tree/deep/c.txt"}


def test_fs_copies_lists_prints_and_removes(gl, save):
    save("one\n", "tree/a b%20.txt")
    save("two\n", "tree/deep/b.txt")
    save("", "tree/_SUCCESS")
    gl("fs", "put", "tree", f"file://{gl.folder}/copy")
    listed = json.loads(gl("fs", "ls", "-r", "--json", "copy").stdout)
    assert [(one["path"], one["size"], one["is_folder"]) for one in listed] == [
        ("copy/_SUCCESS", 0, False), ("copy/a b%20.txt", 4, False),
        ("copy/deep", 0, True), ("copy/deep/b.txt", 4, False),
    ]  # fmt: skip
    assert "copy/deep/\n" in gl("fs", "ls", "copy").stdout
    assert gl("fs", "cat", "copy").stdout == "one\ntwo\n"

    assert (
        "give -f to replace it"
        in gl("fs", "get", "tree/deep/b.txt", "copy/deep", expect=125).stderr
    )
    gl("fs", "get", "-f", "tree/*.txt", "copy/deep/b.txt")
    assert gl("fs", "cat", f"file://{gl.folder}/copy/deep/b.txt").stdout == "one\n"
    gl("fs", "rm", "-r", f"file://{gl.folder}/copy", "file:///missing", expect=125)
    assert (gl.folder / "copy").exists()
    gl("fs", "rm", "-r", "-f", f"file://{gl.folder}/copy", "file:///missing")
    assert not (gl.folder / "copy").exists()


def test_an_interrupted_copy_leaves_nothing(gl, save):
    target = save("old", "out/file")
    process = gl.start("fs", "put", "-f", "-", f"file://{target}", stdin=subprocess.PIPE)
    process.stdin.write("new")
    process.stdin.flush()
    wait_for(lambda: [p for p in target.parent.glob(".*") if p.stat().st_size], "the draft")
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert (fs.listdir(target.parent), target.read_text()) == (["file"], "old")


def test_a_file_appears_whole_or_not_at_all(save, tmp_path):
    path = save("old", "file")
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)
    with pytest.raises(KeyError), fs.open(path, "w") as file:
        file.write("x" * 5_000_000)
        raise KeyError
    assert fs.listdir(tmp_path) == ["file", "link"]
    with fs.open(tmp_path / "link", "w") as file:
        file.write("né\n")
        file.flush()
        assert path.read_text() == "old"
    with fs.open(path, "ab") as file:
        file.write(b"w")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == ("né\nw".encode(), 0o640)
    assert list(fs.open(path)) == ["né\n", "w"]
    with pytest.raises(FileExistsError):
        fs.open(path, "x")
    with pytest.raises(IsADirectoryError):
        fs.open(tmp_path)
    with pytest.raises(ValueError, match="mode is 'r\\+'"):
        fs.open(path, "r+")


def test_patterns_take_what_a_shells_would(gl, save, tmp_path):
    for name in ("d/_keep.py", "d/sub/a.tmp", "d/sub/x", "d/other/x", "outside/b.tmp"):
        save("text", name)
    (tmp_path / "d/link").symlink_to("../outside")
    assert (
        "has the name of another source" in gl("fs", "get", "-f", "d/*/x", "o/", expect=125).stderr
    )
    gl("fs", "rm", f"file://{tmp_path}/d/**/*.tmp", f"file://{tmp_path}/d/link")
    gl("fs", "rm", "-r", f"file://{tmp_path}/d/*/")
    assert fs.glob(tmp_path / "*/*") == [f"{tmp_path}/d/_keep.py", f"{tmp_path}/outside/b.tmp"]


@pytest.mark.parametrize(
    ("pattern", "in_python"),
    [
        ("d/**", "d/**/*"),
        ("d/**/", "d/**/*/"),
        ("d/**/**/*.csv", "d/**/*.csv"),
        ("**/e/**", "**/e/**/*"),
        ("d/**.csv", "d/**/*.csv"),
        ("d/e**3.csv", "d/e/**/3.csv"),
    ],
)
def test_two_stars_match_at_any_depth(save, tmp_path, pattern, in_python):
    for name in ("d/1.csv", "d/e/2.txt", "d/e/f/g/3.csv", "d/.hidden/4.csv", "d/e/_5.csv"):
        save("text", name)
    expected = glob.glob(f"{tmp_path}/{in_python}", recursive=True)  # noqa: PTH207
    assert expected
    assert fs.glob(f"{tmp_path}/{pattern}") == sorted({path.rstrip("/") for path in expected})


@pytest.mark.parametrize("pattern", ["", "/*", "/**", "/*/*.txt", "/{latest,v1}"])
def test_a_file_that_several_links_lead_to_is_read_once(gl, save, tmp_path, pattern):
    first = save("one\n", "data/v1/a.txt")
    save("one\n", "data/v1/twin.txt")
    (tmp_path / "data/latest").symlink_to("v1")
    (tmp_path / "data/v1/b.txt").symlink_to(first)
    (tmp_path / "data/v1/c.txt").hardlink_to(first)
    (tmp_path / "data/v1/circle").symlink_to("..")
    assert data.count(f"{tmp_path}/data{pattern}") == 2
    assert gl("fs", "cat", f"data{pattern}").stdout == "one\none\n"


def test_a_file_is_named_by_the_route_without_links(save, tmp_path):
    save(b"\x1f\x8b\x08 broken", "data/v1/file")
    (tmp_path / "data/latest").symlink_to("v1")
    for pattern in ("data", "data/*", "data/*/file"):
        with pytest.raises(Exception, match="data/v1/file"):
            data.count(tmp_path / pattern)


@pytest.mark.parametrize("pattern", ["", "/**", "/*" * 30])
def test_a_maze_of_links_is_not_walked_route_by_route(gl, save, tmp_path, pattern):
    """There are 2**60 routes to the one file."""
    save("row\n", "60/file")
    for level in range(60):
        (tmp_path / str(level)).mkdir()
        for name in "xy":
            (tmp_path / f"{level}/{name}").symlink_to(f"../{level + 1}")
    start = "30" if "/*/" in pattern else "0"
    assert gl("count", start + pattern).stdout == "1\n"
    assert len(json.loads(gl("fs", "ls", "-r", "--json", start).stdout)) == 2


def test_appending_stores_at_each_flush_and_despite_a_failure(tmp_path):
    path = tmp_path / "log"
    with pytest.raises(KeyError), fs.open(path, "a") as one, fs.open(path, "a") as other:
        print("one", file=one, flush=True)
        assert path.read_text() == "one\n"
        print("two", file=other)
        raise KeyError
    assert path.read_text() == "one\ntwo\n"


def test_an_interruption_while_closing_publishes_nothing(save, monkeypatch):
    def interrupt_after(*arguments, call=fs.native.call):
        monkeypatch.undo()
        call(*arguments)
        raise KeyboardInterrupt

    path = save("old")
    with pytest.raises(KeyboardInterrupt), fs.open(path, "w") as file:
        file.write("new")
        monkeypatch.setattr(fs.native, "call", interrupt_after)
    assert (path.read_text(), fs.listdir(path.parent)) == ("old", [path.name])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_byte_order_mark_is_written_once(tmp_path, monkeypatch, encoding):
    for mode in "wa":
        monkeypatch.chdir(tmp_path)
        with fs.open("text", mode, encoding=encoding) as file:
            file.write("né")
            monkeypatch.chdir("/")
    assert (tmp_path / "text").read_bytes() == "néné".encode(encoding)


def test_site_files_with_includes_variables_and_final_values(gl, save):
    def site(**values):
        return "".join(
            f"<property><name>{k}</name><value>{v}</value></property>" for k, v in values.items()
        )

    final = site(host="127.0.0.1").replace("</value>", "</value><final>true</final>")
    save(f"<configuration>{final}</configuration>", "conf/more.xml")
    include = '<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="more.xml"/>'
    own = site(**{"host": "other", "fs.defaultFS": "webhdfs://${host}:${env.PORT}"})
    save(f"\ufeff<configuration>{include}\r\n{own}</configuration>", "conf/core-site.xml")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"HADOOP_CONF_DIR": "conf", "PORT": str(closed.getsockname()[1]), "no_proxy": "*"}
        done = gl("fs", "ls", "hdfs:///", env=env, expect=125)
    assert f"no NameNode answers on its HTTP port: 127.0.0.1:{env['PORT']}" in done.stderr


def test_a_task_still_runs_its_own_sitecustomize(gl, save):
    folder = save("import sys; sys.mark = 'mine'", "own/sitecustomize.py").parent
    done = gl("run", f"--env=PYTHONPATH={folder}", *python("import sys; print(sys.mark)"))
    assert done.stdout == "[worker:0] mine\n"


def test_an_entry_says_what_the_system_says(save):
    path = save("four")
    assert fs.stat(path) == fs.Entry(
        str(path), 4, pytest.approx(path.stat().st_mtime, abs=1e-3), False
    )
    assert fs.stat(path.parent).is_folder


def test_a_name_that_a_driver_would_cut_short_overwrites_nothing():
    class Forgetful(MemoryFileSystem):
        protocol = "forgetful"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("forgetful:/").partition("#")[0])

    fsspec.register_implementation("forgetful", Forgetful, clobber=True)
    with fs.open("forgetful://box/deep/a", "w") as file:
        file.write("first")
    with pytest.raises(OSError, match="would take that name for another"):
        fs.open("forgetful://box/deep/a#1", "w")
    assert Forgetful().cat("/box/deep/a") == b"first"


def test_a_trial_of_tune_changes_no_object_store(monkeypatch):
    fsspec.filesystem("memory").pipe("/tuned/kept", b"1")
    monkeypatch.setenv("GANGLINE_DISCARD_WRITES", "1")
    for change in (
        lambda: fs.open("memory://tuned/kept", "w").close(),
        lambda: fs.remove("memory://tuned/kept"),
        lambda: fs.rename("memory://tuned/kept", "memory://tuned/moved"),
    ):
        with pytest.raises(PermissionError, match="a trial of `gangline tune` may not change"):
            change()
    assert fs.open("memory://tuned/kept").read() == "1"


def test_an_upload_that_was_given_up_on_sends_no_other_file(tmp_path, monkeypatch):
    may_go_on, has_ended = threading.Event(), threading.Event()

    class Slow(MemoryFileSystem):
        protocol = "slow"

        def put_file(self, file, path, **options):
            may_go_on.wait()
            self.pipe_file("/late", Path(file).read_bytes())
            has_ended.set()

    fsspec.register_implementation("slow", Slow, clobber=True)
    monkeypatch.setenv("GANGLINE_FSSPEC_TIMEOUT", "500ms")
    with pytest.raises(OSError, match="waited"), fs.open("slow://box/late", "w") as file:
        file.write("ours")
    (tmp_path / "other").write_text("unrelated")
    with (tmp_path / "other").open():
        may_go_on.set()
        assert has_ended.wait(30)
    assert Slow().cat("/late") == b"ours"


def test_objects_that_no_path_can_name_are_not_passed_over():
    fsspec.filesystem("memory").pipe({"/box/odd//a": b"1", "/box/odd/b": b"2"})
    with pytest.raises(OSError, match='objects with "//" in their names'):
        fs.listdir("memory://box/odd")
