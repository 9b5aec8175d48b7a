"""Running the `gangline` executable for a Python caller, who may be a notebook."""

from __future__ import annotations

import codecs
import contextlib
import functools
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TextIO, Union

from gangline._client.progress_bar import Progress
from gangline._core import native
from gangline._core.errors import Error

Home = Union[str, "os.PathLike[str]", None]

_EXECUTABLE = str(native.PACKAGE / "bin" / "gangline")


def environment(home: Home, variables: Mapping[str, str]) -> dict[str, str]:
    return {
        **os.environ,
        **({} if home is None else {"GANGLINE_HOME": os.fspath(home)}),
        **variables,
    }


def ask(arguments: Sequence[str], home: Home) -> str:
    """Run a command that reports, and return what it printed."""
    done = subprocess.run(
        [_EXECUTABLE, *arguments], env=environment(home, {}), capture_output=True, check=False
    )
    if done.returncode != 0:
        raise Error(done.stderr.decode(errors="replace").strip().removeprefix("gangline: "))
    return done.stdout.decode(errors="replace")


def _show(stream: TextIO, text: str) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
    stream.flush()


def _relay(process: subprocess.Popen[bytes], progress: Progress | None) -> None:
    """Copy the child's output to `sys.stdout` and `sys.stderr`, which need not be real files."""
    sources: list[tuple[Any, Callable[[str], None]]] = [
        *([(progress.near_end, progress.write)] if progress else []),
        (process.stdout, functools.partial(_show, sys.stdout)),
        (process.stderr, functools.partial(_show, sys.stderr)),
    ]
    with selectors.DefaultSelector() as selector:
        for source, write in sources:
            if source is not None:
                decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
                selector.register(source, selectors.EVENT_READ, (write, decoder))
        while selector.get_map():
            for key, _ in selector.select():
                write, decoder = key.data
                chunk = os.read(key.fd, 1 << 16)
                write(decoder.decode(chunk, final=not chunk))
                if not chunk:
                    selector.unregister(key.fileobj)
    process.wait()


class _Terminated(BaseException):
    """SIGTERM, while it is put off."""


def _raise_terminated(number: int, frame: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Terminated


@contextlib.contextmanager
def _putting_off_sigterm() -> Iterator[None]:
    """Where SIGTERM would end this process, let it first end the job, with the tasks' grace.

    An engine in this process, such as Spark's, would otherwise take the tasks with it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) is not _raise_terminated:
            signal.raise_signal(signal.SIGTERM)


def run_to_end(
    arguments: Sequence[str],
    descriptors: Sequence[int],
    far_ends: Sequence[socket.socket],
    env: Mapping[str, str],
    progress: Progress | None,
) -> int:
    """Run a job to its end while showing its output, and return the exit status.

    The executable inherits `descriptors`; `far_ends` are closed here once it has started.
    An interruption ends the job, and is raised again once the last task has gone.
    """
    on_terminal = sys.stdout.isatty() and sys.stdout is sys.__stdout__
    sys.stdout.flush()
    with (
        _putting_off_sigterm(),
        subprocess.Popen(
            [_EXECUTABLE, *arguments],
            env=env,
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            stdout=None if on_terminal else subprocess.PIPE,
            stderr=None if on_terminal else subprocess.PIPE,
            start_new_session=True,  # so that Ctrl-C reaches it once, through us
        ) as process,
    ):
        for end in far_ends:
            end.close()
        try:
            _relay(process, progress)
        except (KeyboardInterrupt, _Terminated, SystemExit) as cause:
            is_ctrl_c = isinstance(cause, KeyboardInterrupt)
            process.send_signal(signal.SIGINT if is_ctrl_c else signal.SIGTERM)
            _relay(process, progress)
            raise
        finally:
            process.kill()  # after a second interruption; its coordinator then ends the tasks
    return process.returncode
