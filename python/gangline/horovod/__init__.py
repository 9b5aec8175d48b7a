"""Horovod's interface, on Gangline's collectives; see docs/horovod.md."""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gangline
from gangline.horovod import _import_alias

__all__ = ["install", "run"]
__version__ = "0.28.1"  # whose interface this is


def install() -> None:
    """Make `import horovod...` give these modules, in this process. Nothing on disk changes."""
    theirs = sys.modules.get("horovod")
    if theirs is not None and theirs is not sys.modules[__name__]:
        raise gangline.Error("Horovod itself has been imported; call install() before that")
    if not any(isinstance(finder, _import_alias.Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _import_alias.Finder())


def _job_keys(
    count: int, least: int | None, start_timeout: float | None, reset_limit: int | None
) -> dict[str, Any]:
    """Gangline's keywords, for those that Horovod's launching functions share."""
    return {
        "roles": {"worker": {"replicas": count, "min_replicas": least}},
        "timeouts": {"start": start_timeout},
        "env": {} if reset_limit is None else {"HOROVOD_ELASTIC_RESET_LIMIT": str(reset_limit)},
    }


def run(
    func: Callable[..., Any],
    args: Iterable[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    num_proc: int = 1,
    min_num_proc: int | None = None,
    *,
    np: int | None = None,
    min_np: int | None = None,
    hosts: str | None = None,
    start_timeout: float | None = None,
    reset_limit: int | None = None,
    **others: Any,
) -> list[Any]:
    """Call a function on each rank, and return their values. `gangline.run`'s keywords work too."""
    named = {host.partition(":")[0] for host in (hosts or "localhost").split(",")}
    if named - {"localhost", "127.0.0.1"} or others.get("hostfile"):
        raise ValueError(
            "Gangline does not log in to hosts; pass on='yarn', 'kubernetes' or a SparkSession"
        )
    for key in ("use_gloo", "use_mpi", "verbose", "disable_cache", "hostfile"):
        others.pop(key, None)
    for key in _NO_EFFECT.split():
        if others.pop(key, None) is not None:
            warnings.warn(f"gangline: {key} has no effect", stacklevel=2)
    keys = _job_keys(np or num_proc, min_np or min_num_proc, start_timeout, reset_limit)
    keys["env"].update(others.pop("env", {}))
    return gangline.run(func, args, kwargs=kwargs, **{**keys, **others})


_NO_EFFECT = """max_num_proc max_np slots cooldown_range host_discovery_script
    ssh_port ssh_identity_file output_filename mpi_args network_interface
    network_interfaces executable"""


def __getattr__(name: str) -> Any:
    if name in ("common", "keras", "spark", "tensorflow", "torch"):  # not an engine
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module 'horovod' has no attribute {name!r}")
