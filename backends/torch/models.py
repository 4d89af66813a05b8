"""Node classifiers built from the attention layers."""

from typing import Any, ClassVar

from torch import Tensor, nn

from backends.torch import functional
from backends.torch.functional import Features
from backends.torch.layers import GATLayer, PPRGATLayer
from backends.torch.linear import Linear, first_rows
from backends.torch.sparse import Neighbors
from backends.torch.stepwise import Blocks, Stepwise, per_hop
from pprcore._helpers import checks
from pprcore.batches.layerwise import Hop, Step

ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU}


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

    def forward(self, x: Features, neighbors: Neighbors | None = None) -> Tensor:
        dropped = functional.dropout(x, self.dropout, self.training)
        return self._finished(self.layer(dropped) if neighbors is None else self.layer(dropped, neighbors), dropped, x)

    def hop(self) -> Hop:
        """An attention stage's `forward` outside training, cut in two."""
        layer: Any = self.layer
        return Hop(
            lambda x: [layer.send(x)],
            lambda messages, blocks, own: self._finished(layer.receive(messages[0], own, blocks[0]), own, own),
            layer.reads_own_input or self.skip is not None or self.residual,
        )

    def _finished(self, out: Tensor, dropped: Features, x: Any) -> Tensor:
        if self.skip is not None:
            out = out + self.skip(dropped, out.shape[0])
        out = self.finish(out)
        return out + first_rows(x, out.shape[0]) if self.residual else out


class Network(Stepwise):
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

    def forward(self, x: Features, neighbors: Blocks = ()) -> Tensor:
        """Logits for the targets. `x` may be dense or sparse."""
        return self._through(self._route(neighbors), x)

    def embed(self, x: Features, neighbors: Blocks = ()) -> Tensor:
        """What the last layer receives."""
        return self._through(self._without_last(self._route(neighbors)), x)

    @staticmethod
    def _through(route: list[tuple[Any, Neighbors | None]], x: Features) -> Tensor:
        hidden: Any = functional.as_features(x)
        for stage, block in route:
            hidden = stage(hidden, block)
        return hidden

    def steps(self, embed: bool = False) -> list[Step]:
        stages: Any = self.stages
        steps = [stage.hop() if attends else stage for stage, attends in zip(stages, self.attends, strict=True)]
        return self._without_last(steps) if embed else steps

    @staticmethod
    def _without_last(layers: list[Any]) -> list[Any]:
        if len(layers) == 1:
            raise ValueError("a model of one layer has no embedding")
        return layers[:-1]

    def attention(self, x: Features, neighbors: Blocks) -> list[Tensor]:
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

    Examples
    --------
    >>> import torch
    >>> from pprcore import ppr_neighbors
    >>> neighbors = Neighbors.from_csr(ppr_neighbors(torch.tensor([[0, 1, 2], [1, 2, 0]])))
    >>> PPRGAT(5, 8, 2)(torch.randn(3, 5), neighbors).shape
    torch.Size([3, 2])
    """


class GAT(Network):
    """`PPRGAT`'s architecture with plain GAT layers, for ``Neighbors.from_graph(graph)``."""

    layer_class = GATLayer
