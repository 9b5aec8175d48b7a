"""Where to find the classes and functions that stored pickles name by an earlier path.

A pickle names a class or a function by its module. Trials' values and saved estimators outlast a
release, so add a row here whenever you move something that they can hold. The values in
tests/stored were written by earlier code, and must go on opening.
"""

from __future__ import annotations

_MOVED_MODULES = {
    "gangline._collectives": "gangline._core.collectives",
    "gangline._errors": "gangline._core.errors",
    "gangline._launch": "gangline._client.status",
    "gangline._outcome": "gangline._core.outcome",
    "gangline._pickling": "gangline._core.pickling",
    "gangline._space": "gangline._client.search_space",
    "gangline._sweep": "gangline._client.sweep",
    "gangline._task": "gangline._core.task",
    "gangline._trials": "gangline._client.results",
    "gangline.horovod.spark.keras._packing": "gangline.horovod.spark.keras._serialization",
    "gangline.horovod.tensorflow._bridge": "gangline.horovod.tensorflow._keras_patches",
    "gangline.horovod.tensorflow._sessions": "gangline.horovod.tensorflow._tf1_sessions",
    "gangline.spark._runner": "gangline.spark._strategy_runner",
}
# Those that did not go where the rest of their module did, or have a new name.
_MOVED_NAMES = {
    ("gangline._launch", "run"): ("gangline._client.run", "run"),
    ("gangline.horovod.spark.keras._packing", "_Recipe"): (
        "gangline.horovod.spark.keras._serialization",
        "_MetricConfig",
    ),
}


def locate(module: str, name: str) -> tuple[str, str]:
    """The present module and name of what a pickle calls `module.name`."""
    if (module, name) in _MOVED_NAMES:
        return _MOVED_NAMES[module, name]
    return _MOVED_MODULES.get(module, module), name
