"""It exists so that `from gangline.spark.dfutil import ...` says what to use instead."""

from gangline.spark import _absent

raise ImportError(_absent.explain("dfutil"), name=__name__)
