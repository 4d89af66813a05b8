"""Cutting mini-batches from one top-32 matrix, beside PyG: nodes, renumbered entries, scores, features and labels.

PyG's ``NeighborLoader`` is measured where pyg-lib or torch-sparse is installed; it cannot run without one.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose

from backends.torch import BatchLoader
from pprcore import ppr_neighbors
from pprcore._helpers.sparse import csr_from_arrays, row_of_entries

from .. import graphs
from ..measure import Comparison, median_seconds

BATCHES = 8
#: For each graph size, (layers, targets per batch).
CASES = {20_000: [(1, 512), (2, 64)], 1_000_000: [(1, 512), (2, 64), (2, 512)]}


def pyg_loaders(ppr: sp.csr_array, x: torch.Tensor, y: torch.Tensor) -> dict[str, Callable[..., Any]]:
    """Each takes targets, layers and a batch size, and gives a function that yields (x, edges, scores, y, targets)."""
    from torch_geometric import typing
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader
    from torch_geometric.utils import k_hop_subgraph

    edges, scores = torch.tensor(np.stack([ppr.indices, row_of_entries(ppr.indptr)])).long(), torch.tensor(ppr.data)

    def subgraph(targets: torch.Tensor, layers: int) -> tuple[Any, ...]:
        nodes, kept, places, mask = k_hop_subgraph(targets, layers, edges, True, len(x), directed=True)
        return x[nodes], kept, scores[mask], y[targets], places

    def subgraphs(targets: torch.Tensor, layers: int, size: int) -> Callable[[], Iterator[Any]]:
        return lambda: (subgraph(part, layers) for part in targets.split(size))

    def sampled(targets: torch.Tensor, layers: int, size: int) -> Callable[[], Iterator[Any]]:
        loader = NeighborLoader(Data(x, edges, scores, y), [-1] * layers, targets, batch_size=size, is_sorted=True)
        return lambda: ((b.x, b.edge_index, b.edge_attr, b.y[:size], torch.arange(size)) for b in loader)

    can_sample = typing.WITH_PYG_LIB or typing.WITH_TORCH_SPARSE
    return {"PyG k_hop_subgraph": subgraphs} | ({"PyG NeighborLoader": sampled} if can_sample else {})


def check(ours: Any, theirs: Any) -> None:
    """Both batches must give the targets the same labels and the same PPR-weighted sums."""
    (x, blocks, labels), (their_x, edges, scores, their_labels, places) = ours, theirs
    matrix = sp.csr_array((scores.numpy(), edges.numpy()[::-1]), shape=(len(their_x),) * 2)
    for block in blocks:
        x = csr_from_arrays(*(part.numpy() for part in block.csr[::-1]), len(x)) @ np.asarray(x)
        their_x = matrix @ np.asarray(their_x)
    assert_allclose(x, their_x[places], atol=1e-5)
    assert torch.equal(labels, their_labels)


def seconds_per_batch(epoch: Callable[[], Iterator[Any]]) -> float:
    return median_seconds(lambda: deque(epoch(), maxlen=1), budget=0.5, at_least=1) / BATCHES


def comparisons() -> Iterator[Comparison]:
    for nodes, cases in CASES.items():
        # A coarse push fills the rows as well, and only their number and spread matter here.
        ppr = ppr_neighbors(graphs.power_law(nodes), eps=1e-3)
        x, y = torch.randn(nodes, 64), torch.randint(10, (nodes,))
        peers = pyg_loaders(ppr, x, y)
        for layers, size in cases:
            targets = torch.tensor(np.random.default_rng(0).choice(nodes, BATCHES * size, replace=False))
            ours = partial(iter, BatchLoader(x, ppr, y, targets, layers=layers, batch_size=size))
            for peer, make in peers.items():
                theirs = make(targets, layers, size)
                check(next(ours()), next(theirs()))
                seconds = map(seconds_per_batch, (ours, theirs))
                case = f"{size} targets, {layers} layer{'s' * (layers > 1)}, {nodes:,} nodes"
                yield Comparison("Cutting a mini-batch", case, peer, *seconds)
