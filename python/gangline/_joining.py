"""Whether a loss can be given all ranks' rows, found by trying the model on a batch twice over.

Both `distribute` and the patches for a strategy use it. The build copies it beside the hook with
those patches, so it imports nothing of Gangline's.
"""

from __future__ import annotations

import enum
from typing import Any

import keras
import tensorflow as tf

_MOST_STEPS_IN_DOUBT = 128


class Obstacle(enum.IntEnum):
    NONE = 0
    LOSS_HOLDS_ROWS = 1  # `compute_loss` uses rows that `call` has put aside, as in a VAE
    OUTPUTS_PAIR_ROWS = 2  # another axis grows with the batch, as with in-batch negatives


REASONS = {
    Obstacle.LOSS_HOLDS_ROWS: "uses rows that are not among its arguments",
    Obstacle.OUTPUTS_PAIR_ROWS: "is given outputs that pair each row with the others of its batch",
}


def describe_apart(what: str, reason: str) -> str:
    """The warning for a loss or a metric whose rows are not joined."""
    return (
        f"{what} {reason}; it sees each rank's rows apart, which is right only for a mean over rows"
    )


def is_time_to_retry(step: int) -> bool:
    """Whether to try the model again at this step of an epoch, while a loss that it adds is 0.
    Warm-ups mostly begin with an epoch, or with its second step."""
    return step & (step - 1) == 0 or step % _MOST_STEPS_IN_DOUBT == 0


def doubled(structure: Any) -> Any:
    def twice(leaf: Any) -> Any:
        if isinstance(leaf, tf.SparseTensor):
            return tf.sparse.concat(0, [leaf, leaf])
        return None if leaf is None else tf.concat([leaf, leaf], 0)

    return keras.tree.map_structure(twice, structure)


def forward(model: Any, x: Any, training: bool) -> Any:
    return model(x, **({"training": training} if model._call_has_training_arg else {}))


def _row_shapes(outputs: Any) -> list[Any]:
    return [tuple(one.shape[1:]) for one in keras.tree.flatten(outputs) if one is not None]


def _try_out(model: Any, batch: Any, training: bool) -> Obstacle:
    x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
    obstacle = Obstacle.NONE
    try:
        if next(one for one in keras.tree.flatten(x) if one is not None).shape[0] == 1:
            x, y, weights = doubled((x, y, weights))  # one row would be broadcast to any number
        of_more = _row_shapes(forward(model, doubled(x), training))
        outputs = forward(model, x, training)
        if _row_shapes(outputs) != of_more:
            return Obstacle.OUTPUTS_PAIR_ROWS
        if type(model).compute_loss is not keras.Model.compute_loss:
            arguments = {"x": x, "y": y, "y_pred": outputs, "sample_weight": weights}
            more = doubled(arguments)
            model._compute_loss(**arguments, training=training)
            obstacle = Obstacle.LOSS_HOLDS_ROWS
            model._compute_loss(**more, training=training)
    except Exception:  # or before that: it has no `call`, or takes batches of one size
        return obstacle
    return Obstacle.NONE


def find_obstacle(model: Any, batch: Any, training: bool) -> Obstacle:
    """What this process's batch shows, once the model is built. It changes no variable."""
    # `model.losses` reads what was added from the scope, and so do the regularizers their weights.
    penalized = [(one, one) for one in model.trainable_weights if one.regularizer is not None]
    with keras.StatelessScope(penalized, collect_losses=True):
        return _try_out(model, batch, training)
