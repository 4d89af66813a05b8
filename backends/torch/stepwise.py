"""What a model says of itself so that it can be batched, and run one layer at a time."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from backends.torch.sparse import Neighbors
from pprcore.batches.layerwise import Step

#: One matrix for all hops; or, as ``pprcore.batches.receptive_field`` makes them, a matrix or a tuple for each.
Blocks = Neighbors | Sequence[Neighbors | tuple[Neighbors, ...]]


class Stepwise(nn.Module):
    #: How many times the model reads its neighbours.
    hops: int

    def __init_subclass__(cls) -> None:
        if "forward" in vars(cls) and "steps" not in vars(cls):  # the inherited steps would skip the new code
            cls.steps = Stepwise.steps  # type: ignore[method-assign]

    def steps(self, embed: bool = False) -> list[Step]:
        """`forward` outside training as steps on tensors; with `embed`, up to what the last layer receives."""
        raise TypeError(f"the layers of a {type(self).__name__} are unknown: predict with it through a BatchLoader")


def per_hop(neighbors: Blocks, hops: int) -> list[Any]:
    if isinstance(neighbors, Neighbors):
        return [neighbors] * hops
    if not isinstance(neighbors, list | tuple):
        raise TypeError(f"neighbors must be Neighbors.from_csr(ppr_neighbors(graph)), not {type(neighbors).__name__}")
    if len(neighbors) != hops:
        raise ValueError(f"neighbors has {len(neighbors)} matrices, but the model takes {hops}")
    return list(neighbors)
