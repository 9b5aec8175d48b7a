"""The parameters that an adaptive search has chosen for a trial, as the text that travels.

It is JSON, with an "id" and the "point": for each key a number, or a place in that key's list.
Journals keep it, so that a resumed search knows its earlier trials.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any


def to_params(choice: str, lists: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    point = json.loads(choice)["point"]
    return {key: lists[key][at] if key in lists else at for key, at in point.items()}
