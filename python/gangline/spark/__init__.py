"""The interfaces of older tools for TensorFlow on Spark.

New code needs none of this: it passes `on=spark` to `gangline.run` or `gangline.sweep`.
"""

from gangline.spark import TFCluster, TFNode, TFParallel, _unsupported, compat
from gangline.spark._strategy_runner import MirroredStrategyRunner

__all__ = ["MirroredStrategyRunner", "TFCluster", "TFNode", "TFParallel", "compat"]


def __getattr__(name: str) -> object:
    if name in _unsupported.MODULES:
        raise ImportError(_unsupported.explain(name), name=f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
