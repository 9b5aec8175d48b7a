"""Hearing how a sweep goes, and having a say in each trial; see src/cli/caller.h."""

from __future__ import annotations

import json
import socket
from collections.abc import Sequence
from typing import Any, Protocol

Entry = dict[str, Any]  # as from gang_results_entry


class Party(Protocol):
    def prepare(self, trial: int) -> dict[str, Any]:
        """Its part of the answer, when a slot is free for the trial."""

    def note_metrics(self, trial: int, values: dict[str, Any]) -> None: ...

    def note_result(self, entry: Entry) -> None:
        """Also for each trial that is kept from an earlier run, before any is prepared."""


class Conversation:
    def __init__(self, parties: Sequence[Party]) -> None:
        self.near_end, self.far_end = socket.socketpair()
        self._parties = parties
        self._unread = ""
        # Each is kept until its trial ends, since a question may be repeated.
        self._answers: dict[int, bytes] = {}

    def _hear(self, news: dict[str, Any]) -> None:
        if "ask" in news:
            if (trial := news["ask"]) not in self._answers:
                answer = {"trial": trial}
                for party in self._parties:
                    answer.update(party.prepare(trial))
                self._answers[trial] = json.dumps(answer).encode() + b"\n"
            self.near_end.sendall(self._answers[trial])
        elif "result" in news:
            self._answers.pop(news["result"]["trial"], None)
            for party in self._parties:
                party.note_result(news["result"])
        else:
            for party in self._parties:
                party.note_metrics(news["trial"], news["metrics"])

    def write(self, text: str) -> None:
        """If it raises, the sweep is stopped, and this hears no more."""
        *lines, self._unread = (self._unread + text).split("\n")
        try:
            for line in lines if self._parties else ():
                self._hear(json.loads(line))
        except (BrokenPipeError, ConnectionResetError):  # the run has ended meanwhile
            pass
        except BaseException:
            self._parties = ()
            raise

    def close(self) -> None:
        self.near_end.close()
        self.far_end.close()
