"""`gangline fs` and `gangline.fs`, on local files."""

import json
import signal
import socket
import subprocess

import pytest
from gangline import fs
from support import python, wait_for


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mv", "a", "b"], "it has ls, cat, put, get and rm"),
        (["cat", "missing"], "missing: No such file"),
        (["rm", "."], "is a folder; give -r"),
        (["rm", "-r", "."], "is not removed"),
    ],
)
def test_a_bad_command(gl, arguments, message):
    done = gl("fs", *arguments, env={"HADOOP_CONF_DIR": str(gl.folder)}, expect=125)
    assert message in done.stderr
    assert done.stdout == ""


def test_fs_copies_lists_prints_and_removes(gl, save):
    save("one\n", "tree/a b%20.txt")
    save("two\n", "tree/deep/b.txt")
    save("", "tree/_SUCCESS")
    gl("fs", "put", "tree", "copy")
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
    gl("fs", "rm", "-r", "copy", "missing", expect=125)
    assert (gl.folder / "copy").exists()
    gl("fs", "rm", "-r", "-f", "copy", "missing")
    assert not (gl.folder / "copy").exists()


def test_an_interrupted_copy_leaves_nothing(gl, save):
    target = save("old", "out/file")
    process = gl.start("fs", "put", "-f", "-", target, stdin=subprocess.PIPE)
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
    gl("fs", "rm", "d/**/*.tmp", "d/link")
    gl("fs", "rm", "-r", "d/*/")
    assert fs.glob(tmp_path / "*/*") == [f"{tmp_path}/d/_keep.py", f"{tmp_path}/outside/b.tmp"]


def test_appending_stores_at_each_flush_and_despite_a_failure(tmp_path):
    path = tmp_path / "log"
    with pytest.raises(KeyError), fs.open(path, "a") as one, fs.open(path, "a") as other:
        print("one", file=one, flush=True)
        assert path.read_text() == "one\n"
        print("two", file=other)
        raise KeyError
    assert path.read_text() == "one\ntwo\n"


def test_an_interruption_while_closing_publishes_nothing(save, monkeypatch):
    def interrupt_after(*arguments, call=fs._native.call):
        monkeypatch.undo()
        call(*arguments)
        raise KeyboardInterrupt

    path = save("old")
    with pytest.raises(KeyboardInterrupt), fs.open(path, "w") as file:
        file.write("new")
        monkeypatch.setattr(fs._native, "call", interrupt_after)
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
