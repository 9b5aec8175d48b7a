"""It exists so that `from gangline.spark.dfutil import ...` says what to use instead."""

from gangline.spark import _unsupported

raise ImportError(_unsupported.explain("dfutil"), name=__name__)
