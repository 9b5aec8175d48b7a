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
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TextIO, Union

from gangline._core import native
from gangline._core.errors import Error

Home = Union[str, "os.PathLike[str]", None]

_EXECUTABLE = str(native.PACKAGE / "bin" / "gangline")


class Channel(Protocol):
    """A socket to the executable, and what takes the text that comes from it."""

    near_end: socket.socket
    far_end: socket.socket

    def write(self, text: str) -> None: ...


def environment(home: Home, variables: Mapping[str, str]) -> dict[str, str]:
    return {
        **os.environ,
        **({} if home is None else {"GANGLINE_HOME": os.fspath(home)}),
        **variables,
    }


def _to_error(said: bytes) -> Error:
    return Error(said.decode(errors="replace").strip().removeprefix("gangline: "))


def ask(arguments: Sequence[str], home: Home) -> str:
    """Run a command that reports, and return what it printed."""
    done = subprocess.run(
        [_EXECUTABLE, *arguments], env=environment(home, {}), capture_output=True, check=False
    )
    if done.returncode != 0:
        raise _to_error(done.stderr)
    return done.stdout.decode(errors="replace")


def ask_for_lines(arguments: Sequence[str], home: Home) -> Iterator[bytes]:
    """The same, a line at a time."""
    with tempfile.TemporaryFile() as said:
        command, env = [_EXECUTABLE, *arguments], environment(home, {})
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=said) as process:
            yield from process.stdout or ()
        if process.returncode != 0:
            said.seek(0)
            raise _to_error(said.read())


def _show(stream: TextIO, text: str) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
    stream.flush()


def _relay(process: subprocess.Popen[bytes], channels: Sequence[Channel]) -> None:
    """Copy the child's output to `sys.stdout` and `sys.stderr`, which need not be real files."""
    sources: list[tuple[Any, Callable[[str], None]]] = [
        *((channel.near_end, channel.write) for channel in channels),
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
                try:
                    chunk = os.read(key.fd, 1 << 16)
                except ConnectionResetError:  # it has gone, and had not read all that we sent
                    chunk = b""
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
def putting_off_sigterm() -> Iterator[None]:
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
    channels: Sequence[Channel],
) -> int:
    """Run a job to its end while showing its output, and return the exit status.

    The executable inherits `descriptors`; `far_ends` are closed here once it has started.
    An interruption, or a channel's exception, ends the job, and is raised again once the last
    task has gone.
    """
    on_terminal = sys.stdout.isatty() and sys.stdout is sys.__stdout__
    sys.stdout.flush()
    with (
        putting_off_sigterm(),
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
            _relay(process, channels)
        except BaseException as cause:
            is_ending = isinstance(cause, (_Terminated, SystemExit))
            process.send_signal(signal.SIGTERM if is_ending else signal.SIGINT)
            _relay(process, channels)
            raise
        finally:
            process.kill()  # after a second interruption; its coordinator then ends the tasks
    return process.returncode
