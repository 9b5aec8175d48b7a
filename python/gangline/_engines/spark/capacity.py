"""How many slots of a shape a Spark application has, and could ever have."""

from __future__ import annotations

import math
import time
from typing import Any, NamedTuple

from gangline._private_api import pyspark_internals

_QUIET_SECONDS = 3  # since the last executor came, after which no more are expected
_ARRIVAL_SECONDS = 30


class Shape(NamedTuple):
    cpus: float
    gpus: float

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU{'s' * (self.gpus != 1)}" if self.gpus else ""
        return f"{self.cpus:g} CPU{'s' * (self.cpus != 1)}{gpus}"


class Executor(NamedTuple):
    location: str  # as the scheduler takes it
    cores: int
    tasks: int  # that are running
    added: float


class Capacity:
    def __init__(self, context: Any, gpu_resource: str) -> None:
        self._context = context
        self._settings = pyspark_internals.live_conf(context)
        self.is_local = context.master.startswith("local") and "cluster" not in context.master
        self.is_dynamic = (
            self._settings.get("spark.dynamicAllocation.enabled", "").lower() == "true"
        )
        self.usual = Shape(
            self._number("spark.task.cpus") or 1,
            self._number(f"spark.task.resource.{gpu_resource}.amount"),
        )
        self.executor_gpus = (
            0 if self.is_local else self._number(f"spark.executor.resource.{gpu_resource}.amount")
        )
        self.executors = self._list_executors()

    def _number(self, key: str) -> float:
        return float(self._settings.get(key, "0"))

    def _list_executors(self) -> list[Executor]:
        if self.is_local:
            cores = pyspark_internals.scheduler_backend(self._context).totalCores()
            return [Executor("", cores, 0, 0)]
        listed = pyspark_internals.status_store(self._context).executorList(True)
        return [
            Executor(
                f"executor_{one.hostPort().rpartition(':')[0]}_{one.id()}",
                one.totalCores(),
                one.activeTasks(),
                one.addTime().getTime() / 1000,
            )
            for one in map(listed.apply, range(listed.size()))
            if one.id() != "driver"
        ]

    def per_executor(self, cores: int, shape: Shape) -> int:
        by_gpus = self.executor_gpus / shape.gpus if shape.gpus and self.executor_gpus else math.inf
        return int(min(cores // shape.cpus, by_gpus + 1e-9))

    def now(self, shape: Shape) -> int:
        return sum(self.per_executor(executor.cores, shape) for executor in self.executors)

    def _most_executors(self, cores: int) -> float:
        """That the settings allow, or 0 if they do not say."""
        by_cores = self._number("spark.cores.max") // cores
        if self.is_dynamic:
            return min(
                self._number("spark.dynamicAllocation.maxExecutors") or math.inf,
                by_cores or math.inf,
            )
        if self._context.master.startswith(("spark:", "local")):
            return by_cores or self._number("spark.databricks.clusterUsageTags.clusterMaxWorkers")
        return self._number("spark.executor.instances")

    def ever(self, shape: Shape) -> float:
        if self.is_local:
            return self.now(shape)
        cores = max((executor.cores for executor in self.executors), default=0)
        cores = int(self._number("spark.executor.cores")) or cores
        if not cores or not (self.executors or self._most_executors(cores)):
            return math.inf  # nothing tells, until one has come
        each = self.per_executor(cores, shape)
        return max(self.now(shape), each and each * self._most_executors(cores))

    def _settling_time(self) -> float:
        """When no more executors are to be expected."""
        added = max((executor.added for executor in self.executors), default=0)
        listed = pyspark_internals.status_store(self._context).executorList(False)
        removals = (one.removeTime() for one in map(listed.apply, range(listed.size())))
        removed = max(
            (date.get().getTime() / 1000 for date in removals if date.isDefined()), default=0
        )
        if added > removed:
            return added + _QUIET_SECONDS
        return float(max(removed, self._context.startTime / 1000) + _ARRIVAL_SECONDS)

    def await_executors(self, shape: Shape, wanted: int) -> None:
        """Where no setting counts them, the first or a replacement may be on its way."""
        if self.is_local or self._most_executors(1):
            return
        while self.now(shape) < wanted and time.time() < self._settling_time():
            time.sleep(0.2)
            self.executors = self._list_executors()

    def await_spread(self, tasks: int) -> None:
        """A new application's first executor may have room for all tasks, long before the next."""
        if self.is_local or self.is_dynamic:
            return
        cores = int(self._number("spark.executor.cores")) or 1
        wanted = min(tasks, self._most_executors(cores) or tasks)
        latest = self._context.startTime / 1000 + _ARRIVAL_SECONDS
        while len(self.executors) < wanted and time.time() < latest:
            if len(self.executors) > 1 and time.time() > self._settling_time():
                return
            time.sleep(0.2)
            self.executors = self._list_executors()
