"""The readers against TensorFlow's own, and as its datasets."""

import gc
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from gangline import DataError, data, fs
from hypothesis import given, settings
from hypothesis import strategies as st
from support import wait_for
from tables import edge_list, frame, lines_of

floats = st.floats(width=32, allow_nan=False)
integers = st.integers(-(2**63), 2**63 - 1)
examples = st.fixed_dictionaries(
    {
        "label": st.lists(integers, min_size=1, max_size=1),
        "x": st.lists(floats, min_size=6, max_size=6),
    },
    optional={
        "name": st.lists(st.binary(max_size=40), min_size=1, max_size=1),
        "weight": st.lists(floats, min_size=2, max_size=2),
        "ids": st.lists(integers, max_size=4),
        "words": st.lists(st.binary(max_size=3), max_size=3),
        "unread": st.lists(floats, max_size=3),
    },
)
KINDS = {"label": "int64", "ids": "int64", "name": "bytes", "words": "bytes"}
FEATURES = {
    "x": tf.io.FixedLenFeature([2, 3], tf.float32),
    "label": tf.io.FixedLenFeature([], tf.int64),
    "name": tf.io.FixedLenFeature([], tf.string, default_value="none"),
    "weight": tf.io.FixedLenFeature([2], tf.float32, default_value=[0.1, 0.1]),
    "ids": tf.io.VarLenFeature(tf.int64),
    "words": tf.io.RaggedFeature(tf.string),
}


def serialize(values):
    example = tf.train.Example()
    for name, listed in values.items():
        getattr(example.features.feature[name], f"{KINDS.get(name, 'float')}_list").value.extend(
            listed
        )
    return example.SerializeToString()


def write(path, rows, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            writer.write(serialize(row))
    return path


def as_lists(value):
    if isinstance(value, data.Ragged):
        return [part.tolist() for part in np.split(value.values, value.row_splits[1:-1])]
    if isinstance(value, tf.SparseTensor):
        value = tf.RaggedTensor.from_sparse(value)
    return value.to_list() if isinstance(value, tf.RaggedTensor) else np.asarray(value).tolist()


def join(batches):
    rows = {name: [] for name in FEATURES}
    for batch in batches:
        for name, value in batch.items():
            rows[name] += as_lists(value)
    return rows


@settings(max_examples=60)
@given(
    st.lists(examples, min_size=1, max_size=12), st.integers(1, 6), st.sampled_from([5, 64, 4096])
)
def test_examples_are_tensorflows(tmp_path, rows, count, buffer_size):
    path = write(tmp_path / "part", rows)
    expected = join([tf.io.parse_example(list(tf.data.TFRecordDataset(path)), FEATURES)])
    readers = [
        data.tfrecord(path, FEATURES, 5, (i, count), buffer_size=buffer_size) for i in range(count)
    ]
    assert join(batch for reader in readers for batch in reader) == expected


@settings(max_examples=40)
@given(
    st.lists(st.text("ab é", max_size=5), max_size=20),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 5),
)
def test_lines_are_tensorflows(save, lines, ending, count):
    path = save(ending.join(lines))
    found = [
        line
        for i in range(count)
        for line in lines_of(path, shard=(i, count), encoding="bytes", buffer_size=8)
    ]
    assert found == list(tf.data.TextLineDataset(path).as_numpy_iterator())


ROWS = [
    {
        "label": [i],
        "x": [i / 4] * 6,
        "ids": list(range(i % 3)),
        "words": [b"w" * 30] * (i % 2),
        "name": [b"\xff"],
    }
    for i in range(50)
]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_a_dataset_of_examples_is_tensorflows(tmp_path, compression):
    path = write(tmp_path / "part", ROWS, compression)
    theirs = (
        tf.data.TFRecordDataset(path, compression)
        .batch(8)
        .map(lambda batch: tf.io.parse_example(batch, FEATURES))
    )
    ours = data.tfrecord(path, FEATURES, 8).to_tf()
    assert ours.element_spec == theirs.element_spec
    assert join(ours) == join(ours) == join(theirs)
    assert data.count(path) == 50


def test_features_need_no_tensorflow_and_lists_need_no_packing(save):
    def entry(name, feature):
        inner = b"\x0a%c%s\x12%c%s" % (len(name), name, len(feature), feature)
        return b"\x0a%c\x0a%c%s" % (len(inner) + 2, len(inner), inner)

    record = entry(b"n", b"\x1a\x04\x08\x05\x08\x06") + entry(b"f", b"\x12\x05\x0d\x00\x00\x80\x3f")
    assert list(tf.train.Example.FromString(record).features.feature["n"].int64_list.value) == [
        5,
        6,
    ]
    [batch] = data.tfrecord(
        save(frame(record)), {"n": ("uint8", 2), "f": float, "s": (str, (), "é")}
    )
    assert {name: (array.dtype, array.tolist()) for name, array in batch.items()} == {
        "n": (np.uint8, [[5, 6]]), "f": (np.float32, [1.0]), "s": (object, ["é"]),
    }  # fmt: skip


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"label": "float32"}, 'the feature "label" holds int64, and not float32'),
        ({"x": ("float32", 5)}, 'the feature "x" has 6 values, and not 5'),
        ({"lable": "int64"}, 'the record has no feature "lable"'),
        ({"name": "str"}, 'the feature "name" is not UTF-8'),
        ({"label": "bool"}, 'the feature "label" has a value that its type cannot hold'),
    ],
)
def test_a_feature_that_does_not_fit(tmp_path, features, message):
    reader = data.tfrecord(write(tmp_path / "part", ROWS), features)
    with pytest.raises(DataError, match=rf"part, at byte \d+: {message}"):
        list(reader)
    with pytest.raises(tf.errors.DataLossError, match=message):
        list(reader.to_tf())


def write_sequences(path, lengths):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for length in lengths:
            record = tf.train.SequenceExample()
            record.context.feature["label"].int64_list.value.append(length)
            lists = record.feature_lists.feature_list
            for step in range(length):
                lists["token"].feature.add().int64_list.value.append(step + 1)
                lists["word"].feature.add().bytes_list.value.append(b"w%d" % step)
                lists["point"].feature.add().float_list.value.extend([step, step / 2])
            writer.write(record.SerializeToString())
    return path


def test_sequence_examples_are_tensorflows(tmp_path):
    path = write_sequences(tmp_path / "part", [2, 0, 3])
    context = {"label": tf.io.FixedLenFeature([], tf.int64)}
    lists = {
        "token": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "point": tf.io.FixedLenSequenceFeature([2], tf.float32, allow_missing=True),
    }
    labels, padded, _ = tf.io.parse_sequence_example(
        list(tf.data.TFRecordDataset(path)), context, lists
    )
    reader = data.tfrecord(path, {**context, **lists})
    [tensors], [arrays] = reader.to_tf(), reader
    assert {name: as_lists(value) for name, value in tensors.items()} == {
        name: as_lists(value) for name, value in {**labels, **padded}.items()
    }
    assert as_lists(arrays["point"]) == [[[0, 0], [1, 0.5]], [], [[0, 0], [1, 0.5], [2, 1]]]

    [batch] = data.tfrecord(path, {"token": tf.io.VarLenFeature(tf.int64), "word": (str, None)})
    assert as_lists(batch["token"]) == [[1, 2], [], [1, 2, 3]]
    assert as_lists(batch["word"]) == [["w0", "w1"], [], ["w0", "w1", "w2"]]
    with pytest.raises(
        DataError, match=r"has 2 values, and not 1; .*FixedLenSequenceFeature\(\[2\]"
    ):
        list(data.tfrecord(path, {"point": tf.io.VarLenFeature(tf.float32)}))


def test_a_dataset_has_what_the_reader_found_late_in_its_file(save):
    path = save("n;s\n" + "1;a\n" * 300_000 + '2,5;"a \\"b\\""\n', "day=7/part-0")
    *_, last = data.csv(path.parents[1]).to_tf()
    assert {name: as_lists(value)[-1] for name, value in last.items()} == {
        "n": 2.5, "s": b'a "b"', "day": 7,
    }  # fmt: skip


def test_a_table_is_decode_csvs(save):
    path = save('n,x,s,b\n1,0.1,"a,""b""",true\n-2,1e-3,,false\n')
    expected = tf.io.decode_csv(
        list(tf.data.TextLineDataset(path))[1:], [tf.constant([0], tf.int64), [0.0], [""], [""]]
    )
    [(features, label)] = data.csv(path, types={"x": tf.float32}).to_tf(label="b")
    assert [(v.dtype, as_lists(v)) for v in features.values()] == [
        (v.dtype, as_lists(v)) for v in expected[:3]
    ]
    assert as_lists(label) == [True, False]


def test_each_iterator_has_a_pass_that_ends_with_it(save):
    path = save(edge_list(20_000)[0])

    def is_open():
        return any(fd.resolve() == path for fd in Path("/proc/self/fd").iterdir())

    dataset = data.lines(path, 10, buffer_size=256).to_tf()
    one, other = iter(dataset), iter(dataset)
    first = as_lists(next(one))
    assert as_lists(next(one)) != first == as_lists(next(other))
    assert is_open()
    del one, other
    gc.collect()
    wait_for(lambda: not is_open(), "the passes to end")


def test_a_shuffled_dataset_repeats_in_new_orders_and_knows_its_length(save):
    options = {"batch_size": 64, "shard": (1, 3), "shuffle": True, "seed": 3, "equal_batches": True}
    path = save(edge_list(1000)[0])
    reader = data.csv(path, **options)
    dataset = data.csv(path, **options).to_tf().map(lambda batch: batch["column_0"])
    expected = [batch["column_0"].tolist() for _ in range(2) for batch in reader]
    assert list(map(as_lists, dataset.repeat(2))) == expected
    assert len(dataset) == len(expected) / 2
    assert expected[0] != expected[len(dataset)]


def test_keras_fits_on_it(save):
    import keras

    x = np.random.default_rng(0).standard_normal((4000, 2))
    path = save("a,b,y\n" + "".join(f"{a},{b},{2 * a - 3 * b}\n" for a, b in x.tolist()))
    inputs = {name: keras.Input((), name=name) for name in "ab"}
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.ops.stack(list(inputs.values()), 1)))
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.fit(
        data.csv(path, 100, types="float32", shuffle=True).to_tf(label="y"), epochs=2, verbose=0
    )
    assert model.get_weights()[0].ravel() == pytest.approx([2, -3], abs=0.01)


def test_tensorflow_gets_hdfs_however_often_it_is_registered(monkeypatch, tmp_path):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    for _ in range(2):
        fs.register_with_tensorflow()
    with pytest.raises(tf.errors.OpError, match="set HADOOP_CONF_DIR"):
        tf.io.gfile.stat("hdfs:///file")


@pytest.fixture
def numbers(tmp_path):
    """A table whose columns are in no alphabetical order, and its inputs as a matrix."""
    x = np.random.default_rng(0).integers(-3, 4, (100, 4))
    columns = {"z": x[:, 0], "y": x @ [1.0, 2, 3, 4], "a": x[:, 1].astype("f4")}
    columns["pair"] = pa.FixedSizeListArray.from_arrays(x[:, 2:].ravel(), 2)
    pq.write_table(pa.table(columns), tmp_path / "t", row_group_size=30)
    return tmp_path, x


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"equal_batches": True}])
def test_a_table_gives_the_same_batches_as_a_dataset(numbers, options):
    ours, right = (data.parquet(numbers[0], 7, shard=(1, 2), **options) for _ in range(2))
    dataset = ours.to_tf()
    for _ in range(2):
        np.testing.assert_equal(list(dataset.as_numpy_iterator()), list(right))


def test_texts_lists_times_and_errors_of_a_table_reach_tensorflow(tmp_path):
    day = pa.array([1, 2], pa.date32())
    pq.write_table(
        pa.table({"s": ["é", ""], "l": [[1], []], "d": day, "n": [1, None]}), tmp_path / "t"
    )
    [batch] = data.parquet(tmp_path, fill={"n": 0}).to_tf()
    assert list(batch["s"].numpy()) == ["é".encode(), b""] and batch["l"].to_list() == [[1], []]
    assert list(batch["d"].numpy()) == [1, 2]
    with pytest.raises(tf.errors.OpError, match='"n" has a missing value'):
        list(data.parquet(tmp_path, columns=["n"]).to_tf())
    with pytest.raises(ValueError, match='"s" is text, so it cannot be joined'):
        data.parquet(tmp_path, fill={"n": 0}).to_tf(stack=True)


def linear():
    return keras.layers.Dense(
        1, kernel_initializer=keras.initializers.Constant([[1], [2], [3], [4]])
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.Sequential([keras.Input((4,)), linear()]),
        lambda: keras.Sequential([linear()]),
        lambda: keras.Model(given := keras.Input((4,)), linear()(given)),
    ],
)
def test_columns_fill_a_models_one_input_in_their_order(numbers, make):
    folder, x = numbers
    model, batches = make(), data.parquet(folder, 32).to_tf(label="y").prefetch(1)
    model.compile("sgd", "mse")
    assert model.fit(batches, verbose=0).history["loss"] == [0]
    np.testing.assert_array_equal(model.predict(batches, verbose=0), model(x))
    [(stacked, _)] = data.parquet(folder).to_tf(label="y", stack=True)
    np.testing.assert_array_equal(stacked, x)


def test_a_model_with_named_inputs_gets_its_columns_and_a_wrong_width_is_explained(numbers):
    folder, x = numbers
    batches = data.parquet(folder, columns=["z", "a", "y"]).to_tf(label="y")
    inputs = {name: keras.Input((), name=name) for name in ("z", "a")}
    model = keras.Model(inputs, inputs["z"] - inputs["a"])
    np.testing.assert_array_equal(model.predict(batches, verbose=0), x[:, 0] - x[:, 1])
    with pytest.raises(ValueError, match="has 4 values in a row, and the columns give 2: z, a"):
        keras.Sequential([keras.Input((4,)), linear()]).predict(batches, verbose=0)


def test_a_model_keeps_the_order_of_columns_that_it_saw_first(numbers):
    folder, x = numbers
    orders = ["z", "a", "pair"], ["pair", "a", "z"]
    datasets = [data.parquet(folder, columns=order).to_tf() for order in orders]
    model = keras.Sequential([keras.Input((4,)), linear()])
    for dataset in datasets:
        np.testing.assert_array_equal(model.predict(dataset, verbose=0), model(x))


def test_ids_reach_a_lookup_unrounded(tmp_path):
    pq.write_table(pa.table({"id": [2**24, 2**24 + 1]}), tmp_path / "t")
    model = keras.Sequential([keras.layers.IntegerLookup(vocabulary=[2**24, 2**24 + 1])])
    assert model.predict(data.parquet(tmp_path).to_tf(), verbose=0).tolist() == [[1], [2]]
