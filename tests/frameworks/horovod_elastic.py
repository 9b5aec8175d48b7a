"""Elastic training in which rank 1 is killed once, between two commits: `... KIND FOLDER`.

Every step takes the mean gradient of all of the rows, so the right weights do not depend on how
many ranks there are; but they do on each step being taken once, and on the optimizer's state.
"""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

X = np.random.default_rng(0).normal(size=(12, 3)).astype("f4")
Y = X.sum(axis=1, keepdims=True)
STEPS, RATE, MOMENTUM = 8, 0.05, 0.9


def right_weights():
    weights, velocity = np.zeros((3, 1)), 0
    for _ in range(STEPS):
        velocity = MOMENTUM * velocity - RATE * 2 * X.T @ (X @ weights - Y) / len(X)
        weights = weights + velocity
    return weights.ravel()


def die_once(hvd, step):
    mark = Path(sys.argv[2], "died")
    if step == 5 and hvd.rank() == 1 and not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)


def share(hvd):
    return X[hvd.rank() :: hvd.size()], Y[hvd.rank() :: hvd.size()]


def with_torch(starts):
    import horovod.torch as hvd
    import torch

    hvd.init()
    model = torch.nn.Linear(3, 1, bias=False)
    torch.nn.init.constant_(model.weight, hvd.rank())
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), RATE, MOMENTUM))

    @hvd.elastic.run
    def train(state):
        starts.append([state.step, hvd.size()])
        x, y = map(torch.from_numpy, share(hvd))
        while state.step < STEPS:
            die_once(hvd, state.step)
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            state.step += 1
            if state.step % 3 == 0:
                state.commit()

    train(hvd.elastic.TorchState(model, optimizer, step=0))
    return model.weight.detach().numpy()


def with_keras(starts):
    import horovod.tensorflow.keras as hvd
    import keras

    hvd.init()
    start = keras.initializers.Constant(hvd.rank())
    model = keras.Sequential(
        [keras.Input((3,)), keras.layers.Dense(1, use_bias=False, kernel_initializer=start)]
    )
    model.compile(hvd.DistributedOptimizer(keras.optimizers.SGD(RATE, MOMENTUM)), "mse")

    @hvd.elastic.run
    def train(state):
        starts.append([state.epoch, hvd.size()])
        callbacks = [
            keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: die_once(hvd, epoch)),
            hvd.elastic.UpdateEpochStateCallback(state),
            hvd.elastic.CommitStateCallback(state, batches_per_commit=10),
        ]
        model.fit(
            *share(hvd), epochs=STEPS, initial_epoch=state.epoch, callbacks=callbacks, verbose=0
        )

    train(hvd.elastic.KerasState(model, epoch=0))
    return model.get_weights()[0]


def with_tape(starts):
    """A local step builds the variables first, so the tape appears in the second trace."""
    import horovod.tensorflow as hvd
    import tensorflow as tf

    hvd.init()
    layer = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model, optimizer = tf.keras.Sequential([layer]), tf.optimizers.SGD(RATE, MOMENTUM)

    @tf.function
    def step(x, y, together=True):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - y) ** 2)
        if together:
            tape = hvd.DistributedGradientTape(tape)
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables))

    step(X, Y * hvd.rank(), together=False)  # which leaves rank 0 at zero

    @hvd.elastic.run
    def train(state):
        starts.append([state.step, hvd.size()])
        while state.step < STEPS:
            die_once(hvd, state.step)
            step(*share(hvd))
            state.step += 1
            if state.step % 3 == 0:
                state.commit()

    state = hvd.elastic.TensorFlowKerasState(model, optimizer, step=0)
    state.register_reset_callbacks([lambda: optimizer.lr.assign(RATE)])
    train(state)
    tf.train.Checkpoint(model=model, optimizer=optimizer).save(f"{sys.argv[2]}/{hvd.rank()}/saved")
    return model.get_weights()[0]


if __name__ == "__main__":
    starts = []
    weights = {"torch": with_torch, "keras": with_keras, "tape": with_tape}[sys.argv[1]](starts)
    Path(sys.argv[2], f"{os.environ['HOROVOD_RANK']}.json").write_text(
        json.dumps([starts, weights.ravel().tolist()])
    )
