"""Finding out whether what `fit` was given is all of the data, or this rank's own part.

Every rank makes the same calls here, and all come to the same decision.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from gangline._core import collectives, recovery, task
from gangline._core.errors import MismatchError
from gangline.keras import (
    _batches,
    _compare_tables,
    _dataset_digest,
    _members,
    _row_hashes,
    _tf_data,
)
from gangline.keras._batch_sources import is_arrays
from gangline.keras._compare_tables import Likeness
from gangline.keras._sync_state import all_agree

MODES = ("auto", "whole", "own")
_ELEMENTS_COMPARED = 32  # ahead of a `.shard`

Peek = Callable[[], list[Any]]  # gives the first batches, and takes none away


class Decision(NamedTuple):
    is_whole: bool
    reason: str
    likeness: Likeness | None = None  # of the ranks' rows, if they were compared
    dropped_shards: frozenset[int] = frozenset()  # the counts of the `.shard`s that are left out


def _by_likeness(likeness: Likeness) -> Decision:
    return Decision(likeness.is_one_copy, likeness.value, likeness)


def _split_labels(table: list[Any]) -> tuple[list[Any], list[Any]]:
    """A dataset's arrays do not say which are the labels. It is the last, if any."""
    return (table[:-1], table[-1:]) if len(table) > 1 else (table, [])


def _number(digest: Any) -> int:
    return int.from_bytes(digest.digest()[:7], "big")


def _compare_held_tables(recipe: _dataset_digest.Recipe) -> list[Likeness] | None:
    """None if the ranks do not hold as many."""
    if not all_agree(len(recipe.tables)):
        return None
    return [_compare_tables.compare(*_split_labels(table)) for table in recipe.tables]


def _are_labels(recipe: _dataset_digest.Recipe, found: list[Likeness]) -> bool:
    """Whether each table that is unclear is as long as one that is not. A column of labels alone
    repeats so much that it tells nothing, but its inputs speak for it."""
    lengths = [_row_hashes.count_rows(table[0]) for table in recipe.tables]
    clear = {length for length, one in zip(lengths, found) if one is not Likeness.UNCLEAR}
    return bool(collectives.allreduce(clear.issuperset(lengths), "min"))


def _compare_starts(batches: list[Any]) -> Likeness:
    parts = [keras.utils.unpack_x_y_sample_weight(batch) for batch in batches]
    inputs = _join([_batches.leaves(x) for x, _, _ in parts])
    return _compare_tables.compare(
        inputs, _join([_batches.leaves(y) for _, y, _ in parts]), are_starts=True
    )


def _join(tables: list[list[Any]]) -> list[Any]:
    """Batches that are not dense arrays of one shape are joined as the hashes of their rows."""
    joined = []
    for parts in zip(*tables):
        parts = tuple(np.atleast_1d(one) if not len(one.shape) else one for one in parts)
        are_dense = all(isinstance(one, (np.ndarray, tf.Tensor)) for one in parts)
        if not are_dense or len({tuple(one.shape[1:]) for one in parts}) > 1:
            parts = tuple(_row_hashes.hash_rows([one]) for one in parts)
        joined.append(np.concatenate(parts))
    return joined


def _has_one_order(upstream: Any, tables: list[Likeness]) -> bool:
    """Whether a dataset gives the same elements in the same order on every rank."""
    seeds = _tf_data.shuffle_seeds(upstream)
    is_seeded = (0, 0) not in seeds and not _tf_data.is_sloppy(upstream)
    facts = _batches.gather_objects((is_seeded, seeds, _tf_data.may_hide_randomness(upstream)))
    if (
        any(one is not Likeness.IDENTICAL for one in tables)
        or not is_seeded
        or len(set(map(repr, facts))) > 1
    ):
        return False
    if not facts[0][2]:
        return True
    return all_agree(_batches.fingerprint(list(itertools.islice(upstream, _ELEMENTS_COMPARED))))


def _are_identical(data: tuple[Any, ...]) -> bool:
    return all_agree(_batches.count_samples(data)) and all_agree(_batches.fingerprint(data))


class Divider:
    """Decides for one model, and tells the user once of each decision."""

    def __init__(self, mode: str, call: str = "distribute(model, ") -> None:
        """`call` is the start of the call that takes `data=`, for advice."""
        self._call = call
        self._mode = mode
        self._told: set[str] = set()
        self._last: Decision | None = None
        self.has_split_apart = False  # each rank drew its own training rows from one set

    def _settle(self, what: str, decision: Decision) -> Decision:
        if self.has_split_apart and decision.likeness in (Likeness.DISJOINT, Likeness.UNCLEAR):
            # What another rank held out, rank 0 may be training on.
            decision = Decision(True, "each rank has split the data in its own way")
        if decision.likeness is Likeness.UNCLEAR:
            raise MismatchError(
                f"cannot tell whether the {what} data is all of it or each rank's own part: "
                f'{decision.reason}. Give {self._call}data="whole") to use rank 0\'s and '
                'divide it, or data="own" to use all that each rank has'
            )
        self.has_split_apart |= decision.likeness is Likeness.RESAMPLED
        if decision.is_whole:
            whose = "it" if decision.likeness is Likeness.IDENTICAL else "rank 0's"
            outcome = f"the {_members.count()} ranks divide {whose}"
        else:
            outcome = "each rank uses its own"
        line = f"gangline: {what} data: {decision.reason}, so {outcome}"
        if _members.index() == 0 and line not in self._told:
            self._told.add(line)
            print(line, file=sys.stderr, flush=True)
        self._last = decision
        return decision

    def _decide_alone(self, source: Any = None) -> Decision:
        """In an elastic job with one member, which has nobody to compare its data with."""
        is_sharded = isinstance(source, tf.data.Dataset) and _tf_data.rank_shards(source)
        if is_sharded or _dataset_digest.recipe_of(source).has_own_shard:
            return Decision(False, "")
        if self._last is None and task.Asked.for_rank:  # so it may have taken a part by that
            others = recovery.roster().coming or range(task.size())
            _members.require([min(set(others) - {recovery.own_rank()})])
        return Decision(self._last is None or self._last.is_whole, "")

    def note_held_out(self, data: tuple[Any, ...] | None) -> None:
        """Validation data is not augmented, so it can show what the training data hides: that each
        rank has split one set of rows in its own way."""
        if self._mode != "auto" or not collectives.allreduce(data is not None, "min"):
            return
        assert data is not None
        if collectives.allreduce(is_arrays(data), "min"):
            found = [self._compare_arrays(data)]
        else:
            found = _compare_held_tables(_dataset_digest.recipe_of(data[0])) or []
        self.has_split_apart |= Likeness.RESAMPLED in found

    def _compare_arrays(self, data: tuple[Any, ...]) -> Likeness:
        if _are_identical(data):
            return Likeness.IDENTICAL
        likeness = _compare_tables.compare(_batches.leaves(data[0]), _batches.leaves(data[1]))
        is_reweighted = likeness is Likeness.IDENTICAL  # so only their sample weights differ
        return Likeness.REORDERED if is_reweighted else likeness

    def for_arrays(self, what: str, data: tuple[Any, ...]) -> Decision:
        """`data` is (x, y, sample_weight)."""
        if self._mode == "own":
            return Decision(False, "")
        if self._mode == "whole":
            return Decision(True, "", Likeness.IDENTICAL if _are_identical(data) else None)
        if _members.count() == 1:
            return self._decide_alone()
        return self._settle(what, _by_likeness(self._compare_arrays(data)))

    def for_source(self, what: str, source: Any, peek: Peek) -> tuple[Decision, Any]:
        """For anything but arrays. Also returns the source to read, which may be another."""
        if self._mode != "auto":
            return Decision(self._mode == "whole", ""), source
        if _members.count() == 1:
            return self._decide_alone(source), source
        decision, source = self._weigh_shards(source)
        return self._settle(what, decision or self._weigh_source(source, peek)), source

    def _weigh_shards(self, source: Any) -> tuple[Decision | None, Any]:
        shards = _tf_data.rank_shards(source) if isinstance(source, tf.data.Dataset) else []
        everyones = _batches.gather_objects([shard[:2] for shard in shards])
        if all(theirs == everyones[0] for theirs in everyones):
            return None, source
        own = Decision(False, "it is divided with .shard")
        if len(set(map(len, everyones))) > 1:
            return own, source
        by_rank = [shard for at, shard in enumerate(shards) if len({e[at] for e in everyones}) > 1]
        upstream = by_rank[0][2]
        tables = _compare_held_tables(_dataset_digest.recipe_of(upstream))
        if tables is None or Likeness.DISJOINT in tables or _has_one_order(upstream, tables):
            return own, source
        try:
            whole = _tf_data.without_shards(source, {shard[0] for shard in by_rank})
        except (tf.errors.OpError, ValueError) as error:
            raise MismatchError(
                "the dataset's .shard comes after a shuffle that differs between the ranks, so "
                "rows would be lost; put .shard first, or give the shuffle a seed"
            ) from error
        reason = "its .shard comes after steps that differ between the ranks, and is left out"
        is_split = Likeness.RESAMPLED in tables
        counts = frozenset(shard[0] for shard in by_rank)
        return Decision(True, reason, Likeness.RESAMPLED if is_split else None, counts), whole

    def _weigh_source(self, source: Any, peek: Peek) -> Decision:
        recipe = _dataset_digest.recipe_of(source)
        if collectives.allreduce(recipe.has_own_shard, "max"):
            return Decision(False, "it comes from a reader of this rank's shard")
        tables = _compare_held_tables(recipe)
        is_dataset = collectives.allreduce(isinstance(source, tf.data.Dataset), "min")
        is_complete = collectives.allreduce(recipe.is_complete and recipe.has_rows, "min")
        is_same_program = all_agree(_number(recipe.digest)) and is_complete
        if tables is not None and is_same_program:
            telling = [one for one in tables if one is not Likeness.UNCLEAR]
            are_labels = _are_labels(recipe, tables)
            if telling and are_labels and all(one.is_one_copy for one in telling):
                if Likeness.RESAMPLED in telling:
                    return _by_likeness(Likeness.RESAMPLED)
                return Decision(True, "every rank makes it from the same rows")
            if is_dataset and tables and not any(one.is_one_copy for one in tables):
                return _by_likeness(Likeness.DISJOINT if telling else Likeness.UNCLEAR)
        likeness = _compare_starts(peek())
        if likeness.is_one_copy:  # the starts of two orders of one set look like two draws from it
            is_split = likeness is Likeness.RESAMPLED and Likeness.RESAMPLED in (tables or ())
            reason = "the ranks' first batches have rows in common"
            return Decision(True, reason, Likeness.RESAMPLED if is_split else None)
        return _by_likeness(likeness)
