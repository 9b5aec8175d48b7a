"""What `distribute`, `fit` and `evaluate` have in common, as calls that all ranks make together."""

from __future__ import annotations

from typing import Any, Protocol

from gangline._core import recovery
from gangline.keras._feed import Phase
from gangline.keras._trainer import Trainer

State = dict[str, Any]  # plain values and tensors, since snapshots store it
WEIGHTS, CALLBACKS = "set of first weights", "set of callbacks"  # two parts of an identity


class Supervisor(Protocol):
    """Whoever runs a call, and may want something of it between two steps."""

    @property
    def keeps_state(self) -> bool:
        """Whether it may ask this rank for the call's state."""

    def wish(self, may_admit: bool) -> int: ...

    def grant(self, wishes: int) -> None: ...


class Unsupervised:
    keeps_state = False

    def wish(self, may_admit: bool) -> int:
        return 0

    def grant(self, wishes: int) -> None:
        pass


class Call:
    """A call is set up and then run. If a rank is lost meanwhile, the members meet, each brings its
    call to the same state, and they run it on. A call that an earlier attempt finished is replayed
    from its record instead."""

    phase: Phase
    is_skippable = True  # or it is replayed only by a rank that joins late
    result: Any = None
    has_run = False

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.supervisor: Supervisor = Unsupervised()
        self.is_set_up = False  # it has a state that the members must share
        self.identities: dict[int, dict[str, Any]] = {}  # by rank

    @property
    def progress(self) -> int:
        """A number that grows as the call goes on. At 0, beginning again loses nothing."""
        return 0

    def identity(self) -> dict[str, Any]:
        """Digests of what this rank gave, under names that fit "its ... has changed"."""
        return {}

    def set_up(self) -> None:
        """All members call it, and may do so again if it fails."""

    def run(self) -> None:
        """From the call's present state to its end."""
        raise NotImplementedError

    def capture(self) -> State:
        """The latest state from which the call can go on. It must have been set up."""
        raise NotImplementedError

    def hand_over(self, with_data: bool) -> State:
        """The same for another member, with any rows that only the members have."""
        return self.capture()

    def can_take(self, earlier: State) -> bool:
        """Whether an earlier call's record or state suits this one, given the same identity."""
        return True

    def describe_position(self) -> str:
        return "at its start"

    def warm_up(self, state: State) -> None:
        """Do the slow part of `adopt`, while the others train."""

    def adopt(self, state: State) -> None:
        """Take that state as its own. It makes no exchange, nor do the two around it."""

    def roll_back(self) -> None:
        """Undo whatever has happened since the state that `capture` gives."""

    def reconnect(self) -> None:
        """All members call it, when they have the same state."""

    def record(self) -> State:
        """Once it has run. Under "variables" it may have what `Trainer.read` gives."""
        raise NotImplementedError

    def replay(self, record: State) -> None:
        """Leave all as that earlier call did, with no exchange."""
        raise NotImplementedError


class Distribute(Call):
    phase = Phase.DISTRIBUTING_A_MODEL
    is_skippable = False

    def run(self) -> None:
        self.trainer.state.share_weights(self.trainer.normalizations.pool)

    def record(self) -> State:
        return {"variables": self.trainer.read(None)} if recovery.IS_ELASTIC else {}

    def replay(self, record: State) -> None:
        if record.get("variables"):
            self.trainer.load(True, record["variables"])
