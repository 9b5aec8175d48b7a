"""gangline.keras.distribute on two ranks."""

import contextlib
import warnings

import draws
import gangline
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from models import (
    TwoOptimizers,
    assert_alike,
    assert_same_history,
    assert_same_on_all_ranks,
    classifier,
    compare_with_one_process,
    data,
    layers,
    normalized,
    twins,
)

RANK = gangline.rank()
X, Y = data(101)  # so the last step has 5 rows, and rank 1 none
warnings.filterwarnings("error", "gangline")


def case_two_ranks_at_b_equal_one_process_at_2b(folder):
    def make():
        return classifier(optimizer=keras.optimizers.Adam(0.01, global_clipnorm=0.1))

    model, plain = compare_with_one_process(make, X, Y, validation_data=data(37, seed=1))
    assert model.evaluate(X, Y, verbose=0) == pytest.approx(
        plain.evaluate(X, Y, verbose=0), abs=1e-5
    )


def case_weights_splits_and_accumulation(folder):
    def make():
        optimizer = keras.optimizers.SGD(0.2, gradient_accumulation_steps=2, use_ema=True)
        return classifier(optimizer=optimizer, steps_per_execution=3)

    compare_with_one_process(make, X, Y, validation_split=0.2, class_weight={0: 1, 1: 3})


def case_numbers_of_steps(folder):
    compare_with_one_process(
        classifier, X, Y, validation_data=(X, Y), validation_steps=2, steps_per_epoch=-1
    )


def case_a_subclass_keeps_its_own_evaluate_and_save(folder):
    class Own(keras.Model):
        def evaluate(self, *args, **kwargs):
            kwargs.pop("_use_cached_eval_dataset", None)
            return {**super().evaluate(*args, **kwargs), "extra": 1.0}

        def save(self, place):
            return place

    model, _ = compare_with_one_process(lambda: classifier(kind=Own), X, Y, validation_data=(X, Y))
    assert (model.history.history["val_extra"], model.save(place="here")) == ([1, 1], "here")


def case_jit_compile(folder):
    model, _ = compare_with_one_process(
        lambda: classifier(jit_compile=True), X, Y, validation_data=(X, Y)
    )
    assert model.jit_compile


def case_run_eagerly(folder):
    model, _ = compare_with_one_process(lambda: classifier(run_eagerly=True), X[:37], Y[:37])
    model.compile("adam", "mse", run_eagerly=True)
    if RANK == 0:  # as after loading a checkpoint
        model.optimizer.build(model.trainable_variables)
        model.optimizer.iterations.assign(100)
    model.fit(X[:37], Y[:37], verbose=0)
    assert int(model.optimizer.iterations) == 101


def case_a_model_that_is_not_built_yet(folder):
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(1)

        def call(self, x):
            return self.dense(x)

        def fit(self, *args, **kwargs):
            self.fits = getattr(self, "fits", 0) + 1
            return super().fit(*args, **kwargs)

    keras.utils.set_random_seed(RANK)
    model = Subclassed()
    model.compile("adam", "mse")
    gangline.keras.distribute(model).fit(
        pd.DataFrame(X), pd.Series(Y[:, 0]), batch_size=8, verbose=0
    )
    assert_same_on_all_ranks(*model.get_weights())
    assert (model.fits, int(model.optimizer.iterations)) == (1, 7)


def case_sparse_gradients(folder):
    tokens = np.random.default_rng(0).integers(0, 50, (101, 4))
    for jit in (False, True):

        def make(jit=jit):
            parts = [
                keras.Input((4,), dtype="int64"),
                layers.Embedding(50, 3),
                layers.Flatten(),
                layers.Dense(1),
            ]
            model = keras.Sequential(parts)
            model.compile(keras.optimizers.SGD(0.3), "mse", jit_compile=jit)
            return model

        compare_with_one_process(make, tokens, Y)


def case_mixed_float16_with_an_overflow_on_one_rank(folder):
    poisoned = X.copy()
    poisoned[41] = np.inf  # a row of rank 1
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        for jit in (False, True):
            model, plain = twins(lambda jit=jit: classifier(jit_compile=jit))
            plain.optimizer.build(plain.trainable_weights)
            for one, batch_size in ((model, 8), (plain, 16)):
                one.fit(poisoned, Y, batch_size=batch_size, shuffle=False, verbose=0)
            assert (int(model.optimizer.iterations), float(model.optimizer.dynamic_scale)) == (
                6,
                2**14,
            )
            assert_alike(model, plain, tolerance=2e-3)
    finally:
        keras.mixed_precision.set_global_policy("float32")


def case_a_custom_train_step(folder):
    compare_with_one_process(lambda: classifier(kind=TwoOptimizers), X, Y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compare_with_one_process(lambda: classifier(kind=TwoOptimizers, jit_compile=True), X, Y)
    assert sum("XLA is off" in str(warning.message) for warning in caught) == (RANK == 0)


def case_a_decorated_step_that_returns_nested_logs(folder):
    class Decorated(keras.Model):
        @tf.function(input_signature=[tf.TensorSpec((None, 6)), tf.TensorSpec((None, 1))])
        def learn(self, x, y):
            with tf.GradientTape() as tape:
                predicted = self(x, training=True)
                loss = self.compute_loss(y=y, y_pred=predicted)
            self.optimizer.apply(
                tape.gradient(loss, self.trainable_weights), self.trainable_weights
            )
            return predicted

        @tf.function
        def train_step(self, batch):
            self.metrics[1].update_state(batch[1], self.learn(*batch))
            return {metric.name: metric.result() for metric in self.metrics}

    def make():
        model = classifier(kind=Decorated)
        model.compile(keras.optimizers.SGD(0.3), "mse", metrics=["mae"])
        return model

    model, _ = compare_with_one_process(make, X, Y, validation_data=data(37, seed=1))
    assert {"mae", "val_mae"} <= model.history.history.keys()


def case_a_step_with_no_optimizer(folder):
    class ByHand(keras.Model):
        def train_step(self, batch):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((self(batch[0]) - batch[1]) ** 2)
            for variable, gradient in zip(self.weights, tape.gradient(loss, self.weights)):
                variable.assign_sub(0.5 * gradient)
            return {"error": loss}

    compare_with_one_process(lambda: classifier(kind=ByHand), X, Y)


def case_batch_normalization_is_averaged(folder):
    model, plain = twins(normalized)
    model.fit(X, Y, batch_size=8, shuffle=False, verbose=0)
    plain.fit(X, Y, batch_size=16, shuffle=False, verbose=0)
    assert_same_on_all_ranks(*model.get_weights())
    np.testing.assert_allclose(model.layers[0].moving_mean, plain.layers[0].moving_mean, atol=1e-6)


def case_a_normalization_that_each_rank_adapted_alone(folder):
    normalization = layers.Normalization()
    normalization.adapt(np.tile(X[RANK::2], 2)[:, :8] + RANK)
    model = gangline.keras.distribute(classifier(normalization))
    assert_same_on_all_ranks(model.predict(X, verbose=0))


def case_dropout_differs_between_ranks(folder):
    keras.utils.set_random_seed(0)
    dropout = layers.Dropout(0.5, seed=1)
    gangline.keras.distribute(classifier(dropout)).fit(X, Y, verbose=0)
    first, second = gangline.allgather(dropout(tf.ones((1, 200)), training=True).numpy())
    assert 50 < (first != second).sum() < 150


def case_tensorflows_own_random_numbers_differ_too(folder):
    keras.utils.set_random_seed(0)
    drawn = tf.Variable(0.0)
    noise = layers.Lambda(lambda x: x + 0 * drawn.assign(tf.random.uniform(())), output_shape=(8,))
    gangline.keras.distribute(classifier(noise)).fit(X, Y, verbose=0)
    assert len(set(gangline.allgather(drawn.numpy()))) == 2


def case_callbacks_agree_and_one_rank_can_stop_all(folder):
    model = gangline.keras.distribute(classifier())
    losses = []

    def on_batch(batch, logs):
        losses.append(logs["loss"])
        model.stop_training = RANK == 1 and len(losses) == 10

    callback = keras.callbacks.LambdaCallback(on_train_batch_end=on_batch)
    history = model.fit(X, Y, batch_size=8, epochs=5, callbacks=[callback], verbose=0)
    assert_same_on_all_ranks(losses)
    assert (len(losses), history.epoch) == (10, [0, 1])


def case_checkpoints_are_written_once_and_restored_everywhere(folder):
    def fit(epochs):
        model = gangline.keras.distribute(classifier())
        callbacks = [
            keras.callbacks.ModelCheckpoint(folder / f"by{RANK}-{{epoch}}.keras"),
            keras.callbacks.CSVLogger(folder / "log.csv", append=True),
            keras.callbacks.BackupAndRestore(
                str(folder / f"backup{RANK}"), delete_checkpoint=False
            ),
        ]
        return model, model.fit(X, Y, batch_size=8, epochs=epochs, callbacks=callbacks, verbose=0)

    fit(2)
    model, history = fit(3)
    assert (history.epoch, int(model.optimizer.iterations)) == ([2], 21)
    written = ["backup0", "by0-1.keras", "by0-2.keras", "by0-3.keras", "log.csv"]
    assert sorted(path.name for path in folder.iterdir()) == written
    assert len((folder / "log.csv").read_text().splitlines()) == 4
    gangline.barrier()
    model.export(folder / "exported", verbose=False)
    model.save(folder / "by-all.keras")
    for name in ("by0-3.keras", "by-all.keras"):
        assert_alike(model, keras.saving.load_model(folder / name), tolerance=0)


def case_arrays_that_differ_are_taken_as_split(folder):
    model, plain = twins(classifier)
    history = model.fit(X[RANK:100:2], Y[RANK:100:2], batch_size=8, shuffle=False, verbose=0)
    assert_same_history(
        history, plain.fit(X[:100], Y[:100], batch_size=16, shuffle=False, verbose=0)
    )
    assert_alike(model, plain)


def case_a_dataset_that_all_ranks_share_is_divided(folder):
    model, plain = twins(classifier)
    whole = tf.data.Dataset.from_tensor_slices((X, Y)).repeat()
    options = {"steps_per_epoch": 3, "epochs": 2, "shuffle": False, "verbose": 0}
    assert_same_history(model.fit(whole.batch(8), **options), plain.fit(whole.batch(16), **options))
    assert_alike(model, plain)


def case_the_loop_is_kerass_own(folder):
    class Recorder(keras.callbacks.Callback):
        def __getattribute__(self, name):
            if not name.startswith(("on_train", "on_test", "on_epoch")):
                return super().__getattribute__(name)
            return lambda *args, **kwargs: self.calls.append(
                (name, *(a for a in args if type(a) is int))
            )

    calls = []
    keras.config.set_max_epochs(2)
    try:
        for model, size in zip(twins(lambda: classifier(steps_per_execution=2)), (8, 16)):
            recorder = Recorder()
            recorder.calls = []
            with pytest.warns(UserWarning, match="Limiting epochs to 2"):
                model.fit(X, Y, size, 5, 0, [recorder], validation_split=0.3, validation_freq=2)
            calls.append((recorder.calls, recorder.params))
    finally:
        keras.config.set_max_epochs(None)
    assert calls[0] == calls[1]
    assert ("on_epoch_end", 1) in calls[0][0]


def case_ranks_agree_on_xla(folder):
    """As when only some have a GPU."""
    compare_with_one_process(lambda: classifier(jit_compile=RANK == 1), X, Y)


def case_xla_is_off_where_a_loss_needs_the_other_ranks(folder):
    def make():
        model = classifier()
        model.compile(keras.optimizers.SGD(0.5), "dice", jit_compile=True)
        return model

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compare_with_one_process(make, X, Y)
    assert sum("XLA is off" in str(warning.message) for warning in caught) == (RANK == 0)


def case_a_compute_loss_of_the_models_own(folder):
    class Own(keras.Model):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            by_hand = tf.reduce_sum(tf.square(x[:, :1] - y_pred))
            self.by_hand.update_state(by_hand)
            return tf.sqrt(super().compute_loss(x, y, y_pred, sample_weight) + by_hand)

    def make():
        model = classifier(kind=Own)
        model.by_hand = keras.metrics.Sum(name="by_hand")
        return model

    compare_with_one_process(make, X, Y, tolerance=1e-4)


def case_kerass_losses_and_any_metric_in_a_custom_step(folder):
    class Largest(keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="largest")
            self.value = self.add_variable((), "zeros")

        def update_state(self, values):
            self.value.assign(tf.maximum(self.value, tf.reduce_max(values)))

        def result(self):
            return tf.convert_to_tensor(self.value)

    class Own(keras.Model):
        def train_step(self, batch):
            x, y = batch
            with tf.GradientTape() as tape:
                predicted = self(x, training=True)
                loss = keras.losses.Huber(reduction="sum")(y, predicted)
                loss += keras.losses.Dice()(y, predicted)
            self.optimizer.apply(tape.gradient(loss, self.weights), self.weights)
            self.tracker.update_state(loss)
            self.largest.update_state(predicted)
            return {"tracked": self.tracker.result(), "largest": self.largest.result()}

    def make():
        model = classifier(kind=Own, optimizer=keras.optimizers.SGD(0.05))
        model.tracker, model.largest = keras.metrics.Mean(name="tracked"), Largest()
        return model

    compare_with_one_process(make, X, Y)


def case_sequences_that_each_rank_pads_to_its_own_length(folder):
    def make(loss):
        parts = [layers.Embedding(9, 3, mask_zero=True), layers.Dense(3, "softmax")]
        model = keras.Sequential([keras.Input((None,), dtype="int32"), *parts])
        model.compile(keras.optimizers.SGD(1.0), loss, metrics=[draws.LargestOutput()])
        return model

    def dataset(size):
        rows = tf.data.Dataset.from_tensor_slices(tf.ragged.constant(words))
        return rows.map(lambda row: (row, row % 3)).padded_batch(size)

    random = np.random.default_rng(0)
    words = [random.integers(1, 9, length).tolist() for length in random.integers(1, 30, 38)]
    model, plain = twins(lambda: make("sparse_categorical_crossentropy"))
    ours = model.fit(dataset(4), shuffle=False, verbose=0).history
    theirs = plain.fit(dataset(8), shuffle=False, verbose=0).history
    assert ours["loss"] == pytest.approx(theirs["loss"], abs=1e-5)
    assert_alike(model, plain)
    # These batches cannot be joined, so a loss that would be gathered sees each by itself.
    model = gangline.keras.distribute(make(draws.masked_loss))
    assert_same_on_all_ranks(*model.fit(dataset(4), shuffle=False, verbose=0).history.values())
    assert_same_on_all_ranks(*model.get_weights())


def case_train_on_batch_and_compiling_again(folder):
    model, plain = twins(classifier)
    for _ in range(2):
        rows = slice(3) if RANK else slice(3, 10)
        plain.reset_metrics()  # which Keras 3.10 does not do by itself
        ours, theirs = model.train_on_batch(X[rows], Y[rows]), plain.train_on_batch(X[:10], Y[:10])
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
        assert_alike(model, plain)
        for one in (model, plain):
            one.layers[1].trainable = False
            one.compile("sgd", "mae")


def case_a_forced_retrace_freezes_a_layer(folder):
    model = gangline.keras.distribute(classifier())
    model.fit(X, Y, verbose=0)
    model.layers[1].trainable = False
    frozen = model.get_weights()[0]
    model.make_train_function(force=True)
    model.fit(X, Y, verbose=0)
    np.testing.assert_array_equal(model.get_weights()[0], frozen)


def case_drift_is_reported_and_mended(folder):
    model = gangline.keras.distribute(classifier())
    nudge = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: model.weights[1].assign_add(RANK)
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, Y, callbacks=[nudge], verbose=0)
    assert sum("came to differ" in str(warning.message) for warning in caught) == (RANK == 0)
    assert_same_on_all_ranks(*model.get_weights())


def case_mistakes_are_named_on_both_ranks(folder):
    with pytest.raises(ValueError, match="compile"):
        gangline.keras.distribute(keras.Sequential([layers.Dense(1)]))
    with pytest.raises(gangline.MismatchError, match="different models"):
        gangline.keras.distribute(classifier(layers.Dense(2 + RANK)))
    words = keras.Sequential([layers.StringLookup(vocabulary=["a", "b"][:: 1 if RANK else -1])])
    words.compile()
    with pytest.raises(gangline.MismatchError, match="vocabularies"):
        gangline.keras.distribute(words)
    model = gangline.keras.distribute(classifier())
    with pytest.raises(gangline.MismatchError, match="every rank must make the same calls"):
        (model.fit if RANK else model.evaluate)(X, Y)


def told_by_rank_0(words):
    return contextlib.nullcontext() if RANK else pytest.warns(UserWarning, match=words)


def regressor(*middle, loss="mse", **options):
    model = keras.Sequential([keras.Input(X.shape[1:]), layers.Dense(3), *middle, layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.01), loss, **options)
    return model


def case_an_added_sum_that_is_0_until_its_warm_up(folder):
    class Penalty(layers.Layer):
        def build(self, shape):
            self.beta = self.add_weight((), "zeros", trainable=False)

        def call(self, x):
            self.add_loss(self.beta * tf.reduce_sum(x**2))
            return x

    class WarmUp(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            self.model.layers[1].beta.assign(0.1)

    compare_with_one_process(lambda: regressor(Penalty()), X, Y, callbacks=[WarmUp()])


def case_a_loss_may_count_on_a_static_batch_size(folder):
    def loss(y, p):
        return tf.reduce_sum((y - p) ** 2) / p.shape[0]

    model, plain = twins(lambda: regressor(loss=loss))
    batches = tf.data.Dataset.from_tensor_slices((X, Y)).batch(20, drop_remainder=True)
    model.fit(batches, verbose=0, shuffle=False)  # five, so that one rank sits out the last step
    for rows in (slice(40), slice(40, 80), slice(80, 100)):
        plain.train_step((tf.constant(X[rows]), tf.constant(Y[rows])))
    assert_alike(model, plain)


def case_a_compute_loss_that_uses_rows_put_aside_in_call(folder):
    class Stashing(keras.Sequential):
        def call(self, x, training=None):
            hidden = self.layers[0](x)
            self.penalties = tf.reduce_sum(hidden**2, 1)
            return self.layers[1](hidden)

        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            return tf.reduce_mean((y - y_pred)[:, 0] ** 2 + self.penalties)

    def make(eager):
        model = Stashing([keras.Input(X.shape[1:]), layers.Dense(3), layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.01), run_eagerly=eager)
        return model

    for eager in (False, True):
        with told_by_rank_0("uses rows that are not among its arguments"):
            compare_with_one_process(lambda eager=eager: make(eager), X, Y)


def case_in_batch_negatives_stay_within_each_ranks_batch(folder):
    def loss(y, logits):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(tf.shape(logits)[0]), logits)

    def make():
        x = keras.Input(X.shape[1:])
        model = keras.Model(x, layers.Dense(3)(x) @ keras.ops.transpose(layers.Dense(3)(x)))
        model.compile("sgd", loss)
        return model

    model, plain = twins(make)
    options = {"x": X[:96], "y": Y[:96], "batch_size": 8, "verbose": 0}
    with told_by_rank_0("pair each row with the others"):
        assert model.evaluate(**options) == pytest.approx(plain.evaluate(**options), abs=1e-5)


def case_a_stateful_layer_is_not_given_every_other_batch(folder):
    def make(data):
        model = keras.Sequential(
            [keras.Input(batch_shape=(4, 1, X.shape[1])), layers.SimpleRNN(1, stateful=True)]
        )
        model.compile("sgd", "mse", run_eagerly=True)
        return gangline.keras.distribute(model, data=data)

    with pytest.raises(ValueError, match=r'is stateful.*data="own"'):
        make("auto").fit(X[:16, None], Y[:16], 4, shuffle=False, verbose=0)
    model, own = make("own"), slice(8 * RANK, 8 * RANK + 8)
    model.fit(X[own, None], Y[own], 4, shuffle=False, verbose=0)
    assert int(model.optimizer.iterations) == 2


# This must stay the last case, since the other ranks are to exit.
def case_last_rank_0_may_evaluate_after_the_others_have_gone(folder):
    model, plain = twins(classifier)
    if RANK == 0:
        with pytest.warns(UserWarning, match="on this rank alone"):
            assert model.evaluate(X, Y, verbose=0) == pytest.approx(plain.evaluate(X, Y, verbose=0))
