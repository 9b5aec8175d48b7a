"""Which of Keras's own losses and metrics are known to be sums over rows.

These need no other rank's rows. Anything else, a subclass of one of them included, is computed on
the whole batch, which is always right. tests/frameworks/draws.py holds each against one process.
"""

from __future__ import annotations

from typing import Any

import keras

from gangline._private_api import keras_internals
from gangline._private_api.keras_internals import LossFunctionWrapper

# Each has the same name as a class and as a function, but for the letter case and the underscores.
_BY_ROW = """
    Accuracy BinaryAccuracy BinaryCrossentropy BinaryFocalCrossentropy CategoricalAccuracy
    CategoricalCrossentropy CategoricalFocalCrossentropy CategoricalGeneralizedCrossEntropy
    CategoricalHinge ConcordanceCorrelation CosineSimilarity CTC Hinge Huber KLDivergence LogCosh
    LogCoshError MeanAbsoluteError MeanAbsolutePercentageError MeanSquaredError
    MeanSquaredLogarithmicError PearsonCorrelation Poisson SparseCategoricalAccuracy
    SparseCategoricalCrossentropy SparseCategoricalFocalCrossentropy SparseTopKCategoricalAccuracy
    SquaredHinge TopKCategoricalAccuracy
"""
_TOTALS = """
    AUC BinaryIoU F1Score FalseNegatives FalsePositives FBetaScore IoU Mean MeanIoU OneHotIoU
    OneHotMeanIoU Precision PrecisionAtRecall R2Score Recall RecallAtPrecision RootMeanSquaredError
    SensitivityAtSpecificity SpecificityAtSensitivity Sum TrueNegatives TruePositives
"""


def _find(names: str) -> list[Any]:
    wanted = set(names.lower().split())
    members = [*vars(keras.losses).items(), *vars(keras.metrics).items()]
    return [member for name, member in members if name.replace("_", "").lower() in wanted]


_by_row, _totals = _find(_BY_ROW), _find(_TOTALS)


def _works_by_row(kind: Any, options: Any, y_pred: Any) -> bool:
    """They reduce one axis, the last unless they are told. That must not be the rows'."""
    rank = len(getattr(y_pred, "shape", None) or ())
    axis = options.get("axis", -1)
    is_known = any(kind is known for known in _by_row)
    return is_known and rank > 1 and isinstance(axis, int) and axis % rank != 0


def is_separable_loss(loss: Any, y_pred: Any) -> bool:
    """Whether its values, before they are reduced, each come from one row."""
    kind = loss.fn if type(loss) is LossFunctionWrapper else type(loss)
    return _works_by_row(kind, keras_internals.wrapped_keywords(loss), y_pred)


def is_separable_metric(metric: Any, y_pred: Any) -> bool:
    """Whether each of its variables is a total, to which each row adds its own amount."""
    kind = type(metric)
    if kind is keras.metrics.MeanMetricWrapper:
        kind = keras_internals.wrapped_function(metric)
    keywords = keras_internals.wrapped_keywords(metric)
    return kind in _totals or _works_by_row(kind, keywords, y_pred)
