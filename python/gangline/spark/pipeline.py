"""It exists so that `from gangline.spark.pipeline import ...` says what to use instead."""

from gangline.spark import _unsupported

raise ImportError(_unsupported.explain("pipeline"), name=__name__)
