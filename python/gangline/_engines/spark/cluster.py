"""What the engine asks of Spark, whether through a classic session or Spark Connect."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

Plan = dict[str, Any]  # what slot.hold takes


class Ended(NamedTuple):
    slot: int
    reason: str
    cancelled: bool = False  # by someone else
    cause_code: str = ""  # a name from src/base/cause.c, if one fits


def read_end(slot: int, returned: str) -> Ended:
    """From what `slot.hold` has returned."""
    reason, cause_code = json.loads(returned)
    return Ended(slot, reason, cause_code=cause_code)


def find_cause(message: str) -> str:
    """Spark passes on only in words that YARN or Kubernetes has killed an executor for its use of
    memory. The code chooses the doctor's advice, and decides nothing about the run.
    """
    phrases = ("memory limits", "virtual memory", "out of memory", "OOMKilled")
    return "out_of_memory" if any(phrase in message for phrase in phrases) else ""


class Cluster(Protocol):
    def fit(self, job: dict[str, Any], place: Callable[..., str], warnings: list[str]) -> int:
        """Raise `Error` if a gang could never start. Return the slots that it could fill."""

    def describe(self) -> dict[str, Any]:
        """For the job's `setting`."""

    def setting(self, key: str) -> str | None: ...

    def ship(self, artifact: dict[str, Any]) -> tuple[str, str]:
        """Send an archive to the executors. Return its name in a task's folder, and in Spark."""

    def open(self, plan: Plan) -> None: ...

    def start(self, slot: int, role: str, arguments: list[str], title: str) -> None: ...

    def stop(self, slot: int) -> None: ...

    def poll(self) -> Iterator[Ended]: ...

    def close(self) -> None:
        """Give back whatever is still held."""


def make_holder(plan: Plan) -> Callable[[list[str]], str]:
    """`slot.hold`, as a function that unpickles where there is no Gangline."""
    source = Path(__file__).with_name("slot.py").read_text()

    def hold(arguments: list[str]) -> str:
        module: dict[str, Any] = {}
        exec(compile(source, "gangline/_engines/spark/slot.py", "exec"), module)
        return str(module["hold"](plan, arguments))

    return hold


def explain(failure: str) -> str:
    """The cause in one of Spark's messages, without the Python and Java stacks round it."""
    text = re.split(r"\n\s+at |\nJVM stacktrace|\nDriver stacktrace", failure)[0].strip()
    starts = [found.start() for found in re.finditer(r"(?m)^[\w.]*(Error|Exception)\b", text)]
    cause = re.sub(r"^(\w+\.)+\w+: ", "", text[starts[-1] if starts else 0 :])
    return " ".join(cause.split())[:400]
