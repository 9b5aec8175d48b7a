"""Under `gangline tune`, counts a script's training steps into its gauges; see src/task/gauges.h.

It keeps to the syntax of Python 2.7, as sitecustomize.py does.
"""

import os
import struct
import sys
import time

_WARM_STEPS, _WARM_SECONDS = 3, 1.0


class _Counter:
    """The first steps are left out, since they trace and fill caches."""

    def __init__(self, path):
        # type: (str) -> None
        self._gauges = os.open(path, os.O_WRONLY)
        self._source = ""
        self._steps, self._since, self._is_warm = 0, 0.0, False

    def count(self, source, sharers=1, steps=1):
        # type: (str, int, int) -> None
        """With `sharers`, that many ranks take one batch between them."""
        now = time.monotonic()
        if source == "fit" != self._source or not self._source:  # an eager fit has both
            self._source, self._steps, self._since, self._is_warm = source, 0, now, False
        elif source == self._source:
            self._steps += steps
            spent = now - self._since
            if not self._is_warm and self._steps >= _WARM_STEPS and spent >= _WARM_SECONDS:
                self._steps, self._since, self._is_warm = 0, now, True
            elif self._is_warm or spent < _WARM_SECONDS:  # a short script may end before it is warm
                counts = struct.pack("=qq", self._steps, int(spent * sharers * 1e9))
                os.pwrite(self._gauges, counts, 0)


def _follow(kind, name, action):
    # type: (object, str, object) -> None
    method = getattr(kind, name)

    def followed(self, *args, **kwargs):
        # type: (object, object, object) -> object
        result = method(self, *args, **kwargs)
        action(self)  # type: ignore[operator]
        return result

    setattr(kind, name, followed)


def _watch_keras(counter, name):
    # type: (_Counter, str) -> None
    keras = sys.modules[name]

    def count_batch(callbacks):
        # type: (object) -> None
        strategy = getattr(getattr(callbacks, "model", None), "distribute_strategy", None)
        counter.count("fit", getattr(strategy, "num_replicas_in_sync", 1))

    def count_if_eager(_):
        # type: (object) -> None
        if "tensorflow" not in sys.modules or sys.modules["tensorflow"].executing_eagerly():
            counter.count("optimizer")

    _follow(keras.callbacks.CallbackList, "on_train_batch_end", count_batch)
    _follow(keras.optimizers.Optimizer, "apply_gradients", count_if_eager)


def _watch_torch(counter):
    # type: (_Counter) -> None
    optimizers = sys.modules["torch.optim.optimizer"]
    optimizers.register_optimizer_step_post_hook(lambda *_: counter.count("optimizer"))


_counters = []  # type: list[_Counter]


def count_fit_steps(steps):
    # type: (int) -> None
    """For `gangline.keras.distribute`, which does not go through Keras's list of callbacks."""
    for counter in _counters:
        counter.count("fit", steps=steps)


def watch(name, path):
    # type: (str, str) -> None
    """Call it when the module of that name has been imported."""
    _counters[:] = _counters or [_Counter(path)]
    if name == "torch":
        _watch_torch(_counters[0])
    else:
        _watch_keras(_counters[0], name)
