"""cloudpickle's private names."""

from __future__ import annotations

import cloudpickle


def classes_pickled_by_value() -> set[type]:
    """The classes that this process has pickled whole, or has received whole."""
    return set(getattr(cloudpickle.cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_CLASS", ()))


def is_class_state_setter(module: str, name: str) -> bool:
    """Whether a pickle's `module.name` is the function that gives such a class its attributes."""
    return name == "_class_setstate" and module.startswith("cloudpickle")
