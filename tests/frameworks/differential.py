"""One of draws.py's jobs on the gang, from one kind of input, against the same in one process."""

import traceback

import draws
import gangline
import keras
import numpy as np
import tensorflow as tf
from gangline._datasets import untuned
from models import assert_same_on_all_ranks, hurry, twins

BATCH = 6
INPUTS = ("arrays", "shuffled arrays", "own arrays", "dataset", "generator", "PyDataset", "shard")


def cut(arrays, size):
    starts = range(0, len(arrays[0]), size)
    return [keras.tree.map_structure(lambda a, at=at: a[at : at + size], arrays) for at in starts]


class Batches(keras.utils.PyDataset):
    def __init__(self, arrays, size):
        super().__init__()
        self.arrays, self.size = arrays, size

    def __len__(self):
        return -(-len(self.arrays[0]) // self.size)

    def __getitem__(self, index):
        return cut(self.arrays, self.size)[index]


def arguments(kind, job, size, index, count):
    """What `fit` is given, on rank `index` of `count`, for batches of `size`."""
    arrays = (job.x, job.y) if job.sample_weight is None else (job.x, job.y, job.sample_weight)
    if kind == "own arrays":  # whose batches, side by side, are those of one process
        is_own = np.arange(len(job.x)) // size % count == index
        arrays = keras.tree.map_structure(lambda array: array[is_own], arrays)
    if "arrays" in kind:
        return {**dict(zip(("x", "y", "sample_weight"), arrays)), "batch_size": size}
    if kind == "generator":
        return {"x": (batch for batch in cut(arrays, size))}
    if kind == "PyDataset":
        return {"x": Batches(arrays, size)}
    dataset = tf.data.Dataset.from_tensor_slices(arrays).batch(size)
    dataset = untuned(dataset)  # for the one process, which has one CPU
    return {"x": dataset.shard(count, index) if kind == "shard" else dataset}


def assert_close(ours, theirs, what):
    # In one process alone, a start that differs by one rounding can move a moving mean by 3e-5.
    atol = 1e-4 if what.endswith("moving_mean") else 3e-5
    np.testing.assert_allclose(ours, theirs, rtol=3e-4, atol=atol, err_msg=what)


def compare(seed, kind, is_eager):
    job, rank, size = draws.draw(seed), gangline.rank(), gangline.size()
    if kind == "generator" and job.class_weight:
        kind = "dataset"
    options = {
        "epochs": 1 if kind == "generator" else 2,
        "shuffle": kind == "shuffled arrays",
        "class_weight": job.class_weight,
        "verbose": 0,
    }
    model, plain = twins(job.make)
    model.run_eagerly = plain.run_eagerly = is_eager
    start = plain.get_weights()
    ours = model.fit(**arguments(kind, job, BATCH, rank, size), **options).history
    assert_same_on_all_ranks(*model.get_weights(), *ours.values())
    if rank == seed % size:  # the ranks take turns at being the one process
        theirs = plain.fit(**arguments(kind, job, BATCH * size, 0, 1), **options).history
        assert ours.keys() == theirs.keys()
        for weight, value in zip(model.weights, plain.get_weights()):
            assert_close(weight.numpy(), value, weight.path)
        for key in ours:
            assert_close(ours[key], theirs[key], key)
        assert any((before != after).any() for before, after in zip(start, plain.get_weights()))


def run(seeds, traced, is_hurried):
    """On each rank: what went wrong in each draw, or "". Tracing one takes longer than training it
    eagerly, so only those of `traced` are. If `is_hurried`, they take long trainings' paths."""
    if is_hurried:
        hurry()
    outcomes = {}
    for seed in seeds:
        kind = INPUTS[seed % len(INPUTS)]
        try:
            compare(seed, kind, seed not in traced)
            outcomes[seed] = ""
        except AssertionError:  # which comes after the last exchange
            outcomes[seed] = f"{draws.draw(seed).description}, {kind}\n{traceback.format_exc()}"
        keras.utils.clear_session()
    return outcomes
