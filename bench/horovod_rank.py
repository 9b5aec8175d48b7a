"""A rank of horovod_api.py's: `tensorflow ours|theirs SIZE...` or `torch ours|theirs NET...`.

In PyTorch, "at-once" is ours with no overlap.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import gangline


def time_calls(call: Callable[[], object], calls: int, batches: int = 5) -> float:
    """Seconds for each. The first batch warms up."""
    times = []
    for _ in range(batches + 1):
        started = time.perf_counter()
        for _ in range(calls):
            call()
        times.append((time.perf_counter() - started) / calls)
    return statistics.median(times[1:])


def reduce_in_tensorflow(is_ours: bool, size: int, strategy: Any) -> tuple[float, float]:
    """A function makes a chain of all-reduces, so that the cost of calling it is spread."""
    import tensorflow as tf

    length = max(2, min(20, (64 << 20) // size))
    if is_ours:
        import horovod.tensorflow as hvd

        hvd.init()

    def chain(values: Any) -> Any:
        values = tf.identity(values)  # TensorFlow's own needs a tensor that has a device
        for _ in range(length):
            if is_ours:
                values = hvd.allreduce(values, op=hvd.Sum)
            else:
                values = tf.distribute.get_replica_context().all_reduce("SUM", values)
        return values[-1]

    function = tf.function(chain if is_ours else lambda values: strategy.run(chain, (values,)))
    values = tf.fill([size // 4], gangline.rank() + 1.0)
    seconds = time_calls(lambda: function(values).numpy(), 10 if size < 1 << 20 else 1)
    return seconds / length, float(function(values))


def train_in_torch(is_ours: bool, name: str) -> tuple[float, float]:
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = {
        "cnn": lambda: [
            nn.Conv2d(1, 32, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(1600, 128),
            nn.ReLU(),
            nn.Linear(128, 10),
        ],
        "wide": lambda: [
            nn.Flatten(),
            nn.Linear(784, 2048),
            nn.ReLU(),
            nn.Linear(2048, 2048),
            nn.ReLU(),
            nn.Linear(2048, 10),
        ],
    }
    layers["deep"] = lambda: [nn.Flatten(), *(nn.Linear(784, 784) for _ in range(8))]
    model = nn.Sequential(*layers[name]())
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    if is_ours:
        import horovod.torch as hvd

        hvd.init()
        optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
    else:
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    torch.manual_seed(gangline.rank())
    rows = 512 if name == "deep" else 64
    images, labels = torch.rand(rows, 1, 28, 28), torch.randint(10, (rows,))

    def step() -> Any:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return time_calls(step, 6), step().item()


def main() -> None:
    framework, whose, *cases = sys.argv[1:]
    is_ours = whose != "theirs"
    if whose == "at-once":
        from gangline.horovod.torch import optimizer

        optimizer._LEAST_OVERLAPPED = sys.maxsize
    if framework == "tensorflow":
        import tensorflow as tf

        strategy = None if is_ours else tf.distribute.MultiWorkerMirroredStrategy()
        results = [reduce_in_tensorflow(is_ours, int(size), strategy) for size in cases]
    else:
        import torch.distributed as dist

        if not is_ours:
            dist.init_process_group("gloo")
        results = [train_in_torch(is_ours, name) for name in cases]
        if not is_ours:
            dist.destroy_process_group()
    for seconds, check in results if gangline.rank() == 0 else ():
        print(seconds, f"{check:.3f}")


if __name__ == "__main__":
    main()
