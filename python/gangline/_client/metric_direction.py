"""Which way a metric is better. A direction is known or asked for, and never guessed."""

from __future__ import annotations

import re

# The names under which Keras logs its metrics and losses, and the short ones that it accepts.
_HIGHER_IS_BETTER = """
    acc accuracy binary_accuracy categorical_accuracy sparse_categorical_accuracy
    top_k_categorical_accuracy sparse_top_k_categorical_accuracy
    auc precision recall f1_score fbeta_score true_positives true_negatives
    precision_at_recall recall_at_precision sensitivity_at_specificity specificity_at_sensitivity
    io_u binary_io_u mean_io_u one_hot_io_u one_hot_mean_io_u
    r2_score cosine_similarity pearson_correlation concordance_correlation
"""
_LOWER_IS_BETTER = """
    loss false_positives false_negatives
    mae mse mape msle rmse mean_absolute_error mean_squared_error root_mean_squared_error
    mean_absolute_percentage_error mean_squared_logarithmic_error
    ce bce crossentropy binary_crossentropy categorical_crossentropy sparse_categorical_crossentropy
    binary_focal_crossentropy categorical_focal_crossentropy sparse_categorical_focal_crossentropy
    categorical_generalized_cross_entropy
    hinge squared_hinge categorical_hinge huber log_cosh log_cosh_error poisson ctc circle
    kld kl_divergence kullback_leibler_divergence
"""

# Which data a metric is of, and the number that Keras adds to a name that is taken.
_DECORATED = re.compile(
    r"(?:(?:val|valid|validation|train|test|eval)_)?(?:weighted_)?(.*?)(?:_\d+)?"
)
_NEGATIONS = {"neg", "negative", "negated", "minus", "inv", "inverse"}


def _spelling(name: str) -> str:
    """`metrics=["MeanIoU"]` is logged as written, and `MeanIoU()` as mean_io_u."""
    return name.lower().replace("_", "")


_MODES = {
    **dict.fromkeys(map(_spelling, _HIGHER_IS_BETTER.split()), "max"),
    **dict.fromkeys(map(_spelling, _LOWER_IS_BETTER.split()), "min"),
}


def known_mode(metric: str) -> str | None:
    bare = _DECORATED.fullmatch(metric.lower())
    if not bare:
        return None
    *words, last = bare[1].split("_")
    if last == "loss" and _NEGATIONS.isdisjoint(words):  # Keras logs OUTPUT_loss for each output
        return "min"
    return _MODES.get(_spelling(bare[1]))


def choose_mode(metric: object, mode: str, advice: str) -> str:
    """Return "min" or "max". `advice` says how to give a mode, for when that is needed."""
    if mode not in ("auto", "min", "max"):
        raise ValueError(f'mode is {mode!r}; it takes "min", "max" or "auto"')
    if mode != "auto":
        return mode
    if not isinstance(metric, str):
        raise ValueError(f"nothing says whether higher or lower numbers are better; {advice}")
    known = known_mode(metric)
    if known is None:
        raise ValueError(
            f"{metric} is neither a loss nor a metric of Keras's, so it is not known whether "
            f"higher or lower is better; {advice}"
        )
    return known
