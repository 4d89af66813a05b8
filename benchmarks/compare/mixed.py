"""A whole training step of the estimator's kind of network, beside the same network written with PyG.

Projections, norms, dropout and the optimizer all count. Run ``python -m benchmarks.compare mixed``, with PPRGAT_DATA.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import GATConv

from backends.torch import Neighbors, PPRGATLayer
from backends.torch.mixed import Mixed
from pprcore import ppr_neighbors
from pprgat.training.structure import Structure

from .. import graphs
from ..measure import Comparison, median_seconds

INPUTS, HIDDEN, HEADS, CLASSES, DROPOUT = 64, 64, 4, 3, 0.3
#: How many blocks read the edges. The last one also attends over the PPR rows.
DEPTHS = 1, 4


class Stock(nn.Module):
    """`ours`, with its weights, from PyG's attention layer and torch's own operations."""

    def __init__(self, ours: Mixed, conv: GATConv) -> None:
        super().__init__()
        self.parts, self.conv = deepcopy(ours), conv
        self.parts.blocks[-1].attention = None

    def forward(self, x: Tensor, edges: Tensor, ppr_index: Tensor, ppr_score: Tensor) -> Tensor:
        def linear(part: Any, h: Tensor) -> Tensor:
            return F.linear(h, part.weight.T, part.bias)

        h = linear(self.parts.inputs["features"], F.dropout(x, DROPOUT, self.training))
        for block in self.parts.blocks:
            total = linear(block.own, h) + linear(block.along_edges, edges @ h)
            if block is self.parts.blocks[-1]:
                total = total + self.conv(h, ppr_index, ppr_score)
            h = h + F.dropout(block.finish(total), DROPOUT, self.training)
        return linear(self.parts.output, h)


def step_of(model: nn.Module, labels: Tensor, *inputs: Any) -> Callable[[], None]:
    optimizer = torch.optim.Adam(model.train().parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(*inputs), labels).backward()
        optimizer.step()

    step()
    return step


def compare(name: str, depth: int) -> Comparison:
    torch.manual_seed(0)
    graph = graphs.load(name)
    ppr, edges = map(Neighbors.from_csr, (ppr_neighbors(graph), Structure(graph).edges("mean")))
    x, labels = torch.randn(graph.num_nodes, INPUTS), torch.randint(CLASSES, (graph.num_nodes,))
    sizes = {"hidden": HIDDEN, "heads": HEADS, "dense_layers": 0, "attention_layers": 1, "edge_layers": depth}
    rates = dict.fromkeys(["input_dropout", "dropout", "attention_dropout"], DROPOUT)
    parts = {"skip": True, "residual": True, "norm": False, "batch_norm": True, "activation": "relu"}
    ours = Mixed({"features": INPUTS}, CLASSES, **sizes, **rates, **parts)
    conv = GATConv(HIDDEN, HIDDEN // HEADS, HEADS, dropout=DROPOUT, edge_dim=1, add_self_loops=False)
    ours.blocks[-1].attention = PPRGATLayer.from_pyg(conv)
    theirs = Stock(ours, conv)
    our_inputs = {"features": x}, [*[edges] * (depth - 1), (ppr, edges)]
    stock_edges = torch.sparse_csr_tensor(edges.indptr, edges.indices.long(), edges.values, edges.shape)
    their_inputs = x, stock_edges, torch.stack(ppr.pairs()[::-1]), ppr.scores[:, None]
    torch.testing.assert_close(ours.eval()(*our_inputs), theirs.eval()(*their_inputs), rtol=1e-3, atol=1e-3)
    seconds = (
        median_seconds(step_of(model, labels, *given)) for model, given in ((ours, our_inputs), (theirs, their_inputs))
    )
    case = f"{name.title()}, {depth} block{'s' * (depth > 1)}"
    return Comparison("training step of a mixed network", case, "PyG eager", *seconds)


def comparisons() -> Iterator[Comparison]:
    return (compare(name, depth) for name in ("minesweeper", "pubmed") for depth in DEPTHS)
