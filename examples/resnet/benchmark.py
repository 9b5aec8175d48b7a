"""Images a second for a ResNet, and how well that scales. See docs/tuning.md.

Each worker first trains by itself. The efficiency is their rate together, over the sum of those.
"""

from __future__ import annotations

import contextlib
import importlib
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import flags

FLAGS = flags.parse()

import networks  # noqa: E402
import tensorflow as tf  # noqa: E402

v1 = tf.compat.v1

TIMEOUT_SECONDS = 1800


def make_config(**more: Any) -> Any:
    return v1.ConfigProto(allow_soft_placement=True, **more)


def build(wrap: Callable[[Any], Any] = lambda optimizer: optimizer) -> tuple[Any, Any]:
    """A training step, and its loss."""
    size, seed = FLAGS.image_size, FLAGS.task_index
    shape = [{"N": FLAGS.batch_size, "C": 3}.get(axis, size) for axis in FLAGS.data_format]
    labels = tf.random.uniform([FLAGS.batch_size], 0, networks.CLASSES, tf.int32, seed)
    logits = networks.ResNet(FLAGS.model, FLAGS.data_format)(tf.random.normal(shape, seed=seed))
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    return wrap(v1.train.MomentumOptimizer(0.001, 0.9)).minimize(loss), loss


def measure(session: Any, step: Any, meet: Callable[[], object] = lambda: None) -> float:
    for _ in range(FLAGS.num_warmup_batches):
        session.run(step)
    meet()
    began = time.perf_counter()
    for _ in range(FLAGS.num_batches):
        _, loss = session.run(step)
    rate: float = FLAGS.num_batches * FLAGS.batch_size / (time.perf_counter() - began)
    if not math.isfinite(loss):
        sys.exit(f"the loss is {loss}")
    return rate


def place_locally() -> Any:
    device = FLAGS.local_parameter_device if tf.config.list_physical_devices("GPU") else "cpu"
    return v1.device(v1.train.replica_device_setter(1, f"/{device}:0", ""))


def train_alone() -> float:
    with tf.Graph().as_default(), place_locally(), v1.Session(config=make_config()) as session:
        step = build()
        session.run(v1.global_variables_initializer())
        return measure(session, step)


def train_with_horovod() -> tuple[int, Any]:
    hvd = importlib.import_module("horovod.tensorflow")
    hvd.init()
    with tf.Graph().as_default(), place_locally(), v1.Session(config=make_config()) as session:
        step, broadcast = build(hvd.DistributedOptimizer), hvd.broadcast_global_variables(0)
        session.run(v1.global_variables_initializer())
        session.run(broadcast)
        rates = tf.constant([train_alone(), measure(session, step)])
        return hvd.size(), session.run(hvd.allreduce(rates, op=hvd.Sum))


def wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"waited {TIMEOUT_SECONDS} seconds for {what}")
        time.sleep(0.05)


def train_with_servers() -> tuple[int, Any]:
    """The workers update the servers' variables without waiting for each other."""
    cluster = tf.train.ClusterSpec({"ps": FLAGS.ps_hosts, "worker": FLAGS.worker_hosts})
    server = tf.distribute.Server(cluster, FLAGS.job_name, FLAGS.task_index, config=make_config())
    if FLAGS.job_name == "ps":
        server.join()
    workers = len(FLAGS.worker_hosts)
    own = f"/job:worker/task:{FLAGS.task_index}"
    placer = v1.train.replica_device_setter(worker_device=own, cluster=cluster)
    with tf.Graph().as_default(), v1.device(placer):
        step, session = (
            build(),
            v1.Session(server.target, config=make_config(device_filters=["/job:ps", own])),
        )
        totals = v1.get_variable("totals", [4], initializer=v1.zeros_initializer(), trainable=False)
        amounts, is_ready = v1.placeholder(tf.float32, [4]), v1.is_variable_initialized(totals)
        add = totals.assign_add(amounts, read_value=False)  # the warm, the done, and the two rates
        if FLAGS.task_index == 0:
            session.run([one.initializer for one in v1.global_variables() if one is not totals])
            session.run(totals.initializer)
        wait_for(lambda: session.run(is_ready), "worker 0 to make the variables")
        alone = train_alone()

        def meet() -> None:
            session.run(add, {amounts: [1, 0, 0, 0]})
            wait_for(lambda: session.run(totals)[0] == workers, "the others to warm up")

        session.run(add, {amounts: [0, 1, alone, measure(session, step, meet)]})
        wait_for(lambda: FLAGS.task_index or session.run(totals)[1] == workers, "the others to end")
        return workers, session.run(totals)[2:]


def main() -> None:
    if (
        FLAGS.data_format == "NCHW"
        and FLAGS.mkl is False
        and not tf.config.list_physical_devices("GPU")
    ):
        sys.exit("on a CPU, --data_format=NCHW needs --mkl")
    v1.disable_eager_execution()
    if FLAGS.variable_update == "horovod":
        workers, (alone, together) = train_with_horovod()
    elif FLAGS.ps_hosts:
        workers, (alone, together) = train_with_servers()
    else:
        workers, (alone, together) = 1, [train_alone()] * 2
    if FLAGS.task_index == 0:
        print(
            f"{FLAGS.model}, {FLAGS.variable_update}, {workers} x {FLAGS.batch_size} images a batch"
        )
        print(f"images/sec of a worker alone: {alone / workers:.2f}")
        print(f"total images/sec: {together:.2f}")
        print(f"scaling efficiency: {together / alone:.1%}")
        with contextlib.suppress(ImportError):  # an image need not have it
            importlib.import_module("gangline").log(total_images_per_second=together)


if __name__ == "__main__":
    main()
