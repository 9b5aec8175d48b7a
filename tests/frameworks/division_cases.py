"""Which rows `distribute` trains on, for data as scripts really prepare it, on two ranks.

Each row carries its number, and a metric counts how often each is seen.
"""

import contextlib
import io
import os
import warnings

import gangline
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from models import layers

RANK = gangline.rank()
ROWS = 400
IDS = np.arange(ROWS)
FEATURES = np.random.default_rng(0).normal(size=(ROWS, 8)).astype("float32")
LABELS = np.random.default_rng(1).integers(0, 3, ROWS).astype("float32")
X = np.column_stack([IDS, FEATURES]).astype("float32")
OWN = np.random.default_rng(RANK)  # as an unseeded generator is
warnings.filterwarnings("error", "gangline")
warnings.filterwarnings("ignore", "`shuffle=True`")


class Seen(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="seen")
        self.counts = self.add_variable((ROWS,), "zeros")

    def update_state(self, y, p, sample_weight=None):
        ids = tf.cast(tf.round(p[:, 0]), tf.int32)
        self.counts.assign_add(tf.math.bincount(ids, minlength=ROWS, dtype=tf.float32))

    def result(self):
        return tf.convert_to_tensor(self.counts)


def counter(data="auto"):
    model = keras.Sequential([keras.Input((9,)), layers.Identity()])
    model.compile("sgd", lambda y, p: p[:, 0] * 0, metrics=[Seen()], run_eagerly=True)
    return gangline.keras.distribute(model, data=data)


def seen(*data, model=None, **options):
    logs = (model or counter()).evaluate(*data, verbose=0, return_dict=True, **options)
    return np.asarray(logs["seen"]).tolist()


def once(ids):
    return np.bincount(ids, minlength=ROWS).tolist()


def of_rank_0(ids):
    return gangline.broadcast(ids)


def noisy(x):
    return (x + OWN.normal(0, 0.05, x.shape)).astype("float32")


def slices(*arrays):
    return tf.data.Dataset.from_tensor_slices(arrays)


def case_arrays_that_each_rank_has_shuffled(folder):
    order = OWN.permutation(ROWS)
    assert seen(X[order], LABELS[order], batch_size=64) == once(IDS)
    frame = pd.DataFrame(X).assign(label=LABELS).sample(frac=1, random_state=RANK)
    assert seen(frame.drop(columns="label"), frame["label"], batch_size=64) == once(IDS)


def case_arrays_that_each_rank_has_augmented(folder):
    order = OWN.permutation(ROWS)
    assert seen(noisy(X[order]), LABELS[order], batch_size=64) == once(IDS)
    scrambled = np.column_stack([IDS, OWN.permuted(FEATURES, axis=1)]).astype("float32")
    assert seen(scrambled, LABELS, batch_size=64) == once(IDS)


def case_nothing_that_is_held_out_is_trained_on(folder):
    for held_out in (100, 4):
        order = OWN.permutation(ROWS)
        train, test = order[held_out:], order[:held_out]
        model = counter()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*trainable weights")
            history = model.fit(
                X[train], LABELS[train], 64, validation_data=(X[test], LABELS[test]), verbose=0
            ).history
        assert np.asarray(history["seen"][0]).tolist() == once(of_rank_0(train))
        assert np.asarray(history["val_seen"][0]).tolist() == once(of_rank_0(test))
        assert seen(X[test], LABELS[test], model=model) == once(of_rank_0(test))


def case_a_split_that_each_rank_has_scaled_by_its_own_statistics(folder):
    train = OWN.permutation(ROWS)[:300]
    scaled = (FEATURES[train] - FEATURES[train].mean(0)) / FEATURES[train].std(0)
    x = np.column_stack([train, scaled]).astype("float32")
    assert seen(x, LABELS[train], batch_size=64) == once(of_rank_0(train))


def case_arrays_that_are_each_ranks_own(folder):
    for own in (IDS[RANK::2], np.array_split(IDS, [150])[RANK]):
        assert seen(X[own], LABELS[own], batch_size=64) == once(IDS)
        assert seen(X[own], np.ones(len(own)), batch_size=64) == once(IDS)


def case_parts_that_repeat_each_others_rows_by_chance_stay_their_own(folder):
    ids = np.random.default_rng(RANK).integers(0, ROWS, 150)
    assert seen(X[ids], LABELS[ids], batch_size=64) == once(gangline.allgather(ids))


def case_turns_at_rows_that_are_sorted_stay_their_own(folder):
    rising = np.repeat(np.linspace(0, 1, ROWS), 2)[np.cumsum(LABELS > 0) + IDS // 2]
    assert seen(X[RANK::2], rising[RANK::2], batch_size=64) == once(IDS)


def case_evidence_that_conflicts_is_an_error_whose_advice_works(folder):
    own = IDS[:250] if RANK == 0 else IDS[150:]
    with pytest.raises(gangline.MismatchError, match=r'cannot tell.*data="whole".*data="own"'):
        seen(X[own], LABELS[own])
    options = {"batch_size": 64}
    assert seen(X[own], LABELS[own], model=counter("whole"), **options) == once(IDS[:250])
    assert seen(X[own], LABELS[own], model=counter("own"), **options) == once([*IDS, *IDS[150:250]])
    assert seen(X, LABELS, model=counter("own"), **options) == once([*IDS, *IDS])


def case_rows_that_come_in_pairs_with_one_label_are_not_taken_for_copies(folder):
    own = IDS[RANK::2]
    x = np.column_stack([OWN.permutation(own), FEATURES[own]]).astype("float32")
    with pytest.raises(gangline.MismatchError, match="cannot tell"):
        seen(x, LABELS[: ROWS // 2])


def case_a_constant_does_not_speak_for_the_rows(folder):
    ids = np.random.default_rng(RANK).integers(0, 20, 300)
    offsets = np.zeros(9, "float32")
    dataset = slices(X[ids], LABELS[ids]).map(lambda x, y: (x - offsets, y))
    assert seen(dataset.batch(48)) == once(gangline.allgather(ids))


def case_lists_of_records_that_each_rank_has_split(folder):
    class Options(dict):
        __getattr__ = dict.__getitem__

    def generate(records):
        for x, y in map(dict.values, records) if isinstance(records[0], dict) else records:
            yield np.append(x[0], OWN.normal(size=options.width))[None], np.array([y])

    options, order = Options(width=8), OWN.permutation(60)
    for record in (lambda x, y: (x, y), lambda x, y: {"x": x.tolist(), "y": y}):
        records = [record(X[row], LABELS[row]) for row in order]
        assert seen(generate(records[:45])) == once(of_rank_0(order[:45]))


def case_datasets_that_are_one_copy(folder):
    def augment(x, y):
        return x + tf.random.uniform([9], -0.1, 0.1), y

    def generate():
        for row in OWN.permutation(ROWS):
            yield noisy(X[row]), LABELS[row]

    tf.random.set_seed(RANK)
    order = OWN.permutation(ROWS)
    signature = (tf.TensorSpec((9,)), tf.TensorSpec(()))
    for dataset in (
        slices(X, LABELS),
        slices(X, LABELS).shuffle(ROWS).map(augment).prefetch(1),
        slices(X[order], LABELS[order]).map(augment),
        tf.data.Dataset.zip((slices(X).map(lambda x: x), slices(LABELS))).shuffle(50).map(augment),
        tf.data.Dataset.from_generator(generate, output_signature=signature),
    ):
        assert seen(dataset.batch(48)) == once(IDS)


def case_datasets_that_are_each_ranks_own(folder):
    whole = slices(X, LABELS)
    is_own = lambda x, y: tf.cast(x[0], tf.int32) % 2 == RANK  # noqa: E731
    for dataset in (
        whole.shard(2, RANK).shuffle(ROWS),
        whole.shuffle(ROWS, seed=1).shard(2, RANK),
        whole.skip(200 * RANK).take(200),
        whole.filter(is_own),
        slices(X[RANK::2], LABELS[RANK::2]).shuffle(ROWS),
    ):
        tf.random.set_seed(None)
        assert seen(dataset.batch(48)) == once(IDS)


def case_a_shard_after_a_shuffle_loses_no_rows(folder):
    def generate():
        yield from zip(X[order], LABELS[order])

    order = OWN.permutation(ROWS)
    signature = (tf.TensorSpec((9,)), tf.TensorSpec(()))
    for seed in (None, RANK):
        tf.random.set_seed(seed)
        assert seen(slices(X, LABELS).shuffle(ROWS).shard(2, RANK).batch(48)) == once(IDS)
    assert seen(slices(X[order], LABELS[order]).batch(48).shard(2, RANK)) == once(IDS)
    generated = tf.data.Dataset.from_generator(generate, output_signature=signature)
    assert seen(generated.shard(2, RANK).batch(48)) == once(IDS)


def case_a_folder_of_images_of_which_each_rank_has_a_copy(folder):
    own = folder / str(RANK)
    for row in range(60):
        (own / str(row % 2)).mkdir(parents=True, exist_ok=True)
        image = tf.io.encode_png(np.full((3, 3, 1), row, "uint8"))
        tf.io.write_file(str(own / str(row % 2) / f"{row}.png"), image)
    np.random.seed(RANK)
    images = keras.utils.image_dataset_from_directory(
        own, image_size=(3, 3), color_mode="grayscale", batch_size=8, verbose=False
    ).map(lambda x, y: (tf.reshape(x, [-1, 9]), y))
    assert seen(images) == seen(images.shard(2, RANK)) == once(IDS[:60])


def case_files(folder):
    def table(path, ids):
        np.savetxt(path, np.column_stack([X[ids], LABELS[ids]]), delimiter=",")
        return str(path)

    def by_tensorflow(path):
        rows = tf.data.TextLineDataset(path).map(lambda line: tf.io.decode_csv(line, [0.0] * 10))
        return rows.shuffle(50).batch(48).map(lambda *row: (tf.stack(row[:9], 1), row[9]))

    def by_reader(path, **options):
        rows = gangline.data.csv(path, 48, types="float32", header=False, **options).to_tf(
            "column_9"
        )
        return rows.map(lambda x, y: (tf.stack(list(x.values()), 1), y))

    (folder / str(RANK)).mkdir()
    copy = table(folder / str(RANK) / "all.csv", IDS)
    own = table(folder / str(RANK) / "part.csv", IDS[RANK::2])
    for dataset in (
        by_tensorflow(copy),
        by_tensorflow(own),
        by_reader(copy, shuffle=True),
        by_reader(copy, shard=(0, 1)),
        by_reader(own, shard=(0, 1)),
    ):
        assert seen(dataset) == once(IDS)


class Settings:
    part = RANK


class Batches(keras.utils.PyDataset):
    def __init__(self, ids):
        super().__init__()
        self.x, self.y, self.order = X, LABELS, OWN.permutation(ids)

    def __len__(self):
        return -(-len(self.order) // 48)

    def __getitem__(self, index):
        rows = self.order[index * 48 : (index + 1) * 48]
        return noisy(self.x[rows]), self.y[rows]

    def on_epoch_end(self):
        OWN.shuffle(self.order)


def case_py_datasets_and_generators(folder):
    def generate(ids, change):
        for rows in np.array_split(OWN.permutation(ids), 7):
            yield change(X[rows]), LABELS[rows]

    def by_variable():
        for rows in np.array_split(IDS[int(os.environ["RANK"]) :: 2], 4):
            yield noisy(X[rows]), LABELS[rows]

    def by_setting():
        for rows in np.array_split(IDS[Settings.part :: 2], 4):
            yield X[rows], LABELS[rows]

    for ids in (IDS, IDS[RANK::2]):
        assert seen(Batches(ids)) == once(IDS)
        assert seen(generate(ids, noisy)) == seen(generate(ids, np.asarray)) == once(IDS)
    assert seen(by_variable()) == seen(by_setting()) == once(IDS)


def case_the_decision_is_told_once_by_rank_0(folder):
    model = counter()
    with contextlib.redirect_stderr(io.StringIO()) as told:
        for _ in range(2):
            seen(X, LABELS, model=model, batch_size=200)
    line = "gangline: evaluation data: it is the same on every rank, so the 2 ranks divide it\n"
    assert told.getvalue() == ("" if RANK else line)


def case_normalization_has_the_statistics_of_all_the_rows(folder):
    def fit(adapted_on, *data):
        layer = layers.Normalization()
        layer.adapt(adapted_on)
        model = keras.Sequential([keras.Input((9,)), layer, layers.Dense(1)])
        model.compile("sgd", "mse", run_eagerly=True)
        gangline.keras.distribute(model).fit(
            *data, batch_size=None if len(data) == 1 else 200, verbose=0
        )
        return np.ravel(layer.mean), np.ravel(layer.variance)

    own, train = np.array_split(IDS, [100])[RANK], OWN.permutation(ROWS)[:300]
    for statistics, rows in (
        (fit(X[own], X[own], LABELS[own]), X),
        (fit(X[own], slices(X[own], LABELS[own]).batch(200)), X),
        (fit(X[train], X[train], LABELS[train]), X[of_rank_0(train)]),
    ):
        np.testing.assert_allclose(statistics, (rows.mean(0), rows.var(0)), rtol=1e-4, atol=1e-6)
