"""Test hosts made from namespaces, and an engine that starts agents on them.

Each host has its own network, host name and /dev/shm, and no route to anything but the others.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

_SET_UP = (
    "hostname $0 && mount -t tmpfs none /dev/shm && ip link set lo up && echo ready && exec cat"
)


class _Namespaces:
    def __init__(self, names):
        self._holders = {}
        for name in ("submit", *names):
            holder = self._holders[name] = subprocess.Popen(
                ["unshare", "--net", "--uts", "--mount", "sh", "-c", _SET_UP, name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            assert holder.stdout.readline() == b"ready\n"

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for holder in self._holders.values():
            holder.communicate()

    def _wire(self, near, near_name, far, far_name):
        far_end = f"name {far_name} netns {self._holders[far].pid}"
        self.run(near, f"ip link add name {near_name} up type veth peer {far_end}")
        self.run(far, f"ip link set {far_name} up")

    def enter(self, host):
        """The words that run a command on a host, in the current folder."""
        target = f"--target={self._holders[host].pid}"
        return ["nsenter", target, "--net", "--uts", "--mount", "--wd=."]

    def path(self, host, path):
        """Where a file is that only this host has mounted."""
        return Path(f"/proc/{self._holders[host].pid}/root{path}")

    def run(self, host, command):
        return subprocess.run(
            [*self.enter(host), *command.split()], check=True, capture_output=True, text=True
        ).stdout


class Hosts(_Namespaces):
    """Two hosts, on which the address that reaches the coordinator is no use to a peer:

        submit ---- 198.18.1.2  alpha  198.18.3.1 ----+
           |                                          |
           +------- 198.18.2.2  beta   198.18.3.2 ----+

    Packets from alpha to 198.18.2.2 vanish. Both also have 198.18.9.1, as two that run Docker do.
    """

    def __init__(self):
        super().__init__(["alpha", "beta"])
        for name in ("alpha", "beta"):
            self._link(9, name, "docker0", name, "container", far_address=False)
        self._link(1, "submit", "to-alpha", "alpha", "admin")
        self._link(2, "submit", "to-beta", "beta", "admin")
        self._link(3, "alpha", "data", "beta", "data")
        self.run("alpha", "ip route add 198.18.2.0/24 via 198.18.1.1")
        self.run("submit", "sysctl -qw net.ipv4.ip_forward=0")

    def _link(self, subnet, near, near_name, far, far_name, far_address=True):
        self._wire(near, near_name, far, far_name)
        self.run(near, f"ip address add 198.18.{subnet}.1/24 dev {near_name}")
        if far_address:
            self.run(far, f"ip address add 198.18.{subnet}.2/24 dev {far_name}")


class Lan(_Namespaces):
    """Hosts on a switch, which is in "submit". Each sends at most at `rate`, such as "1gbit"."""

    def __init__(self, count, rate=None):
        self.names = [f"host{number}" for number in range(count)]
        super().__init__(self.names)
        self.run("submit", "ip link add name switch up type bridge")
        self.run("submit", "ip address add 198.18.4.1/24 dev switch")
        for number, name in enumerate(self.names, 2):
            self._wire("submit", name, name, "eth0")
            self.run(name, f"ip address add 198.18.4.{number}/24 dev eth0")
            self.plug(name)
            if rate:
                self.run(
                    name, f"tc qdisc add dev eth0 root tbf rate {rate} burst 128k latency 50ms"
                )

    def plug(self, name):
        self.run("submit", f"ip link set {name} master switch")

    def unplug(self, name):
        """Its packets vanish, and neither end is told."""
        self.run("submit", f"ip link set {name} nomaster")


class Engine(threading.Thread):
    """Speaks the engine contract, and puts the nth slot that it is asked for on `places[n]`.

    A place of None is a slot that is never granted. Pass `flag` and `far_end` to `gangline run`.
    """

    def __init__(self, hosts, places, executable, **spawn_options):
        super().__init__(daemon=True)
        self._hosts, self._places, self._executable = hosts, iter(places), executable
        self._spawn_options = spawn_options
        self._socket, self.far_end = socket.socketpair()
        self._agents = {}
        self._preempted = set()
        self.flag = f"--engine-fd={self.far_end.fileno()}"

    def _send(self, **message):
        with contextlib.suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _start_slot(self, order):
        place, slot = next(self._places), order["slot"]
        if place is None:
            return
        command = [
            "sh",
            "-c",
            'exec "$@" 3<&0 </dev/null',
            "sh",
            self._executable,
            *order["arguments"],
        ]
        agent = self._agents[slot] = subprocess.Popen(
            [*self._hosts.enter(place), *command], stdin=subprocess.PIPE, **self._spawn_options
        )

        def watch():
            agent.communicate(order["secret"].encode())
            cause = "preempted" if slot in self._preempted else ""
            self._send(type="ended", slot=slot, reason=cause, cause_code=cause)

        threading.Thread(target=watch, daemon=True).start()

    def preempt(self, slot):
        self._preempted.add(slot)
        os.kill(self._agents[slot].pid, 15)

    def run(self):
        with (
            self._socket,
            self._socket.makefile() as lines,
            contextlib.suppress(ConnectionResetError),
        ):
            for order in map(json.loads, lines):
                if order["type"] == "fit":
                    self._send(type="fits")
                elif order["type"] == "start":
                    self._start_slot(order)
                elif order["slot"] in self._agents:
                    self._agents[order["slot"]].terminate()
                    self._agents[order["slot"]].send_signal(signal.SIGCONT)
                else:
                    self._send(type="ended", slot=order["slot"])
