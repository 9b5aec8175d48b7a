"""Keeping an elastic run's commits in snapshots, for when no worker that holds one is left."""

from __future__ import annotations

import os
import pickle
import sys
from typing import Any

from gangline._core import snapshots
from gangline.horovod.common import basics, functions


class Commits:
    """Those of one call of a function under `elastic.run`."""

    _calls = 0
    _found: tuple[Any, ...] | None = None  # the progress and the content of the newest snapshot

    def __init__(self) -> None:
        Commits._calls += 1
        self._call = Commits._calls
        self._count = 0
        self._writer = snapshots.Writer()
        self._has_written = False
        self.has_state = False  # this process has what the others have committed

    def note(self, state: Any) -> None:
        """After a commit. The first is written at once, so that a restart finds one."""
        self._count += 1
        is_due = self._writer.is_due() or not self._has_written
        if is_due and basics.rank() == 0 and snapshots.are_on():
            write = self._writer.start if self._has_written else self._writer.write
            self._has_written = True
            try:
                content = pickle.dumps({name: getattr(state, name) for name in state.kept_in})
            except Exception:  # so a restart will say that it is lost
                content = None
            self._writer.put_off()
            write((self._call, self._count), content if state.kept_in else None)

    def _fetch_newest(self) -> tuple[Any, ...] | None:
        own = snapshots.find_newest()
        found = functions.allgather_object(own[0] if own else ())
        if not max(found):
            return None
        holder = found.index(max(found))
        content = snapshots.read(own[1]) if own and basics.rank() == holder else None
        return max(found), functions.broadcast_object(content, holder)

    def recover(self, state: Any) -> None:
        """Every rank calls it before `state.sync`. Those that have the state come first."""
        has_state, calls, self._count = functions.broadcast_object(
            (self.has_state, Commits._calls, self._count)
        )
        if has_state:
            return
        if calls == 1:
            Commits._found = self._fetch_newest()
        if not Commits._found or Commits._found[0][0] != self._call:
            was_restarted = os.environ.get("GANGLINE_ATTEMPT", "0") != "0"
            if was_restarted and calls == 1 and not Commits._found:
                why = "no snapshot was stored" if snapshots.are_on() else "snapshots are off"
                self._say(f"whatever was committed is lost, since {why}")
            return
        (_, self._count), content = Commits._found
        Commits._found = None
        if content is None:
            why = "cannot be pickled" if state.kept_in else "has a `save` of its own"
            self._say(f"what was committed is lost, since {type(state).__name__} {why}")
            return
        vars(state).update(pickle.loads(content))
        state.restore()
        self._say(f"going on from the snapshot of commit {self._count}")

    @staticmethod
    def _say(outcome: str) -> None:
        if basics.rank() == 0:
            print(f"gangline: no worker that held the state is left; {outcome}", file=sys.stderr)
