"""The attention layers."""

import math
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from backends.torch import functional, ops, pyg_weights
from backends.torch.functional import FeaturesLike
from backends.torch.linear import LazyLinear, Linear
from backends.torch.sparse import Neighbors
from pprcore._helpers import checks
from pprcore.kernels.fused import KERNELS, AttentionInputs


def _linear(name: str, inputs: int, outputs: int, bias: bool) -> Linear:
    return LazyLinear(outputs, bias) if inputs == -1 else Linear(checks.integer(name, inputs, 1), outputs, bias)


class _AttentionLayer(nn.Module):
    uses_ppr: ClassVar[bool]
    #: Whether the sources and the targets may have features of their own.
    takes_pairs: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        dropout: float = 0.0,
        negative_slope: float = 0.2,
        bias: bool = True,
        v2: bool = False,
        prior: bool = True,
        kernel: str = "auto",
        *,
        edge_dim: int | None = None,
        residual: bool = False,
        share_weights: bool = False,
    ) -> None:
        super().__init__()
        paired = isinstance(in_channels, tuple | list)
        if paired and not self.takes_pairs:
            raise ValueError(f"in_channels is {in_channels!r}, but only PPRGATConv takes a bipartite pair")
        sources, targets = in_channels if isinstance(in_channels, tuple | list) else (in_channels, in_channels)
        self.in_channels, self.edge_dim = in_channels, edge_dim
        self.out_channels = checks.integer("out_channels", out_channels, 1)
        self.heads = checks.integer("heads", heads, 1)
        self.dropout = checks.number("dropout", dropout, 0, 1)
        self.negative_slope = checks.number("negative_slope", negative_slope, -1e3, 1e3)
        self.kernel = checks.choice("kernel", kernel, KERNELS)
        self.concat, self.v2, self.prior = concat, v2, prior and self.uses_ppr

        def parameter(present: bool, *shape: int) -> nn.Parameter | None:
            return nn.Parameter(torch.empty(shape)) if present else None

        width = heads * out_channels
        apart = (v2 or paired) and not share_weights
        self.lin_src = _linear("in_channels", sources, width, v2 and bias)
        self.lin_dst = _linear("in_channels", targets, width, v2 and bias) if apart else None
        self.lin_edge = None if edge_dim is None else _linear("edge_dim", edge_dim, width if v2 else heads, False)
        self.res = _linear("in_channels", targets, width if concat else out_channels, False) if residual else None
        self.att = nn.Parameter(torch.empty(1 if v2 else 2, heads, out_channels))  # v1: a_dst, then a_src
        self.ppr_weight = parameter(self.uses_ppr, *((heads, out_channels) if v2 else (heads,)))
        self.beta_offset = parameter(self.prior, heads)  # β - 1, so that weight decay pulls β to 1
        self.bias = parameter(bias, width if concat else out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for linear in (self.lin_src, self.lin_dst, self.lin_edge, self.res):
            if linear is not None:
                linear.reset_parameters()
        bound = math.sqrt(6 / (self.heads + self.out_channels))
        for drawn in (self.att, self.ppr_weight):
            if drawn is not None:
                nn.init.uniform_(drawn, -bound, bound)
        for zeroed in (self.beta_offset, self.bias):
            if zeroed is not None:
                nn.init.zeros_(zeroed)

    def forward(
        self, x: FeaturesLike, neighbors: Neighbors, return_attention: bool = False, *, edge_attr: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Let each target attend to the nodes of its row.

        Parameters
        ----------
        x
            (nodes, in_channels), dense or sparse.
        neighbors
            A row for each target and a column for each row of `x`.
        edge_attr
            (entries, edge_dim), for a layer with `edge_dim`.

        Returns
        -------
        A row for each target. With `return_attention`, also the (entries, heads) weights before dropout.
        ``neighbors.pairs()`` gives each entry's target and source.
        """
        x = functional.as_features(x)
        self._check(x, neighbors)
        out, attention = self._receive(self.send(x), x, neighbors, edge_attr, return_attention)
        return (out, attention) if return_attention else out

    @property
    def reads_own_input(self) -> bool:
        """Whether `receive` needs the targets' input as well as the messages."""
        return self.lin_dst is not None or self.res is not None

    def send(self, x: FeaturesLike) -> Tensor:
        """Each node's message, (nodes, heads * out_channels). A row depends on that node's input alone."""
        return self.lin_src(functional.as_features(x), kernel=self.kernel)

    def receive(self, messages: Tensor, own: FeaturesLike | None, neighbors: Neighbors) -> Tensor:
        """What `forward` returns, given the `messages` that `send` made for the columns of `neighbors`.

        The first rows of `own` are the targets' input. It may be None unless `reads_own_input`.
        """
        self._check(messages, neighbors)
        return self._receive(messages, own, neighbors, None, False)[0]

    def _receive(
        self,
        messages: Tensor,
        own: FeaturesLike | None,
        neighbors: Neighbors,
        edge_attr: Tensor | None,
        return_attention: bool,
    ) -> tuple[Tensor, Tensor]:
        target = None
        if self.lin_dst is not None:
            target = self.lin_dst(functional.as_features(own), neighbors.shape[0], self.kernel)
        sums, attention = self._attend(messages, target, neighbors, edge_attr, return_attention)
        return self._output(sums, own).to(messages.dtype), attention

    def _attend(
        self,
        messages: Tensor,
        target: Tensor | None,
        neighbors: Neighbors,
        edge_attr: Tensor | None,
        return_attention: bool,
    ) -> tuple[Tensor, Tensor]:
        """Without a `target`, the targets' projections are the first `messages`."""
        shape = self.heads, self.out_channels
        if self.v2:
            target = (messages[: neighbors.shape[0]] if target is None else target).unflatten(1, shape)
        inputs = AttentionInputs(
            messages.unflatten(1, shape),
            target,
            self.att,
            self.att.new_zeros(shape if self.v2 else shape[:1]) if self.ppr_weight is None else self.ppr_weight,
            self.att.new_zeros(self.heads) if self.beta_offset is None else self.beta_offset + 1,
            self._edge_terms(edge_attr, neighbors.indices.shape[0]),
        )
        dropout = self.dropout if self.training else 0.0
        return functional.attend(neighbors, inputs, self.negative_slope, dropout, return_attention, self.kernel)

    def _edge_terms(self, edge_attr: Tensor | None, entries: int) -> Tensor | None:
        self._check_edge_attr(edge_attr, entries)
        if edge_attr is None or self.lin_edge is None:
            return None
        terms = self.lin_edge((edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr).to(self.att.dtype))
        return terms.unflatten(1, (self.heads, self.out_channels)) if self.v2 else terms

    def _output(self, sums: Tensor, own: FeaturesLike | None) -> Tensor:
        out = sums if self.concat or self.heads == 1 else sums.mean(1)
        if self.bias is not None:
            bias = self.bias.view(out.shape[1:])
            out = out.add_(bias) if ops.is_untraced(out, bias) else out + bias  # fresh memory costs page faults
        out = out.flatten(1)
        if self.res is not None and own is not None:
            out = out + self.res(functional.as_features(own), sums.shape[0], self.kernel)
        return out

    def _check_edge_attr(self, edge_attr: Tensor | None, entries: int) -> None:
        if (edge_attr is None) != (self.edge_dim is None):
            raise ValueError(f"edge_attr is {'missing' if self.edge_dim else 'given'}, but edge_dim is {self.edge_dim}")
        if edge_attr is None:
            return
        if not isinstance(edge_attr, Tensor):
            raise TypeError(f"edge_attr must be a tensor, not {type(edge_attr).__name__}")
        shape = edge_attr.shape if edge_attr.dim() != 1 else (edge_attr.shape[0], 1)
        if len(shape) != 2 or shape[0] != entries or self.edge_dim not in (-1, shape[1]):
            raise ValueError(
                f"edge_attr must have a row for each PPR entry, ({entries}, {self.edge_dim}), not {tuple(shape)}"
            )

    def _check(self, x: functional.Features, neighbors: Neighbors) -> None:
        if not isinstance(neighbors, Neighbors):
            raise TypeError(
                f"neighbors must be Neighbors.from_csr(ppr_neighbors(graph)), which has the scores, "
                f"not {type(neighbors).__name__}"
            )
        if self.uses_ppr and not neighbors.scored:
            raise ValueError("neighbors has no PPR scores: build it with Neighbors.from_csr(ppr_neighbors(graph))")
        if x.shape[0] != neighbors.shape[1]:
            raise ValueError(f"x has {x.shape[0]} rows, but neighbors is for {neighbors.shape[1]} nodes")
        if x.device != neighbors.device:
            raise ValueError(f"x is on {x.device}, but neighbors is on {neighbors.device}: use neighbors.to(device)")

    @classmethod
    def from_pyg(cls, conv: nn.Module, kernel: str = "auto") -> Self:
        """Copy a PyG ``GATConv`` or ``GATv2Conv``, or refuse it if the outputs would differ.

        Parameters
        ----------
        conv
            Its edge j → i is the entry (i, j) here. For a PPR layer it must have ``add_self_loops=False``, and its
            first edge attribute is the score Π_ij. Any other attributes are the new layer's `edge_attr`.

        Returns
        -------
        A layer with the same weights and ``prior=False``.

        Examples
        --------
        >>> from torch_geometric.nn import GATv2Conv
        >>> PPRGATLayer.from_pyg(GATv2Conv(5, 8, edge_dim=1, add_self_loops=False)).v2
        True
        """
        options, weights = pyg_weights.read(conv, cls.uses_ppr)
        layer = cls.__new__(cls)
        _AttentionLayer.__init__(layer, **options, prior=False, kernel=kernel)
        layer.to(weights["att"]).load_state_dict(weights)
        return layer.train(conv.training)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, heads={self.heads}, v2={self.v2}, prior={self.prior}"


class PPRGATLayer(_AttentionLayer):
    """Graph attention whose score for target i and source j includes their PPR score Π_ij.

    Per head::

        v1     s_ij = LeakyReLU(a_dst·Wh_i + a_src·Wh_j + a_ppr Π_ij)      message Wh_j
        v2     s_ij = a·LeakyReLU(W_dst h_i + W_src h_j + w_ppr Π_ij)      message W_src h_j
        prior  s_ij += β log max(Π_ij, 1e-4)

    The output is the softmax-weighted sum of the messages, plus a bias. With `edge_dim`, a linear map of the
    entry's attributes is added inside the LeakyReLU.

    Parameters
    ----------
    in_channels, out_channels, heads, concat
        Each head gives `out_channels` features. The heads are concatenated, or else averaged.
        With ``in_channels=-1``, the first call sets the number of inputs.
    dropout
        The share of the attention weights dropped in training.
    negative_slope, bias, edge_dim, residual, share_weights
        As in PyG's ``GATConv`` and ``GATv2Conv``.
    v2, prior
        Which of the equations above apply.
    kernel
        ``"auto"``, ``"native"`` (fused, on the CPU), ``"triton"`` (fused, on a GPU) or ``"portable"`` (stock ops).

    Examples
    --------
    >>> from pprcore import ppr_neighbors
    >>> neighbors = Neighbors.from_csr(ppr_neighbors(torch.tensor([[0, 1, 2], [1, 2, 0]])))
    >>> PPRGATLayer(5, 8, heads=4)(torch.randn(3, 5), neighbors).shape
    torch.Size([3, 32])
    """

    uses_ppr = True


class GATLayer(_AttentionLayer):
    """Plain GAT on the same kernel, for ``Neighbors.from_graph(graph)``. `prior` has no effect."""

    uses_ppr = False


class GATv2Layer(GATLayer):
    """`GATLayer` with ``v2=True``."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["v2"] = True
        super().__init__(*arguments, **options)
