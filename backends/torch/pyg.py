"""PPR attention in PyTorch Geometric's conventions: messages go from ``edge_index[0]`` to ``edge_index[1]``."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional as F

from backends.torch import _compat, ops
from backends.torch.caching import cached
from backends.torch.functional import FeaturesLike
from backends.torch.layers import PPRGATLayer
from backends.torch.sparse import Neighbors, refuse_tracing, sorted_by_row
from pprcore import ppr_neighbors
from pprcore._helpers import checks
from pprcore._helpers.sparse import csr_from_arrays, row_of_entries
from pprcore.neighbors.grouping import group_by_row
from pprcore.ppr import Eps

if TYPE_CHECKING:
    from torch_geometric.data import Data

try:
    from torch_geometric.nn import MessagePassing
except ModuleNotFoundError:  # the layer also works without PyG
    from torch.nn import Module as MessagePassing


@dataclass(frozen=True)
class AddPPR:
    """A transform that adds ``ppr_index`` (2, entries) and ``ppr_score`` (entries,) to a copy of a ``Data``.

    A node attends to the nodes whose messages can reach it, as with ``GATConv``, so its walk runs
    against the edges.

    Parameters
    ----------
    mode, alpha, eps, k, normalization
        See `pprcore.ppr_neighbors`.
    weight
        The attribute with the edges' weights. It is used if the data has it.

    Examples
    --------
    >>> from torch_geometric.data import Data
    >>> AddPPR()(Data(edge_index=torch.tensor([[0], [1]]), num_nodes=2)).ppr_index.tolist()
    [[0, 0, 1], [0, 1, 1]]
    """

    mode: str = "topk"
    alpha: float = 0.25
    eps: Eps = "auto"
    k: int | None = 32
    normalization: str = "sym"
    weight: str | None = "edge_weight"

    def __call__(self, data: "Data") -> "Data":
        if not isinstance(getattr(data, "edge_index", None), Tensor):
            raise TypeError(f"AddPPR takes a homogeneous Data with an edge_index, not this {type(data).__name__}")
        refuse_tracing("AddPPR")
        nodes = data.num_nodes
        sources, targets = _ends(data.edge_index, nodes)
        weights = getattr(data, self.weight, None) if self.weight else None
        weights = np.ones(len(sources)) if weights is None else _per_edge(str(self.weight), weights, len(sources))
        against = sp.coo_array((weights, (targets, sources)), shape=(nodes, nodes))
        ppr = ppr_neighbors(against, self.mode, self.alpha, self.eps, self.k, self.normalization)
        data, device = copy.copy(data), data.edge_index.device
        # PyG's batching shifts every attribute with "index" in its name by the nodes before it.
        data.ppr_index = torch.from_numpy(np.stack([ppr.indices, row_of_entries(ppr.indptr)])).to(device, torch.long)
        data.ppr_score = torch.from_numpy(ppr.data).to(device)
        return data


class PPRGATConv(PPRGATLayer, MessagePassing):
    """`PPRGATLayer`, with the same arguments and weights, as a PyG layer. It adds no self-loops.

    Examples
    --------
    >>> ppr_index, ppr_score = torch.tensor([[0, 0, 1], [0, 1, 1]]), torch.tensor([1.0, 0.4, 0.6])
    >>> PPRGATConv(5, 8, heads=4)(torch.randn(2, 5), ppr_index, ppr_score).shape
    torch.Size([2, 32])
    """

    def forward(  # type: ignore[override]
        self,
        x: FeaturesLike,
        edge_index: Tensor,
        scores: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        """Attend along the edges.

        Parameters
        ----------
        x
            (nodes, in_channels), dense or sparse.
        edge_index, scores
            The ``ppr_index`` and ``ppr_score`` that `AddPPR` adds, or any edges with a score each.

        Returns
        -------
        A row for each node. With `return_attention_weights`, also `edge_index` and a row of weights for each edge.
        """
        if isinstance(x, tuple):
            raise TypeError("PPRGATConv supports neither a pair of source and target features nor to_hetero")
        if not isinstance(edge_index, Tensor) or not isinstance(scores, Tensor):
            raise TypeError("PPRGATConv needs PPR scores: apply AddPPR() and pass data.ppr_index, data.ppr_score")
        messages = self.send(x)
        neighbors, order = _as_neighbors(edge_index, scores, messages.shape[0])
        watched = hasattr(self, "explain") and (self.explain or _compat.may_have_message_hooks(self))
        if not (watched or return_attention_weights):
            return self.receive(messages, x, neighbors)
        out, attention = self.receive(messages, x, neighbors, return_attention=True)
        if order is not None:
            attention = torch.empty_like(attention).index_copy(0, order.to(attention.device, torch.long), attention)
        if watched:  # masks and hooks act on each edge's message, which the fused kernels never form
            self._check_mask(edge_index)
            alpha = F.dropout(attention, self.dropout, self.training)
            # propagate_type: (x: Tensor, alpha: Tensor)
            sums = self.propagate(edge_index.long(), x=messages, alpha=alpha)
            out = self._join_heads(sums.unflatten(1, (self.heads, -1))).to(out.dtype)
        return (out, (edge_index, attention)) if return_attention_weights else out

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return (x_j.unflatten(1, (self.heads, -1)) * alpha[..., None]).flatten(1)

    def _check_mask(self, edge_index: Tensor) -> None:
        non_loops = _compat.explained_non_loops(self)
        if self.explain and non_loops is not None and not torch.equal(non_loops, edge_index[0] != edge_index[1]):
            raise ValueError("the edge mask is for other edges: give the explainer data.ppr_index as its edge_index")


def _as_neighbors(edge_index: Tensor, scores: Tensor, nodes: int) -> tuple[Neighbors, Tensor | None]:
    """The matrix, and each entry's edge, or None if the edges were already in the order of their targets."""
    if not (scores.requires_grad or torch.compiler.is_exporting()):
        if torch.compiler.is_compiling():  # as a decorator, this would import the compiler with the package
            return torch.compiler.disable(_converted)([edge_index, scores], nodes)
        if ops.is_untraced(scores):
            return _converted([edge_index, scores], nodes)
    # Tracers and autograd follow only torch's ops. The kernels refuse an index that is out of range.
    indptr, order = sorted_by_row(edge_index[1], nodes)
    sources, values = edge_index[0][order].clamp(-1, 2**31 - 1).int(), scores.reshape(order.shape)[order].float()
    return Neighbors(indptr, sources, values, values.new_empty(nodes, 0)), order


@cached  # every layer and every epoch passes the same tensors
def _converted(edges: Sequence[Tensor], nodes: int) -> tuple[Neighbors, Tensor | None]:
    edge_index, scores = edges
    sources, targets = _ends(edge_index, nodes)
    values, order = _per_edge("scores", scores, len(sources)), None
    with torch.inference_mode(False):  # training may meet these tensors again
        if (targets[1:] < targets[:-1]).any():
            indptr, places = group_by_row(targets, nodes)
            sources, values, order = sources.take(places), values.take(places), torch.from_numpy(places)
        else:
            indptr = targets.searchsorted(np.arange(nodes + 1, dtype=np.int32))
        neighbors = Neighbors.from_csr(csr_from_arrays(values, sources, indptr, nodes))
        return neighbors if edge_index.is_cpu else neighbors.to(edge_index.device), order


def _ends(edge_index: Tensor, nodes: int) -> np.ndarray:
    ends = checks.array("edge_index", edge_index)
    if ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu":
        raise ValueError(f"edge_index must hold integers of shape (2, edges), not {ends.dtype} of shape {ends.shape}")
    checks.in_range("edge_index", ends, nodes)
    return ends.astype(np.int32)


def _per_edge(name: str, values: Tensor, edges: int) -> np.ndarray:
    if values.shape not in ((edges,), (edges, 1)):
        raise ValueError(f"{name} has shape {tuple(values.shape)}, but there are {edges} edges")
    return checks.array(name, values if values.dtype == torch.float64 else values.float()).ravel()
