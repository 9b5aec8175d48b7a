"""What the estimator and its model share as stages of Spark ML: parameters, and saving.

A saved stage has Spark's `metadata`, with `gangline` (the format, 1), and in `values` a pickle of
its parameters, cut into rows of Parquet. In that, the model is a .keras file.

Spark imports a saved stage's class by the name in `metadata`, which is the public one that the
class has as its `__module__`.
"""

from __future__ import annotations

import io
from typing import Any, ClassVar

from pyspark.ml.param import Params
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)

import gangline
from gangline._core import pickling
from gangline._engines.spark import settings
from gangline._private_api import pyspark_internals
from gangline.horovod.spark.keras import _serialization

_FORMAT, _ROW_BYTES = 1, 8 << 20


def _handle(session: Any) -> Any:
    """Spark 3's helpers take a context."""
    return session if settings.is_connect(session) else session.sparkContext


class _Writer(MLWriter):
    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage

    def saveImpl(self, path: str) -> None:
        pickled = pickling.dumps(self._stage._freeze())
        rows = [
            (at, bytearray(pickled[at : at + _ROW_BYTES]))
            for at in range(0, len(pickled), _ROW_BYTES)
        ]
        DefaultParamsWriter.saveMetadata(
            self._stage, path, _handle(self.sparkSession), {"gangline": _FORMAT}, {}
        )
        table = self.sparkSession.createDataFrame(rows, "offset long, bytes binary")
        table.coalesce(1).write.parquet(f"{path}/values")


class _Reader(MLReader):
    def __init__(self, kind: type[Stage]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        metadata = DefaultParamsReader.loadMetadata(path, _handle(self.sparkSession))
        if (
            metadata.get("gangline") != _FORMAT
            or metadata["class"].rpartition(".")[2] != self._kind.__name__
        ):
            maker = (
                "a newer Gangline" if metadata.get("gangline", 0) > _FORMAT else metadata["class"]
            )
            raise gangline.Error(
                f"{path} was saved by {maker}, and not by this {self._kind.__name__}"
            )
        rows = sorted(self.sparkSession.read.parquet(f"{path}/values").collect())
        stage = self._kind()
        pyspark_internals.set_uid(stage, metadata["uid"])
        stage._thaw(pickling.load_returned(io.BytesIO(b"".join(row.bytes for row in rows))))
        return stage


class Stage(Params, MLReadable, MLWritable):
    """A subclass lists its parameters with their defaults, and gets `getSomeName` and `setSomeName`
    for each `some_name`. `_SPELLINGS` has those that Horovod spells otherwise."""

    _DEFAULTS: ClassVar[dict[str, Any]] = {}
    _SPELLINGS: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        for name in cls._DEFAULTS:
            doc = f"{name}; see Gangline's docs/horovod.md"
            setattr(cls, name, pyspark_internals.make_class_param(name, doc))
        for spelling, name in {
            **{name.title().replace("_", ""): name for name in cls._DEFAULTS},
            **cls._SPELLINGS,
        }.items():
            setattr(
                cls,
                f"get{spelling}",
                vars(cls).get(f"get{spelling}", lambda self, name=name: self.getOrDefault(name)),
            )
            setattr(
                cls,
                f"set{spelling}",
                lambda self, value, name=name: self.setParams(**{name: value}),
            )

    def __init__(self, **values: Any) -> None:
        super().__init__()
        pyspark_internals.set_default_params(self, self._DEFAULTS)
        self.setParams(**values)

    def setParams(self, **values: Any) -> Any:
        unknown = sorted(values.keys() - self._DEFAULTS.keys())
        if unknown:
            raise TypeError(f"{type(self).__name__} has no parameter {unknown[0]}")
        for name in (name for name, value in values.items() if value is None):
            self.clear(self.getParam(name))
        given = {name: value for name, value in values.items() if value is not None}
        pyspark_internals.set_params(self, given)
        return self

    def _values(self) -> dict[str, Any]:
        return {name: self.getOrDefault(name) for name in self._DEFAULTS}

    def _freeze(self) -> dict[str, Any]:
        values = self._values()
        if values["model"] is not None:
            values["model"] = _serialization.pack(values["model"], values["custom_objects"])
        return values

    def _thaw(self, values: dict[str, Any]) -> None:
        self.setParams(
            **{**values, "model": values["model"] and _serialization.unpack(values["model"])}
        )

    def write(self) -> Any:
        return _Writer(self)

    @classmethod
    def read(cls) -> Any:
        return _Reader(cls)
