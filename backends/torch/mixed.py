"""A network whose blocks mix PPR attention, graph neighbours and each node's own state."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from backends.torch import functional
from backends.torch.functional import Features
from backends.torch.layers import PPRGATLayer
from backends.torch.linear import Linear, first_rows
from backends.torch.models import ACTIVATIONS
from backends.torch.sparse import Neighbors
from backends.torch.stepwise import Blocks, Stepwise, per_hop
from pprcore.batches.layerwise import Hop, Join, Step

#: The input that joins after the last block, so that nothing in it reaches another node.
LATE = "nearby"


class BatchNorm(nn.BatchNorm1d):
    """A batch of one node has no spread, and takes the running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        from_batch = self.training and len(x) > 1
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, from_batch)


class Block(nn.Module):
    """``h + dropout(activation(norm(own(h) + attention(h) + linear(A h))))``. Each term may be left out.

    It reads the PPR matrix if it has `attention`, and then the weighted edges A if it has `along_edges`.
    """

    def __init__(
        self,
        own: Linear | None,
        attention: PPRGATLayer | None,
        along_edges: Linear | None,
        finish: nn.Module,
        dropout: float,
        residual: bool,
    ) -> None:
        super().__init__()
        self.own, self.attention, self.along_edges = own, attention, along_edges
        self.finish, self.dropout, self.residual = finish, dropout, residual

    def forward(self, h: Tensor, blocks: Neighbors | tuple[Neighbors, ...]) -> Tensor:
        return self.receive(self.send(h), blocks if isinstance(blocks, tuple) else (blocks,), h)

    def send(self, h: Tensor) -> list[Tensor]:
        return ([self.attention.send(h)] if self.attention else []) + ([h] if self.along_edges else [])

    def receive(self, messages: Sequence[Tensor], blocks: Sequence[Neighbors], h: Tensor) -> Tensor:
        h = first_rows(h, blocks[0].shape[0])
        terms = [self.own(h)] if self.own else []
        if self.attention:
            terms.append(self.attention.receive(messages[0], h, blocks[0]))
        if self.along_edges:
            terms.append(self.along_edges(functional.product(blocks[-1], messages[-1])))
        out: Any = functional.dropout(self.finish(sum(terms[1:], terms[0])), self.dropout, self.training)
        return h + out if self.residual else out


class Mixed(Stepwise):
    """The sum of a linear map of each named input, then blocks, then a dense head.

    Of the blocks, the last `attention_layers` have PPR attention and the last `edge_layers` read the edges.
    The other options are `PPRGAT`'s.
    """

    def __init__(
        self,
        inputs: Mapping[str, int],
        outputs: int,
        *,
        hidden: int,
        heads: int,
        dense_layers: int,
        attention_layers: int,
        edge_layers: int,
        input_dropout: float,
        dropout: float,
        attention_dropout: float,
        skip: bool,
        residual: bool,
        norm: bool,
        batch_norm: bool,
        activation: str,
        **attention: Any,
    ) -> None:
        super().__init__()
        self.hops, self.input_dropout, self.dropout = max(attention_layers, edge_layers), input_dropout, dropout
        early = {name: width for name, width in inputs.items() if name != LATE}
        self.inputs = nn.ModuleDict(
            {name: Linear(width, hidden, bias=not index) for index, (name, width) in enumerate(early.items())}
        )
        self.activation = ACTIVATIONS[activation]()
        self.activates_inputs = dense_layers > 0
        norms: list[Any] = [BatchNorm] if batch_norm else [nn.LayerNorm] if norm else []
        self.blocks: Any = nn.ModuleList(
            Block(
                Linear(hidden, hidden, bias=False) if skip else None,
                PPRGATLayer(hidden, hidden // heads, heads, dropout=attention_dropout, **attention)
                if left <= attention_layers
                else None,
                Linear(hidden, hidden) if left <= edge_layers else None,
                nn.Sequential(*(kind(hidden) for kind in norms), ACTIVATIONS[activation]()),
                dropout,
                residual,
            )
            for left in range(self.hops, 0, -1)
        )
        self.late = Linear(inputs[LATE], hidden, bias=False) if LATE in inputs else None
        self.beside_late = Linear(hidden, hidden) if LATE in inputs else None
        self.output = Linear(hidden, outputs)

    def forward(self, x: Mapping[str, Features], neighbors: Blocks = ()) -> Tensor:
        return self.output(self.embed(x, neighbors))

    def embed(self, x: Mapping[str, Features], neighbors: Blocks = ()) -> Tensor:
        """What the last layer receives."""
        h = self._start(x)
        for block, matrices in zip(self.blocks, per_hop(neighbors, self.hops), strict=True):
            h = block(h, matrices)
        return self._join(h, x[LATE]) if self.late else h

    def steps(self, embed: bool = False) -> list[Step]:
        hops = [Hop(block.send, block.receive, True) for block in self.blocks]
        return [self._start, *hops, *([Join(self._join, LATE)] if self.late else []), *([] if embed else [self.output])]

    def attention(self, x: Mapping[str, Features], neighbors: Blocks) -> list[Tensor]:
        """Each attention layer's (entries, heads) weights, first layer first. Call ``eval()`` first."""
        h, weights = self._start(x), []
        for block, matrices in zip(self.blocks, per_hop(neighbors, self.hops), strict=True):
            if block.attention:
                ppr = matrices[0] if isinstance(matrices, tuple) else matrices
                weights.append(block.attention(h, ppr, return_attention=True)[1])
            h = block(h, matrices)
        return weights

    def _start(self, x: Mapping[str, Features]) -> Tensor:
        rates = {"features": self.input_dropout, "links": self.dropout}
        first, *others = (
            linear(functional.dropout(x[name], rates.get(name, 0), self.training))
            for name, linear in self.inputs.items()
        )
        h = sum(others, first)
        return self._activated(h) if self.activates_inputs else h

    def _join(self, h: Tensor, late: Features) -> Tensor:
        assert self.late is not None
        assert self.beside_late is not None
        return h + self._activated(self.beside_late(h) + self.late(late, h.shape[0]))

    def _activated(self, h: Tensor) -> Any:
        return functional.dropout(self.activation(h), self.dropout, self.training)
