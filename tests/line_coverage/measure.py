"""Starts coverage.py in a Python process, and saves its data however the process ends itself.

Under `make coverage`, a .pth file has every Python of .venv run this as it starts. A process that
a signal kills saves nothing.
"""

import atexit
import contextlib
import ctypes
import os
import re
from pathlib import Path

import coverage

ROOT = Path(__file__).parents[2]


def save_c_counts():
    """Each of Gangline's loaded libraries has its own; see save_counts.c."""
    mapped = Path("/proc/self/maps").read_text(errors="replace")
    for library in set(re.findall(r"(?m)/.*/libgangline\w*\.so$", mapped)):
        ctypes.CDLL(library).gang_save_counts()


def start():
    measurement = coverage.Coverage(
        data_file=ROOT / "build/coverage/data/python.sqlite", config_file=ROOT / "pyproject.toml"
    )
    first_pid = os.getpid()

    def save():
        # A test may have made the folder read-only, or hidden /proc.
        with contextlib.suppress(OSError, coverage.CoverageException):
            save_c_counts()
            measurement.save()

    def saving_first(end_process):
        def wrapper(*arguments):
            save()
            return end_process(*arguments)

        return wrapper

    def at_exit():
        """This runs after coverage.py's own hook, which stops measuring."""
        save()
        if os.getpid() != first_pid:  # a forked trial has more to do after its exit hooks
            measurement.start()

    for name in ("_exit", "execv", "execve"):
        setattr(os, name, saving_first(getattr(os, name)))
    atexit.register(at_exit)
    measurement.start()


if coverage.Coverage.current() is None:  # in a venv, Python reads each .pth file twice
    start()
