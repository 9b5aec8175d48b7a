"""Makes the random numbers of a script that sets no seed repeatable.

A script that goes on from a snapshot is run again from its top. It must then split and shuffle its
data as it did before. So the usual generators are seeded from one seed of the process, in place of
the system's entropy. `distribute` keeps that seed beside the snapshots. Only the same program in a
later attempt or run takes it from there, and any other process gets a fresh one.
"""

from __future__ import annotations

import functools
import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow down every task's start
if TYPE_CHECKING:
    from typing import Any

_DEFAULT_GRAPH_SEED = 87654321  # TensorFlow's, where the script has set none


def _name_program() -> str:
    """Its script, module or code. `sys.argv` has only "-m" or "-c" for the last two."""
    with open("/proc/self/cmdline", "rb") as file:
        words = file.read().split(b"\0")[:-1]
    return ascii(os.path.basename(words[-len(getattr(sys, "argv", [""]))]))


_PROGRAM = _name_program()
_ATTEMPT = "{}/{}".format(os.environ.get("GANGLINE_RUN"), os.environ.get("GANGLINE_ATTEMPT"))


def _choose_seed() -> str:
    name = "seed-" + os.environ.get("GANGLINE_RANK", "")
    for variable in ("GANGLINE_SNAPSHOTS", "GANGLINE_RESUMED"):
        try:
            with open(os.path.join(os.environ[variable], name)) as file:
                seed, attempt, program = file.read().split("\n")
        except (KeyError, OSError, ValueError):
            continue
        if attempt == _ATTEMPT:
            break
        if program == _PROGRAM:
            return seed
    return os.urandom(16).hex()


SEED = _choose_seed()
TO_KEEP = f"{SEED}\n{_ATTEMPT}\n{_PROGRAM}"


def _source(purpose: str) -> Any:
    """A function that gives that many random bits."""
    import random

    return random.Random(purpose + SEED).getrandbits


def seed_python(random: Any) -> None:
    random.seed(_source("random")(128))


def seed_numpy(numpy_random: Any) -> None:
    """A forked child keeps to the system's entropy, or its generators would be its siblings'."""
    draw, pid = _source("numpy"), os.getpid()
    numpy_random.seed([draw(32) for _ in range(4)])
    fresh = getattr(getattr(numpy_random, "bit_generator", None), "randbits", None)
    if fresh:  # it is where `default_rng()` gets its seed
        numpy_random.bit_generator.randbits = lambda bits: (draw if os.getpid() == pid else fresh)(
            bits
        )


def seed_shuffles(tf: Any) -> None:
    """TensorFlow's global seed will not do, since it makes each new trace repeat its numbers."""
    if not getattr(tf, "__version__", "").startswith("2."):
        return
    draw, dataset = _source("tf.data"), tf.data.Dataset
    shuffle = dataset.shuffle

    @functools.wraps(shuffle)
    def seeded(self: Any, buffer_size: Any, seed: Any = None, *args: Any, **kwargs: Any) -> Any:
        may_resume = "gangline" in sys.modules or os.environ.get("GANGLINE_RECOVERY")
        is_eager = may_resume and seed is None and tf.executing_eagerly()
        if is_eager and tf.compat.v1.random.get_seed(1) == (_DEFAULT_GRAPH_SEED, 1):
            seed = draw(30) + 1
        return shuffle(self, buffer_size, seed, *args, **kwargs)

    dataset.shuffle = seeded
