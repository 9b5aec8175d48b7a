"""Each library still calls, or looks at, the private names that Gangline hooks or sets."""

import io
import subprocess
import sys
import warnings
from unittest import mock

import cloudpickle
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch
from gangline._core import pickling
from gangline._private_api import (
    keras_internals,
    pyspark_internals,
    tensorflow_internals,
    torch_internals,
)
from pyspark import SparkFiles

X, Y = np.ones((4, 2), "float32"), np.ones((4, 1), "float32")


def make_model(library=keras):
    layers = [library.Input((2,)), library.layers.BatchNormalization(), library.layers.Dense(1)]
    model = library.Sequential(layers)
    model.compile("sgd", "mse", metrics=["mae"])
    return model


def spy_on(owner, name):
    """Count the calls, with a plain function, which AutoGraph is to leave alone."""
    original, calls = getattr(owner, name), []

    @tf.autograph.experimental.do_not_convert
    def spy(*args, **kwargs):
        calls.append(kwargs)
        return original(*args, **kwargs)

    return mock.patch.object(owner, name, spy), calls


FIT_HOOKS = [
    (keras.layers.BatchNormalization, keras_internals.BATCH_MOMENTS),
    (keras_internals.Variable, "assign"),
    # Those of _strategies
    (keras_internals.Variable, "_direct_assign"),
    (keras_internals.Variable, "_initialize_with_initializer"),
    (keras.Model, "_maybe_symbolic_build"),
    (keras.optimizers.SGD, "_all_reduce_sum_gradients"),
    (keras.optimizers.SGD, "_distributed_tf_update_step"),
    (keras.callbacks.BackupAndRestore, "_save_model"),
]


@pytest.mark.parametrize(("owner", "name"), FIT_HOOKS, ids=[name for _, name in FIT_HOOKS])
def test_fit_calls_the_method(owner, name, tmp_path):
    patch, calls = spy_on(owner, name)
    with patch:
        backup = keras.callbacks.BackupAndRestore(str(tmp_path / "backup"))
        make_model().fit(X, Y, verbose=0, callbacks=[backup])
    assert calls


def test_a_loss_is_reduced_through_the_hooked_function():
    reducers = keras_internals.loss_reducers()
    (module, name), *_ = reducers
    with mock.patch.object(module, name, return_value=7.0):
        assert keras.losses.MeanSquaredError()(Y, Y) == 7


def test_keras_2_calls_the_same_method_for_its_moments():
    patch, calls = spy_on(tf_keras.layers.BatchNormalization, keras_internals.BATCH_MOMENTS)
    with patch:
        layer = tf_keras.layers.BatchNormalization(fused=False)
        layer(X, training=True)
    assert calls
    assert keras_internals.is_keras_2_batch_norm(layer)
    assert keras_internals.batch_norm_axes(layer) is None


def test_fit_starts_from_the_epoch_that_a_callback_sets_and_marks_its_validation():
    model = make_model()
    restore = keras.callbacks.LambdaCallback(
        on_train_begin=lambda _: keras_internals.set_initial_epoch(model, 2)
    )
    patch, evaluations = spy_on(keras.Sequential, "evaluate")
    with patch:
        history = model.fit(X, Y, epochs=3, validation_data=(X, Y), callbacks=[restore], verbose=0)
    assert history.epoch == [2]
    assert keras_internals.CACHED_VALIDATION_KEYWORD in evaluations[0]
    assert keras_internals.given_metrics(model) == ["mae"]
    assert [loss.name for loss in keras_internals.compiled_losses(model)] == ["mse"]


def test_keras_2_takes_a_callback_of_keras_3():
    epochs = []
    callback = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: epochs.append(epoch))
    keras_internals.fit_callback_to_keras_2(callback)
    make_model(tf_keras).fit(X, Y, callbacks=[callback], verbose=0)
    assert epochs == [0]


def test_tracing_calls_back_and_keeps_an_added_dependency():
    ordered, traced = [], []

    def note_op(op):
        if op.name == "noted_assignment":
            ordered.append(op.type)

    def note_end():
        traced.append(True)

    tensorflow_internals.call_when_ordering(note_op)
    variable = tf.Variable(0.0)

    @tf.function(autograph=False)
    def step(x):
        graph = tf.compat.v1.get_default_graph()
        assert tensorflow_internals.keeps_program_order(graph)
        for _ in range(2):
            tensorflow_internals.call_when_traced(graph, note_end)
        first, second = tf.abs(x, name="first"), tf.abs(x, name="second")
        tensorflow_internals.run_after(second.op, first.op)
        variable.assign(second, name="noted_assignment", read_value=False)

    graph = step.get_concrete_function(tf.constant(1.0)).graph
    assert set(ordered) == {"AssignVariableOp"} and traced == [True]
    assert [op.name for op in graph.get_operation_by_name("second").control_inputs] == ["first"]


def test_a_class_of_the_callers_own_keeps_its_methods_when_it_comes_back():
    class Own:
        def answer(self):
            return "old"

    pickled = cloudpickle.dumps(Own())
    Own.answer = lambda self: "new"
    assert pickling.load_returned(io.BytesIO(pickled)).answer() == "new"
    assert cloudpickle.loads(pickled).answer() == "old"


def make_optimizer(kind):
    weight = torch.ones(1, requires_grad=True)
    return weight, kind([weight], lr=0.1)


def test_a_grad_scaler_leaves_an_overflow_to_step():
    seen = []

    class Optimizer(torch_internals.StepsDespiteOverflow, torch.optim.SGD):
        def step(self):
            seen.append(bool(self.found_inf))

    weight, optimizer = make_optimizer(Optimizer)
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(weight.sum() * float("inf")).backward()
    scaler.step(optimizer)
    assert seen == [True]


@pytest.mark.parametrize("is_noted", [False, True])
def test_a_scheduler_knows_of_a_noted_step(is_noted):
    _, optimizer = make_optimizer(torch.optim.SGD)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    if is_noted:
        torch_internals.note_step(optimizer)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        scheduler.step()
    assert bool(warned) != is_noted


def test_an_optimizers_hooks_run_once_in_a_step_that_calls_its_base():
    class Optimizer(torch.optim.SGD):
        def step(self):
            super().step()

        torch_internals.skip_step_hooks(step)

    make_optimizer(torch.optim.SGD)  # PyTorch wraps a class's `step` when it makes an instance
    _, optimizer = make_optimizer(Optimizer)
    calls = []
    optimizer.register_step_post_hook(lambda *_: calls.append(True))
    optimizer.step()
    assert calls == [True]


def test_batch_norm_checks_its_input_with_our_method():
    layer = torch_internals.BatchNormOfAnyRank(3)
    assert layer(torch.ones(2, 3, 1, 1, 1, 1)).dim() == 6
    with pytest.raises(ValueError, match="at least 2D"):
        layer(torch.ones(3))


def test_spark_files_are_found_outside_sparks_worker(tmp_path):
    with mock.patch.multiple(SparkFiles, _root_directory=None, _is_running_on_worker=False):
        pyspark_internals.point_spark_files_at(str(tmp_path))
        assert SparkFiles.get("a") == str(tmp_path / "a")


def test_importing_horovod_leaves_torch_save_alone():
    code = (
        "import torch; save = torch.save; import gangline.horovod.torch; assert torch.save is save"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
