"""Whether the ranks' tables are copies of one table, by comparing each rank's with rank 0's.

Every rank makes the same calls here, and all get the same answer.
"""

from __future__ import annotations

import enum
import math
import zlib
from typing import Any

import numpy as np

from gangline._core import collectives
from gangline.keras import _batches, _members, _row_hashes
from gangline.keras._sync_state import all_agree

_MOST_HASHES = 1 << 20  # of rank 0's, that are sent to the others
_SURELY_SHARED, _SURELY_APART = 0.15, 0.02  # the part of the rows, beyond chance repeats
_LONG_RUN = 8
_TELLING_LABELS = 48  # in compressed bytes; fewer may be the same by chance, or by being sorted
_PROBES, _MOST_NUMBERS, _MOST_CANDIDATES = 200, 64, 250_000
_TWIN = 0.35  # the most that a twin's distance is of the next nearest row's


class Likeness(enum.Enum):
    """The values are for the user, in the line that says what was decided."""

    IDENTICAL = "it is the same on every rank"
    REORDERED = "the ranks have the same rows in different orders"
    AUGMENTED = "the ranks have the same labels, with other inputs"
    RESAMPLED = "the ranks have drawn their rows from one set"
    DISJOINT = "the ranks have different rows"
    UNCLEAR = "the ranks have some rows in common, and others not"

    @property
    def is_one_copy(self) -> bool:
        return self not in (Likeness.DISJOINT, Likeness.UNCLEAR)


_ORDER = list(Likeness)


def _agree(own: Likeness | None) -> Likeness:
    """None is from rank 0, or from a rank with no rows, which cannot have a copy."""
    numbers = collectives.allgather(-1 if own is None else _ORDER.index(own)).tolist()[1:]
    found = [Likeness.DISJOINT if number < 0 else _ORDER[number] for number in numbers]
    if all(one.is_one_copy for one in found):
        return max(found, key=_ORDER.index)
    return Likeness.DISJOINT if set(found) == {Likeness.DISJOINT} else Likeness.UNCLEAR


def _part_repeated(hashes: Any) -> float:
    counts = np.unique(hashes, return_counts=True)[1]
    return float(counts[counts > 1].sum() / max(len(hashes), 1))


def _is_one_run(found: Any) -> bool:
    """As where two slices of one table overlap. A random draw scatters the rows that it shares."""
    places = np.flatnonzero(found)
    is_long = min(len(places), len(found) - len(places)) >= _LONG_RUN
    return is_long and bool(places[-1] - places[0] + 1 == len(places))


def _are_side_by_side(own: Any, first: Any, found: Any) -> bool:
    """As where the ranks take turns at the rows of a table in which repeats follow one another."""
    beside = np.zeros(len(own), bool)
    for shift in (0, 1):
        length = min(len(own), len(first) - shift)
        beside[:length] |= own[:length] == first[shift : shift + length]
    return bool(found.sum() >= _LONG_RUN and beside.sum() > 0.9 * found.sum())


def _weigh_overlap(own: Any, first: Any, are_starts: bool) -> Likeness:
    """Parts of a table that has repeated rows share some too. They do so about as often as one
    part repeats its own, so only what is beyond that counts."""
    if len(own) == len(first) and np.array_equal(np.sort(own), np.sort(first)):
        return Likeness.IDENTICAL if np.array_equal(own, first) else Likeness.REORDERED
    found = np.isin(own, first)
    shared, repeated = found.mean(), _part_repeated(first)
    noise = 4 * math.sqrt(2 * repeated * (1 - repeated) / min(len(own), len(first)))
    excess = (shared - repeated - noise) / max(1 - repeated, 1e-9)
    if are_starts:  # short samples of one large set have few rows in common
        return Likeness.RESAMPLED if excess * len(own) >= 3 else Likeness.DISJOINT
    if excess >= _SURELY_SHARED:
        are_as_long = abs(len(own) - len(first)) <= 1 + 4 * math.sqrt(len(first))
        is_scattered = not _is_one_run(found) and not _are_side_by_side(own, first, found)
        return Likeness.RESAMPLED if are_as_long and is_scattered else Likeness.UNCLEAR
    is_mostly_repeats = min(shared, repeated) > 0.5 and len(own) == len(first)
    if is_mostly_repeats or (excess > _SURELY_APART and found.sum() > 2):
        return Likeness.UNCLEAR
    return Likeness.DISJOINT


def compare_hashes(hashes: Any, are_starts: bool = False) -> Likeness:
    """`are_starts` says that these are only the first rows of longer data."""
    if all_agree(len(hashes), zlib.crc32(np.ascontiguousarray(hashes).data)):
        return Likeness.IDENTICAL
    one_in = np.uint64(collectives.broadcast(len(hashes)) // _MOST_HASHES + 1)
    hashes = hashes[hashes % one_in == 0]
    first = collectives.allgather(hashes if _members.index() == 0 else hashes[:0])
    is_comparable = _members.index() > 0 and len(hashes) and len(first)
    likeness = _agree(_weigh_overlap(hashes, first, are_starts) if is_comparable else None)
    return Likeness.REORDERED if likeness is Likeness.IDENTICAL else likeness


def _part_with_twins(probes: Any, candidates: Any, nearest: int) -> float:
    """The part of the probes that are far nearer to one candidate than to any other. `nearest` is 1
    where the probes are among the candidates, so that each passes over itself."""
    squares = (candidates**2).sum(1)
    twins = 0
    for probe in probes:
        distances = np.maximum(squares - 2 * (candidates @ probe) + probe @ probe, 0)
        first, second = np.sort(np.partition(distances, nearest + 1)[: nearest + 2])[nearest:]
        twins += first < _TWIN**2 * second
    return twins / len(probes)


def _compare_nearly(inputs: list[Any], rows: int) -> Likeness:
    """For rows that each rank has scaled by its own statistics, or has added noise to."""
    chosen = np.linspace(0, rows - 1, min(rows, _PROBES)).astype(int)
    probes = _batches.gather_objects(_row_hashes.numbers_of(inputs, chosen, _MOST_NUMBERS))
    likeness = Likeness.DISJOINT
    if _members.index() == 0 and probes[0].size and len({one.shape for one in probes}) == 1:
        listed = np.arange(min(rows, _MOST_CANDIDATES))
        candidates = _row_hashes.numbers_of(inputs, listed, _MOST_NUMBERS).astype(np.float64)
        mean, spread = candidates.mean(0), candidates.std(0) + 1e-30
        candidates = (candidates - mean) / spread
        by_chance = _part_with_twins(candidates[:: len(listed) // _PROBES + 1], candidates, 1)
        noise = 4 * math.sqrt(2 * max(by_chance, 0.005) / len(chosen))
        # Where the ranks take turns at a smooth series, the next rank's rows are near to rank 0's,
        # but those of the middle one are not.
        others = (probes[rank] for rank in {1, len(probes) // 2})
        parts = [_part_with_twins((one - mean) / spread, candidates, 0) for one in others]
        if min(parts) - by_chance > noise + _SURELY_APART:
            likeness = Likeness.RESAMPLED
    return _ORDER[int(collectives.broadcast(_ORDER.index(likeness)))]


def _are_telling(labels: Any) -> bool:
    codes = np.unique(labels, return_inverse=True)[1].astype(np.uint16)
    return len(zlib.compress(np.diff(codes[: 1 << 12]).tobytes())) > _TELLING_LABELS


def _are_paired(inputs: list[Any], labels: Any) -> bool:
    """Whether each row is more like rank 0's in its place than like another with its label. Its
    numbers are compared sorted too, since a flip or a shift moves them."""
    chosen = np.linspace(0, len(labels) - 1, min(len(labels), _PROBES)).astype(int)
    chosen = chosen[np.argsort(labels[chosen], kind="stable")]
    own = _row_hashes.numbers_of(inputs, chosen, _MOST_NUMBERS).astype(np.float64)
    first = _batches.send(own, 0)
    is_paired = _members.index() == 0
    if own.shape == first.shape:
        for ours, theirs in ((own, first), (np.sort(own), np.sort(first))):
            near, far = (abs(ours - rows).sum(1) for rows in (theirs, np.roll(theirs, 1, 0)))
            is_paired |= np.sign(far - near).sum() > 3 * math.sqrt(len(chosen))
    return bool(collectives.allreduce(bool(is_paired), "min"))


def _compare_altered(inputs: list[Any], labels: list[Any], rows: int, are_starts: bool) -> Likeness:
    """For tables of one length with no row in common, which may still be made from one table."""
    if labels:
        hashes = _row_hashes.hash_rows(labels)
        by_labels = compare_hashes(hashes, are_starts)
        are_measures = collectives.broadcast(_part_repeated(hashes) < 0.5 and rows > _LONG_RUN)
        if by_labels in (Likeness.REORDERED, Likeness.RESAMPLED) and are_measures:
            return Likeness.RESAMPLED
        hashes = _row_hashes.hash_rows(inputs)
        if compare_hashes(hashes, are_starts).is_one_copy and collectives.broadcast(
            _are_telling(hashes)
        ):
            return Likeness.UNCLEAR  # one set of inputs, to which each rank has its own answers
    return _compare_nearly(inputs, rows) if rows > _LONG_RUN else Likeness.DISJOINT


def compare(inputs: list[Any], labels: list[Any], are_starts: bool = False) -> Likeness:
    """Compare a table, whose columns are the inputs and then the labels. A rank may have none."""
    files = next(filter(None, map(_row_hashes.file_names, inputs)), None)
    facts = collectives.allgather(np.array([[len(files or ()), len(labels)]], np.int64))
    if facts[:, 0].min() > 0:
        one_in = _row_hashes.files_to_one(int(facts[:, 0].max()))
        likeness = compare_hashes(_row_hashes.hash_files(files or [], one_in), are_starts)
        is_same_order = all_agree(zlib.crc32(repr([one.name for one in files or ()]).encode()))
        return (
            Likeness.REORDERED if likeness is Likeness.IDENTICAL and not is_same_order else likeness
        )
    hashes = _row_hashes.hash_rows(inputs + labels)
    likeness = compare_hashes(hashes, are_starts)
    if likeness.is_one_copy or not all_agree(len(hashes), len(labels)):
        return likeness
    of_labels = _row_hashes.hash_rows(labels)
    if all_agree(zlib.crc32(of_labels.data)) and _are_telling(of_labels):
        is_augmented = _are_paired(inputs, of_labels)
        return Likeness.AUGMENTED if is_augmented else Likeness.UNCLEAR
    if likeness is Likeness.DISJOINT:
        return _compare_altered(inputs, labels, len(hashes), are_starts)
    return likeness
