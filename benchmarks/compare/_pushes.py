"""The peers' pushes, with our meaning of alpha, as `benchmarks.precision` takes them."""

import networkit
import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch_geometric.utils import get_ppr

from pprcore import Graph
from pprcore._helpers.sparse import row_of_entries


class PyG:
    def __init__(self, graph: Graph, alpha: float, shuffled: bool = False) -> None:
        self.alpha, self.num_nodes = alpha, graph.num_nodes
        self.edge_index = torch.tensor(np.stack([row_of_entries(graph.indptr), graph.indices])).long()
        if shuffled:
            self.edge_index = self.edge_index[:, np.random.default_rng(0).permutation(graph.num_edges)].contiguous()

    def run(self, eps: float, sources: NDArray[np.int64]) -> tuple[torch.Tensor, torch.Tensor]:
        return get_ppr(self.edge_index, self.alpha, eps, torch.tensor(sources), self.num_nodes)

    def rows(self, eps: float, sources: NDArray[np.int64]) -> sp.csr_array:
        pairs, scores = self.run(eps, sources)
        return sp.csr_array((scores.numpy(), tuple(pairs.numpy())), shape=(self.num_nodes,) * 2)[sources]


class NetworKit:
    def __init__(self, graph: Graph, alpha: float) -> None:
        matrix = graph.adjacency()
        directed = (matrix != matrix.T).nnz > 0
        edges = (matrix if directed else sp.triu(matrix)).tocoo()
        entries = edges.data, (edges.row.astype(np.uint64), edges.col.astype(np.uint64))
        weighted, self.num_nodes = graph.weights is not None, graph.num_nodes
        self.graph = networkit.GraphFromCoo(entries, n=graph.num_nodes, weighted=weighted, directed=directed)
        self.lazy_alpha = alpha / (2 - alpha)

    def run(self, eps: float, sources: NDArray[np.int64]) -> list[list[tuple[int, float]]]:
        # An object keeps its residuals, so each source needs a new one.
        return [networkit.scd.ApproximatePageRank(self.graph, self.lazy_alpha, eps).run(s) for s in sources.tolist()]

    def rows(self, eps: float, sources: NDArray[np.int64]) -> sp.csr_array:
        entries = [(row, *entry) for row, found in enumerate(self.run(eps, sources)) for entry in found]
        rows, nodes, scores = zip(*entries, strict=True)
        return sp.csr_array((scores, (rows, nodes)), shape=(len(sources), self.num_nodes))
