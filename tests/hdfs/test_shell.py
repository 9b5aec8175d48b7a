"""`gangline fs` as a user of Hadoop's shell expects it, and who the user is."""

import re

import cluster
import pytest
from gangline import fs

TRASH = "hdfs:///user/root/.Trash/Current"


def status_of(path):
    return cluster.webhdfs("GET", path, "GETFILESTATUS")["FileStatus"]


def tree_of(folder):
    """The times that are added to names in the trash are left out."""
    paths = (path.removeprefix(folder) for path in fs.glob(f"{folder}/**"))
    return sorted(re.sub(r"\d{13}", "-TIME", path) for path in paths)


def test_rm_fills_the_trash_as_hadoops_does(gl, folder, put, configure):
    configure(fs_trash_interval=0.5)
    trash = TRASH + folder.removeprefix("hdfs://")
    for who in ("ours", "theirs"):
        for name in ("a", "b/deep/file", "c/file", "twice"):
            put(name, f"{who}/{name}")
        for name in ("c", "twice"):  # names that are taken there
            with fs.open(f"{trash}/{who}/{name}", "w") as file:
                file.write("earlier")
    names = ("a", "b", "c/file", "twice")
    said = gl("fs", "rm", "-r", *(f"{folder}/ours/{name}" for name in names)).stderr
    cluster.hadoop("fs.FsShell", "-rm", "-r", *(f"{folder}/theirs/{name}" for name in names))
    assert tree_of(f"{trash}/ours") == tree_of(f"{trash}/theirs")
    assert tree_of(f"{folder}/ours") == ["/c"]
    assert fs.open(f"{trash}/ours/twice").read() == "earlier"
    assert status_of(fs.glob(f"{trash}/ours/c?*")[0])["permission"] == "700"

    gl("fs", "mv", re.search(r"/b to the trash, as (\S+)", said)[1], folder)
    assert fs.open(f"{folder}/b/deep/file").read() == "b/deep/file"
    assert gl("fs", "rm", "-r", f"{trash}/ours").stderr == ""
    assert not fs.glob(f"{TRASH}/user")
    assert "holds the trash" in gl("fs", "rm", "-r", "hdfs:///user", expect=125).stderr


@pytest.mark.parametrize("option", ["--skip-trash", "-skipTrash", None])
def test_rm_for_good(gl, folder, put, configure, option):
    configure(fs_trash_interval=60 if option else 0)
    gl("fs", "rm", *filter(None, [option]), put("text"))
    assert fs.listdir(folder) == []
    assert not fs.exists(TRASH + folder.removeprefix("hdfs://"))


def test_a_file_stays_if_the_trash_cannot_take_it(gl, folder, put, configure):
    configure(fs_trash_interval=60)
    path = put("text")
    cluster.webhdfs("PUT", folder, "SETOWNER", owner="homeless")
    env = {"HADOOP_USER_NAME": "homeless"}
    assert "give --skip-trash" in gl("fs", "rm", path, env=env, expect=125).stderr
    assert fs.exists(path)
    gl("fs", "rm", "--skip-trash", path, env=env)
    assert not fs.exists(path)


def test_mkdir_mv_and_two_stars(gl, folder, put):
    for name in ("a", "b", "tree/deep/c"):
        put(name, f"in/{name}")
    gl("fs", "mkdir", f"{folder}/x/y")
    assert "give -f" in gl("fs", "mv", f"{folder}/in/a", f"{folder}/in/b", expect=125).stderr
    gl("fs", "mv", f"{folder}/in", f"{folder}/in/tree", expect=125)
    gl("fs", "mv", "-f", f"{folder}/in/a", f"{folder}/in/b")
    gl("fs", "mv", f"{folder}/in/**", folder.replace("://", "://lake") + "/x/y")
    assert tree_of(f"{folder}/x") == ["/y", "/y/b", "/y/tree", "/y/tree/deep", "/y/tree/deep/c"]
    assert gl("fs", "cat", f"{folder}/**").stdout == "atree/deep/c"


@pytest.mark.parametrize(
    "env",
    [
        {"SPARK_USER": "me"},
        {"SPARK_USER": "other", "HADOOP_USER_NAME": "me"},
        {"HADOOP_USER_NAME": "me@EXAMPLE.COM"},
        {"HADOOP_PROXY_USER": "me"},
    ],
)
def test_who_the_user_is(gl, folder, put, env):
    cluster.webhdfs("PUT", folder, "SETOWNER", owner="me")
    gl("fs", "put", put("text"), f"{folder}/copy", env=env)
    assert status_of(f"{folder}/copy")["owner"] == "me"


def test_a_name_that_webhdfs_refuses_is_explained(gl, folder):
    said = gl("fs", "ls", folder, env={"HADOOP_USER_NAME": "1000680000"}, expect=125).stderr
    assert 'does not take "1000680000" as a user\'s name; set HADOOP_USER_NAME' in said
