"""Seeded training jobs, drawn from all of Keras's built-in losses, metrics and optimizers.

`draw(seed)` gives a model and arrays to train it on. Successive seeds take the built-ins in turn,
so the first `DRAWS_FOR_ALL` of them cover every one.
"""

import dataclasses
import inspect
import random
from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

CLASSES, STEPS, WORDS = 4, 5, 12
LABEL_KINDS = ("real", "binary", "one_hot", "sparse")

# For each built-in: the kind of labels that it takes, and its arguments.
LOSSES = {
    "BinaryCrossentropy": ("binary", {"label_smoothing": 0.1}),
    "BinaryFocalCrossentropy": ("binary", {}),
    "CategoricalCrossentropy": ("one_hot", {}),
    "CategoricalFocalCrossentropy": ("one_hot", {}),
    "CategoricalGeneralizedCrossEntropy": ("sparse", {}),
    "CategoricalHinge": ("one_hot", {}),
    "Circle": ("sparse", {"gamma": 4.0}),
    "CosineSimilarity": ("real", {}),
    "CTC": ("sparse", {}),
    "Dice": ("binary", {}),
    "Hinge": ("binary", {}),
    "Huber": ("real", {}),
    "KLDivergence": ("one_hot", {}),
    "LogCosh": ("real", {}),
    "MeanAbsoluteError": ("real", {}),
    "MeanAbsolutePercentageError": ("real", {}),
    "MeanSquaredError": ("real", {}),
    "MeanSquaredLogarithmicError": ("real", {}),
    "Poisson": ("real", {}),
    "SparseCategoricalCrossentropy": ("sparse", {"ignore_class": 0}),
    "SparseCategoricalFocalCrossentropy": ("sparse", {}),
    "SquaredHinge": ("binary", {}),
    "Tversky": ("binary", {"alpha": 0.3}),
}
METRICS = {
    "Accuracy": ("binary", {}),
    "AUC": ("binary", {}),
    "BinaryAccuracy": ("binary", {}),
    "BinaryCrossentropy": ("binary", {}),
    "BinaryIoU": ("binary", {}),
    "CategoricalAccuracy": ("one_hot", {}),
    "CategoricalCrossentropy": ("one_hot", {}),
    "CategoricalHinge": ("one_hot", {}),
    "ConcordanceCorrelation": ("real", {}),
    "CosineSimilarity": ("real", {"axis": 0}),
    "F1Score": ("one_hot", {"average": "macro"}),
    "FalseNegatives": ("binary", {}),
    "FalsePositives": ("binary", {}),
    "FBetaScore": ("one_hot", {"average": "weighted", "beta": 2.0}),
    "Hinge": ("binary", {}),
    "IoU": ("sparse", {"num_classes": CLASSES, "target_class_ids": [1], "sparse_y_pred": False}),
    "KLDivergence": ("one_hot", {}),
    "LogCoshError": ("real", {}),
    "MeanAbsoluteError": ("real", {}),
    "MeanAbsolutePercentageError": ("real", {}),
    "MeanIoU": ("sparse", {"num_classes": CLASSES, "sparse_y_pred": False}),
    "MeanMetricWrapper": ("real", {"fn": lambda y, p: ops.std(y - p)}),
    "MeanSquaredError": ("real", {}),
    "MeanSquaredLogarithmicError": ("real", {}),
    "OneHotIoU": ("one_hot", {"num_classes": CLASSES, "target_class_ids": [0, 2]}),
    "OneHotMeanIoU": ("one_hot", {"num_classes": CLASSES}),
    "PearsonCorrelation": ("real", {}),
    "Poisson": ("real", {}),
    "Precision": ("binary", {}),
    "PrecisionAtRecall": ("binary", {"recall": 0.5}),
    "R2Score": ("real", {}),
    "Recall": ("binary", {}),
    "RecallAtPrecision": ("binary", {"precision": 0.5}),
    "RootMeanSquaredError": ("real", {}),
    "SensitivityAtSpecificity": ("binary", {"specificity": 0.5}),
    "SparseCategoricalAccuracy": ("sparse", {}),
    "SparseCategoricalCrossentropy": ("sparse", {}),
    "SparseTopKCategoricalAccuracy": ("sparse", {"k": 2}),
    "SpecificityAtSensitivity": ("binary", {"sensitivity": 0.5}),
    "SquaredHinge": ("binary", {}),
    "TopKCategoricalAccuracy": ("one_hot", {"k": 2}),
    "TrueNegatives": ("binary", {}),
    "TruePositives": ("binary", {}),
}
LAYER_METRICS = ("Mean", "Sum")  # they take one value, so a layer updates them
PLAIN_OPTIMIZERS = (
    *("SGD", "Adam", "AdamW", "Adadelta", "Adafactor", "Adagrad", "Adamax", "Ftrl", "Lamb"),
    *("Lion", "Muon", "Nadam", "RMSprop", "ScheduleFreeAdamW"),
)
OPTIMIZERS = (*PLAIN_OPTIMIZERS, "LossScaleOptimizer", "MultiOptimizer")

# Optimizers that divide by a gradient's size would blow up the rounding in one that is nearly 0.
EPSILON = 1e-3

OF_THE_BATCH = ("Circle", "Dice", "Tversky")  # they take no weights and no mask
NEED_TWO_AXES = ("Circle", "F1Score", "FBetaScore", "R2Score")


def unknown_built_ins():
    """Those of the installed Keras that no draw would use."""
    unknown = []
    for module, base, known in (
        (keras.losses, keras.losses.Loss, LOSSES),
        (keras.metrics, keras.metrics.Metric, (*METRICS, *LAYER_METRICS)),
        (keras.optimizers, keras.optimizers.Optimizer, OPTIMIZERS),
    ):
        for name, member in vars(module).items():
            is_kind = inspect.isclass(member) and issubclass(member, base) and member is not base
            if is_kind and name not in known:
                unknown.append(name)
    return unknown


def spread_loss(y, p):
    """A user's own, which is no sum over rows."""
    return ops.std(y - p) + ops.max(ops.abs(y - p))


def masked_loss(y, p):
    """A user's own, with a divisor of its own."""
    kept = ops.cast(y != 0, "float32")
    return ops.sum(keras.losses.sparse_categorical_crossentropy(y, p) * kept) / (ops.sum(kept) + 1)


OWN_LOSSES = {"spread_loss": ("real", spread_loss), "masked_loss": ("sparse", masked_loss)}


class LargestOutput(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="largest")
        self.largest = self.add_variable((), "zeros")
        self.batches = self.add_variable((), "zeros", dtype="int32")

    def update_state(self, y, p, sample_weight=None):
        self.largest.assign(ops.maximum(self.largest, ops.max(p)))
        self.batches.assign_add(1)

    def result(self):
        return self.largest + ops.cast(self.batches, "float32")


class Watched(layers.Layer):
    """It adds a mean and a sum to the loss, and has metrics of its own."""

    def __init__(self):
        super().__init__()
        self.supports_masking = True
        self.mean, self.sum = keras.metrics.Mean(name="level"), keras.metrics.Sum(name="amount")

    def call(self, x):
        self.add_loss(0.1 * ops.mean(ops.square(x)))
        self.add_loss(0.001 * ops.sum(ops.abs(x)))
        self.mean.update_state(ops.mean(x))
        self.sum.update_state(ops.square(x))
        return x


@dataclasses.dataclass
class Draw:
    description: str
    make: Callable[[], keras.Model]  # compiled; seed Keras first, for the same weights
    x: np.ndarray
    y: object
    sample_weight: object
    class_weight: dict | None


def _make_optimizer(name, r):
    extra = r.choice([{}, {}, {"global_clipnorm": 0.5}, {"weight_decay": 0.01}, {"use_ema": True}])
    if name == "LossScaleOptimizer":
        return lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.02))
    if name == "MultiOptimizer":

        def make():
            table = keras.optimizers.OptimizerMap(keras.optimizers.SGD(0.02))
            table[".*bias"] = keras.optimizers.Adam(0.01, epsilon=EPSILON)
            return keras.optimizers.MultiOptimizer(table)

        return make
    if "epsilon" in inspect.signature(getattr(keras.optimizers, name)).parameters:
        extra["epsilon"] = EPSILON
    return lambda: getattr(keras.optimizers, name)(learning_rate=0.01, **extra)


def _make_labels(kind, shape, numbers):
    if kind == "real":
        return numbers.uniform(0.5, 2, (*shape, CLASSES)).astype("float32")
    if kind == "binary":
        return (numbers.random((*shape, CLASSES)) < 0.4).astype("float32")
    classes = numbers.integers(0, CLASSES, shape)
    return classes if kind == "sparse" else np.eye(CLASSES, dtype="float32")[classes]


def _installed(module, names):
    return [name for name in names if hasattr(module, name)]


_LOSS_NAMES = [*_installed(keras.losses, LOSSES), *OWN_LOSSES]
DRAWS_FOR_ALL = 2 * len(_LOSS_NAMES)


def draw(seed):
    r, numbers = random.Random(seed), np.random.default_rng(seed)
    loss_name = _LOSS_NAMES[seed % len(_LOSS_NAMES)]
    kind, arguments = LOSSES.get(loss_name) or OWN_LOSSES[loss_name]
    is_built_in = loss_name in LOSSES
    is_by_row = is_built_in and loss_name not in OF_THE_BATCH
    # Each loss is drawn once on rows and once on padded sequences, where it can take them.
    is_sequence = loss_name == "CTC" or (seed // len(_LOSS_NAMES) % 2 and loss_name != "Circle")
    is_masked = is_sequence and is_by_row and loss_name != "CTC"
    reduction = r.choice(["sum_over_batch_size", "mean", "sum", "mean_with_sample_weight", None])
    weights = r.choice([None, "sample", "class"]) if is_by_row and loss_name != "CTC" else None
    has_second_output = r.random() < 0.3 and weights != "class"
    extras = r.sample(["regularizers", "watched", "synchronized", "none"], 2)
    if has_second_output or {"regularizers", "watched"} & set(extras) or not is_by_row:
        reduction = reduction or "sum"  # Keras cannot add a loss for each row to the others
    optimizers = _installed(keras.optimizers, OPTIMIZERS)
    optimizer_name = optimizers[seed % len(optimizers)]
    make_optimizer = _make_optimizer(optimizer_name, r)
    metric_names = [
        name
        for name in _installed(keras.metrics, METRICS)
        if METRICS[name][0] == kind and not (is_sequence and name in NEED_TWO_AXES)
    ]
    if is_masked:  # Keras cannot lay a mask of rows and steps over one value
        metric_names = [
            n
            for n in metric_names
            if n not in ("MeanMetricWrapper", "CosineSimilarity", "Accuracy", "BinaryAccuracy")
        ]
    metric_names = [] if loss_name == "CTC" else metric_names

    rows = r.randint(50, 75)
    if is_sequence:
        lengths = numbers.choice([1, 2, STEPS], rows)
        x = numbers.integers(1, WORDS, (rows, STEPS)) * (np.arange(STEPS) < lengths[:, None])
    else:
        x = numbers.normal(size=(rows, 6)).astype("float32")
    y = _make_labels(kind, x.shape if is_sequence else (rows,), numbers)
    if loss_name == "CTC":
        y = numbers.integers(1, CLASSES, (rows, 2))
    if weights == "class" and (is_sequence or kind not in ("sparse", "one_hot")):
        weights = "sample"
    sample_weight = None
    if weights == "sample":
        shape = x.shape if is_sequence else rows
        sample_weight = numbers.choice([0, 0.5, 1, 9], shape).astype("float32")

    def make():
        inputs = keras.Input(x.shape[1:], dtype=x.dtype.name)
        hidden = layers.Embedding(WORDS, 6, mask_zero=is_masked)(inputs) if is_sequence else inputs
        penalties = {"kernel_regularizer": "l2", "activity_regularizer": "l2"}
        hidden = layers.Dense(5, "tanh", **(penalties if "regularizers" in extras else {}))(hidden)
        if "synchronized" in extras:
            hidden = layers.BatchNormalization(synchronized=True, momentum=0.5)(hidden)
        if "watched" in extras:
            hidden = Watched()(hidden)
        activation = {"real": "softplus", "binary": "sigmoid"}.get(kind, "softmax")
        outputs = layers.Dense(CLASSES, activation, name="main")(hidden)
        loss = arguments
        if is_built_in:
            loss = getattr(keras.losses, loss_name)(reduction=reduction, **arguments)
        metrics = [
            getattr(keras.metrics, name)(name=name, **METRICS[name][1]) for name in metric_names
        ]
        metrics, weighted = [*metrics, LargestOutput()], None
        if weights and not is_sequence:  # those that weigh whole rows
            weighted = [m for m in metrics if isinstance(m, keras.metrics.MeanMetricWrapper)][:2]
            weighted = [
                m for m in weighted if m.name not in ("CosineSimilarity", "MeanMetricWrapper")
            ]
            metrics = [m for m in metrics if m not in weighted]
        if has_second_output:
            outputs = [outputs, layers.Dense(1, name="second")(hidden)]
            loss, metrics, weighted = [loss, "mse"], [metrics, "mae"], weighted and [weighted, None]
        model = keras.Model(inputs, outputs)
        model.compile(make_optimizer(), loss, metrics=metrics, weighted_metrics=weighted or None)
        return model

    if has_second_output:
        y = (y, numbers.normal(size=(*(x.shape if is_sequence else (rows,)), 1)).astype("float32"))
        sample_weight = None if sample_weight is None else (sample_weight, sample_weight)
    description = (
        f"draw {seed}: {loss_name} by {reduction}, {optimizer_name}, weights {weights}, {extras}, "
        f"sequence {bool(is_sequence)}, second output {has_second_output}, {rows} rows"
    )
    class_weight = {0: 1.0, 1: 5.0, 2: 0.5, 3: 2.0} if weights == "class" else None
    return Draw(description, make, x, y, sample_weight, class_weight)
