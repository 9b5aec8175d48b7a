"""The TensorFlow ops, on two ranks that have one inter-op thread each."""

import gangline
import gangline.tensorflow as gtf
import numpy as np
import pytest
import tensorflow as tf

RANK = gangline.rank()


def case_opposite_orders_in_a_graph(folder):
    sizes = {"small": 3, "medium": 30_000, "large": 3_000_000}
    order = list(sizes)[:: 1 if RANK else -1]

    @tf.function
    def step(scale):
        pending = {
            name: gtf.allreduce_async(tf.fill([sizes[name]], scale), name=name) for name in order
        }
        return {name: pending[name].wait() for name in order}

    for scale in range(30):
        for name, total in step(tf.constant(scale + RANK, tf.float32)).items():
            np.testing.assert_array_equal(total, np.full(sizes[name], 2 * scale + 1))


def case_structures_types_and_sparse_gradients(folder):
    kinds = [tf.half, tf.bfloat16, tf.float32, tf.float64, tf.int8, tf.uint16, tf.int32, tf.int64]

    def step():
        sparse = tf.IndexedSlices(tf.ones((1 + RANK, 2)), tf.range(1 + RANK), tf.constant([3, 2]))
        dense = [tf.cast([[2 + 2 * RANK]], kind) for kind in kinds]
        return gtf.allreduce({"dense": dense, "none": None, "sparse": sparse}, "mean")

    for result in (step(), tf.function(step)()):
        assert [(tensor.dtype, tensor.shape, int(tensor[0, 0])) for tensor in result["dense"]] == [
            (kind, (1, 1), 3) for kind in kinds
        ]
        assert result["none"] is None
        assert isinstance(result["sparse"], tf.IndexedSlices)
        np.testing.assert_array_equal(tf.convert_to_tensor(result["sparse"])[:, 0], [1, 0.5, 0])


def case_inputs_that_are_still_needed_are_not_overwritten(folder):
    variable = tf.Variable(tf.ones(100_000))

    @tf.function
    def step():
        doubled = variable * 2
        return gtf.allreduce([variable, doubled, doubled]), doubled

    (first, second, third), doubled = step()
    assert [float(tf.reduce_mean(t)) for t in (variable, doubled, first, second, third)] == [
        1,
        2,
        2,
        4,
        4,
    ]


def case_broadcast_gather_and_numpy_on_the_other_side(folder):
    assert gtf.broadcast([RANK == 1, RANK == 0], root=1) == [True, False]
    gathered = tf.function(gtf.allgather)(tf.fill([2 * RANK, 3], 7))
    np.testing.assert_array_equal(gathered, np.full((2, 3), 7))
    assert gtf.allgather(tf.zeros((0, 3))).shape == (0, 3)
    np.testing.assert_array_equal(
        (gtf if RANK else gangline).allreduce(np.ones((2, 3))), np.full((2, 3), 2)
    )


def case_gathering_and_broadcasting_may_be_submitted_in_either_order(folder):
    submissions = {
        "rows": lambda: gtf.allgather_async(tf.range(RANK + 1), name="rows"),
        "start": lambda: gtf.broadcast_async({"rate": RANK + 0.5}, root=1, name="start"),
    }

    def step():
        pending = {name: submissions[name]() for name in sorted(submissions, reverse=RANK == 1)}
        assert isinstance(pending["rows"], gtf.Pending)
        return pending["rows"].wait(), pending["start"].wait()

    for rows, start in (step(), tf.function(step)()):
        assert (rows.numpy().tolist(), start) == ([0, 0, 1], {"rate": 1.5})


def case_tiny_numbers_are_the_same_in_and_out_of_tensorflow(folder):
    tiny = np.full(3, 1e-40, np.float32)
    total = np.asarray((gtf if RANK else gangline).allreduce(tiny))
    np.testing.assert_array_equal(total.view(np.int32), 2 * tiny.view(np.int32))


def case_disagreement_is_an_error_on_both(folder):
    with pytest.raises(tf.errors.FailedPreconditionError, match="disagree on the shape"):
        tf.function(gtf.allreduce)(tf.zeros((2, 3) if RANK else (3, 2)))
    assert gtf.allreduce(1) == 2
