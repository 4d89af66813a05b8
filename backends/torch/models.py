"""Node classifiers built from the attention layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from backends.torch import functional
from backends.torch.layers import GATLayer, PPRGATLayer
from backends.torch.linear import Linear, first_rows
from backends.torch.sparse import Neighbors
from pprcore._helpers import checks

Blocks = Neighbors | Sequence[Neighbors]
ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU}


def per_hop(neighbors: Blocks, hops: int) -> list[Neighbors]:
    """One matrix for all hops, or one for each, as ``pprcore.batches.receptive_field`` makes them."""
    if isinstance(neighbors, Neighbors):
        return [neighbors] * hops
    if not isinstance(neighbors, list | tuple):
        raise TypeError(f"neighbors must be Neighbors.from_csr(ppr_neighbors(graph)), not {type(neighbors).__name__}")
    if len(neighbors) != hops:
        raise ValueError(f"neighbors has {len(neighbors)} matrices, but the model takes {hops}")
    return list(neighbors)


class Stage(nn.Module):
    """Dropout, a dense or an attention layer, then `finish`.

    The node's own input joins before `finish` through `skip`, or after it as a `residual`.
    """

    def __init__(
        self, dropout: float, layer: nn.Module, skip: Linear | None, finish: nn.Module, residual: bool
    ) -> None:
        super().__init__()
        self.dropout = checks.number("dropout", dropout, 0, 1)
        self.layer, self.skip, self.finish, self.residual = layer, skip, finish, residual

    def forward(self, x: Any, neighbors: Neighbors | None) -> Tensor:
        dropped = functional.dropout(x, self.dropout, self.training)
        out = self.layer(dropped) if neighbors is None else self.layer(dropped, neighbors)
        if self.skip is not None:
            out = out + self.skip(dropped, out.shape[0])
        out = self.finish(out)
        return out + first_rows(x, out.shape[0]) if self.residual else out


class Network(nn.Module):
    """Dense layers, attention layers, then dense layers again. See `PPRGAT` for the arguments."""

    layer_class: ClassVar[type[PPRGATLayer | GATLayer]] = PPRGATLayer

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        *,
        dense_layers: int = 0,
        attention_layers: int = 2,
        output_layers: int = 0,
        heads: int = 8,
        out_heads: int = 1,
        input_dropout: float = 0.6,
        dropout: float = 0.6,
        attention_dropout: float = 0.6,
        skip: bool = False,
        residual: bool = False,
        norm: bool = False,
        activation: str = "elu",
        v2: bool = False,
        prior: bool = True,
        kernel: str = "auto",
    ) -> None:
        super().__init__()
        checks.choice("activation", activation, ACTIVATIONS)
        self.hops = checks.integer("attention_layers", attention_layers, 0)
        self.attends = [False] * checks.integer("dense_layers", dense_layers, 0) + [True] * self.hops
        self.attends += [False] * checks.integer("output_layers", output_layers, 0)
        if not self.attends:
            raise ValueError("dense_layers, attention_layers and output_layers are all 0")
        hidden = checks.integer("hidden_channels", hidden_channels, 1) * checks.integer("heads", heads, 1)
        widths = [checks.integer("in_channels", in_channels, 1), *[hidden] * (len(self.attends) - 1)]
        widths.append(checks.integer("out_channels", out_channels, 1))

        self.stages = nn.ModuleList()
        for index, attends in enumerate(self.attends):
            first, last, pair = index == 0, index == len(self.attends) - 1, (widths[index], widths[index + 1])
            layer: nn.Module
            if attends:
                shape = (out_channels, out_heads) if last else (hidden_channels, heads)
                layer = self.layer_class(
                    pair[0], *shape, not last, attention_dropout, v2=v2, prior=prior, kernel=kernel
                )
            else:
                layer = Linear(*pair)
            finish = [] if last else [*([nn.LayerNorm(hidden)] if norm else []), ACTIVATIONS[activation]()]
            bypass = Linear(*pair, bias=False) if skip and attends else None
            rate = input_dropout if first else dropout
            self.stages.append(Stage(rate, layer, bypass, nn.Sequential(*finish), residual and not (first or last)))

    def forward(self, x: Any, neighbors: Blocks = ()) -> Tensor:
        """Logits for the targets. `x` may be dense or sparse."""
        x = functional.as_features(x)
        for stage, block in self._route(neighbors):
            x = stage(x, block)
        return x

    def embed(self, x: Any, neighbors: Blocks = ()) -> Tensor:
        """What the last layer receives."""
        if len(self.stages) == 1:
            raise ValueError("a model of one layer has no embedding")
        x = functional.as_features(x)
        for stage, block in self._route(neighbors)[:-1]:
            x = stage(x, block)
        return x

    def attention(self, x: Any, neighbors: Blocks) -> list[Tensor]:
        """Each attention layer's (entries, heads) weights, first layer first. Call ``eval()`` first."""
        x, weights = functional.as_features(x), []
        for stage, block in self._route(neighbors):
            if block is not None:
                weights.append(stage.layer(x, block, return_attention=True)[1])
            x = stage(x, block)
        return weights

    def _route(self, neighbors: Blocks) -> list[tuple[Any, Neighbors | None]]:
        blocks = iter(per_hop(neighbors, self.hops))
        return [
            (stage, next(blocks) if attends else None) for stage, attends in zip(self.stages, self.attends, strict=True)
        ]


class PPRGAT(Network):
    """A node classifier of PPR attention layers.

    The default is two attention layers. ``dense_layers=1, attention_layers=1`` is the paper's
    other shape, an MLP followed by one attention layer.

    Parameters
    ----------
    hidden_channels, heads
        Hidden layers are ``heads * hidden_channels`` wide.
    dense_layers, attention_layers, output_layers
        How many layers of each kind, in this order. Output layers are dense.
    out_heads
        The heads that are averaged when the last layer is an attention layer.
    input_dropout, dropout, attention_dropout
        On the features, on hidden layers and on the attention weights.
    skip
        Add a linear map of each node's own input to each attention layer's output.
    residual
        Add each hidden-to-hidden layer's input to its activation.
    norm
        Layer normalisation before each activation.
    activation
        ``"elu"`` or ``"relu"``.
    v2, prior, kernel
        See `PPRGATLayer`.
    """


class GAT(Network):
    """`PPRGAT`'s architecture with plain GAT layers, for ``Neighbors.from_graph(graph)``."""

    layer_class = GATLayer
