"""Noticing that the ranks' weights have come to differ. Equal gradients keep them as they began.

Each rank adds 1, a checksum and its square. That is a sum, so a rank that has joined leaves no
trace; and the checksums are equal if their variance is 0. These work on tensors as on numbers.
"""

from __future__ import annotations

from typing import Any

MODULUS = 65521  # small enough for any number of ranks in 64 bits
TOLD = -(2**62)  # a count that is never due again
WARNING = (
    "gangline: the ranks' weights differ, so they are training different models; "
    "start them equal with {}, and change them on no rank alone"
)


def is_due(count: Any) -> Any:
    """At steps 2, 4, 8 and so on, and then at every 1024th. Scripts broadcast after the first."""
    return (count >= 2) & ((1024 % count < 1) | (count % 1024 < 1))


def moments(checksum: Any) -> list[Any]:
    reduced = checksum % MODULUS
    return [reduced * 0 + 1, reduced, reduced * reduced]


def differ(sums: Any) -> Any:
    return sums[0] * sums[2] > sums[1] * sums[1]
