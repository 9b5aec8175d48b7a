"""Refusing a library that is older than docs/installing.md says."""

from __future__ import annotations

import re
from typing import Any

from gangline._core.errors import Error

_OLDEST = {
    "keras": ("Keras", (3, 10)),
    "pyspark": ("Spark", (3, 5)),
    "tensorflow": ("TensorFlow", (2, 16)),
}


def check(module: Any) -> None:
    """A vendor's build whose version cannot be read gets the benefit of the doubt."""
    name, oldest = _OLDEST[module.__name__]
    version = str(getattr(module, "__version__", ""))
    found = re.match(r"(\d+)\.(\d+)", version)
    if found and (int(found[1]), int(found[2])) < oldest:
        raise Error(
            f"Gangline's Python package needs {name} {oldest[0]}.{oldest[1]} or later, and "
            f"{module.__file__} is {name} {version}"
        )
