"""How the members divide one data set. They agree on a plan, from which each makes its feed, as a
rank that joins later can too. A plan holds only plain values, since snapshots store it."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from gangline._core import collectives, recovery, task
from gangline._core.errors import MismatchError
from gangline.keras import _batch_sources, _batches, _division, _members, _tf_data
from gangline.keras._batch_sources import Own
from gangline.keras._compare_tables import Likeness
from gangline.keras._feed import Feed, Phase
from gangline.keras._sync_state import all_agree
from gangline.keras._whole_or_own import Divider

Plan = dict[str, Any]
_DEFAULT_BATCH = 32  # Keras's


class Given:
    """Data as this rank's script gave it: (x, y, sample_weight), and the options of Keras's data
    adapters. `what` is its name in messages."""

    def __init__(self, phase: Phase, what: str, data: tuple[Any, ...], **options: Any) -> None:
        self._phase, self._what, self._options = phase, what, options
        self.data, self.steps = data, options["steps_per_epoch"]
        self.copy: Any = None  # the arrays that all members slice, if they are not this rank's

    @functools.cached_property
    def _own(self) -> Own:
        """Keras takes batches from a generator as it makes an adapter, so that is put off."""
        return Own(self.data, **self._options)

    def _agree_on_sizes(self) -> list[int]:
        size, steps = self._options["batch_size"], self._options["steps_per_epoch"]
        sizes = dict(zip(recovery.roster().ranks, collectives.allgather(size or _DEFAULT_BATCH)))
        if steps and not size:
            whole = math.ceil(_batches.count_samples(self.copy or self.data) / steps)
            return list(map(int, np.diff(np.arange(task.size() + 1) * whole // task.size())))
        return [int(sizes.get(rank, sizes[_members.head()])) for rank in range(task.size())]

    def _leave_out_shards(self, plan: Plan) -> None:
        if plan["dropped_shards"] and "_whole" not in vars(self):
            x = _tf_data.without_shards(self.data[0], set(plan["dropped_shards"]))
            self._whole = self._own = Own((x, *self.data[1:]), **self._options)

    def _agree_on_length(self, is_whole: bool) -> int | None:
        lengths = collectives.allgather(-1 if self._own.length is None else int(self._own.length))
        if is_whole:
            return math.ceil(lengths[0] / task.size()) if lengths[0] >= 0 else None
        return int(lengths.max()) if lengths.min() >= 0 else None

    def agree(self, divider: Divider) -> Plan:
        """Every member calls it."""
        is_arrays = _batch_sources.is_arrays(self.data)
        if not all_agree(is_arrays):
            raise MismatchError(
                f"the {self._what} data is arrays on some ranks, and not on others; give every "
                "rank the same kind, which may be empty"
            )
        if is_arrays:
            decision = divider.for_arrays(self._what, self.data)
        else:
            decision, _ = divider.for_source(self._what, self.data[0], lambda: self._own.peek())
        plan: Plan = {
            "is_whole": decision.is_whole,
            "is_identical": decision.likeness is Likeness.IDENTICAL,
            "dropped_shards": sorted(decision.dropped_shards),
            "needs": [] if decision.is_whole else list(range(task.size())),
        }
        if decision.is_whole and divider.has_split_apart:  # so only rank 0's rows will do
            _members.require([0])
            plan["needs"] = [] if is_arrays else [0]
        _members.require(plan["needs"])
        if is_arrays and decision.is_whole:
            self.copy = None if plan["is_identical"] else _batches.send(self.data, 0)
            return {**plan, "sizes": self._agree_on_sizes()}
        self._leave_out_shards(plan)
        return {**plan, "length": self._agree_on_length(decision.is_whole)}

    def make_feed(self, plan: Plan) -> Feed:
        if "sizes" in plan:
            sliced = _division.Sliced(self.copy or self.data, plan["sizes"], **self._options)
            return Feed(self._phase, sliced, sliced.length)
        self._leave_out_shards(plan)
        kind = _division.Dealt if plan["is_whole"] else _division.Separate
        return Feed(self._phase, kind(self._own), plan["length"])
