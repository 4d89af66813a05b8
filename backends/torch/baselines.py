"""The models without attention that PPRGAT is compared with."""

from typing import Any

import torch
from torch import Tensor

from backends.torch import functional
from backends.torch.functional import Features
from backends.torch.linear import first_rows
from backends.torch.models import Network
from backends.torch.sparse import Neighbors
from backends.torch.stepwise import Blocks, Stepwise, per_hop
from pprcore._helpers import checks
from pprcore.batches.layerwise import Hop, Step


class MLP(Network):
    """Dense layers that ignore the graph. The options are `PPRGAT`'s."""

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, layers: int = 2, **options: Any
    ) -> None:
        super().__init__(
            in_channels,
            hidden_channels,
            out_channels,
            dense_layers=layers,
            attention_layers=0,
            heads=1,
            **options,
        )

    def forward(self, x: Features, neighbors: Blocks = ()) -> Tensor:
        return super().forward(x)

    steps = Network.steps


class APPNP(Stepwise):
    """An MLP whose logits h are propagated: z ← (1 - α) Â z + α h (Gasteiger et al. 2019).

    It takes ``Neighbors.from_csr(pprcore.neighbors.gcn_neighbors(graph))``. Each step drops a
    fresh share of the edges. The other options go to `MLP`.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        steps: int = 10,
        alpha: float = 0.1,
        edge_dropout: float = 0.5,
        **options: Any,
    ) -> None:
        super().__init__()
        self.mlp = MLP(in_channels, hidden_channels, out_channels, **options)
        self.hops = checks.integer("steps", steps, 1)
        self.alpha = checks.number("alpha", alpha, 0, 1)
        self.edge_dropout = checks.number("edge_dropout", edge_dropout, 0, 1)

    def forward(self, x: Features, neighbors: Blocks) -> Tensor:
        return self.propagate(self.mlp(x), neighbors)

    def propagate(self, logits: Tensor, neighbors: Blocks) -> Tensor:
        spread = logits
        for block in per_hop(neighbors, self.hops):
            step = _weighted_sum(block, spread, self.edge_dropout if self.training else 0.0)
            spread = step.lerp(first_rows(logits, block.shape[0]), self.alpha)
        return spread

    def steps(self, embed: bool = False) -> list[Step]:
        """Each node carries a pair: what has spread to it, and its own logits."""

        def teleport(messages: Any, blocks: Any, pair: Tensor) -> Tensor:
            logits = pair[:, 1]
            return torch.stack([_weighted_sum(blocks[0], messages[0], 0.0).lerp(logits, self.alpha), logits], 1)

        if embed:
            raise ValueError("APPNP has no embedding")
        hops = [Hop(lambda pair: [pair[:, 0]], teleport, True)] * self.hops
        return [lambda x: torch.stack([self.mlp(x)] * 2, 1), *hops, lambda pair: pair[:, 0]]


class PPRGo(Stepwise):
    """An MLP whose logits are summed with fixed top-k PPR weights (Bojchevski et al. 2020).

    It takes ``Neighbors.from_csr(ppr_neighbors(graph))``. The other options go to `MLP`.
    """

    hops = 1

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        edge_dropout: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.mlp = MLP(in_channels, hidden_channels, out_channels, **options)
        self.edge_dropout = checks.number("edge_dropout", edge_dropout, 0, 1)

    def forward(self, x: Features, neighbors: Blocks) -> Tensor:
        (block,) = per_hop(neighbors, self.hops)
        return _weighted_sum(block, self.mlp(x), self.edge_dropout if self.training else 0.0)

    def steps(self, embed: bool = False) -> list[Step]:
        if embed:
            raise ValueError("PPRGo has no embedding")
        return [Hop(lambda x: [self.mlp(x)], lambda logits, blocks, _: _weighted_sum(blocks[0], logits[0], 0.0), False)]


def _weighted_sum(neighbors: Neighbors, values: Tensor, dropout: float) -> Tensor:
    if not isinstance(neighbors, Neighbors) or not neighbors.scored:
        raise ValueError("neighbors must be Neighbors.from_csr of a matrix of weights")
    return functional.product(neighbors, values, dropout)
