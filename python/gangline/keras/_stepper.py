"""What Keras's loop takes its steps through, one at a time or in runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gangline._core import collectives
from gangline.keras._balance import Balancer
from gangline.keras._feed import Run, Turn
from gangline.keras._step import Step

# Of a run that the script has not asked for. Ctrl-C, the progress bar, a snapshot and a rank that
# joins all wait for its end. A sharded one is longer, since it ends by gathering the optimizer.
_RUN_SECONDS, _SHARDED_RUN_SECONDS = 0.2, 1.0


class Stepper:
    """For one kind of step. `find` gives the `Step` if it is prepared; `prepare` makes it so."""

    def __init__(
        self, find: Callable[[], Step | None], prepare: Callable[[Turn], Step], balances: bool
    ) -> None:
        self._find, self._prepare = find, prepare
        self._balances = balances
        self._balancers: dict[int, Balancer] = {}  # the present generation's

    def _balancer(self) -> Balancer:
        generation = collectives.State.departures
        if generation not in self._balancers:
            self._balancers = {generation: Balancer()}
        return self._balancers[generation]

    @property
    def longest_call(self) -> float:
        """In seconds, for a run that the script has not asked for."""
        step = self._find()
        return _SHARDED_RUN_SECONDS if step and step.can_shard else _RUN_SECONDS

    def can_run(self, is_asked: bool) -> bool:
        step = self._find()
        return step is not None and step.can_run(is_asked)

    def take(self, turn: Turn) -> Any:
        step = self._find() or self._prepare(turn)
        if not self._balances:
            return step.take(turn)
        turn = Turn(*self._balancer().shift(*turn))
        with self._balancer().timing(turn.counts, 1):
            return step.take(turn)

    def run(self, run: Run) -> Any:
        step = self._find()
        assert step is not None
        if not self._balances:
            return step.run(run)
        run.batches, run.counts = self._balancer().shift(run.batches, run.counts, axis=1)
        with self._balancer().timing(run.counts, run.steps):
            return step.run(run)
