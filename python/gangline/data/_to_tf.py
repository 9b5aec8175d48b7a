"""A reader as a `tf.data.Dataset`, on the ops of src/tensorflow/read.c."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gangline._datasets import READER_REQUEST, untuned
from gangline.data import _one_input
from gangline.data._binding import Column, Request, encode
from gangline.data._options import Steps
from gangline.tensorflow import _ops

_as_written = tf.autograph.experimental.do_not_convert
_TAKEN_AT_ONCE = 2 << 20  # bytes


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


def _dtype(column: Column) -> Any:
    """TensorFlow has no times, so they are counts of their unit."""
    if column.type in ("str", "bytes"):
        return tf.string
    return tf.int64 if np.dtype(column.type).kind in "mM" else tf.as_dtype(column.type)


def _count_batches_at_once(request: Request, columns: list[Column]) -> int:
    """A call of an op costs more than a small batch does. So where batches can be cut from a larger
    one and come out the same, the op gives several at a time."""
    is_dense = not any(column.is_ragged or _dtype(column) == tf.string for column in columns)
    if not is_dense or request.get("batches") or request.get("batch_bytes"):
        return 1
    row_bytes = sum(column.width * _dtype(column).size for column in columns)
    return max(int(_TAKEN_AT_ONCE // (row_bytes * request["batch_size"])), 1)


def make_dataset(
    request: Request,
    columns: list[Column],
    shapes: Sequence[Any] | None,
    label: str | None,
    stacks: bool,
) -> Any:
    if not columns:
        raise ValueError("the files are empty, so there are no columns to make a dataset of")
    # The functions below must not refer to the request, whose ids differ from process to process.
    # `distribute` would take that for a change of the data.
    batch_size, at_once = request["batch_size"], _count_batches_at_once(request, columns)
    # Each dataset counts its own epochs, by its id.
    text = encode({**request, "batch_size": at_once * batch_size, "id": uuid.uuid4().hex})
    types = [one for column in columns for one in [_dtype(column), *[tf.int64] * column.is_ragged]]
    if shapes is not None and not stacks:
        _one_input.register([column.name for column in columns if column.name != label])

    @_as_written
    def finish(_: Any, vectors: Any) -> Any:
        flat = iter(vectors)
        if shapes is None:
            return next(flat)
        batch = {
            column.name: _assemble(column, shapes[i] if shapes else (), flat)
            for i, column in enumerate(columns)
        }
        target = None if label is None else batch.pop(label)
        inputs = _one_input.stack(batch) if stacks else batch
        return inputs if label is None else (inputs, target)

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

        taken = tf.data.Dataset.range(tf.int64.max).map(take)
        batches = taken.take_while(_as_written(lambda more, _: more)).map(finish)
        return batches.prefetch(1).rebatch(batch_size) if at_once > 1 else batches

    source = tf.data.Dataset.from_tensors(text)
    vars(source)[READER_REQUEST] = request
    dataset = source.flat_map(one_pass)
    if request.get("batches"):
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(request["batches"]))
    options = tf.data.Options()
    if request["shard"]["count"] > 1:  # or a strategy would shard it again, and drop the rest
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return untuned(dataset.with_options(options))
