"""What `gangline count` and `gangline fs` need Python for; see src/cli/data/python_host.h."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import time

from gangline._core import constants, native
from gangline._core.errors import Error
from gangline._fsspec import bridge


def _host(program: str, *arguments: str) -> int:
    library = ctypes.CDLL(str(native.PACKAGE / "lib/libgangline_data_tool.so"))
    bridge.attach(library)
    words = (ctypes.c_char_p * (len(arguments) + 1))(*map(os.fsencode, arguments))
    return int(library.gang_data_tool_run(os.fsencode(program), len(arguments), words))


def _count(spec: str, kind: str, style: str) -> int:
    from gangline import data

    started = time.monotonic()
    try:
        records, size = data._count_table(kind, json.loads(spec)["paths"], (0, 1))
    except (Error, ImportError, OSError, ValueError) as error:
        print(f"gangline: {getattr(error, 'strerror', None) or error}", file=sys.stderr)
        return constants.EXIT_ERROR
    result = {"count": records, "bytes": size, "seconds": round(time.monotonic() - started, 3)}
    print(json.dumps(result) if style == "json" else records)
    return 0


if __name__ == "__main__":
    if signal.getsignal(signal.SIGINT) == signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # as in the executable
    sys.exit(_host(*sys.argv[2:]) if sys.argv[1] == "host" else _count(*sys.argv[2:]))
