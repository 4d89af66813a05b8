"""The attention layers."""

import math
from typing import Any, ClassVar, Self, overload

import torch
from torch import Tensor, nn

from backends.torch import functional, pyg_weights
from backends.torch.functional import FeaturesLike
from backends.torch.linear import Linear
from backends.torch.sparse import Neighbors
from pprcore._helpers import checks
from pprcore.kernels.fused import KERNELS, AttentionInputs


class _AttentionLayer(nn.Module):
    uses_ppr: ClassVar[bool]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        dropout: float = 0.0,
        negative_slope: float = 0.2,
        bias: bool = True,
        v2: bool = False,
        prior: bool = True,
        kernel: str = "auto",
    ) -> None:
        super().__init__()
        self.in_channels = checks.integer("in_channels", in_channels, 1)
        self.out_channels = checks.integer("out_channels", out_channels, 1)
        self.heads = checks.integer("heads", heads, 1)
        self.dropout = checks.number("dropout", dropout, 0, 1)
        self.negative_slope = checks.number("negative_slope", negative_slope, -1e3, 1e3)
        self.kernel = checks.choice("kernel", kernel, KERNELS)
        self.concat, self.v2, self.prior = concat, v2, prior and self.uses_ppr

        def parameter(present: bool, *shape: int) -> nn.Parameter | None:
            return nn.Parameter(torch.empty(shape)) if present else None

        width = heads * out_channels
        self.lin_src = Linear(in_channels, width, bias=v2 and bias)
        self.lin_dst = Linear(in_channels, width, bias=bias) if v2 else None
        self.att = nn.Parameter(torch.empty(1 if v2 else 2, heads, out_channels))  # v1: a_dst, then a_src
        self.ppr_weight = parameter(self.uses_ppr, *((heads, out_channels) if v2 else (heads,)))
        self.beta_offset = parameter(self.prior, heads)  # β - 1, so that weight decay pulls β to 1
        self.bias = parameter(bias, width if concat else out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.lin_src.reset_parameters()
        if self.lin_dst is not None:
            self.lin_dst.reset_parameters()
        bound = math.sqrt(6 / (self.heads + self.out_channels))
        for drawn in (self.att, self.ppr_weight):
            if drawn is not None:
                nn.init.uniform_(drawn, -bound, bound)
        for zeroed in (self.beta_offset, self.bias):
            if zeroed is not None:
                nn.init.zeros_(zeroed)

    def forward(
        self, x: FeaturesLike, neighbors: Neighbors, return_attention: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Let each target attend to the nodes of its row.

        Parameters
        ----------
        x
            (nodes, in_channels), dense or sparse.
        neighbors
            A row for each target and a column for each row of `x`.

        Returns
        -------
        A row for each target. With `return_attention`, also the (entries, heads) weights before dropout.
        ``neighbors.pairs()`` gives each entry's target and source.
        """
        x = functional.as_features(x)
        self._check(x, neighbors)
        return self.receive(self.send(x), x, neighbors, return_attention)

    @property
    def reads_own_input(self) -> bool:
        """Whether `receive` needs the targets' input as well as the messages."""
        return self.v2

    def send(self, x: FeaturesLike) -> Tensor:
        """Each node's message, (nodes, heads * out_channels). A row depends on that node's input alone."""
        return self.lin_src(functional.as_features(x), kernel=self.kernel)

    @overload
    def receive(self, messages: Tensor, own: FeaturesLike | None, neighbors: Neighbors) -> Tensor: ...
    @overload
    def receive(
        self, messages: Tensor, own: FeaturesLike | None, neighbors: Neighbors, return_attention: bool
    ) -> Tensor | tuple[Tensor, Tensor]: ...
    def receive(
        self, messages: Tensor, own: FeaturesLike | None, neighbors: Neighbors, return_attention: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """What `forward` returns, given the `messages` that `send` made for the columns of `neighbors`.

        The first rows of `own` are the targets' input. It may be None unless `reads_own_input`.
        """
        self._check(messages, neighbors)
        shape = self.heads, self.out_channels
        target = None
        if self.lin_dst is not None:
            target = self.lin_dst(functional.as_features(own), neighbors.shape[0], self.kernel).unflatten(1, shape)
        inputs = AttentionInputs(
            messages.unflatten(1, shape),
            target,
            self.att,
            self.att.new_zeros(shape if self.v2 else shape[:1]) if self.ppr_weight is None else self.ppr_weight,
            self.att.new_zeros(self.heads) if self.beta_offset is None else self.beta_offset + 1,
        )
        dropout = self.dropout if self.training else 0.0
        out, attention = functional.attend(
            neighbors, inputs, self.negative_slope, dropout, return_attention, self.kernel
        )
        out = self._join_heads(out).to(messages.dtype)
        return (out, attention) if return_attention else out

    def _join_heads(self, sums: Tensor) -> Tensor:
        out = sums.flatten(1) if self.concat or self.heads == 1 else sums.mean(1)
        return out if self.bias is None else out + self.bias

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
            For a PPR layer, one with ``edge_dim=1`` and ``add_self_loops=False``; for plain GAT, one without
            `edge_dim`. Its edge j → i with attribute Π_ij is the entry (i, j) here.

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

    The output is the softmax-weighted sum of the messages, plus a bias.

    Parameters
    ----------
    in_channels, out_channels, heads, concat
        Each head gives `out_channels` features. The heads are concatenated, or else averaged.
    dropout
        The share of the attention weights dropped in training.
    negative_slope, bias
        As in PyG's ``GATConv``.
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
