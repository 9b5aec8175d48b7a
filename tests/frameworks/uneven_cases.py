"""Three ranks with 10, 7 and 0 batches, against one process that joins each step's batches."""

import warnings

import gangline
import keras
import numpy as np
import pytest
import tensorflow as tf
from gangline.keras import _update
from gangline.tensorflow import _overlap
from models import (
    TwoOptimizers,
    assert_alike,
    assert_same_history,
    classifier,
    compare_with_one_process,
    data,
    dataset_of,
    layers,
    normalized,
    twins,
)

RANK = gangline.rank()
warnings.filterwarnings("error", "gangline")


def shares(counts, seed):
    """Each rank's batches, of 8 rows but for a last one of 5; and those of each step joined."""
    ranks = [
        [data(5 if step == count - 1 else 8, seed + 100 * rank + step) for step in range(count)]
        for rank, count in enumerate(counts)
    ]
    steps = [
        [batches[step] for batches in ranks if step < len(batches)] for step in range(max(counts))
    ]
    return ranks[RANK], dataset_of([tuple(map(np.concatenate, zip(*parts))) for parts in steps])


def as_arrays(batches):
    return tuple(map(np.concatenate, zip(data(0), *batches)))


def compare(make, counts, form):
    own, joined = shares(counts, 1000)
    own_validation, joined_validation = shares(counts[::-1], 2000)
    model, plain = twins(make)
    options = {"epochs": 2, "shuffle": False, "verbose": 0}
    if form is as_arrays:
        history = model.fit(
            *form(own), batch_size=8, validation_data=form(own_validation), **options
        )
    else:
        history = model.fit(form(own), validation_data=form(own_validation), **options)
    assert_same_history(history, plain.fit(joined, validation_data=joined_validation, **options))
    assert int(model.optimizer.iterations) == 20
    assert_alike(model, plain)


def case_datasets_of_unknown_length(folder):
    compare(classifier, [10, 7, 0], dataset_of)


def case_arrays_and_rank_0_has_none(folder):
    compare(classifier, [0, 10, 7], as_arrays)


def case_gradients_in_buckets_that_travel_during_the_backward_pass(folder):
    def make():
        wide = [layers.Dense(600, activation="tanh") for _ in range(5)]
        return classifier(*wide, optimizer=keras.optimizers.SGD(0.01, momentum=0.9))

    assert gangline.transport() == "tcp"
    assert len(_overlap._fill_buckets(make().trainable_weights)) == 4
    compare(make, [10, 7, 0], dataset_of)


def case_a_bucket_goes_before_the_next_is_computed(folder):
    weights = [tf.Variable(tf.ones([600, 600])) for _ in range(5)]

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            for weight in weights:
                x = tf.tanh(x @ weight)
        return _update.submit_average(tape.gradient(x, weights), weights, tf.ones([], tf.float64))()

    def ancestors(op):
        found, waiting = set(), [op]
        while waiting:
            if (op := waiting.pop()) not in found:
                found.add(op)
                waiting += [tensor.op for tensor in op.inputs] + op.control_inputs
        return found

    ops = step.get_concrete_function(tf.ones([2, 600])).graph.get_operations()
    submissions = [op for op in ops if op.type == "GanglineSubmit"]
    assert len(submissions) == len(_overlap._fill_buckets(weights)) > 2
    for earlier, later in zip(submissions, submissions[1:]):
        assert earlier in set().union(*(ancestors(tensor.op) for tensor in later.inputs))


def case_under_jit_compile(folder):
    compare(lambda: classifier(jit_compile=True), [10, 7, 0], dataset_of)


def case_under_a_custom_step(folder):
    compare(lambda: classifier(kind=TwoOptimizers), [7, 0, 10], dataset_of)


def case_a_spare_batch_leaves_no_trace_in_batch_normalization(folder):
    own, joined = shares([10, 7, 0], 3000)
    model, plain = twins(normalized)
    model.fit((batch for batch in own), verbose=0)
    plain.fit(joined, verbose=0)
    np.testing.assert_allclose(model.layers[0].moving_mean, plain.layers[0].moving_mean, atol=1e-6)


def case_fewer_rows_than_ranks(folder):
    compare_with_one_process(classifier, *data(2))


def case_no_data_anywhere(folder):
    with pytest.raises(ValueError, match="no rank has any data"):
        gangline.keras.distribute(classifier()).fit(dataset_of([]), verbose=0)
