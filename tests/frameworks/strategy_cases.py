"""gangline.keras.strategy on two workers."""

import contextlib
import pickle

import cloudpickle
import gangline
import keras
import numpy as np
import pytest
import strategy_draws
import tensorflow as tf
from gangline._datasets import untuned
from models import (
    assert_alike,
    assert_same_history,
    assert_same_on_all_ranks,
    classifier,
    data,
    layers,
)

STRATEGY = gangline.keras.strategy()
RANK = gangline.rank()
X, Y = data(49)  # at 16 to a batch, the last leaves a worker with no rows
HELD_OUT = data(21, seed=1)  # and here it is split unevenly
QUIET = {"shuffle": False, "verbose": 0}
tf.distribute.get_strategy().experimental_distribute_dataset = untuned  # for the plain models


class Bare(keras.Model):
    """`classifier` gives it no metrics, which are slow to trace."""


def bare(**options):
    return classifier(kind=Bare, **options)


def twins(make):
    """A mirrored model whose workers were seeded apart, and a plain one that starts as it does."""
    keras.utils.set_random_seed(RANK)
    with STRATEGY.scope():
        model = make()
    plain = make()
    plain.run_eagerly = True  # a few steps take less time than tracing them
    plain.set_weights(model.get_weights())
    return model, plain


def compare(model, plain, x=X, y=Y, tolerance=1e-5, **options):
    start = plain.get_weights()
    options = {"batch_size": 16, "epochs": 2, **QUIET, **options}
    assert_same_history(model.fit(x, y, **options), plain.fit(x, y, **options), tolerance)
    assert_alike(model, plain, tolerance)
    assert max(abs(a - b).max() for a, b in zip(start, plain.get_weights())) > 10 * tolerance


def case_two_workers_equal_one_process(folder):
    def make():
        penalized = layers.Dense(4, kernel_regularizer="l2")
        return classifier(penalized, optimizer=keras.optimizers.Adam(0.01, global_clipnorm=0.1))

    assert gangline.keras.strategy() is STRATEGY
    assert type(STRATEGY) is tf.distribute.MultiWorkerMirroredStrategy
    model, plain = twins(make)
    seen = []
    watch = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: seen.append(logs))
    compare(model, plain, validation_data=HELD_OUT, class_weight={0: 1, 1: 3}, callbacks=[watch])
    assert seen[:8] == [pytest.approx(logs, abs=1e-5) for logs in seen[8:]]
    assert model.evaluate(X, Y, verbose=0) == pytest.approx(
        plain.evaluate(X, Y, verbose=0), abs=1e-5
    )
    if RANK == 1:
        expected = plain.predict(X, verbose=0)
        np.testing.assert_allclose(model.predict(X, verbose=0), expected, atol=1e-5)


def case_odd_batches_accumulation_and_other_losses(folder):
    def make():
        model = classifier()
        outputs = [layers.Identity(name="a")(model.output), layers.Dense(1, name="b")(model.input)]
        model = keras.Model(model.input, outputs)
        optimizer = keras.optimizers.SGD(0.05, gradient_accumulation_steps=2, use_ema=True)
        losses = [
            keras.losses.Huber(reduction="sum"),
            lambda y, out: tf.reduce_mean((y - out) ** 2),
        ]
        model.compile(optimizer, losses, steps_per_execution=3)
        return model

    model, plain = twins(make)
    compare(model, plain, y=[Y, Y], batch_size=3, epochs=1)


def case_datasets(folder):
    model, plain = twins(bare)
    whole = tf.data.Dataset.from_tensor_slices((X, Y))
    compare(model, plain, whole.batch(16), None, batch_size=None)

    def own_part(context):  # 4 batches on one worker, and 3 on the other
        return untuned(whole.shard(2, context.input_pipeline_id).batch(8))

    history = model.fit(STRATEGY.distribute_datasets_from_function(own_part), epochs=2, verbose=0)
    assert_same_history(history, plain.fit(X, Y, batch_size=16, epochs=2, **QUIET))

    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    history = model.fit(whole.shard(2, RANK).batch(16).with_options(options), verbose=0)
    assert_same_history(history, plain.fit(X, Y, batch_size=16, **QUIET))
    endless = whole.repeat().batch(16)
    compare(model, plain, endless, None, batch_size=None, steps_per_epoch=2)


def case_shuffling_shows_each_row_once(folder):
    class Counting(keras.Model):
        def __init__(self):
            super().__init__()
            self.rows = keras.metrics.Metric(name="rows")
            self.counts = self.rows.add_variable((49,), "zeros")
            self.rows.result = lambda: 0

        def train_step(self, rows):
            self.counts.assign_add(tf.reduce_sum(tf.one_hot(rows[:, 0], 49), axis=0))
            return {"mean": tf.reduce_mean(tf.cast(rows, tf.float32))}

    with STRATEGY.scope():
        model = Counting()
    model.compile()
    means = []
    watch = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: means.append(logs))
    model.fit(np.arange(49)[:, None], batch_size=16, epochs=2, callbacks=[watch], verbose=0)
    assert model.counts.numpy().tolist() == [1] * 49
    assert means[0]["mean"] != 7.5


class Tally(keras.Metric):
    """Of labels that are the numbers of rows. Only `counts` means anything when added up."""

    def __init__(self):
        super().__init__(name="tally")
        self.counts = self.add_variable((49,), "zeros")
        self.least = self.add_variable((), keras.initializers.Constant(99))
        self.batches = self.add_variable((), "zeros", "int32", aggregation="none")

    def reset_state(self):
        super().reset_state()
        self.least.assign(99)

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.counts.assign_add(tf.reduce_sum(tf.one_hot(tf.cast(y_true, tf.int32), 49), 0))
        self.least.assign(tf.minimum(self.least, tf.cast(tf.reduce_min(y_true + 1), tf.float32)))
        self.batches.assign_add(1)

    def result(self):
        return {"least": self.least, "batches": self.batches}


def tallying():
    with STRATEGY.scope():
        model, tally = keras.Sequential([keras.Input(()), layers.Identity()]), Tally()
        model.compile(loss="mse", metrics=[tally])
    return model, tally


def paired(numbers):
    return numbers.map(lambda number: (tf.cast(number, tf.float32),) * 2)


def case_each_row_is_seen_once_in_any_order(folder):
    keras.utils.set_random_seed(RANK)
    model, tally = tallying()
    numbers = tf.data.Dataset.range(49)
    shuffled = paired(numbers.shuffle(49))
    order = np.random.permutation(49).astype("float32")

    def own_part(context):
        return shuffled.shard(2, context.input_pipeline_id).batch(8)

    for given in (
        shuffled.batch(16),
        STRATEGY.experimental_distribute_dataset(shuffled.batch(16)),
        shuffled.shard(2, RANK).batch(16),
        shuffled.batch(16).shard(2, RANK),
        paired(numbers.shard(2, RANK).shuffle(49)).batch(16),
        STRATEGY.distribute_datasets_from_function(own_part),
        ((order[start : start + 16],) * 2 for start in range(0, 49, 16)),
    ):
        logs = model.evaluate(given, verbose=0, return_dict=True)
        assert tally.counts.numpy().tolist() == [1] * 49
        assert (logs["least"], logs["batches"]) == (1, 4)


def case_fewer_files_than_workers(folder):
    model, tally = tallying()
    by_file = tf.data.Options()
    by_file.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.FILE
    for count in (1, 3):
        paths = [folder / f"{count}-{index}.txt" for index in range(count)]
        for index, path in enumerate(paths if RANK == 0 else []):
            path.write_text("".join(f"{number}\n" for number in range(index, 49, count)))
        gangline.barrier()
        lines = tf.data.TextLineDataset(list(map(str, paths)))
        batches = paired(lines.map(tf.strings.to_number)).batch(16)
        for given in (batches, batches.with_options(by_file)):
            model.evaluate(given, verbose=0)
            assert tally.counts.numpy().tolist() == [1] * 49


def case_an_unseeded_split_is_that_of_the_first_worker(folder):
    model, tally = tallying()
    order = np.random.default_rng(RANK).permutation(49).astype("float32")
    first = np.random.default_rng(0).permutation(49)
    for part in (slice(37), slice(37, None)):
        model.evaluate(order[part], order[part], verbose=0)
        assert np.flatnonzero(tally.counts.numpy()).tolist() == sorted(first[part])
        assert tally.counts.numpy().max() == 1


def case_a_draw_from_the_built_ins(folder):
    strategy_draws.compare(13)  # it has added losses, synchronized BatchNorm and sample weights


def case_arrays_with_no_rows_in_common_are_each_workers_own(folder):
    model, tally = tallying()
    own = np.arange(49, dtype="float32")[:40] if RANK else np.arange(40, 49, dtype="float32")
    for given in ((own, own), (tf.data.Dataset.from_tensor_slices((own, own)).batch(16),)):
        model.evaluate(*given, verbose=0)
        assert tally.counts.numpy().tolist() == [1] * 49


def tagger():
    parts = [layers.Embedding(9, 4, mask_zero=True), layers.Dense(3, activity_regularizer="l2")]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *parts])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=2)
    model.compile(keras.optimizers.SGD(0.3), loss, weighted_metrics=["accuracy"])
    return model


def sentences():
    """The first worker's rows of each batch of 16 are shorter than the second's."""
    random = np.random.default_rng(0)
    lengths = np.where(np.arange(32) % 16 < 8, 2, 5)[:, None]
    tokens = random.integers(1, 9, (32, 5), "int32") * (np.arange(5) < lengths)
    return tokens.astype("int32"), random.integers(0, 3, (32, 5))


def case_masks_and_ignored_classes(folder):
    compare(*twins(tagger), *sentences(), sample_weight=np.linspace(0, 2, 160).reshape(32, 5))


def case_own_batches_of_different_lengths(folder):
    def make():
        model = tagger()
        model.layers[1].activity_regularizer = None  # which would count the padding
        return model

    model, plain = twins(make)
    tokens, tags = (one.reshape(2, 2, 8, 5)[:, RANK, :, : 2 + 3 * RANK] for one in sentences())
    own = STRATEGY.distribute_datasets_from_function(
        lambda _: tf.data.Dataset.from_tensor_slices((tokens, tags))
    )
    assert_same_history(model.fit(own, verbose=0), plain.fit(*sentences(), 16, **QUIET))
    assert_alike(model, plain)


def case_losses_of_the_whole_batch(folder):
    class Decaying(keras.Model):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            spread = tf.math.reduce_std(y_pred[0] * x[:, :1] + tf.range(2.0))
            decay = 0.1 * tf.reduce_sum(self.weights[0] ** 2)
            return super().compute_loss(x, y, y_pred, sample_weight) + spread + decay

    def make():
        inputs = keras.Input((6,))
        outputs = [
            layers.Dense(1, "sigmoid", kernel_regularizer="l1", name=n)(inputs) for n in "abc"
        ]
        model = Decaying(inputs, outputs)
        weighted = keras.losses.MeanSquaredError(reduction="mean_with_sample_weight")
        losses = [keras.losses.Dice(), weighted, lambda y, out: tf.reduce_max(abs(y - out))]
        model.compile(keras.optimizers.SGD(0.1), losses, loss_weights=[1, 2, 3])
        return model

    model, plain = twins(make)
    weights = [np.linspace(0.1, 2, 49)] * 3
    compare(model, plain, y=[Y] * 3, sample_weight=weights, epochs=1)


def told_by_the_first_worker(words):
    return contextlib.nullcontext() if RANK else pytest.warns(UserWarning, match=words)


def case_an_added_sum_that_is_0_until_its_warm_up(folder):
    class Penalty(layers.Layer):
        def build(self, shape):
            self.beta = self.add_weight((), "zeros", trainable=False)

        def call(self, x):
            self.add_loss(self.beta * tf.reduce_sum(x**2))
            return x

    class Traced(keras.Model):
        @tf.function
        def train_step(self, batch):
            return super().train_step(batch)

    class WarmUp(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            self.model.layers[2].beta.assign(0.01)

    # With three steps to an epoch, the fourth is measured only if they are counted afresh.
    model, plain = twins(lambda: classifier(Penalty(), kind=Traced))
    plain.train_step = super(Traced, plain).train_step
    compare(model, plain, X[:48], Y[:48], callbacks=[WarmUp()])


def case_a_compute_loss_that_uses_rows_put_aside_in_call(folder):
    class Stashing(keras.Model):
        def __init__(self, eager):
            super().__init__()
            self.first, self.last = layers.Dense(3, kernel_regularizer="l2"), layers.Dense(1)
            self(X[:1])
            self.compile(keras.optimizers.SGD(0.05), "mae", run_eagerly=eager)

        def call(self, x):
            hidden = self.first(x)
            self.penalties = tf.reduce_sum(hidden**2, 1)
            return self.last(hidden)

        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            compiled = super().compute_loss(x, y, y_pred, sample_weight)
            return compiled + tf.reduce_mean((y - y_pred)[:, 0] ** 2 + self.penalties)

    # The joined rows fail in a trace; or in the step itself; or a lone row is broadcast over them.
    for eager, rows, size in ((False, 49, 16), (True, 1, 16), (True, 4, 2)):
        model, plain = twins(lambda eager=eager: Stashing(eager))
        with told_by_the_first_worker("compute_loss uses rows that are not among its arguments"):
            compare(model, plain, X[:rows], Y[:rows], batch_size=size, epochs=1)


def case_in_batch_negatives_stay_within_each_workers_rows(folder):
    def pick_own(y, logits):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(tf.shape(logits)[0]), logits)

    def in_halves(y, logits):
        half = (len(logits) + 1) // 2
        blocks = logits[:half, :half], logits[half:, half:]
        return tf.concat([pick_own(y, block) for block in blocks if len(block)], 0)

    def compile_with(model, loss, **options):
        metric = keras.metrics.MeanMetricWrapper(loss, name="picked")
        model.compile(keras.optimizers.SGD(0.1), loss, metrics=[metric], **options)
        return model

    def make():
        x = keras.Input((6,))
        normal = layers.BatchNormalization(synchronized=True)(x)
        logits = layers.Dense(3)(normal) @ keras.ops.transpose(layers.Dense(3)(x))
        return compile_with(keras.Model(x, logits), pick_own)

    model, plain = twins(make)
    compile_with(plain, in_halves, run_eagerly=True)
    with told_by_the_first_worker("pick_own is given outputs that pair each row with the others"):
        compare(model, plain, X[:15], Y[:15], batch_size=7, epochs=1)  # as 4 + 3, twice, and 1 + 0


def case_a_compute_loss_on_own_batches_of_different_lengths(folder):
    class Pooling(keras.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            compiled = super().compute_loss(x, y, y_pred, sample_weight)
            decay = 0.1 * tf.reduce_sum(self.weights[0] ** 2)
            return compiled + tf.reduce_mean((y - y_pred) ** 2) + decay

    def make():
        parts = [layers.Embedding(9, 4, mask_zero=True), layers.GlobalAveragePooling1D()]
        last = layers.Dense(1, kernel_regularizer="l2")
        model = Pooling([keras.Input((None,), dtype="int32"), *parts, last])
        model.compile(keras.optimizers.SGD(0.1), "mae")
        return model

    model, plain = twins(make)
    tokens, y = sentences()[0][:13], Y[:13]
    own = (tokens[8:], y[8:]) if RANK else (tokens[:8, :2], y[:8])
    given = STRATEGY.distribute_datasets_from_function(lambda _: tf.data.Dataset.from_tensors(own))
    assert_same_history(model.fit(given, verbose=0), plain.fit(tokens, y, **QUIET))
    assert_alike(model, plain)


def case_the_first_workers_weights_count_and_any_worker_can_stop(folder):
    model, plain = twins(bare)
    if RANK == 1:
        model.set_weights([weight + 1 for weight in model.get_weights()])
    stop = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: setattr(model, "stop_training", True)
    )
    model.fit(X, Y, batch_size=16, epochs=2, callbacks=[stop] * RANK, **QUIET)
    plain.train_on_batch(X[:16], Y[:16])
    assert_alike(model, plain)


def case_an_unbuilt_model_with_batch_norm_and_dropout(folder):
    drawn = tf.Variable(tf.zeros(64))

    def record(x):
        drawn.assign(keras.random.uniform((64,)))
        return x

    keras.utils.set_random_seed(RANK)
    with STRATEGY.scope():
        normalization = layers.BatchNormalization(momentum=0.5)
        recorder = layers.Lambda(record, output_shape=lambda shape: shape)
        model = keras.Sequential([normalization, layers.Dropout(0.5), recorder, layers.Dense(1)])
    model.compile("adam", "mse")
    history = model.fit(X, Y, batch_size=16, **QUIET)
    expected = 0
    for start in range(0, 49, 16):
        expected = (expected + X[start : start + 16].mean(axis=0)) / 2
    np.testing.assert_allclose(normalization.moving_mean, expected, atol=1e-6)
    assert all(np.isfinite(one).all() for one in (*model.get_weights(), history.history["loss"]))
    assert_same_on_all_ranks(*model.get_weights())
    first, second = gangline.allgather(drawn.numpy()[None])
    assert (first != second).all()


def case_a_custom_train_step(folder):
    class Custom(keras.Model):
        def compile(self, *args, **kwargs):
            super().compile(*args, **kwargs)
            self.second = keras.optimizers.SGD(0.05, momentum=0.5)
            self.tracker = keras.metrics.Mean(name="tracker")

        @tf.function
        def train_step(self, batch):
            x, y = batch
            with tf.GradientTape() as tape:
                loss = self.compute_loss(y=y, y_pred=self(x))
            self.optimizer.apply(tape.gradient(loss, self.weights[:2]), self.weights[:2])
            with tf.GradientTape() as tape:
                errors = (self(x) - y)[:, 0] ** 2
                error = tf.nn.compute_average_loss(errors, global_batch_size=16)
            self.second.apply(tape.gradient(error, self.weights[2:]), self.weights[2:])
            self.tracker.update_state(tf.reduce_mean(errors), sample_weight=tf.shape(x)[0])
            return {"renamed": self.tracker.result(), "last": loss}

    compare(*twins(lambda: classifier(kind=Custom)))


def case_sparse_gradients_and_train_on_batch(folder):
    def make():
        parts = [layers.Embedding(50, 3), layers.Flatten(), layers.Dense(1)]
        model = keras.Sequential([keras.Input((4,), dtype="int64"), *parts])
        model.compile(keras.optimizers.SGD(0.3), "mse")
        return model

    tokens = np.random.default_rng(0).integers(0, 50, (49, 4))
    model, plain = twins(make)
    for rows in (slice(1), slice(7)):
        ours, theirs = (one.train_on_batch(tokens[rows], Y[rows]) for one in (model, plain))
        assert ours == pytest.approx(theirs, abs=1e-5)
    compare(model, plain, tokens, sample_weight=np.linspace(0, 2, 49))


def case_loss_scaling_with_an_overflow_on_one_worker(folder):
    def make():
        return bare(optimizer=keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.3)))

    poisoned = X.copy()
    poisoned[9] = np.inf
    model, plain = twins(make)
    plain.optimizer.build(plain.trainable_weights)
    for one in (model, plain):
        one.fit(poisoned, Y, batch_size=16, **QUIET)
    assert (model.optimizer.iterations.numpy(), model.optimizer.dynamic_scale.numpy()) == (3, 2**14)
    assert_alike(model, plain)


def case_stopping_saving_and_resuming(folder):
    def backup():
        unshared = folder / f"backup-{RANK}"
        return keras.callbacks.BackupAndRestore(str(unshared), delete_checkpoint=False)

    def make():
        model = classifier()
        model.compile("adam", "mse", metrics=["mae"])
        return model

    model, _ = twins(make)
    callbacks = [
        keras.callbacks.EarlyStopping("loss", min_delta=9, patience=1),
        keras.callbacks.ModelCheckpoint(folder / "checkpoint.keras"),
        backup(),
    ]
    history = model.fit(X[:32], Y[:32], epochs=9, callbacks=callbacks, verbose=0)
    assert history.epoch == [0, 1]
    model.save(folder / "by-all.keras")
    pickled = b""
    if RANK == 1:
        with STRATEGY.scope():
            model.save(folder / "by-one.keras")
            pickled = cloudpickle.dumps(model)
    pickled = gangline.allgather(np.frombuffer(pickled, np.uint8)).tobytes()
    assert_alike(model, pickle.loads(pickled), tolerance=0)
    for name in ("checkpoint", "by-all", "by-one"):
        assert_alike(model, keras.saving.load_model(folder / f"{name}.keras"), tolerance=0)

    resumed, _ = twins(make)
    assert resumed.fit(X[:32], Y[:32], epochs=3, callbacks=[backup()], verbose=0).epoch == [2]
    assert resumed.optimizer.iterations.numpy() == 3
    assert_same_on_all_ranks(*resumed.get_weights())


def case_mistakes_are_named(folder):
    model, _ = twins(classifier)
    for parts in ({"optimizer": keras.optimizers.SGD()}, {"metrics": [keras.metrics.AUC()]}):
        model.compile(loss="mse", **parts)
        with pytest.raises(ValueError, match="outside the strategy's scope"):
            model.fit(X, Y, verbose=0)
    with pytest.raises(TypeError, match="not distributed"):
        model.predict(STRATEGY.experimental_distribute_dataset(tf.data.Dataset.range(4).batch(2)))
    with pytest.warns(UserWarning, match="keeps its options"):
        gangline.keras.strategy(cluster_resolver=None)
