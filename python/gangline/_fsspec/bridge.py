"""struct gang_fsspec_driver, on the operations of driver.py."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import gc
import os
import sys
import threading
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from .._core import constants

_TEXT_SIZE = 1020


class Status(ctypes.Structure):
    """struct gang_fs_status."""

    _fields_ = (
        ("size", c_uint64),
        ("modified_ns", c_int64),
        ("identity", c_uint64),
        ("device", c_uint64),
        ("mode", c_int),
        ("is_folder", c_bool),
        ("is_special", c_bool),
        ("is_link", c_bool),
    )


class Failure(ctypes.Structure):
    """struct gang_error."""

    _fields_ = (("code", c_int), ("text", ctypes.c_char * _TEXT_SIZE))

    def set(self, code: int, text: str) -> None:
        cut = text.encode(errors="replace")[: _TEXT_SIZE - 1]
        self.code, self.text = code, cut.decode(errors="ignore").encode()

    def set_interrupted(self, cause: BaseException) -> None:
        """No exception can pass through C, so Ctrl-C is raised again when C has returned."""
        self.set(constants.ERROR_SYSTEM, "it was interrupted")
        _interruptions.cause = cause


_interruptions = threading.local()


def raise_if_interrupted() -> None:
    if cause := vars(_interruptions).pop("cause", None):
        raise cause


def _flush_open_files() -> None:
    """Python would close them too late for a driver to work. If the script has failed, a file may
    be half written, and must not replace a whole one; but its summaries are still wanted."""
    tf, has_failed = sys.modules.get("tensorflow"), hasattr(sys, "last_value")
    kinds = (tf.summary.SummaryWriter, tf.io.gfile.GFile) if tf and hasattr(tf, "io") else ()
    for one in gc.get_objects():
        try:
            if issubclass(type(one), kinds[:1] if has_failed else kinds):
                with contextlib.suppress(AttributeError, RuntimeError):  # it is closed
                    one.flush()
            elif "publish_if_left_open" in vars(type(one)):
                one.publish_if_left_open(has_failed)
        except Exception as error:
            print(f"gangline: {error}", file=sys.stderr)


@functools.cache
def _load_driver() -> Any:
    import concurrent.futures.thread  # noqa: F401

    from . import driver

    # The drivers need thread pools, which are shut down before `atexit` runs.
    with contextlib.suppress(RuntimeError):
        vars(threading).get("_register_atexit", atexit.register)(_flush_open_files)
    return driver


def _to_c(status: Any) -> Status:
    mode = 0o755 if status.is_folder else 0o644
    return Status(status.size, status.modified * 10**9, status.identity, 0, mode, status.is_folder)


def _stat(url: str, status: Any) -> None:
    status[0] = _to_c(_load_driver().stat(url))


def _list(library: ctypes.CDLL, url: str, listing: int) -> None:
    for name, status in _load_driver().list_folder(url).items():
        path = os.fsencode(f"{url.removesuffix('/')}/{name}")
        pointers = c_void_p(listing), path, ctypes.byref(_to_c(status)), ctypes.byref(Failure())
        if library.gang_fsspec_add_entry(*pointers) < 0:
            raise MemoryError


def _read(url: str, identity: int, offset: int, address: int, size: int) -> None:
    """Through a copy, since a thread that is given up on may write later."""
    buffer = (ctypes.c_char * size)()
    _load_driver().read(url, identity, offset, memoryview(buffer).cast("B"))
    ctypes.memmove(address, buffer, size)


def _forward(name: str) -> Callable[..., None]:
    return lambda *arguments: getattr(_load_driver(), name)(*arguments)


def _callback(operation: Callable[..., None], *parameters: Any) -> Any:
    def call(*arguments: Any) -> int:
        *given, failure = arguments
        try:
            operation(*(os.fsdecode(one) if isinstance(one, bytes) else one for one in given))
        except Exception as error:
            from . import retry

            failure[0].set(retry.code_of(error), retry.describe(error))
            return -1
        except BaseException as cause:
            failure[0].set_interrupted(cause)
            return -1
        return 0

    return ctypes.CFUNCTYPE(c_int, *parameters, POINTER(Failure))(call)


def attach(library: ctypes.CDLL) -> None:
    """Call it once for each library that has src/fs. It imports nothing until a URL is used."""
    callbacks = [
        _callback(_stat, c_char_p, POINTER(Status)),
        _callback(functools.partial(_list, library), c_char_p, c_void_p),
        _callback(_forward("make_folder"), c_char_p),
        _callback(_forward("remove"), c_char_p, c_bool),
        _callback(_forward("rename"), c_char_p, c_char_p),
        _callback(_read, c_char_p, c_uint64, c_uint64, c_void_p, c_size_t),
        _callback(_forward("upload"), c_char_p, c_char_p),
    ]
    table = (c_void_p * len(callbacks))(*(ctypes.cast(one, c_void_p) for one in callbacks))
    vars(library)["fsspec_driver"] = callbacks, table
    library.gang_fsspec_attach(table)
    atexit.register(library.gang_python_exit, ctypes.pythonapi.Py_IsInitialized)
