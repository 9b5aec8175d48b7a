"""The interfaces of older tools for TensorFlow on Spark.

New code needs none of this: it passes `on=spark` to `gangline.run` or `gangline.sweep`.
"""

from gangline.spark import TFCluster, TFNode, TFParallel, _absent, compat
from gangline.spark._runner import MirroredStrategyRunner

__all__ = ["MirroredStrategyRunner", "TFCluster", "TFNode", "TFParallel", "compat"]


def __getattr__(name: str) -> object:
    if name in _absent.MODULES:
        raise ImportError(_absent.explain(name), name=f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
