"""Lets Keras save to and load from HDFS and object stores in every format.

Keras opens some formats with h5py or `open`, to which "hdfs://x" is a local folder named "hdfs:".
So those are written to a temporary folder and then copied with `tf.io.gfile`, and read likewise.

It keeps to the syntax of Python 2.7, as sitecustomize.py does, and is run only by Python 3.
"""

import contextlib
import errno
import functools
import io
import json
import os
import re
import sys
import tempfile

_ON_HDFS = re.compile(r"(s?web)?hdfs:(?=/)", re.IGNORECASE)
_SCHEME = re.compile(r"(?!file:|ram:)(\w+):(?=/)")
_MARK = "_gangline_reaches_hdfs"

MYPY = False
if MYPY:
    from collections.abc import Callable  # noqa: F401
    from typing import Any  # noqa: F401


def _match_registered(text):
    # type: (str) -> Any
    scheme = _SCHEME.match(text) if "tensorflow" in sys.modules else None
    list_schemes = scheme and getattr(_gfile(), "get_registered_schemes", None)
    return scheme if scheme and list_schemes and scheme.group(1) in list_schemes() else None


def _url_of(path):
    # type: (object) -> str
    """The path as `tf.io.gfile` takes it, or "" if it is local."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    scheme = (_ON_HDFS.match(text) or _match_registered(text)) if isinstance(text, str) else None
    if not scheme:
        return ""
    rest = scheme.string[scheme.end() :]
    if rest.startswith("//"):
        return scheme.group().lower() + rest
    if text is not path:
        raise ValueError(
            "pathlib has dropped slashes from " + scheme.string + ", so that its host cannot be "
            "told from a folder; give a URL as a str"
        )
    return scheme.group().lower() + "//" + rest


def _gfile():
    # type: () -> Any
    return __import__("tensorflow").io.gfile


def _upload(local, remote):
    # type: (str, str) -> None
    """What names the other files goes last: a folder's own files, and the index of shards."""
    if not os.path.isdir(local):
        _gfile().copy(local, remote, overwrite=True)
        return
    _gfile().makedirs(remote)
    names = sorted(os.listdir(local), key=lambda name: name.endswith((".json", ".pb")))
    for name in names:
        _upload(os.path.join(local, name), remote.rstrip("/") + "/" + name)


def _download(remote, local):
    # type: (str, str) -> None
    gfile = _gfile()
    if not gfile.exists(remote):
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), remote)
    if not gfile.isdir(remote):
        gfile.copy(remote, local)
        return
    os.mkdir(local)
    for name in gfile.listdir(remote):
        _download(remote + "/" + name, os.path.join(local, name))


def _shards_of(index):
    # type: (str) -> set[str]
    with open(index) as file:
        places = json.load(file)["weight_map"].values()
    lists = [place if isinstance(place, list) else [place] for place in places]
    return {os.path.basename(name) for names in lists for name in names}


def _may_overwrite(keras, url):
    # type: (Any, str) -> bool
    """Ask as Keras does."""
    utils = getattr(keras, "src", keras).utils
    return not _gfile().exists(url) or bool(utils.io_utils.ask_to_proceed_with_overwrite(url))


def _save(call, url):
    # type: (Callable[[str], object], str) -> object
    parent, name = url.rstrip("/").rsplit("/", 1)
    with tempfile.TemporaryDirectory(prefix="gangline-") as folder:
        result = call(os.path.join(folder, name))
        _upload(folder, parent + "/")  # sharded weights are several files
    return result


def _export(call, url):
    # type: (Callable[[str], object], str) -> object
    """Keras prints where it has exported to, which should not be the temporary folder."""
    printed, places = io.StringIO(), []

    def call_quietly(local):
        # type: (str) -> object
        places.append(local)
        with contextlib.redirect_stdout(printed):
            return call(local)

    result = _save(call_quietly, url)
    sys.stdout.write(printed.getvalue().replace(places[0], url))
    return result


def _load(call, url):
    # type: (Callable[[str], object], str) -> object
    gfile = _gfile()
    parent, name = url.rstrip("/").rsplit("/", 1)
    if gfile.isdir(url) and not gfile.exists(parent + "/" + name + "/config.json"):
        return call(url)  # not a model of Keras's own, and perhaps a large folder
    with tempfile.TemporaryDirectory(prefix="gangline-") as folder:
        local = os.path.join(folder, name)
        _download(parent + "/" + name, local)
        if name.endswith(".weights.json"):
            for shard in _shards_of(local):
                _download(parent + "/" + shard, os.path.join(folder, shard))
        return call(local)


def _needs_copy(keras, url):
    # type: (Any, str) -> bool
    """Keras 3 takes its own archives to a URL by itself, and Keras 2 TensorFlow's formats."""
    if keras.__version__.startswith("2."):
        return url.endswith((".h5", ".hdf5"))
    return not url.endswith(".keras")


def _wrap(keras, function, position, transfer):
    # type: (Any, Any, int, Callable[[Any, str], object]) -> Any
    """`function` has `filepath` at `position`, and if it saves, `overwrite` after that."""

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        # type: (object, object) -> object
        is_positional = len(args) > position
        url = _url_of(args[position] if is_positional else kwargs.get("filepath"))
        if not url:
            return function(*args, **kwargs)

        def call(path):
            # type: (str) -> object
            if is_positional:
                return function(*(args[:position] + (path,) + args[position + 1 :]), **kwargs)  # noqa: RUF005
            return function(*args, **dict(kwargs, filepath=path))

        if not _needs_copy(keras, url):
            return call(url)
        overwrite = (
            args[position + 1] if len(args) > position + 1 else kwargs.get("overwrite", True)
        )
        if transfer is _save and not overwrite and not _may_overwrite(keras, url):
            return None
        return transfer(call, url)

    return wrapper


def _check_callbacks_paths(path_to_string):
    # type: (Any) -> Any
    """Callbacks turn their paths into text with this, and then make the folders above them."""

    @functools.wraps(path_to_string)
    def wrapper(path):
        # type: (object) -> object
        return _url_of(path) or path_to_string(path)

    return wrapper


def _replace_everywhere(keras, replacements):
    # type: (Any, dict[int, object]) -> None
    """Keras exports a function from several modules. `replacements` is by the old one's id."""
    for name, module in list(sys.modules.items()):
        if name.startswith(keras.__name__ + ".") and module is not None:
            for key in ("save_model", "save_weights", "load_model", "load_weights"):
                if id(vars(module).get(key)) in replacements:
                    setattr(module, key, replacements[id(vars(module)[key])])


def patch(keras):
    # type: (Any) -> None
    """Call it with the module `keras` or `tf_keras`, once that has been imported."""
    if not hasattr(keras, "Model") or not hasattr(keras, "__version__") or _MARK in vars(keras):
        return
    setattr(keras, _MARK, True)
    methods = {"save": _save, "save_weights": _save, "load_weights": _load, "export": _export}
    for name, transfer in methods.items():
        if hasattr(keras.Model, name):
            setattr(keras.Model, name, _wrap(keras, getattr(keras.Model, name), 1, transfer))

    saving = getattr(keras, "saving", None)
    functions = [
        (getattr(keras.models, "save_model", None), 1, _save),
        (getattr(keras.models, "load_model", None), 0, _load),
        (getattr(saving, "save_weights", None), 1, _save),
        (getattr(saving, "load_weights", None), 1, _load),
    ]
    _replace_everywhere(keras, {id(one[0]): _wrap(keras, *one) for one in functions if one[0]})

    file_utils = sys.modules.get(keras.__name__ + ".src.utils.file_utils")
    if file_utils:
        vars(file_utils)["path_to_string"] = _check_callbacks_paths(file_utils.path_to_string)
