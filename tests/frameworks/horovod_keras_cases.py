"""Horovod's optimizer and callbacks on two ranks, with whichever Keras `tf.keras` is."""

import os
import sys

import gangline
import horovod.tensorflow.keras as hvd
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

keras = tf.keras
IS_KERAS_2 = "TF_USE_LEGACY_KERAS" in os.environ
assert keras.Model.__module__.startswith("tf_keras") == IS_KERAS_2
hvd.init()
RANK = hvd.rank()
X = np.random.default_rng(0).normal(size=(32, 3)).astype("f4")
Y = X.sum(axis=1, keepdims=True)


def make(optimizer, start=0.5, dtype=None, **options):
    initializer = keras.initializers.Constant(start)
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer=initializer, dtype=dtype)
    model = keras.Sequential([keras.Input((3,)), layer])
    model.compile(optimizer, "mse", **options)
    return model


def fit(model, *callbacks, batch_size=4, x=X, **options):
    return model.fit(
        x[RANK::2],
        Y[RANK::2],
        batch_size,
        verbose=0,
        shuffle=False,
        callbacks=list(callbacks),
        **options,
    ).history


def descend(batches, momentum=0.0):
    """What one process would reach, at a rate of 0.1."""
    weights, velocity = np.full((3, 1), 0.5), 0
    for rows in batches:
        gradient = 2 * X[rows].T @ (X[rows] @ weights - Y[rows]) / len(rows)
        velocity = momentum * velocity - 0.1 * gradient
        weights = weights + velocity
    return weights


EIGHTS = list(np.arange(32).reshape(-1, 8))


def case_gradients_in_several_buckets_match_one_process(folder):
    def deep(optimizer):
        keras.utils.set_random_seed(0)
        wide = [keras.layers.Dense(600, activation="tanh") for _ in range(5)]
        model = keras.Sequential([keras.Input((3,)), *wide, keras.layers.Dense(1)])
        model.compile(optimizer, "mse")
        return model

    model = deep(hvd.DistributedOptimizer(keras.optimizers.SGD(0.01)))
    plain = deep(keras.optimizers.SGD(0.01))
    fit(model)
    plain.fit(X, Y, 8, verbose=0, shuffle=False)
    for ours, theirs in zip(model.get_weights(), plain.get_weights()):
        assert_allclose(ours, theirs, atol=1e-6)


def case_fit_saving_and_loading_match_one_process(folder):
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(0.1, momentum=0.9))
    with pytest.warns(UserWarning, match="XLA is off"):
        model = make(optimizer, 0.5 + RANK, jit_compile=True)
    history = fit(
        model,
        hvd.callbacks.BroadcastGlobalVariablesCallback(0),
        hvd.callbacks.MetricAverageCallback(),
    )
    assert_allclose(model.get_weights()[0], descend(EIGHTS, 0.9), rtol=1e-5)
    assert hvd.allgather_object(history["loss"]) == [history["loss"]] * 2

    model.save(str(folder / f"{RANK}.keras"))
    loaded = hvd.load_model(str(folder / f"{RANK}.keras"))
    fit(loaded)
    assert_allclose(loaded.get_weights()[0], descend(EIGHTS * 2, 0.9), rtol=1e-5)


def case_several_passes_make_one_step(folder):
    model = make(
        hvd.DistributedOptimizer(
            keras.optimizers.SGD(0.1), backward_passes_per_step=2, average_aggregated_gradients=True
        )
    )
    fit(model, batch_size=2)
    assert_allclose(model.get_weights()[0], descend(EIGHTS), rtol=1e-5)


def case_an_overflow_on_one_rank_skips_the_step_on_both(folder):
    inner = hvd.DistributedOptimizer(keras.optimizers.SGD(0.1))
    model = make(
        keras.mixed_precision.LossScaleOptimizer(inner, initial_scale=8.0), dtype="mixed_float16"
    )
    spoiled = X.copy()
    spoiled[9] = 6e4
    fit(model, x=spoiled)
    assert_allclose(model.get_weights()[0], descend([EIGHTS[0], *EIGHTS[2:]]), rtol=5e-3)


def case_the_rate_warms_up(folder):
    model = make(hvd.DistributedOptimizer(keras.optimizers.SGD(0.1)))
    history = fit(model, hvd.callbacks.LearningRateWarmupCallback(0.1, 2), epochs=3)
    assert_allclose(history["lr"], [0.075, 0.1, 0.1], rtol=1e-5)


def case_the_rate_follows_a_schedule(folder):
    """With momentum correction, SGD is that whose velocity has no rate in it."""
    model = make(hvd.DistributedOptimizer(keras.optimizers.SGD(0.1, momentum=0.5)))
    halving = hvd.callbacks.LearningRateScheduleCallback(
        0.1, lambda epoch: 0.5**epoch, start_epoch=1, end_epoch=3
    )
    rates = [0.1, 0.05, 0.025, 0.025]
    assert_allclose(fit(model, halving, batch_size=16, epochs=4)["lr"], rates, rtol=1e-5)
    weights, velocity = np.full((3, 1), 0.5), 0
    for rate in rates:
        velocity = 0.5 * velocity + 2 * X.T @ (X @ weights - Y) / len(X)
        weights = weights - rate * velocity
    assert_allclose(model.get_weights()[0], weights, rtol=1e-5)


def case_a_local_layer_is_neither_broadcast_nor_averaged(folder):
    model = make("sgd", start=0.5 + RANK)
    [layer] = model.layers
    optimizer = hvd.PartialDistributedOptimizer(keras.optimizers.SGD(0.2), local_layers=[layer])
    model.compile(optimizer, "mse")
    broadcast = hvd.callbacks.BroadcastGlobalVariablesCallback(0)
    broadcast.register_local_var(layer.kernel)
    fit(model, broadcast, batch_size=16)
    x, y, start = X[RANK::2], Y[RANK::2], np.full((3, 1), 0.5 + RANK)
    own_gradient = 2 * x.T @ (x @ start - y) / len(x)
    assert_allclose(model.get_weights()[0], start - 0.2 * own_gradient / 2, rtol=1e-5)


def case_callbacks_keep_the_batch_and_the_best_model(folder):
    model = make(hvd.DistributedOptimizer(keras.optimizers.SGD(0.1)))
    state, seen = hvd.elastic.KerasState(model, batch=-1), []
    best = hvd.callbacks.BestModelCheckpoint("loss", mode="max")  # which is the first epoch's
    best.filepath = str(folder / f"{RANK}.keras")
    watch = keras.callbacks.LambdaCallback(on_batch_begin=lambda *_, **__: seen.append(state.batch))
    fit(model, hvd.elastic.UpdateBatchStateCallback(state), watch, best, epochs=2)
    assert seen == [-1, 0, 1, 2, 0, 0, 1, 2]
    assert_allclose(hvd.load_model(best.filepath).get_weights()[0], descend(EIGHTS), rtol=1e-5)


def case_the_rate_is_set_as_in_keras_2(folder):
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(0.1))
    keras.backend.set_value(optimizer.lr, 0.5)
    assert keras.backend.get_value(optimizer.lr) == 0.5


def case_clipped_gradients_are_summed_once(folder):
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0), op=hvd.Sum)
    weight = tf.Variable(0.0)
    with tf.GradientTape() as tape:
        loss = weight * (RANK + 1)
    if hasattr(optimizer, "compute_gradients"):
        [(gradient, _)] = optimizer.compute_gradients(loss, [weight], tape)
    else:
        gradient = tape.gradient(loss, weight)
    optimizer.apply_gradients([(tf.clip_by_value(gradient, -9, 9), weight)])
    assert weight.numpy() == -3


def case_the_collectives_give_tensors(folder):
    own = np.full(2, RANK, "f4")
    for result, right in [
        (hvd.allreduce(own), [0.5, 0.5]),
        (hvd.allreduce(float(RANK)), 0.5),
        (hvd.allgather(own), [0, 0, 1, 1]),
        (hvd.broadcast(own, 1), [1, 1]),
        (hvd.reducescatter(own), [0.5]),
    ]:
        assert result.numpy().tolist() == right
    with tf.Graph().as_default():  # as in TensorFlow 1
        assert hvd.allreduce(own).tolist() == [0.5, 0.5]
        if IS_KERAS_2:
            weight = keras.backend.variable(RANK + 5.0)
            hvd.broadcast_global_variables(1)
            assert tf.compat.v1.keras.backend.get_session().run(weight) == 6


def every_sgd(rate, **options):
    """One of each family that this Keras has, and each again under loss scaling."""
    kinds = [keras.optimizers.SGD, *([keras.optimizers.legacy.SGD] if IS_KERAS_2 else [])]
    for kind in kinds:
        yield kind(rate, **options)
        yield keras.mixed_precision.LossScaleOptimizer(kind(rate, **options), initial_scale=8.0)


def case_computed_gradients_are_reduced_once(folder):
    def check(optimizer):
        weight = tf.Variable(0.0)

        def loss():
            return weight * (1.0 + 2 * RANK)

        def apply(pairs):
            optimizer.apply_gradients([(gradient + 0, weight) for gradient, _ in pairs])

        with tf.GradientTape() as tape:
            recorded = loss()
        apply(optimizer._compute_gradients(recorded, [weight], tape=tape))
        assert weight.numpy() == -4
        apply(optimizer._compute_gradients(loss, lambda: [weight], tf.constant(0.5)))
        assert weight.numpy() == -6
        slopes = tf.function(lambda: optimizer.get_gradients(loss(), [weight]))
        for right in (-10, -14):  # the second call of the function runs no Python
            apply(zip(slopes(), [weight]))
            assert weight.numpy() == right

    for plain in every_sgd(1.0):
        check(hvd.DistributedOptimizer(plain, op=hvd.Sum))


def case_a_look_at_the_gradients_leaves_fit_distributed(folder):
    for op, rate in ((hvd.Average, 0.1), (hvd.Sum, 0.05)):
        model = make(hvd.DistributedOptimizer(keras.optimizers.SGD(rate), op=op))
        [(gradient, _)] = model.optimizer._compute_gradients(
            lambda model=model: model(tf.fill([1, 3], 1.0 + 2 * RANK)), model.trainable_variables
        )
        assert_allclose(gradient, np.full((3, 1), 0.2 / rate))
        fit(model)
        assert_allclose(model.get_weights()[0], descend(EIGHTS), rtol=1e-5)


def case_accumulating_may_begin_in_a_later_trace(folder):
    weight = tf.Variable(0.0)
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0), backward_passes_per_step=2)
    optimizer.build([weight])

    @tf.function
    def step(is_training):
        if is_training:
            optimizer.apply_gradients([(tf.constant(1.0 + 2 * RANK), weight)])

    for is_training in (False, True, True):
        step(is_training)
    assert weight.numpy() == -4


def case_wrapping_a_loaded_optimizer_keeps_its_state(folder):
    path = str(folder / f"{RANK}.keras")
    for number, plain in enumerate(every_sgd(0.1, momentum=0.9)):
        model = make(plain)
        model.fit(X, Y, 8, verbose=0, shuffle=False)
        if number == 0:
            model.save(path)
            model = keras.models.load_model(path)
        model.compile(hvd.DistributedOptimizer(model.optimizer), "mse")
        fit(model)
        assert_allclose(model.get_weights()[0], descend(EIGHTS * 2, 0.9), rtol=1e-5)
        assert getattr(model.optimizer, "inner_optimizer", model.optimizer).iterations.numpy() == 8


def case_wrapping_keeps_what_a_checkpoint_has_yet_to_restore(folder):
    def step(optimizer, weight):
        optimizer.apply_gradients([(tf.constant(1.0), weight)])

    def resume(optimizer, path, wrap):
        weight = tf.Variable(0.0)
        tf.train.Checkpoint(weight=weight, optimizer=optimizer).restore(path).expect_partial()
        step(wrap(optimizer), weight)
        return weight.numpy()

    for first, second, third in zip(*(every_sgd(1.0, momentum=0.5) for _ in range(3))):
        weight = tf.Variable(0.0)
        step(first, weight)
        path = tf.train.Checkpoint(weight=weight, optimizer=first).save(folder / str(RANK))
        assert resume(second, path, hvd.DistributedOptimizer) == resume(third, path, lambda it: it)


def case_a_new_optimizer_may_be_wrapped_twice(folder):
    plain = keras.optimizers.SGD(0.1, momentum=0.9)
    for _ in range(2):
        weight = tf.Variable(0.0)
        hvd.DistributedOptimizer(plain).apply_gradients([(tf.constant(10.0), weight)])
        assert (weight.numpy(), plain.iterations.numpy()) == (-1, 0)


def case_averaging_the_metrics_of_uneven_epochs_fails_at_once(folder):
    model = make(hvd.DistributedOptimizer(keras.optimizers.SGD(0.1)))
    kind, words = [(gangline.MismatchError, "uneven data"), (tf.errors.OpError, "rank 0")][RANK]
    with pytest.raises(kind, match=words):
        fit(model, hvd.callbacks.MetricAverageCallback(), batch_size=[16, 8][RANK])
    hvd.shutdown()  # the failed step may have left more behind
    hvd.init()


def case_replicas_that_differ_are_told(folder):
    def errors_of(start):
        kept = os.dup(2)
        with (folder / str(RANK)).open("w+") as file:
            sys.stderr.flush()
            os.dup2(file.fileno(), 2)
            try:
                fit(make(hvd.DistributedOptimizer(keras.optimizers.SGD(0.1)), start))
            finally:
                os.dup2(kept, 2)
                os.close(kept)
        return (folder / str(RANK)).read_text()

    assert "weights differ" not in errors_of(0.5)
    assert errors_of(0.5 + RANK).count("weights differ") == 1
