"""It exists so that `from gangline.spark.pipeline import ...` says what to use instead."""

from gangline.spark import _absent

raise ImportError(_absent.explain("pipeline"), name=__name__)
