"""Slots through a `SparkContext`.

Each slot is a Spark job of one ordinary task, so that it can be asked for, lost and cancelled by
itself. A barrier stage would refuse dynamic allocation, and fail as a whole.
"""

from __future__ import annotations

import collections
import contextlib
import json
import math
import os
import shutil
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import RDD, TaskContext
from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests
from pyspark.serializers import CPickleSerializer, NoOpSerializer

from gangline._core.errors import Error
from gangline._engines.spark import cluster, doctor_facts, failures
from gangline._engines.spark.capacity import Capacity, Executor, Shape
from gangline._private_api import pyspark_internals

_SLOTS_IF_UNBOUNDED = 256
_FAILURE_CHECK_SECONDS = 0.5

_gangline_broadcasts: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def _slots(count: float) -> str:
    return f"{count:.0f} slot{'s' * (count != 1)}"


class Classic:
    def __init__(self, context: Any, gpu_resource: str) -> None:
        if pyspark_internals.is_stopped(context):
            raise Error("this SparkSession has been stopped; make a new one")
        self._context = context
        self._gpu_resource = gpu_resource
        self._capacity = Capacity(context, gpu_resource)
        self._shapes: dict[str, Shape] = {}  # by role
        self._profiles: dict[Shape, Any] = {}
        self._placement = ""
        self._placed: collections.Counter[Executor] = collections.Counter()
        self._rdds: dict[tuple[Shape, str], Any] = {}
        self._futures: dict[int, Any] = {}  # by slot
        self._verdicts: dict[int, cluster.Ended] = {}  # of those that we have cancelled
        self._users: Any = None
        self._checked = time.monotonic()

    def setting(self, key: str) -> str | None:
        value: str | None = pyspark_internals.live_conf(self._context).get(key)
        return value

    def _choose_shape(
        self, name: str, role: dict[str, Any], place: Callable[..., str], warnings: list[str]
    ) -> Shape:
        capacity, usual = self._capacity, self._capacity.usual
        shape = Shape(
            max(math.ceil(role["cpus"] or 0), usual.cpus),
            max(role["gpus"] if capacity.executor_gpus else 0, usual.gpus),
        )
        if shape == usual or shape in self._profiles:
            return shape
        where = place("cpus" if shape.cpus > usual.cpus else "gpus", name)
        # Under dynamic allocation a profile needs new executors, which the idle ones may keep out.
        if capacity.is_local or capacity.is_dynamic:
            when = "locally" if capacity.is_local else "under dynamic allocation"
            rule = f"{when} a task gets {usual}"
            if shape.gpus > usual.gpus:
                raise Error(f"{place('gpus', name)}: {rule}; raise Spark's GPU amount for a task")
            warnings.append(f"{where}: sets only the threads, since {rule}; see spark.task.cpus")
            return usual
        requests = TaskResourceRequests().cpus(math.ceil(shape.cpus))
        if shape.gpus:
            requests.resource(self._gpu_resource, shape.gpus)
        self._profiles[shape] = ResourceProfileBuilder().require(requests).build
        try:
            if capacity.ever(shape) or not capacity.executors:
                self._context.emptyRDD().withResources(self._profiles[shape])
        except Py4JJavaError as error:
            raise Error(
                f"{where}: Spark gives a task {usual}, and will not give it {shape}: "
                f"{error.java_exception.getMessage()}; raise spark.task.cpus or its GPUs instead"
            ) from None
        return shape

    def _check_room(self, shape: Shape, asked: int, warnings: list[str]) -> None:
        capacity = self._capacity
        capacity.await_executors(shape, asked)
        ever, now = capacity.ever(shape), capacity.now(shape)
        if asked > ever:
            raise Error(
                f"the job asks for {_slots(asked)} of {shape}, and this Spark application "
                f"{'has' if ever == now else 'can have at most'} {ever:.0f}; "
                "ask for fewer or smaller, or give Spark more executors"
            )
        if asked > now:
            warnings.append(
                f"the job needs {_slots(asked)} and Spark has {now} so far, so it waits for more"
            )

    def fit(self, job: dict[str, Any], place: Callable[..., str], warnings: list[str]) -> int:
        roles = job["roles"]
        self._shapes = {
            name: self._choose_shape(name, role, place, warnings) for name, role in roles.items()
        }
        self._placement = "" if "sweep" in job else job["placement"]
        if "sweep" in job:
            if job["placement"] != "any":
                raise Error(
                    f"{place('placement')}: has no effect in a sweep on Spark, which takes any "
                    "free slot; leave it out"
                )
            (shape,) = self._shapes.values()
            self._capacity.await_executors(shape, len(job["sweep"]["trials"]))
            self._check_room(shape, 1, warnings)
            return int(
                min(self._capacity.ever(shape), max(self._capacity.now(shape), _SLOTS_IF_UNBOUNDED))
            )
        if job["setting"].get("fills"):
            self._capacity.await_executors(max(self._shapes.values()), _SLOTS_IF_UNBOUNDED)
        if job["placement"] == "spread":
            self._capacity.await_spread(sum(role["replicas"] for role in roles.values()))
        for shape in sorted(set(self._shapes.values()), reverse=True):
            # A larger task takes the room of at least one of these.
            larger = [
                name
                for name, other in self._shapes.items()
                if other.cpus >= shape.cpus and other.gpus >= shape.gpus
            ]
            fewest = (roles[name]["min_replicas"] or roles[name]["replicas"] for name in larger)
            self._check_room(shape, sum(fewest), warnings)
        return self._capacity.now(max(self._shapes.values()))

    def describe(self) -> dict[str, Any]:
        return doctor_facts.describe(self._context, self._capacity)

    def ship(self, artifact: dict[str, Any]) -> tuple[str, str]:
        """Spark knows a file by its name alone, so each version gets a name of its own."""
        facts = Path(artifact["path"]).stat()
        name = f"gangline-{facts.st_ino:x}-{facts.st_mtime_ns:x}{artifact['suffix']}"
        copy = Path(pyspark_internals.temporary_folder(self._context), name)
        if not copy.exists():
            try:
                os.link(artifact["path"], copy)
            except OSError:
                shutil.copyfile(artifact["path"], copy)
            self._context.addFile(str(copy))
        return artifact["name"], name

    def open(self, plan: cluster.Plan) -> None:
        if self._context not in _gangline_broadcasts:
            _gangline_broadcasts[self._context] = self._context.broadcast(plan["gangline"])
        if len(plan["users"]) > 100_000:
            self._users = self._context.broadcast(plan["users"])
        hold = cluster.make_holder(
            {
                **plan,
                "gangline": _gangline_broadcasts[self._context],
                "users": self._users or plan["users"],
            }
        )

        def task(rows: Iterator[Any]) -> list[str]:
            list(rows)  # or Spark would not reuse its Python worker
            return [hold(json.loads(TaskContext.get().getLocalProperty("gangline.arguments")))]

        self._task = task

    def _choose_executor(self, shape: Shape) -> str:
        """Left alone, Spark puts the tasks of separate jobs anywhere, even all on one executor."""
        capacity = self._capacity

        def room(executor: Executor) -> int:
            return (
                capacity.per_executor(executor.cores, shape)
                - executor.tasks
                - self._placed[executor]
            )

        free = [executor for executor in capacity.executors if room(executor) > 0]
        if (
            not self._placement
            or len(capacity.executors) < 2
            or not free
            or shape != capacity.usual
        ):
            return ""
        choose = max if self._placement == "pack" else min
        chosen = choose(sorted(free, key=room, reverse=True), key=self._placed.__getitem__)
        self._placed[chosen] += 1
        return chosen.location if capacity.per_executor(chosen.cores, shape) > 1 else ""

    def _make_rdd(self, shape: Shape, location: str) -> Any:
        jvm = pyspark_internals.jvm(self._context)
        as_sequence = jvm.PythonUtils.toSeq
        bytes_tag = pyspark_internals.java_context(self._context).emptyRDD().classTag()
        one_row = as_sequence(
            [jvm.scala.Tuple2(bytearray(b"-"), as_sequence([location] if location else []))]
        )
        scala = pyspark_internals.scala_context(self._context)
        source = scala.makeRDD(one_row, bytes_tag).toJavaRDD()
        rdd = RDD(source, self._context, NoOpSerializer()).mapPartitions(self._task)
        return rdd.withResources(self._profiles[shape]) if shape in self._profiles else rdd

    def start(self, slot: int, role: str, arguments: list[str], title: str) -> None:
        key = self._shapes[role], self._choose_executor(self._shapes[role])
        if key not in self._rdds:
            self._rdds[key] = pyspark_internals.java_rdd(self._make_rdd(*key))
        # Our thread has inherited the caller's job group and pool. Where py4j does not pin threads
        # it even shares the caller's properties, so they are put back.
        scala = pyspark_internals.scala_context(self._context)
        before = scala.getLocalProperties().clone()
        scala.setLocalProperty("gangline.arguments", json.dumps(arguments))
        scala.setLocalProperty("callSite.short", title)
        scala.setJobDescription(title)
        self._futures[slot] = self._rdds[key].collectAsync()
        scala.setLocalProperties(before)

    def stop(self, slot: int) -> None:
        self._placement = ""  # what is known of the executors is out of date
        if slot in self._futures and slot not in self._verdicts:
            # The coordinator may have seen the agent go, and only Spark knows why it went.
            future = self._futures[slot]
            self._cancel(failures.find(self._context, slot, future) or cluster.Ended(slot, ""))

    def _cancel(self, verdict: cluster.Ended) -> None:
        self._placement = ""
        self._verdicts.setdefault(verdict.slot, verdict)
        self._futures[verdict.slot].cancel(True)

    def _read_end(self, slot: int, future: Any) -> cluster.Ended:
        if slot in self._verdicts:
            return self._verdicts.pop(slot)
        try:
            value = CPickleSerializer().loads(bytes(future.get()[0]))
            return cluster.read_end(slot, value[0] if isinstance(value, list) else value)
        except Py4JJavaError as error:
            thrown = error.java_exception.getCause() or error.java_exception
            reason = cluster.explain(thrown.getMessage() or "")
            if failures.is_cancellation(self._context, thrown):
                return cluster.Ended(slot, reason, cancelled=True)
            ended = cluster.Ended(slot, reason, cause_code=cluster.find_cause(reason))
            return failures.find(self._context, slot, future) or ended

    def poll(self) -> Iterator[cluster.Ended]:
        looks_closer = time.monotonic() - self._checked > _FAILURE_CHECK_SECONDS * (
            1 + len(self._futures) / 50
        )
        for slot, future in list(self._futures.items()):
            if future.isDone():
                yield self._read_end(slot, self._futures.pop(slot))
            elif looks_closer and (failure := failures.find(self._context, slot, future)):
                self._cancel(failure)
        self._checked = time.monotonic() if looks_closer else self._checked

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the session may have been stopped
            for future in self._futures.values():
                future.cancel(True)
            if self._users:
                self._users.unpersist()
