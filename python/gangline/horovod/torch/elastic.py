"""The state of elastic training with PyTorch."""

from __future__ import annotations

import copy
import math
import random
from collections.abc import Iterator
from typing import Any

import torch

from gangline.horovod.common import basics
from gangline.horovod.common.elastic import ObjectState, State, run
from gangline.horovod.torch import functions

__all__ = ["ElasticSampler", "ObjectState", "State", "TorchState", "run"]


class ElasticSampler(torch.utils.data.Sampler):
    """Shares out what is left of an epoch among the ranks that there are."""

    def __init__(self, dataset: Any, shuffle: bool = True, seed: int = 0) -> None:
        self.dataset, self.shuffle, self.seed = dataset, shuffle, seed
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Start afresh. Call it at the end of an epoch, so that a resumed one is not repeated."""
        self.load_state_dict({"epoch": epoch, "processed_num": 0})

    def record_batch(self, batch_idx: int, batch_size: int) -> None:
        """Note that every rank has been through one more batch."""
        self.processed_num += batch_size * self.num_replicas

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "processed_num": self.processed_num}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self.epoch, self.processed_num = state_dict["epoch"], state_dict["processed_num"]
        self.reset()

    def reset(self) -> None:
        self.num_replicas, self.rank = basics.size(), basics.rank()
        order = list(range(len(self.dataset)))
        if self.shuffle:
            random.Random(self.seed + self.epoch).shuffle(order)
        self.remaining_indices = order[self.processed_num :]
        self.num_samples = math.ceil(len(self.remaining_indices) / self.num_replicas)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[int]:
        """A few are repeated, so that all ranks have as many."""
        left = self.remaining_indices
        return (left[at % len(left)] for at in range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples


class TorchState(ObjectState):
    """Each keyword becomes an attribute. One with a `state_dict` is restored in place."""

    kept_in = (*ObjectState.kept_in, "_copies")

    def __init__(self, model: Any = None, optimizer: Any = None, **values: Any) -> None:
        values.update(model=model, optimizer=optimizer)
        self._parts = {
            key: value for key, value in values.items() if hasattr(value, "load_state_dict")
        }
        super().__init__(**{key: value for key, value in values.items() if key not in self._parts})
        vars(self).update(self._parts)
        self.save()

    def save(self) -> None:
        self._copies = {key: copy.deepcopy(getattr(self, key).state_dict()) for key in self._parts}
        super().save()

    def restore(self) -> None:
        for key, state in self._copies.items():
            part = getattr(self, key)
            part.load_state_dict(copy.deepcopy(state))
            if hasattr(part, "zero_grad"):
                part.zero_grad()
        super().restore()

    def sync(self) -> None:
        for part in (getattr(self, key) for key in self._parts):
            if isinstance(part, torch.nn.Module):
                functions.broadcast_parameters(part.state_dict(), 0)
            else:
                part.load_state_dict(
                    functions.broadcast_object(functions._on_host(part.state_dict()))
                )
        super().sync()
