"""Slots through Spark Connect: each is a `mapInArrow` over one row, waited for by a thread."""

from __future__ import annotations

import contextlib
import queue
import re
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from gangline._core.errors import Error
from gangline._engines.spark import cluster

_USUAL_SLOTS = 16
_CANCELLATIONS = ("OPERATION_CANCELED", "SPARK_JOB_CANCELLED")


def _error_class(error: Exception) -> str | None:
    """Spark's code for an error. Spark 3.5 sends it only at the head of the message."""
    if code := getattr(error, "getCondition", lambda: None)():
        return str(code)
    head = re.match(r"(?:\([\w.$]+\) )?\[([A-Z_.]+)\]", str(error))
    return head[1] if head else None


class Connect:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._tags: dict[int, str] = {}  # of the slots that have not ended
        self._stopped: set[int] = set()
        self._ends: queue.SimpleQueue[cluster.Ended] = queue.SimpleQueue()

    def setting(self, key: str) -> str | None:
        with contextlib.suppress(Exception):  # a platform may keep its settings to itself
            value: str | None = self._session.conf.get(key, None)
            return value
        return None

    def fit(self, job: dict[str, Any], place: Callable[..., str], warnings: list[str]) -> int:
        """The client cannot see the executors, so a gang that is too large just times out."""
        for name, role in job["roles"].items():
            for key in ("cpus", "gpus"):
                if role[key]:
                    warnings.append(
                        f"{place(key, name)}: Spark Connect cannot ask for more of these"
                    )
        if job["placement"] != "any":
            warnings.append(f"{place('placement')}: has no effect under Spark Connect")
        trials = job["sweep"]["trials"] if "sweep" in job else []
        if len(trials) > _USUAL_SLOTS and place("replicas", next(iter(job["roles"]))) == "replicas":
            warnings.append(
                f"Spark Connect hides its size, so slots is {_USUAL_SLOTS} unless you set it"
            )
        return _USUAL_SLOTS if "sweep" in job else 1

    def describe(self) -> dict[str, Any]:
        return {}

    def ship(self, artifact: dict[str, Any]) -> tuple[str, str]:
        raise Error(f"{artifact['place']}: no archive is shipped under Spark Connect")

    def open(self, plan: cluster.Plan) -> None:
        unreachable = (
            "under Spark Connect the coordinator runs on the client, so the executors must be able "
            "to open connections to it; run from a notebook or a job on the cluster instead"
        )
        self._hold = cluster.make_holder({**plan, "unreachable": unreachable})

    def _wait(self, slot: int, tag: str, arguments: list[str]) -> None:
        hold = self._hold

        def gangline_slot(batches: Iterator[Any]) -> Iterator[Any]:
            import pyarrow as pa

            list(batches)
            yield pa.record_batch([pa.array([hold(arguments)])], names=["reason"])

        try:
            self._session.addTag(tag)
            rows = self._session.range(1, numPartitions=1).mapInArrow(
                gangline_slot, "reason string"
            )
            self._ends.put(cluster.read_end(slot, rows.collect()[0].reason))
        except Exception as error:
            if slot in self._stopped:
                self._ends.put(cluster.Ended(slot, ""))
            else:
                reason = cluster.explain(str(error))
                cancelled = _error_class(error) in _CANCELLATIONS
                self._ends.put(cluster.Ended(slot, reason, cancelled, cluster.find_cause(reason)))

    def start(self, slot: int, role: str, arguments: list[str], title: str) -> None:
        tag = self._tags[slot] = f"{title.replace(',', '')} {uuid.uuid4().hex[:8]}"
        threading.Thread(target=self._wait, args=(slot, tag, arguments), daemon=True).start()

    def stop(self, slot: int) -> None:
        self._stopped.add(slot)

    def poll(self) -> Iterator[cluster.Ended]:
        while not self._ends.empty():
            ended = self._ends.get()
            del self._tags[ended.slot]
            yield ended
        # Again and again, since an interruption that overtakes its query does nothing.
        for slot in self._stopped & self._tags.keys():
            self._session.interruptTag(self._tags[slot])

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the session may have been stopped
            for tag in self._tags.values():
                self._session.interruptTag(tag)
