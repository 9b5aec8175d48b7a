"""allreduce.c's measurement from Python: `allreduce_python.py apart|in-place|gloo SIZE...`."""

from __future__ import annotations

import atexit
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import gangline
import numpy as np

BATCHES, BYTES_PER_BATCH, MOST_CALLS = 7, 64 << 20, 100


def apart(values: Any) -> tuple[Callable[[], object], Any]:
    out = np.empty_like(values)
    return lambda: gangline.allreduce(values, out=out), gangline.allreduce(values)


def in_place(values: Any) -> tuple[Callable[[], object], Any]:
    zeros = np.zeros_like(values)
    return lambda: gangline.allreduce(zeros, out=zeros), gangline.allreduce(values, out=values)


def with_gloo(values: Any) -> tuple[Callable[[], object], Any]:
    """Gloo works in place, which spares it a buffer; so its result is taken from a first call."""
    import torch
    import torch.distributed as dist

    if not dist.is_initialized():
        dist.init_process_group("gloo")
        atexit.register(dist.destroy_process_group)
    first, zeros = torch.from_numpy(values), torch.zeros(len(values))
    dist.all_reduce(first)
    return lambda: dist.all_reduce(zeros), values


def main() -> None:
    prepare = {"apart": apart, "in-place": in_place, "gloo": with_gloo}[sys.argv[1]]
    for size in map(int, sys.argv[2:]):
        values = (np.arange(size // 4) % 251 * (gangline.rank() + 1)).astype(np.float32)
        reduce, result = prepare(values)
        calls = min(BYTES_PER_BATCH // size + 1, MOST_CALLS)
        times = []
        for _ in range(BATCHES + 1):  # the first warms up
            started = time.perf_counter()
            for _ in range(calls):
                reduce()
            times.append((time.perf_counter() - started) / calls * 1e6)
        if gangline.rank() == 0:
            print(size, statistics.median(times[1:]), f"{result.sum(dtype=np.float64):.0f}")


if __name__ == "__main__":
    main()
