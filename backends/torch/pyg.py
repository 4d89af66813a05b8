"""PPR attention in PyTorch Geometric's conventions: messages go from ``edge_index[0]`` to ``edge_index[1]``."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from backends.torch.layers import PPRGATLayer
from backends.torch.sparse import Neighbors
from pprcore import ppr_neighbors
from pprcore._helpers import checks
from pprcore._helpers.sparse import csr_from_arrays, row_of_entries
from pprcore.neighbors.grouping import group_by_row


@dataclass(frozen=True)
class AddPPR:
    """A transform that adds ``ppr_index`` (2, entries) and ``ppr_score`` (entries,) to a copy of a ``Data``.

    A node attends to the nodes whose messages can reach it, as with ``GATConv``, so its walk runs
    against the edges. `weight` names the attribute with the edges' weights, which is used if it is
    there. The other arguments are those of :func:`pprcore.ppr_neighbors`.
    """

    mode: str = "topk"
    alpha: float = 0.25
    eps: float = 1e-4
    k: int | None = 32
    normalization: str = "sym"
    weight: str | None = "edge_weight"

    def __call__(self, data: Any) -> Any:
        if not isinstance(getattr(data, "edge_index", None), Tensor):
            raise TypeError(f"AddPPR takes a homogeneous Data with an edge_index, not this {type(data).__name__}")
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


class PPRGATConv(PPRGATLayer):
    """`PPRGATLayer`, called like ``GATConv``: ``conv(x, data.ppr_index, data.ppr_score)``. No self-loops are added."""

    def forward(  # type: ignore[override]
        self, x: Any, edge_index: Tensor, scores: Tensor | None = None, return_attention_weights: bool | None = None
    ) -> Any:
        """With `return_attention_weights`, also ``(edge_index, weights)``: a row of weights for each edge."""
        if not isinstance(edge_index, Tensor) or not isinstance(scores, Tensor):
            raise TypeError("PPRGATConv needs PPR scores: apply AddPPR() and pass data.ppr_index, data.ppr_score")
        # As a decorator, this would import the compiler with the package.
        convert = torch.compiler.disable(_neighbors) if torch.compiler.is_compiling() else _neighbors
        neighbors, order = convert(edge_index, scores, x.shape[0])
        if not return_attention_weights:
            return super().forward(x, neighbors)
        out, attention = super().forward(x, neighbors, return_attention=True)
        if order is not None:
            attention = torch.empty_like(attention).index_copy(0, order.to(attention.device, torch.long), attention)
        return out, (edge_index, attention)


class _Converted(NamedTuple):
    scores: Tensor
    state: tuple[int, ...]
    neighbors: Neighbors
    #: Each entry's edge; None if the edges were in order of their targets.
    order: Tensor | None


# Every layer and every epoch passes the same tensors. An entry goes when its edge_index does.
_converted = WeakIdKeyDictionary()


def _neighbors(edge_index: Tensor, scores: Tensor, nodes: int) -> tuple[Neighbors, Tensor | None]:
    if scores.requires_grad:
        raise ValueError("scores must not require gradients: pass scores.detach()")
    tracked = not (edge_index.is_inference() or scores.is_inference())  # those do not count their changes
    state = (edge_index._version, scores._version, nodes) if tracked else ()
    known = _converted.get(edge_index)
    if known is not None and known.scores is scores and known.state == state:
        return known.neighbors, known.order

    sources, targets = _ends(edge_index, nodes)
    values, order = _per_edge("scores", scores, len(sources)), None
    with torch.inference_mode(False):  # training may meet these tensors again
        if (targets[1:] < targets[:-1]).any():
            indptr, edges = group_by_row(targets, nodes)
            sources, values, order = sources.take(edges), values.take(edges), torch.from_numpy(edges)
        else:
            indptr = targets.searchsorted(np.arange(nodes + 1, dtype=np.int32))
        neighbors = Neighbors.from_csr(csr_from_arrays(values, sources, indptr, nodes))
        neighbors = neighbors if edge_index.is_cpu else neighbors.to(edge_index.device)
    if tracked:
        _converted[edge_index] = _Converted(scores, state, neighbors, order)
    return neighbors, order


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
