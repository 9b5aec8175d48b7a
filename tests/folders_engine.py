"""An engine on this machine whose slots each get a new folder, as a cluster's do.

It can also act as the engine's store, and then lets a test refuse or hold back what is put there.
"""

import contextlib
import json
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

from support import EXECUTABLE


class FoldersEngine(threading.Thread):
    def __init__(self, gl, store=None):
        """`store(order)` gives a refusal or None, and may block."""
        super().__init__(daemon=True)
        self._gl, self._store = gl, store
        self._socket, self._far_end = socket.socketpair()
        self.agents, self.stored = {}, set()

    def folder(self, slot):
        return self._gl.folder / f"slot-{self.name}-{slot}"

    def launch(self, command, *arguments, **options):
        self.start()
        with self._far_end:
            fd = self._far_end.fileno()
            flags = ["--on=spark", f"--engine-fd={fd}"]
            return self._gl.start(command, *flags, *arguments, pass_fds=[fd], **options)

    def lose_host(self, slot):
        self.agents[slot].send_signal(signal.SIGQUIT)

    def report(self, **message):
        with contextlib.suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _hold_slot(self, slot, secret):
        self.agents[slot].communicate(secret.encode())
        shutil.rmtree(self.folder(slot))
        self.report(type="ended", slot=slot, reason="")

    def _start_slot(self, order):
        slot, arguments = order["slot"], order["arguments"]
        arguments[2] = arguments[2].split(",")[-1]  # the coordinator's loopback address
        self.folder(slot).mkdir()
        (self.folder(slot) / "shipped").write_text("as it came")
        words = [EXECUTABLE, *arguments, "--local", "--own-folder"]
        self.agents[slot] = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", *words],
            stdin=subprocess.PIPE,
            cwd=self.folder(slot),
            env={"PATH": "/usr/bin:/bin", "GANGLINE_HOME": str(self._gl.home)},
        )
        threading.Thread(target=self._hold_slot, args=(slot, order["secret"]), daemon=True).start()

    def _put(self, order):
        assert Path(order["file"]).name == order["digest"]
        refusal = self._store(order)
        if refusal is None:
            self.stored.add(order["digest"])
        self.report(type="stored", digest=order["digest"], refusal=refusal)

    def _obey(self, order):
        if order["type"] == "fit":
            self.report(type="fits", has_store=self._store is not None)
        elif order["type"] == "start":
            self._start_slot(order)
        elif order["type"] == "stop":
            self.lose_host(order["slot"])
        elif order["type"] == "put":
            threading.Thread(target=self._put, args=(order,), daemon=True).start()
        else:
            self.stored.discard(order["digest"])

    def run(self):
        with self._socket, self._socket.makefile() as lines, contextlib.suppress(OSError):
            for line in lines:
                self._obey(json.loads(line))
