"""Data-parallel training: the processes that ``torchrun`` starts, and what they exchange."""

import atexit
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from backends.torch.devices import choose_device


@dataclass(frozen=True)
class Team:
    """The processes that train one model. All must call the methods that exchange values, in the same order."""

    rank: int = 0
    size: int = 1
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    #: How many of them share this machine's memory.
    on_machine: int = 1

    @classmethod
    def on(cls, device: torch.device | str = "auto", distributed: bool = False) -> "Team":
        """With `distributed`, the default process group, which is started under torchrun. Otherwise, alone."""
        where = choose_device(device)
        if not (distributed and (dist.is_initialized() or dist.is_torchelastic_launched())):
            return cls(device=where)
        if where.type == "cuda":
            where = where if where.index is not None else choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
            torch.cuda.set_device(where)
        if not dist.is_initialized():
            dist.init_process_group("nccl" if where.type == "cuda" else "gloo")
            atexit.register(_leave)
        return cls(dist.get_rank(), dist.get_world_size(), where, int(os.environ.get("LOCAL_WORLD_SIZE", 1)))

    def share(self, items: Any) -> Any:
        """This process's part of an array or a list. It may be empty."""
        return items[self.rank :: self.size]

    def seed(self, seed: int) -> int:
        """Each process drops other values. The first one draws the weights, as it would alone."""
        return seed + 1_000_003 * self.rank

    def gather[T](self, value: T) -> list[T]:
        """Every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def agreed[T](self, value: T) -> T:
        """The first process's value."""
        return self.gather(value)[0]

    def insist_same(self, what: str, value: Any) -> None:
        if any(other != value for other in self.gather(value)):
            raise ValueError(f"the processes of a distributed run must have the same {what}")

    def total(self, number: float) -> float:
        if self.size == 1:
            return number
        tensor = torch.tensor(number, dtype=torch.float64, device=self.device)
        dist.all_reduce(tensor)
        return tensor.item()

    def adopt_first(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite the tensors with the first process's."""
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor, 0)

    def parallel(self, module: nn.Module) -> nn.Module:
        """Give every process the first one's weights, and average the gradients from now on."""
        return module if self.size == 1 else nn.parallel.DistributedDataParallel(module)


ALONE = Team()


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
