"""What `csv`, `parquet` and the other functions return."""

from __future__ import annotations

import copy
import importlib.util
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gangline._core.errors import DataWarning
from gangline.data import _options
from gangline.data._binding import Dataset, Request, Tally


def warn(text: str) -> None:
    """It points at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals["__name__"].startswith("gangline.data"):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, DataWarning, stacklevel=level)


def _warn_of_skipped(tally: Tally) -> None:
    if tally.bad_rows:
        warn(f"skipped {tally.bad_rows} bad row(s) of {tally.records + tally.bad_rows}")
    if tally.hollow_rows:
        warn(
            f"passed over {tally.hollow_rows} row(s) of only separators, as blank; "
            "skip_empty_rows=False keeps them"
        )


def _count_quietly(dataset: Dataset, request: Request) -> int:
    *_, last = dataset.count(request)
    return int(last.records)


def count_records(dataset: Dataset, request: Request, progress: bool | None) -> int:
    if progress is False or not importlib.util.find_spec("tqdm"):  # which a cluster may lack
        *_, tally = dataset.count(request)
    else:
        from tqdm.auto import tqdm

        hidden = None if progress is None and "ipykernel" not in sys.modules else False
        with tqdm(unit="B", unit_scale=True, delay=1, leave=False, disable=hidden) as bar:
            for tally in dataset.count(request):
                bar.total = tally.of_bytes
                bar.update(tally.bytes - bar.n)
    _warn_of_skipped(tally)
    return int(tally.records)


class Reader:
    """One shard of some files. Each time that it is iterated, it gives all of its batches.

    The arrays are the caller's to keep. A reader can be pickled, and so sent to a worker; unless
    it was given a shard, it there reads that rank's.
    """

    __module__ = "gangline.data"

    skipped: int
    """How many bad rows the latest pass in Python has skipped so far."""

    def __init__(self, request: Request, shapes: Sequence[Any] | None, equal_batches: bool) -> None:
        """`shapes` is None where a batch is one array, and may be empty where all are scalars."""
        self._request, self._shapes = request, shapes
        self._open()
        self._epoch = 0
        self.skipped = 0
        if not request["shard"]["by_rank"] or request["shard"]["index"] == 0:
            for line in self._dataset.warnings.splitlines():
                warn(line)
        request.update(self._dataset.findings())
        if equal_batches:
            self._even_out()

    def _is_divided_by_rank(self) -> bool:
        shard = self._request["shard"]
        return bool(shard["by_rank"] and shard["count"] > 1)

    def _open(self) -> None:
        if self._is_divided_by_rank():  # each rank may have listed the files in another order
            self._request["paths"].sort()
        if "table" in self._request:
            from gangline.data._table.stream import TableDataset

            self._dataset: Dataset = TableDataset(self._request)
            self._shapes = self._dataset.shapes
        else:
            self._dataset = Dataset(self._request)
        self._is_checked = False

    def _check_shared(self) -> None:
        if self._is_divided_by_rank() and not self._is_checked:
            self._dataset.check_shared(self._request["shard"]["index"])
            self._is_checked = True

    def _even_out(self) -> None:
        request, counts = self._request, self._count_all_shards()
        if most_bytes := request.pop("batch_bytes", 0):  # these batches are sized ahead
            fitting = most_bytes // max(request["row_size"], 1)
            request["batch_size"] = max(1, min(request["batch_size"], fitting))
        request["records"] = counts[request["shard"]["index"]]
        request["batches"] = -(-max(counts) // request["batch_size"])

    def _count_all_shards(self) -> list[int]:
        own = self._request["shard"]
        if self._is_divided_by_rank():
            from gangline._core import collectives

            return [int(count) for count in collectives.allgather(self.count())]
        shards = ({**own, "index": index} for index in range(own["count"]))
        return [_count_quietly(self._dataset, {"shard": shard}) for shard in shards]

    def __getstate__(self) -> dict[str, Any]:
        """A table's id is this process's, and would make a sweep take the reader for another."""
        request = dict(self._request)
        if "stream" in request:
            request["stream"] = {**request["stream"], "id": None}
        return {**vars(self), "_request": request, "_dataset": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        made_for = self._request["shard"]
        if made_for["by_rank"]:
            self._request["shard"] = _options.shard(None)
        self._open()
        if self._request["shard"] != made_for and "batches" in self._request:
            self._even_out()

    @property
    def columns(self) -> dict[str, str]:
        """Each column's name and type, such as "int64", "float32" or "str"."""
        return {column.name: column.type for column in self._dataset.columns}

    @property
    def version(self) -> int | None:
        """That of the Delta table that it reads, or else None."""
        version: int | None = self._request.get("table", {}).get("version")
        return version

    def count(self) -> int:
        """The number of records in this shard. It converts none of them."""
        self._check_shared()
        return _count_quietly(self._dataset, self._request)

    def with_options(
        self,
        batch_size: int | None = None,
        *,
        shuffle: bool | None = None,
        seed: int | None = None,
        equal_batches: bool | None = None,
    ) -> Reader:
        """A new reader of the same rows, with these options changed."""
        if seed is not None and not (self._request["shuffle"] if shuffle is None else shuffle):
            raise ValueError("seed goes with shuffle=True")
        other = copy.deepcopy(self)
        request = other._request
        if batch_size is not None:
            request["batch_size"] = _options.whole("batch_size", batch_size, 1)
            request.pop("batch_bytes", None)
        if shuffle is not None:
            request["shuffle"] = bool(shuffle)
        if seed is not None:
            request["seed"] = _options.whole("seed", seed, 0)
        was_equal = request.pop("batches", None) is not None
        request.pop("records", None)
        if was_equal if equal_batches is None else equal_batches:
            other._even_out()
        return other

    def __repr__(self) -> str:
        first, *others = self._request["paths"]
        shard = self._request["shard"]
        columns = ", ".join(f"{name}: {kind}" for name, kind in self.columns.items())
        more = f" and {len(others)} more" if others else ""
        return f"<Reader of {first}{more}, shard {shard['index']} of {shard['count']}; {columns}>"

    def _shape(self, arrays: list[Any]) -> Any:
        if self._shapes is None:
            return arrays[0]
        for i, shape in enumerate(self._shapes):
            if isinstance(shape, tuple) and shape:
                arrays[i] = np.reshape(arrays[i], (-1, *shape))
            elif isinstance(shape, _options.Steps):
                steps = np.reshape(arrays[i].values, (-1, *shape.shape))
                arrays[i] = arrays[i]._replace(values=steps)
        return {column.name: array for column, array in zip(self._dataset.columns, arrays)}

    def __iter__(self) -> Iterator[Any]:
        tally = Tally()
        for arrays in self._dataset.read(self._next_pass(), tally):
            self.skipped = tally.bad_rows
            yield self._shape(arrays)
        self.skipped = tally.bad_rows
        _warn_of_skipped(tally)

    def _next_pass(self) -> Request:
        self._check_shared()
        self._epoch += 1
        return {**self._request, "epoch": self._epoch - 1}

    def to_tf(self, label: str | None = None, *, stack: bool = False) -> Any:
        """The same batches as a `tf.data.Dataset`, with no Python run for a batch.

        With `label`, each is a pair for Keras's `fit`: the other columns, and that one. A model
        with one input joins the columns by itself; `stack=True` joins them here, as float32.
        """
        if label is not None and (self._shapes is None or label not in self.columns):
            raise ValueError(f"label is {label!r}, and the columns are {list(self.columns)}")
        if stack and self._shapes is None:
            raise ValueError("stack goes with a table, or with features")
        from gangline.data import _to_tf

        self._dataset.keep_for_good()
        columns = self._dataset.columns
        return _to_tf.make_dataset(self._next_pass(), columns, self._shapes, label, stack)
