"""The jobs of draws.py under MultiWorkerMirroredStrategy, against the same in one process."""

import draws
import gangline
import keras
import numpy as np
import tensorflow as tf
from gangline._datasets import untuned
from models import assert_same_on_all_ranks

STRATEGY = gangline.keras.strategy()
BATCH = 17  # which no number of workers divides
tf.distribute.get_strategy().experimental_distribute_dataset = untuned  # for the plain models


def fit(model, job, as_dataset):
    options = {"class_weight": job.class_weight, "epochs": 2, "shuffle": False, "verbose": 0}
    if not as_dataset:
        return model.fit(job.x, job.y, BATCH, sample_weight=job.sample_weight, **options).history
    arrays = keras.utils.pack_x_y_sample_weight(job.x, job.y, job.sample_weight)
    return model.fit(tf.data.Dataset.from_tensor_slices(arrays).batch(BATCH), **options).history


def compare(seed):
    job = draws.draw(seed)
    keras.utils.clear_session(free_memory=False)  # so that both models get the same names
    with STRATEGY.scope():
        model = job.make()
    start = model.get_weights()
    ours = fit(model, job, seed % 2)
    assert_same_on_all_ranks(*model.get_weights(), *ours.values())
    if gangline.rank() != seed % gangline.size():  # the workers take turns at being the one process
        return
    keras.utils.clear_session(free_memory=False)
    plain = job.make()
    plain.run_eagerly = True  # a few steps take less time than tracing them
    plain.set_weights(start)
    theirs = fit(plain, job, seed % 2)
    close = {"rtol": 3e-4, "atol": 3e-5}
    assert ours.keys() == theirs.keys(), (job.description, ours.keys() ^ theirs.keys())
    for key in ours:
        np.testing.assert_allclose(
            ours[key], theirs[key], **close, err_msg=f"{key}, {job.description}"
        )
    for weight, value in zip(model.weights, plain.get_weights(), strict=True):
        np.testing.assert_allclose(
            weight, value, **close, err_msg=f"{weight.path}, {job.description}"
        )
    assert any((before != after).any() for before, after in zip(start, plain.get_weights()))


def case_every_built_in(folder):
    for seed in range(draws.DRAWS_FOR_ALL):
        compare(seed)
