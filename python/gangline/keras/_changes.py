"""Whether a call is the one that a snapshot has, going by its identity; see _identity.py."""

from __future__ import annotations

import collections
import contextlib
import json
from typing import Any

from gangline._core import recovery, snapshots
from gangline.keras import _batches, _identity
from gangline.keras._call import CALLBACKS, WEIGHTS, Call, State

_SAVED = "saved-weights"
_MOST_SAVED = 1000


class Changes:
    def __init__(self) -> None:
        self.is_other_run = False  # that the snapshot is from, so the script may have been edited
        kept = [tuple(one) for text in snapshots.read_beside(_SAVED) for one in json.loads(text)]
        self._saved = collections.deque(kept, _MOST_SAVED)

    def note_save(self, model: Any) -> None:
        """A script that is run again finds later weights in that file than it did at first."""
        if snapshots.are_on() and (digests := _identity.of_weights(model)) not in self._saved:
            self._saved.append(digests)
            with contextlib.suppress(OSError):  # the first snapshot will say so
                snapshots.write_beside(_SAVED, json.dumps(list(self._saved)))

    def _has_own_weights(self, own: Any, earlier: Any) -> bool:
        """Every member calls it. Whether they are from a file that this training has saved."""
        saved = [one for theirs in _batches.gather_objects(self._saved) for one in theirs]
        return bool(own and earlier) and any(
            weights == own[0] and own[1] in (rate, earlier[1]) for weights, rate in saved
        )

    def find(self, call: Call, record: State) -> str | None:
        """Every member calls it. What differs from the call that the record is of, if anything."""
        own, earlier = dict(call.identity()), record["identities"].get(recovery.own_rank(), {})
        if self._has_own_weights(own.get(WEIGHTS), earlier.get(WEIGHTS)) or call.trainer.is_stale:
            own.pop(WEIGHTS, None)
        if not self.is_other_run:  # a callback may be given the time of day
            own.pop(CALLBACKS, None)
        changes = [name for name, digest in own.items() if earlier.get(name, digest) != digest]
        if record["kind"] != type(call).__name__:
            changes = ["order of calls"]
        elif not changes and not call.can_take(record):
            changes = ["number of epochs"]
        return next(filter(None, _batches.gather_objects(next(iter(changes), None))), None)
