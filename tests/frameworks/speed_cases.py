"""Runs of steps, fused and sharded updates, and balancing: none may change the result."""

import contextlib
import time
import warnings
from unittest import mock

import gangline
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from gangline._datasets import untuned
from gangline.keras import _balance, _step
from models import (
    TwoOptimizers,
    assert_alike,
    assert_same_history,
    assert_same_on_all_ranks,
    classifier,
    compare_with_one_process,
    data,
    hurry,
    layers,
    twins,
)

RANK, SIZE = gangline.rank(), gangline.size()
X, Y = data(8 * SIZE * 14 + 5)
warnings.filterwarnings("error", "gangline")
hurry()


@contextlib.contextmanager
def runs_in(*ways):
    """Checks that the steps were taken in runs, with these ways of updating."""
    seen, call = set(), _step.StepLoop.__call__

    def watched(loop, run, *arguments):
        seen.add(arguments[-1])
        return call(loop, run, *arguments)

    with mock.patch.object(_step.StepLoop, "__call__", watched):
        yield
    assert seen == set(ways)


def assert_same_optimizers(model, plain):
    for ours, theirs in zip(model.optimizer.variables, plain.optimizer.variables, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5, err_msg=ours.path)


def batches_of(size, x=X, y=Y):
    return untuned(tf.data.Dataset.from_tensor_slices((x, y)).batch(size))


def case_a_sharded_update_is_kerass_own(folder):
    def make():
        rate = keras.optimizers.schedules.CosineDecay(0.02, 20)
        options = {"use_ema": True, "ema_overwrite_frequency": 3, "gradient_accumulation_steps": 2}
        optimizer = keras.optimizers.AdamW(rate, 0.5, epsilon=1e-3, clipvalue=0.05, **options)
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        constrained = layers.Dense(9, kernel_constraint=keras.constraints.MaxNorm(0.5))
        return classifier(constrained, optimizer=optimizer)

    with runs_in("sharded", "plain"):  # the second is validation's
        model, plain = compare_with_one_process(make, X, Y, validation_data=(X, Y), shuffle=True)
    model.save(path := folder / f"{RANK}.keras")
    assert_same_optimizers(keras.models.load_model(path), plain)


def case_frames_of_mixed_types_with_class_weights(folder):
    frame = pd.DataFrame(X.astype(float)).assign(last=np.arange(len(X)) % 3).drop(columns=0)
    halving = keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2)
    options = {"class_weight": {0: 1, 1: 3}, "shuffle": True, "callbacks": [halving]}
    with runs_in("sharded"):
        models = compare_with_one_process(classifier, frame, pd.Series(Y[:, 0]), **options)
    assert_same_optimizers(*models)


class WarmsUp(keras.Model):
    def compute_loss(self, *args, **kwargs):
        return super().compute_loss(*args, **kwargs) * tf.cast(self.optimizer.iterations, "float32")


def case_a_sharded_step_may_assign_a_weight_and_read_the_count_of_steps(folder):
    def make():
        normalized = layers.SpectralNormalization(layers.Dense(9))
        return classifier(normalized, kind=WarmsUp, optimizer=keras.optimizers.SGD(0.01))

    with runs_in("sharded"):
        compare_with_one_process(make, X, Y)


def case_a_stop_from_outside_any_callback(folder):
    model, run = gangline.keras.distribute(classifier()), _step.Step.run

    def run_and_get_a_signal(step, steps):
        logs = run(step, steps)
        model.stop_training = RANK == 1
        return logs

    with mock.patch.object(_step.Step, "run", run_and_get_a_signal):
        assert len(model.fit(X, Y, 8, epochs=99, verbose=0).epoch) < 9
    assert_same_on_all_ranks(int(model.optimizer.iterations))


def case_norms_are_clipped_and_losses_scaled_on_the_whole(folder):
    def make():
        inner = keras.optimizers.Adam(0.01, epsilon=1e-3, global_clipnorm=0.1)
        return classifier(optimizer=keras.optimizers.LossScaleOptimizer(inner))

    with runs_in("fused"):
        compare_with_one_process(make, X, Y)


def case_sparse_gradients_of_any_length(folder):
    def make():
        embedded = layers.Embedding(30, 4), layers.GlobalAveragePooling1D(), layers.Dense(9)
        model = keras.Sequential([keras.Input((6,), dtype="int32"), *embedded, layers.Dense(1)])
        model.compile(keras.optimizers.Adam(0.01, epsilon=1e-3), "mse")
        return model

    with runs_in("sharded"):
        ids = np.abs(X * 9).astype(int) % 30
        assert_same_optimizers(*compare_with_one_process(make, ids, Y))


def case_the_bits_do_not_depend_on_where_runs_end(folder):
    def train(*callbacks):
        keras.utils.set_random_seed(1)
        middle = layers.BatchNormalization(), layers.Dropout(0.2)
        model = gangline.keras.distribute(classifier(*middle, optimizer="adam"))
        history = model.fit(X, Y, 8, 2, verbose=0, callbacks=list(callbacks)).history
        return history, [one.tobytes() for one in model.get_weights()]

    seen = []
    with runs_in("sharded"):
        in_runs = train()
    with runs_in():  # one rank's callback is enough
        watcher = keras.callbacks.LambdaCallback(on_batch_end=lambda at, logs: seen.append(at))
        assert train(*[watcher] * (RANK == 1)) == in_runs
    assert seen == [*range(15)] * 2 * (RANK == 1)


def case_runs_end_where_kerass_epochs_do(folder):
    unknown = lambda size: batches_of(size).filter(lambda *_: True)  # noqa: E731
    endless = lambda size: batches_of(size, X[:-5], Y[:-5]).repeat()  # noqa: E731
    for make_data, steps, per_execution in ((unknown, None, 1), (endless, 27, 4)):
        model, plain = twins(lambda n=per_execution: classifier(steps_per_execution=n))
        options = {"epochs": 3, "steps_per_epoch": steps, "shuffle": False, "verbose": 0}
        with runs_in("sharded"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Your input ran out")
            history = model.fit(make_data(8), **options)
            assert_same_history(history, plain.fit(make_data(8 * SIZE), **options))
        assert_alike(model, plain)
        assert int(model.optimizer.iterations) == int(plain.optimizer.iterations)


def case_a_watched_execution_of_a_custom_step_is_one_run(folder):
    model, plain = twins(lambda: classifier(kind=TwoOptimizers, steps_per_execution=5))
    seen = []
    watcher = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda at, logs: seen.append((at, logs["last"], logs["tracked"]))
    )
    with runs_in("fused"):
        for one, size in ((model, 8), (plain, 8 * SIZE)):
            one.fit(X, Y, size, shuffle=False, verbose=0, callbacks=[watcher])
    np.testing.assert_allclose(seen[:3], seen[3:], atol=1e-5)
    assert_alike(model, plain)


def case_what_may_depend_on_the_training_is_not_read_ahead(folder):
    model = gangline.keras.distribute(classifier(), data="own")
    scale = tf.Variable(1.0)
    with runs_in():
        model.fit(batches_of(8).map(lambda x, y: (x * scale, y)), shuffle=False, verbose=0)
        model.fit(((X[:8], Y[:8]) for _ in range(99)), shuffle=False, verbose=0)


@contextlib.contextmanager
def balanced():
    """Rank 0 seems to be the slowest, and the last the fastest. It gives each call's counts."""
    counts, timing = [], _balance.Balancer.timing

    def watched(balancer, given, steps):
        counts.append(given)
        return timing(balancer, given, steps)

    def review(balancer):
        balancer._portions = _balance.portions_for(np.arange(1.0, SIZE + 1))

    with mock.patch.multiple(_balance.Balancer, timing=watched, _review=review):
        yield counts


def case_balancing_keeps_the_combined_batch(folder):
    def make():
        model = classifier(layers.BatchNormalization(synchronized=True, momentum=0.5))
        model.compile("sgd", "dice", metrics=["accuracy"])
        return model

    for given in (
        lambda size: {"x": X, "y": Y, "batch_size": size},
        lambda n: {"x": batches_of(n)},
    ):
        keras.utils.set_random_seed(0)
        model = gangline.keras.distribute(make(), balance=True)
        keras.utils.set_random_seed(0)
        plain, options = make(), {"epochs": 2, "shuffle": False, "verbose": 0}
        with balanced() as counts:
            history = model.fit(**given(8), **options)
        assert [5, 11] in counts
        assert_same_history(history, plain.fit(**given(8 * SIZE), **options))
        assert_alike(model, plain)


class SlowOnRank0(layers.Layer):
    def __init__(self, sizes):
        super().__init__()
        self.wait = lambda x: [sizes.append(len(x)), time.sleep(len(x) * 0.01 * (RANK == 0))]

    def call(self, x):
        tf.numpy_function(lambda x: self.wait(x) and [], [x], [])
        return x


def case_a_slow_rank_gets_fewer_rows(folder):
    sizes = []
    model = classifier(SlowOnRank0(sizes))
    gangline.keras.distribute(model, balance=True).fit(X[:-5], Y[:-5], 8, 2, verbose=0)
    last = gangline.allgather(sizes[-1])
    assert last[0] < 8 and last.sum() == 8 * SIZE


def case_a_fixed_batch_cannot_be_balanced(folder):
    model = keras.Sequential([keras.Input(batch_shape=(8, 6), name="fixed"), layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"number of rows, and .* fixes it"):
        gangline.keras.distribute(model, balance=True)
