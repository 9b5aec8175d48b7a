"""Ending a trial, or a worker of `gangline.run`, as Python ends a program, within a deadline.

Tearing the interpreter down takes half a second with TensorFlow. So a trial takes those steps of
Python's whose effects last, in Python's order, and then calls `os._exit`.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import io
import os
import signal
import stat
import sys
import threading
import time
import types
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from gangline._core import user_modules

_NOTICE_SECONDS = 1  # before a trial says what it waits for
_IDLE_SECONDS = 10  # how long it waits for something that does no work
_LONGEST_SECONDS = 600  # how long it waits for something that is working
_IDLE_CPU_SHARE = 0.02
_DEFINITIONS = (types.ModuleType, types.FunctionType, type, str, int, float)
_FILE_BASE = io.IOBase.__mro__[1]  # the class in C from which every file derives


def _find_instances(base: type) -> list[Any]:
    """Those that were made since `gc.freeze`. `isinstance` would run code of lazy proxies."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if base in kind.__mro__}
    return [one for one in objects if type(one) in kinds]


def _find_files() -> list[Any]:
    return _find_instances(_FILE_BASE)


def _flush_summaries() -> None:
    """TensorFlow itself holds the default writer, which flushes only when it is destroyed."""
    summary = getattr(sys.modules.get("tensorflow"), "summary", None)
    base = getattr(summary, "SummaryWriter", None)
    for writer in _find_instances(base) if base else ():
        with contextlib.suppress(Exception):  # it has been closed
            writer.flush()


def _layer(file: Any) -> int:
    """Text goes through a compressor, that through a buffer, and that to a descriptor."""
    if isinstance(file, io.TextIOBase):
        return 0
    if isinstance(file, (io.BufferedWriter, io.BufferedRandom)):
        return 2
    return 3 if isinstance(file, io.RawIOBase) else 1


def _writable(files: list[Any]) -> Iterator[Any]:
    """From the outermost to the innermost."""
    for file in sorted(files, key=_layer):
        try:
            is_writable = not file.closed and file.writable()
        except Exception:  # it is detached, or was never finished
            continue
        if is_writable:
            yield file


def _call(file: Any, method: str) -> None:
    try:
        getattr(file, method)()
    except Exception as error:
        _say(f"cannot {method} {file!r}: {error}")


def _say(text: str) -> None:
    """Not through `sys.stderr`, whose lock another thread may hold."""
    with contextlib.suppress(OSError):
        os.write(2, f"gangline: {text}\n".encode(errors="replace"))


def _is_standard_stream(file: Any) -> bool:
    try:
        return bool(file.fileno() <= 2)
    except Exception:
        return False


def _read_proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def _children() -> dict[int, tuple[str, float]]:
    """Each live descendant's name, and the CPU seconds that it and its reaped children have had."""
    parents, facts = {}, {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        name, _, rest = _read_proc(pid, "stat").partition("(")[2].rpartition(")")
        fields = rest.split()
        if fields and fields[0] != "Z":
            parents[pid] = int(fields[1])
            facts[pid] = name, sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    found = [os.getpid()]
    for ancestor in found:
        found.extend(pid for pid, parent in parents.items() if parent == ancestor)
    return {pid: facts[pid] for pid in found[1:]}


def _queued_seconds(pid: int) -> float:
    """How long the process's threads, but for the calling one, have been ready and had no CPU."""
    try:
        threads = {task.name for task in Path(f"/proc/{pid}/task").iterdir()}
    except OSError:  # it has just ended
        return 0
    threads.discard(str(threading.get_native_id()))
    counts = [_read_proc(pid, f"task/{thread}/schedstat").split() for thread in threads]
    return sum(int(fields[1]) for fields in counts if fields) / 1e9


def _working_seconds() -> float:
    """The CPU time that the trial and its descendants have had, or on a busy machine have waited
    for, without the calling thread's."""
    children = _children()
    used = sum(os.times()[:4]) - time.thread_time() + sum(cpu for _, cpu in children.values())
    return used + sum(map(_queued_seconds, [os.getpid(), *children]))


def _describe_wait() -> str:
    awaited = [
        f"the thread {thread.name!r}"
        for thread in threading.enumerate()
        if not thread.daemon and thread is not threading.main_thread()
    ]
    awaited += [f"the process {name} ({pid})" for pid, (name, _) in _children().items()]
    if awaited:
        return ", ".join(awaited[:5]) + f" and {len(awaited) - 5} more" * (len(awaited) > 5)
    code = sys._current_frames()[threading.main_thread().ident or 0].f_code
    return f"{code.co_name} in {code.co_filename}"


def _await_children() -> None:
    """A program's children outlive it, but a trial's are killed when it ends. So wait first."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        # Helpers such as multiprocessing's resource tracker end when their parent's pipe closes.
        null = os.open(os.devnull, os.O_RDWR)
        for fd in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
            with contextlib.suppress(OSError):
                if fd > 2 and stat.S_ISFIFO(os.fstat(fd).st_mode):
                    os.dup2(null, fd)
        while True:
            os.waitpid(-1, 0)


def _release_objects(module_names: Iterable[str]) -> None:
    """Drop the modules' variables, so that `__del__` runs, as a global `ZipFile` needs."""
    modules = [weakref.ref(sys.modules.pop(name)) for name in module_names if name in sys.modules]
    gc.collect()
    survivors = [module for module in (reference() for reference in modules) if module]
    for module in survivors:
        variables = vars(module)
        for name in reversed(list(variables)):
            if not issubclass(type(variables.get(name)), _DEFINITIONS):  # a `__del__` may use those
                variables[name] = None
    if survivors:
        gc.collect()


class Shutdown:
    """Made before the function is loaded. A warm parent makes it after its imports, and before
    `gc.freeze`."""

    def __init__(self, modules: user_modules.Loaded) -> None:
        self._modules = modules
        # Held, so that a trial finalizes only what it has itself put in a preloaded module.
        preloaded = [sys.modules[name] for name in modules.files()]
        self._inherited_objects = [(module, dict(vars(module))) for module in preloaded]
        self._turn = threading.Lock()  # for the one thread that runs the exit hooks
        self._inherited_files = list(_writable(_find_files()))
        for file in self._inherited_files:
            _call(file, "flush")  # or each trial would write what is buffered again
        self._flush_c_files()
        # What the imports made, such as a temporary folder, must last for the next trial too.
        for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
            finalizer.atexit = False

    @staticmethod
    def _flush_c_files() -> None:
        ctypes.CDLL(None).fflush(None)

    def _close(self, files: list[Any]) -> None:
        inherited = set(map(id, self._inherited_files))
        for file in _writable([*files, *self._inherited_files]):
            stays_open = id(file) in inherited or _is_standard_stream(file)
            _call(file, "flush" if stays_open else "close")
        self._flush_c_files()

    def _watch(self, status: int) -> None:
        """Runs in a thread of its own, and ends the process if the shutdown takes too long."""
        time.sleep(_NOTICE_SECONDS)
        _say(f"the function has ended; waiting for {_describe_wait()}")
        waited, cause = _NOTICE_SECONDS, "is still not done"
        used = _working_seconds()
        while waited < _LONGEST_SECONDS:
            time.sleep(_IDLE_SECONDS)
            waited += _IDLE_SECONDS
            before, used = used, _working_seconds()
            if abs(used - before) < _IDLE_CPU_SHARE * _IDLE_SECONDS:
                cause = f"has been idle for {_IDLE_SECONDS}s"
                break
        _say(
            f"gave up after {waited}s on {_describe_wait()}, which {cause}; to give it longer, "
            "wait for it in the function"
        )
        signal.alarm(_IDLE_SECONDS)
        try:
            for file in _writable([*_find_files(), *self._inherited_files]):
                _call(file, "flush")
            if self._turn.acquire(blocking=False):  # the main thread never got as far as that
                atexit._run_exitfuncs()
            self._finalize()
        finally:
            os._exit(status)

    def _finalize(self) -> None:
        files = _find_files()  # held here, since the collector may close one before its buffer
        _flush_summaries()
        _release_objects([*self._modules.files(), "__main__"])
        self._close([*files, *_find_files()])

    def end(self, status: int) -> NoReturn:
        """Await threads, run exit hooks, finalize objects, close files, and await children."""
        try:
            # The last resort, for code that hangs while it holds the interpreter's lock.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_LONGEST_SECONDS + 2 * _IDLE_SECONDS)
            threading.Thread(target=self._watch, args=(status,), daemon=True).start()
            threading._shutdown()  # type: ignore[attr-defined]
            self._turn.acquire()
            atexit._run_exitfuncs()
            self._finalize()
            _await_children()
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(status)
