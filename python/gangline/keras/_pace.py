"""How many steps to take in one call of the graph, where the script has not said."""

from __future__ import annotations

# A call of `fit` or `evaluate` that plans fewer steps would not win back the time that it takes to
# trace a loop and to compile an update.
LEAST_STEPS = 200

_GROWTH = 4  # at most, from one call to the next: a prefetched input hides its cost at first
_MISSES_TO_PAUSE, _PAUSE_STEPS = 3, 64


class Pace:
    """This rank's wish. The members take the least of theirs."""

    def __init__(self, may_grow: bool = False) -> None:
        self.steps = 1
        self._may_grow = may_grow
        self._misses = self._pause = 0

    def note(self, wanted: int, taken: int, seconds: float, longest_call: float) -> None:
        """Batches that keep differing in shape cannot be stacked, so it then stops trying."""
        self._misses = self._misses + 1 if wanted > taken == 1 else 0
        self._pause = _PAUSE_STEPS if self._misses >= _MISSES_TO_PAUSE else max(self._pause - 1, 0)
        fitting = int(longest_call * taken / max(seconds, 1e-6))
        is_free = self._may_grow and not self._pause
        self.steps = max(min(fitting, _GROWTH * self.steps), 1) if is_free else 1
