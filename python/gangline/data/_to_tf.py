"""A reader as a `tf.data.Dataset`, on the ops of src/tensorflow/read.c."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from gangline._datasets import READER_REQUEST, untuned
from gangline.data._binding import Column, Request, encode
from gangline.data._options import Steps
from gangline.tensorflow import _ops

_as_written = tf.autograph.experimental.do_not_convert


def _assemble(column: Column, shape: Any, flat: Iterator[Any]) -> Any:
    if not column.is_ragged:
        return tf.reshape(next(flat), [-1, *shape]) if shape else next(flat)
    values, splits = next(flat), next(flat)
    if isinstance(shape, Steps):  # padded, as TensorFlow's parser gives it
        steps = tf.reshape(values, [-1, *shape.shape])
        ragged = tf.RaggedTensor.from_row_splits(steps, splits // column.width, validate=False)
        return ragged.to_tensor(shape.padding)
    ragged = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    return ragged.to_sparse() if shape == "sparse" else ragged.with_row_splits_dtype(shape)


def make_dataset(
    request: Request, columns: list[Column], shapes: Sequence[Any] | None, label: str | None
) -> Any:
    if not columns:
        raise ValueError("the files are empty, so there are no columns to make a dataset of")
    text = encode({**request, "id": uuid.uuid4().hex})  # each dataset counts its own epochs
    types = []
    for column in columns:
        types.append(tf.string if column.type in ("str", "bytes") else tf.as_dtype(column.type))
        types += [tf.int64] * column.is_ragged

    @_as_written
    def one_pass(request_text: Any) -> Any:
        with tf.device("/CPU:0"):
            handle = _ops.module().gangline_open(request_text)

        @_as_written
        def take(_: Any) -> Any:
            with tf.device("/CPU:0"):
                more, vectors = _ops.module().gangline_next(handle, types=types)
            for vector in vectors:
                vector.set_shape([None])
            return tf.reshape(more, []), tuple(vectors)

        return (
            tf.data.Dataset.range(tf.int64.max)
            .map(take)
            .take_while(_as_written(lambda more, _: more))
        )

    @_as_written
    def finish(_: Any, vectors: Any) -> Any:
        flat = iter(vectors)
        if shapes is None:
            return next(flat)
        batch = {
            column.name: _assemble(column, shapes[i] if shapes else (), flat)
            for i, column in enumerate(columns)
        }
        return batch if label is None else (batch, batch.pop(label))

    source = tf.data.Dataset.from_tensors(text)
    vars(source)[READER_REQUEST] = request
    dataset = source.flat_map(one_pass).map(finish)
    if request.get("batches"):
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(request["batches"]))
    options = tf.data.Options()
    if request["shard"]["count"] > 1:  # or a strategy would shard it again, and drop the rest
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return untuned(dataset.with_options(options))
