"""Horovod's collectives in TensorFlow, on two ranks with one inter-op thread."""

import gc
import resource
from pathlib import Path

import gangline.tensorflow
import horovod.tensorflow as hvd
import numpy as np
import pytest
import tensorflow as tf
from gangline.tensorflow import _ops
from numpy.testing import assert_allclose, assert_array_equal

hvd.init()
RANK = hvd.rank()


def case_every_op_and_type(folder):
    for dtype in (tf.uint8, tf.int32, tf.int64, tf.float16, tf.bfloat16, tf.float64):
        mine = tf.constant([RANK + 2, 6 - 2 * RANK], dtype)
        for op, right in {
            hvd.Sum: [5, 10],
            hvd.Min: [2, 4],
            hvd.Max: [3, 6],
            hvd.Product: [6, 24],
        }.items():
            result = hvd.allreduce(mine, op=op)
            assert result.dtype == dtype
            assert_array_equal(tf.cast(result, tf.int32), right)
    assert hvd.allreduce(tf.constant(RANK + 1.0), prescale_factor=4, postscale_factor=0.5) == 3
    with pytest.raises(NotImplementedError, match="Adasum"):
        hvd.allreduce(tf.ones(1), op=hvd.Adasum)


def case_ragged_shapes_and_their_gradients(folder):
    def compute():
        mine = tf.fill([RANK + 1, 2], RANK + 1.0)
        with tf.GradientTape() as tape:
            tape.watch(mine)
            gathered = hvd.allgather(mine)
            loss = tf.reduce_sum(gathered * [[1], [2], [3]])
        swapped = hvd.alltoall(tf.range(3) + 10 * RANK, splits=[1, 2])
        return (
            gathered,
            tape.gradient(loss, mine),
            swapped,
            hvd.reducescatter(tf.range(3.0) * (RANK + 1), op=hvd.Sum),
        )

    for function in (compute, tf.function(compute)):
        gathered, gradient, (swapped, splits), scattered = function()
        assert_array_equal(gathered[:, 0], [1, 2, 2])
        assert_array_equal(gradient[:, 0], [[1], [2, 3]][RANK])
        assert_array_equal(swapped, [[0, 10], [1, 2, 11, 12]][RANK])
        assert_array_equal(splits, [RANK + 1] * 2)
        assert_array_equal(scattered, [[0, 3], [6]][RANK])


def case_named_collectives_in_opposite_orders(folder):
    def compute():
        order = range(8) if RANK else reversed(range(8))
        return {n: hvd.allreduce(tf.constant(n), op=hvd.Sum, name=f"n{n}") for n in order}

    right = {n: 2 * n for n in range(8)}
    assert {n: int(total) for n, total in tf.function(compute)().items()} == right
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        assert session.run(compute()) == right


def case_branches_and_calls_with_variables_keep_their_order(folder):
    """Each rank's slow input is another, so without an order they would pair the wrong ones."""
    one, ten = tf.Variable(1.0), tf.Variable(10.0)
    call = tf.function(lambda delay: hvd.allreduce(ten + delay, op=hvd.Sum))

    @tf.function
    def compute(noise):
        slow = tf.minimum(tf.reduce_sum(noise @ noise @ noise), 0)
        first, second = (slow, 0.0) if RANK else (0.0, slow)
        return tf.cond(one > 0, lambda: hvd.allreduce(one + first, op=hvd.Sum), lambda: 0.0), call(
            second
        )

    for _ in range(5):
        assert_array_equal(compute(tf.ones((200, 200))), [2, 20])


def case_disagreement_is_an_error_and_breaks_nothing(folder):
    with pytest.raises(tf.errors.FailedPreconditionError, match="odd"):
        hvd.allreduce(tf.ones(RANK + 1), name="odd")
    assert hvd.allgather_object(RANK) == [0, 1]


def case_the_tape_reduces_sparse_gradients(folder):
    table = tf.Variable(tf.zeros((3, 1)))
    with hvd.DistributedGradientTape(tf.GradientTape(), compression=hvd.Compression.fp16) as tape:
        loss = tf.gather(table, [RANK, 2]) * (RANK + 1.0)
    gradient = tape.gradient(loss, table)
    assert isinstance(gradient, tf.IndexedSlices)
    assert_allclose(tf.convert_to_tensor(gradient), [[0.5], [1], [1.5]])


def case_the_tape_may_first_appear_in_a_later_trace(folder):
    weight = tf.Variable(1.0)

    @tf.function
    def slope(together):
        with tf.GradientTape() as tape:
            height = weight * (1.0 + 2 * RANK)
        return (hvd.DistributedGradientTape(tape) if together else tape).gradient(height, weight)

    assert slope(False) == 1 + 2 * RANK
    assert [slope(True) for _ in range(3)] == [2] * 3


def case_steps_in_a_process_set_do_not_upset_the_drift_check(folder):
    weight, first = tf.Variable(1.0), hvd.add_process_set([0])

    def slope(process_set):
        with hvd.DistributedGradientTape(tf.GradientTape(), process_set=process_set) as tape:
            height = weight * (1.0 + 2 * RANK)
        return tape.gradient(height, weight)

    assert slope(first) == 1 + 2 * RANK
    assert [slope(hvd.global_process_set) for _ in range(4)] == [2] * 4
    hvd.remove_process_set(first)


def case_eager_names_match_those_of_graphs_and_of_numpy(folder):
    def total(name):
        return hvd.allreduce(tf.constant(1.0), op=hvd.Sum, name=name)

    assert (tf.function(total) if RANK else total)("größe") == 2
    names = ["a", "b"] if RANK else ["b", "a"]
    submit = gangline.allreduce_async if RANK else gangline.tensorflow.allreduce_async
    pending = {name: submit(np.float32([ord(name)]), name=name) for name in names}
    assert [int(pending[name].wait()[0]) for name in "ab"] == [2 * ord("a"), 2 * ord("b")]
    with pytest.raises(tf.errors.OpError, match="name"):
        gangline.tensorflow.allreduce(1.0, name="x" * 1000)


def case_eager_calls_with_changing_names_keep_no_memory(folder):
    """A kernel for each name would come to 40 KiB a call."""
    one = tf.ones(2)

    def resident_after(steps):
        for step in steps:
            hvd.allreduce(one, name=f"loss.{step}")
            hvd.allgather(one, name=f"rows.{step}")
            gangline.tensorflow.broadcast(one, name=f"start.{step}")
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    before = resident_after(range(10))
    assert resident_after(range(10, 310)) - before < 4 << 20


def case_a_rank_that_has_joined_adds_nothing(folder):
    for step in range(RANK + 1):
        assert hvd.allreduce(tf.constant(1.0), op=hvd.Sum) == 2 - step
    assert hvd.join() == 1


def case_batch_normalization_spans_the_ranks(folder):
    everyone = np.array([[1.0], [2], [4], [9]], "f4")
    result = hvd.SyncBatchNormalization(epsilon=1e-5)(everyone[RANK::2], training=True)
    assert_allclose(result, ((everyone - 4) / everyone.std())[RANK::2], atol=1e-4)


def lists(tensors):
    return [np.asarray(tensor).tolist() for tensor in tensors]


def case_groups_are_reduced_gathered_and_scattered(folder):
    def compute():
        mine = [tf.range(3.0) * (RANK + 1), tf.fill([2, 1], RANK + 3)]
        return (
            hvd.grouped_allreduce(mine),
            hvd.grouped_allgather([mine[0][: RANK + 1], RANK]),
            hvd.grouped_reducescatter(mine, op=hvd.Sum),
        )

    for function in (compute, tf.function(compute)):
        means, gathered, shares = map(lists, function())
        assert means == [[0, 1.5, 3], [[3], [3]]]
        assert gathered == [[0, 0, 2], [0, 1]]
        assert shares == [[[0, 3], [6]][RANK], [[7]]]


def case_gradients_pass_back_through_each_collective(folder):
    def gradient_through(collective):
        mine = tf.ones(2)
        with tf.GradientTape() as tape:
            tape.watch(mine)
            loss = collective(mine) * (RANK + 1)
        return tape.gradient(loss, mine).numpy().tolist()

    assert gradient_through(lambda mine: hvd.grouped_allreduce([mine])[0]) == [1.5, 1.5]
    assert gradient_through(lambda mine: hvd.broadcast(mine, 1)) == [1.5 * RANK] * 2
    assert gradient_through(hvd.alltoall) == [1, 2]
    assert gradient_through(hvd.reducescatter) == [1, 2]


def case_objects_and_variables_come_from_the_root(folder):
    assert hvd.broadcast_object({"from": "x" * RANK}, root_rank=1) == {"from": "x"}
    assert hvd.broadcast_object_fn(root_rank=1)([RANK]) == [1]
    variables = [tf.Variable([RANK + 0.5]), tf.Variable(RANK + 7)]
    hvd.broadcast_variables(variables, root_rank=1)
    assert lists(variables) == [[1.5], 8]
    flag = tf.Variable(RANK == 0)
    assert lists(hvd.broadcast_([flag], 0)) == lists([flag]) == [True]
    with pytest.raises(RuntimeError, match=r"use hvd\.broadcast_variables"):
        hvd.broadcast_global_variables(0)


def case_a_graph_asks_for_its_place_each_time_that_it_runs(folder):
    @tf.function
    def ask():
        job = [hvd.rank_op(), hvd.size_op(), hvd.local_rank_op(), hvd.local_size_op()]
        return [*job, hvd.process_set_included_op(1)]

    assert lists(ask()) == [RANK, 2, RANK, 2, -2]
    second = hvd.add_process_set([1])
    assert lists(ask()) == [RANK, 2, RANK, 2, RANK]
    assert hvd.size_op(second.process_set_id) == 1
    hvd.remove_process_set(second)


def case_a_compressor_decides_what_is_sent(folder):
    class Rounding(hvd.compression.Compressor):
        @staticmethod
        def compress(tensor):
            return tf.round(tensor), None

    third = np.float32(1 / 3)
    for compressor, right in [
        (hvd.compression.NoneCompressor, 2 * third),
        (hvd.compression.FP16Compressor, 2 * np.float16(third)),
        (Rounding, 0),
    ]:
        total = hvd.allreduce(third, op=hvd.Sum, compression=compressor)
        assert (total.dtype, float(total)) == (tf.float32, float(right))


def case_local_layers_keep_their_own_gradients(folder):
    """They are divided by the number of ranks, as the share of a mean would be."""
    layer, shared, also_local = tf.keras.layers.Dense(1), tf.Variable(1.0), tf.Variable(1.0)
    layer.build((1, 1))
    sources = [layer.bias, also_local, shared]
    with hvd.PartialDistributedGradientTape(tf.GradientTape(), local_layers=layer) as tape:
        loss = (layer(tf.zeros((1, 1))) + also_local + shared) * (2 + 4 * RANK)
    tape.register_local_source(also_local)
    local, reduced = tape.get_local_and_global_gradients(loss, sources)
    assert lists(gradient for _, gradient in local) == [[1 + 2 * RANK], 1 + 2 * RANK]
    assert lists(gradient for _, gradient in reduced) == [4]


def case_a_session_starts_from_the_root_and_averages_its_steps(folder):
    v1 = tf.compat.v1
    for passes, right in [(1, [9, 7]), (2, [11, 7])]:
        with tf.Graph().as_default():
            weight = v1.Variable(10.0 + RANK)
            optimizer = hvd.DistributedOptimizer(
                v1.train.GradientDescentOptimizer(1.0), backward_passes_per_step=passes
            )
            step = optimizer.minimize(weight * (1 + 2 * RANK))
            hooks = [hvd.BroadcastGlobalVariablesHook(1)]
            with v1.train.MonitoredTrainingSession(hooks=hooks) as session:
                for after_the_step in right:
                    session.run(step)
                    assert session.run(weight) == after_the_step


def case_a_state_is_synchronized_and_restored(folder):
    def check(weight, run):
        state = hvd.elastic.TensorFlowState([weight], epoch=RANK + 3)
        state.sync()
        assert (run(weight), state.epoch) == (5, 3)
        state.commit()
        run(weight.assign_add(1))
        state.epoch += 1
        state.restore()
        assert (run(weight), state.epoch) == (5, 3)

    check(tf.Variable(RANK + 5), int)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        weight = tf.Variable(RANK + 5)
        session.run(weight.initializer)
        check(weight, session.run)
    with pytest.raises(ValueError, match="pass variables="):
        hvd.elastic.TensorFlowState()


def case_shutting_down_frees_what_was_never_waited_for(folder):
    waiter = _ops.submit_gather(tf.ones([4]), "forgotten")
    hvd.allreduce(tf.constant(1.0))  # by which it has finished
    hvd.shutdown()
    hvd.init()
    with pytest.raises(tf.errors.InvalidArgumentError, match="the collectives shut down"):
        waiter()
    assert hvd.allreduce(tf.constant(1.0), op=hvd.Sum) == 2
