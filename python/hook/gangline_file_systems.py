"""Gives TensorFlow hdfs:// and fsspec's URLs, and gives fsspec and PyArrow hdfs://.

It keeps to the syntax of Python 2.7, as sitecustomize.py does, and is run only by Python 3.
"""

import ctypes
import os
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

_HERE = os.path.dirname(os.path.abspath(__file__))
_HDFS = ["hdfs", "webhdfs", "swebhdfs"]
# These are known even without fsspec, so that the error can say what to install.
_OBJECT_STORES = ["abfs", "abfss", "az", "gs", "s3", "s3a"]
_NOT_FOR_TENSORFLOW = ["file", "local", "http", "https"]  # not an engine


def _list_fsspec_schemes():
    # type: () -> list[str]
    if sys.version_info[:2] < (3, 9):
        return []
    try:
        import fsspec
    except ImportError:
        return _OBJECT_STORES
    known = set(fsspec.available_protocols()).union(fsspec.registry, _OBJECT_STORES)
    return sorted(known.difference(_HDFS, _NOT_FOR_TENSORFLOW))


def _attach_fsspec(library):
    # type: (ctypes.CDLL) -> None
    from importlib import import_module

    sys.path.append(_HERE)
    try:
        import_module("gangline_shipped._fsspec.bridge").attach(library)
    finally:
        sys.path.remove(_HERE)


def register_with_tensorflow(tensorflow):
    # type: (Any) -> None
    """Leave alone the schemes that TensorFlow has, and all if it will get tensorflow-io's."""
    from importlib.util import find_spec

    files = getattr(getattr(tensorflow, "io", None), "gfile", None)
    list_schemes = getattr(files, "get_registered_schemes", None)  # from TensorFlow 2.8
    if not list_schemes or "webhdfs" in list_schemes() or find_spec("tensorflow_io"):
        return
    taken, others = list_schemes(), _list_fsspec_schemes()
    schemes = [scheme.encode() for scheme in _HDFS + others if scheme not in taken]
    plugin = os.path.join(_HERE, "libgangline_hdfs.so")
    library = ctypes.CDLL(plugin)
    names = (ctypes.c_char_p * len(schemes))(*schemes)
    library.gang_tf_set_schemes(names, ctypes.c_size_t(len(schemes)))
    if others:
        _attach_fsspec(library)
    tensorflow.experimental.register_filesystem_plugin(plugin)


def _should_give_hdfs():
    # type: () -> bool
    """Not where PyArrow would find Hadoop's own libhdfs, in one of the places where it looks."""
    from importlib.util import find_spec

    home = os.environ.get("HADOOP_HOME", "")
    folders = [os.environ.get("ARROW_LIBHDFS_DIR", ""), home and home + "/lib/native"]
    folders += os.environ.get("LD_LIBRARY_PATH", "").split(":")
    if any(folder and os.path.exists(folder + "/libhdfs.so") for folder in folders):
        return False
    return sys.version_info[:2] >= (3, 9) and bool(find_spec("gangline") and find_spec("fsspec"))


def register_with_fsspec(fsspec):
    # type: (Any) -> None
    """By its name, so that nothing is imported until hdfs:// is used."""
    if _should_give_hdfs() and "hdfs" not in fsspec.registry:
        name = "gangline._hdfs_fsspec.HadoopFileSystem"
        fsspec.register_implementation("hdfs", name, clobber=True)


def register_with_pyarrow(pyarrow_fs):
    # type: (Any) -> None
    if _should_give_hdfs():
        patch_pyarrow(pyarrow_fs)


def patch_pyarrow(pyarrow_fs):
    # type: (Any) -> None
    """PyArrow and pandas resolve a URL with `pyarrow.fs.FileSystem.from_uri`. That class is
    compiled and cannot be changed, so a stand-in takes its name."""
    real = pyarrow_fs.FileSystem
    if type(real).__name__ == "StandIn":
        return

    def from_uri(uri):
        # type: (object) -> object
        if not isinstance(uri, str) or not uri.startswith("hdfs:/"):
            return real.from_uri(uri)
        from fsspec.core import url_to_fs

        ours, path = url_to_fs(uri)
        return pyarrow_fs.PyFileSystem(pyarrow_fs.FSSpecHandler(ours)), path

    checks = {
        "__instancecheck__": lambda _, instance: isinstance(instance, real),
        "__subclasscheck__": lambda _, kind: issubclass(kind, real),
    }
    stand_in = type("StandIn", (type,), checks)
    pyarrow_fs.FileSystem = stand_in("FileSystem", (real,), {"from_uri": staticmethod(from_uri)})
