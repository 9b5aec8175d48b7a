"""The tests' one Spark session at a time, and what they ask about its executors."""

import contextlib
import os
import threading
from pathlib import Path

from support import parent_of, wait_for


def cluster_processes():
    """The command line of each process on the cluster's two nodes."""
    run = Path(os.environ["SPARK_CLUSTER_STATE"], "run")
    spaces = {(run / node).read_text().split()[1] for node in ("node1", "node2")}
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str((folder / "ns/net").readlink()) in spaces:
                found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
    return found


def executor_of(pid):
    while "CoarseGrainedExecutorBackend" not in Path(f"/proc/{pid}/cmdline").read_text():
        pid = parent_of(pid)
    return pid


def kill_own_executor():
    os.kill(executor_of(os.getpid()), 9)


@contextlib.contextmanager
def once(condition, action):
    """Meanwhile, in another thread."""
    thread = threading.Thread(
        target=lambda: (wait_for(condition, "the moment to act", 120), action())
    )
    thread.start()
    try:
        yield
    finally:
        thread.join()


class Sessions:
    def __init__(self):
        self._session = self._settings = None

    def get(self, settings, slots):
        from pyspark.sql import SparkSession

        if settings != self._settings:
            self.stop()
            self._session = SparkSession.builder.config(map=settings).getOrCreate()
            self._settings = settings
        context = self._session.sparkContext._jsc.sc()
        profile = context.resourceProfileManager().defaultResourceProfile()
        wait_for(lambda: context.maxNumConcurrentTasks(profile) >= slots, "the executors", 120)
        return self._session

    def stop(self):
        if self._session:
            system = self._session.sparkContext._jvm.System
            self._session.stop()
            for key in self._settings:  # the first session's stay in the JVM
                system.clearProperty(key)
            system.setProperty("spark.master", "spark://driver:7077")
        self._session = self._settings = None

    def assert_nothing_left(self):
        def left():
            return [
                line
                for line in cluster_processes().values()
                if "gangline agent" in line or "-m gangline." in line
            ]

        wait_for(lambda: not left(), "the agents and tasks to end")
        if self._session:
            tracker = self._session.sparkContext.statusTracker()
            wait_for(lambda: not tracker.getActiveJobsIds(), "Spark's jobs to end")
