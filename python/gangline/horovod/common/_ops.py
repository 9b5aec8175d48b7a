"""The reductions, and the arithmetic of splitting, apart from any framework."""

from __future__ import annotations

from gangline._core.native import op_number

Average, Sum, Adasum, Min, Max, Product = range(6)
_NAMES = {Average: "mean", Sum: "sum", Min: "min", Max: "max", Product: "product"}


def choose(op: int | None, average: bool | None = None) -> int:
    """`average` is the older way to say it."""
    if op is not None and average is not None:
        raise ValueError("pass op or average, not both")
    if op == Adasum:
        raise NotImplementedError(
            "Gangline does not implement Adasum; "
            "use op=hvd.Average, and scale the learning rate by hvd.size()"
        )
    if op is not None and op not in _NAMES:
        raise ValueError(f"op is {op!r}; it takes hvd.Average, Sum, Min, Max or Product")
    return op if op is not None else Sum if average is False else Average


def native(op: int, is_float: bool) -> int:
    """Horovod's average of integers is their sum, which the caller then divides towards zero."""
    return op_number(_NAMES[Sum if op == Average and not is_float else op])


def check_predivide(op: int, factor: float) -> None:
    if factor != 1 and choose(op) != Average:
        raise ValueError("gradient_predivide_factor goes only with op=hvd.Average")
