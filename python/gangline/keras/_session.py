"""This process's calls of `distribute`, `fit` and `evaluate`, kept so that no loss undoes them.

Every rank runs the same script, so all make the same calls in the same order. The session has a
record of each finished call, and can get the state of the present one. A process that starts later
gets both, from a snapshot or from a member. Its script then runs again from the top, but the
finished calls return at once, and the present one goes on from where it was.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import signal
import sys
import threading
from typing import Any, NamedTuple, NoReturn

import tensorflow as tf

from gangline._core import collectives, recovery, snapshots, task
from gangline._core.errors import Error, PeerError
from gangline.keras import _batches, _members, _records, _variables
from gangline.keras._call import Call, State
from gangline.keras._changes import Changes
from gangline.keras._feed import Phase, Wish, vote
from gangline.keras._members import Regroup
from gangline.keras._records import Records
from gangline.keras._trainer import Trainer
from gangline.tensorflow import _ops

_JOIN_TRIES = 10  # another rank may be lost while the members connect
_ATTEMPT = os.environ.get("GANGLINE_RUN"), os.environ.get("GANGLINE_ATTEMPT")


def _say(text: str) -> None:
    print(f"gangline: {text}", file=sys.stderr, flush=True)


class _Refused(Exception):
    """No generation can form, as when a rank has finished."""


class Standing(NamedTuple):
    """How far a member is. The one that is furthest on gives its state to the others."""

    has_state: bool  # false in a rank that joins late, until it has been taken in
    era: int
    call: int
    is_set_up: bool
    progress: int


class Session:
    def __init__(self) -> None:
        self._records, self.changes = Records(), Changes()
        self._number = 0  # of the present call, which is less than that of the records in a replay
        self._era = 0  # grows when a snapshot is found not to fit, so that later ones outrank it
        self._unfinished: State | None = None  # a snapshot's call after its last record
        self._call: Call | None = None
        self._is_sealed = self._was_aborted = self._is_full = False

        self._has_state = not recovery.IS_LATE
        self._must_meet = recovery.IS_LATE
        self._trusted = 0  # the members have gone past this many calls, so those need no check
        self._preview: State | None = None  # the state of the next, when this rank last met them
        self._index = 0  # among the members
        self._size = task.size()  # their number, when they last went on
        self._exchanges = 0  # of `collectives.State`, when the last call ended

        self._writer = snapshots.Writer(_variables.Pickler)
        self._saved: snapshots.Progress = ()
        self._is_terminating = False
        self._is_on = recovery.IS_RECOVERABLE or snapshots.are_on()
        if self._is_on:
            self._watch_process()

    # Snapshots

    @property
    def keeps_state(self) -> bool:
        return recovery.IS_RECOVERABLE or (self._is_on and self._index == 0)

    def _present(self) -> State | None:
        call = self._call
        return call.capture() if call and call.is_set_up and call.progress else self._unfinished

    def _save(self, present: State | None, waits: bool) -> None:
        records = self._records.all
        steps = present["position"]["progress"] if present else 0
        progress = self._era, len(records), steps
        has_trained = present or any("epochs" in record for record in records)
        if has_trained and progress > self._saved:
            self._saved = progress
            content = {"ranks": task.size(), "records": list(records), "unfinished": present}
            write = self._writer.write if waits else self._writer.start
            write(progress, {**content, "attempt": _ATTEMPT})
        if waits:
            self._writer.wait()

    def _load(self) -> None:
        own = snapshots.find_newest()
        found = _batches.gather_objects(own[0] if own else ())
        if not max(found):
            return
        holder = found.index(max(found))
        is_holder = own is not None and self._index == holder
        content = snapshots.read(own[1]) if own and is_holder else None
        is_foreign = content and content["attempt"] == _ATTEMPT  # the task's previous program's
        content = _batches.send(None if is_foreign else content, holder)
        self._era, self._saved = max(found)[0] + (content is None), max(found)
        if content is None:
            return
        self.changes.is_other_run = content["attempt"][0] != _ATTEMPT[0]
        self._records, self._unfinished = Records(content["records"]), content["unfinished"]
        if content["ranks"] != task.size():
            self._discard("number of ranks")
        elif is_holder:
            self._writer.start(max(found), content)  # if it is another run's, this one needs it too

    def _discard(self, changed: str) -> None:
        if self._index == 0:
            start = "this call of fit or evaluate" if self._number > 1 else "the beginning"
            _say(f"the script's {changed} is not what the snapshot has, so it runs from {start}")
        self._records, self._unfinished = Records(self._records.all[: self._number]), None
        self._era += 1

    # The end of the process

    def _watch_process(self) -> None:
        atexit.register(self._on_exit, os.getpid())
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and snapshots.are_on() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._on_sigterm)
            os.register_at_fork(after_in_child=self._forget_in_child)
        if seeds := sys.modules.get("gangline_seeds"):  # see python/hook
            with contextlib.suppress(OSError):  # the first snapshot will say so
                snapshots.write_beside(f"seed-{recovery.own_rank()}", seeds.TO_KEEP)

    def _forget_in_child(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _save_finished(self) -> None:
        """Two members do, since one may be the rank that is being lost."""
        if self._has_state and self._index <= int(recovery.IS_RECOVERABLE):
            self._save(self._unfinished, waits=True)

    def _on_exit(self, pid: int) -> None:
        """Another rank may yet be lost as it saves the model, or this script may have failed."""
        if os.getpid() != pid:
            return
        with contextlib.suppress(Error):  # the agent has gone
            recovery.tell_standing(quits=True)
        if recovery.IS_RECOVERABLE or hasattr(sys, "last_value"):
            self._save_finished()

    def _on_sigterm(self, *_: Any) -> None:
        self._is_terminating = True
        if not (self._call and self._call.progress and self._has_state):
            self._save_finished()
            self._terminate()

    def _terminate(self) -> NoReturn:
        self._writer.wait()
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        with contextlib.suppress(ValueError):  # not in the main thread, so there is no handler
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        os._exit(128 + signal.SIGTERM)

    # Between two steps

    def wish(self, may_admit: bool) -> int:
        wish = Wish.TERMINATE if self._is_terminating else 0
        if self._index == 0:
            if self._writer.is_due():
                wish |= Wish.SNAPSHOT
            if may_admit and recovery.IS_ELASTIC and recovery.has_newcomer():
                wish |= Wish.ADMIT
        return wish

    def grant(self, wishes: int) -> None:
        if self._index == 0 and wishes & (Wish.SNAPSHOT | Wish.TERMINATE):
            goes_on = recovery.IS_ELASTIC or not wishes & Wish.TERMINATE
            self._writer.put_off()
            self._save(self._present(), waits=not goes_on)
        if wishes & Wish.TERMINATE and self._is_terminating:
            self._terminate()
        if wishes & Wish.ADMIT:
            raise Regroup

    # After a loss

    def _rejoin(self, needs: set[int]) -> None:
        collectives.State.is_alone = False
        for tries in range(1, _JOIN_TRIES + 1):
            recovery.tell_standing(needs=sorted(needs))
            _leave()
            try:
                self._index = _members.index()
            except PeerError as error:
                if tries == _JOIN_TRIES:
                    raise _Refused from error
            else:
                _members.settle()
                return

    def _step_aside(self) -> None:
        recovery.tell_standing(steps_aside=not self._has_state)
        collectives.State.last_transport = collectives.transport()
        _leave()
        collectives.State.is_alone = True

    def _pack(self, call: Call, with_data: bool) -> State:
        return {
            "records": self._records.all,
            "unfinished": self._unfinished,
            "present": call.hand_over(with_data) if call.is_set_up else None,
        }

    def _unpack(self, call: Call, parcel: State, leader: Standing, stays: bool) -> None:
        self._records, self._unfinished = Records(parcel["records"]), parcel["unfinished"]
        self._era, self._trusted = leader.era, leader.call
        if not stays:
            self._preview = parcel["present"]
            return
        if parcel["present"]:
            call.adopt(parcel["present"])
        self._has_state = True

    def _meet(self, call: Call, needs: set[int]) -> None:
        """Afterwards all members have one state; or this rank stands aside, to catch up."""
        while True:
            self._rejoin(needs)
            own = Standing(self._has_state, self._era, self._number, call.is_set_up, call.progress)
            standings = _batches.gather_objects(own)
            leader = max(standings)
            giver, roster = standings.index(leader), recovery.roster()
            if roster.is_ending:
                if self._index == giver and not roster.is_spoiled:
                    self._save(self._present(), waits=True)
                self._terminate()
            if not leader.has_state:
                raise Error("every rank that had the state of the training has been lost")

            def stays(one: Standing, leader: Standing = leader) -> bool:
                is_warm = one.has_state or one.is_set_up or not leader.is_set_up
                return one.call == leader.call and is_warm

            if set(standings) != {leader}:
                lacks_data = any(one.call != leader.call or not one.is_set_up for one in standings)
                parcel = self._pack(call, lacks_data) if self._index == giver else None
                parcel = _batches.send(parcel, giver)
                if own != leader:
                    self._unpack(call, parcel, leader, stays(own))
            if not stays(own):
                self._step_aside()
                return
            if own == leader and call.is_set_up:
                call.roll_back()
            if all(map(stays, standings)):
                self._must_meet = False
                return

    def _note_size(self) -> None:
        """The fewer that hold the state, the likelier it is that all of them are lost."""
        if _members.count() == self._size:
            return
        _say(f"going on with {_members.count()} of {task.size()} ranks")
        if _members.count() < self._size and not self._writer.is_busy():
            self._save(self._present(), waits=False)

    def _await(self, needs: set[int]) -> None:
        """The call cannot go on without those ranks."""
        roster = recovery.roster()
        gone = needs.difference(roster.ranks + roster.coming)
        if self._index == 0:
            self._save(self._present(), waits=bool(gone))
        if gone:
            raise Error(
                f"rank {min(gone)} has gone, no restart is left, and the others do not have its "
                "rows; give the job more `restarts`, or go on with `gangline run --resume`"
            )
        if self._index == 0:
            _say(f"waiting for rank {min(needs.difference(roster.ranks))} to come back")

    # A call

    def _replay(self, call: Call) -> None:
        record = self._records.all[self._number]
        if record["kind"] != type(call).__name__:
            raise Error("this rank's script makes other calls than the others' have")
        call.replay(record)
        if record.get("variables", True) is None:
            call.trainer.make_stale()
        if "epochs" in record and _members.is_head():
            _say("skipping a call of fit that had finished")

    def _set_up(self, call: Call) -> bool:
        """Returns False if the call had finished, and has been replayed."""
        vote(call.phase)
        self._index = _members.index()
        _members.settle()
        if self._number == 0 and snapshots.are_on():
            self._load()
        is_finished = self._number < len(self._records.all)
        earlier = self._records.all[self._number] if is_finished else self._unfinished
        if earlier and (change := self.changes.find(call, earlier)):
            self._discard(change)
        elif is_finished and call.is_skippable:
            self._replay(call)
            return False
        if call.trainer.is_stale and not self._unfinished:
            raise Error("the script has changed, and the weights to go on from were not kept")
        call.identities = dict(
            zip(recovery.roster().ranks, _batches.gather_objects(call.identity()))
        )
        call.set_up()
        return True

    def _resume(self, call: Call) -> None:
        if self._unfinished and self._number == len(self._records.all):
            state, self._unfinished = self._unfinished, None
            call.adopt(state)
            if _members.is_head():
                _say(f"going on from the snapshot, {call.describe_position()}")
            call.reconnect()

    def _attempt(self, call: Call, needs: set[int]) -> bool:
        """Returns whether the call has run, and was not replayed."""
        while self._must_meet and self._number >= self._trusted:
            if self._preview:
                call.warm_up(self._preview)
                self._preview = None
            self._meet(call, needs)
            if not self._must_meet and call.is_set_up:
                call.reconnect()
                if self._index == 0:
                    self._note_size()
                self._size = _members.count()
        if self._number < self._trusted:
            self._replay(call)
            return False
        if not call.is_set_up and not self._set_up(call):
            return False
        self._resume(call)
        call.has_run = False
        call.run()
        call.has_run = True
        # The vote also makes sure that the head's files are there when any rank goes on.
        wish = 0 if self._records.make_room() else Wish.STOP
        self._is_full = bool(vote(Phase.ENDING_A_CALL, wish=wish).wishes)
        return True

    def _persist(self, call: Call) -> bool:
        needs: set[int] = set()
        loss: BaseException | None = None
        while True:
            try:
                return self._attempt(call, needs)
            except Regroup as regroup:
                needs = regroup.needs
                if needs:
                    self._await(needs)
            except _Refused as refusal:
                if call.has_run:  # and so had every rank, since one has gone on to its end
                    return True
                raise loss or refusal.__cause__ or refusal from None
            except (PeerError, tf.errors.OpError) as error:
                if not (recovery.IS_RECOVERABLE and recovery.has_lost_a_rank()):
                    raise
                loss, needs = error, set()
            self._must_meet = True

    def seal(self) -> None:
        """What the script does from here on cannot be replayed. A loss restarts the whole gang,
        which goes on from the calls that were finished before."""
        if self._is_on and not self._is_sealed:
            recovery.tell_standing(is_rigid=True)
            if not self._has_state:
                self._rejoin(set())  # and there it waits to be dismissed
        self._is_sealed = True

    def _run_plainly(self, call: Call) -> Any:
        try:
            vote(call.phase)
            call.set_up()
            call.run()
            vote(Phase.ENDING_A_CALL)
        except Regroup as regroup:
            if self._call:  # which has made this one from a callback, and sees to it
                raise
            raise Error(f"rank {min(regroup.needs)} has gone, and is needed") from None
        return call.result

    def note_use(self, trainer: Trainer) -> None:
        """The script reads the model's weights, so it would need them again after a loss."""
        if not self._call and self._number == len(self._records.all):
            self._records.note_use(trainer.serial)

    def _add_record(self, call: Call) -> None:
        record = call.record() if self.keeps_state else {}
        kind, model = type(call).__name__, call.trainer.serial
        self._records.add({**record, "kind": kind, "model": model, "identities": call.identities})
        if self._is_full and _members.is_head():
            _say(
                "the weights after each call have grown too large to keep; after a loss, the "
                "later calls will run again"
            )

    def perform(self, call: Call) -> Any:
        if self._was_aborted or self._is_full or call.trainer.stateful_layers():
            self.seal()
        if not self._is_on or self._is_sealed or self._call:
            return self._run_plainly(call)
        if self._number == 0 or collectives.State.exchanges != self._exchanges:
            # A rank that came late could not make the script's own exchanges again.
            recovery.tell_standing(is_rigid=collectives.State.exchanges != self._exchanges)
        self._call, call.supervisor = call, self
        try:
            if self._persist(call) and self._number == len(self._records.all):
                self._add_record(call)
            _records.watch(call.trainer.serial, call.trainer.model)
            self._number += 1
        except BaseException:
            self._was_aborted = True
            raise
        finally:
            self._call, self._exchanges = None, collectives.State.exchanges
            if self._is_terminating:
                self._on_sigterm()
        return call.result


def _leave() -> None:
    collectives.leave()
    _ops.drop_unfinished()


@functools.cache
def session() -> Session:
    return Session()
