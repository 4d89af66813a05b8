"""Time, memory and precision of the PPR precompute."""

import numpy as np

from pprcore import Graph, approx_ppr_topk, ppr_neighbors, related

from . import graphs
from .precision import Judge, hubs, random_sources


class Precompute:
    params = ("power-law-2000", "power-law-100000", "pubmed", "enron")
    param_names = ("graph",)

    def setup(self, name: str) -> None:
        self.graph = graphs.load(name)
        self.matrix = self.graph.adjacency()

    def time_all_nodes(self, name: str) -> None:
        approx_ppr_topk(self.matrix)

    def time_local(self, name: str) -> None:
        ppr_neighbors(self.graph, "local")

    def time_one_source(self, name: str) -> None:
        approx_ppr_topk(self.graph, sources=[7])

    def peakmem_all_nodes(self, name: str) -> None:
        approx_ppr_topk(self.matrix)


class Precision:
    params = ("power-law-20000", "planted", "pubmed", "enron", "wiki-vote", "tolokers"), ("random", "hubs")
    param_names = "graph", "sources"

    def setup(self, name: str, kind: str) -> None:
        self.graph = graphs.load(name)
        self.sources = random_sources(self.graph, 100) if kind == "random" else hubs(self.graph)

    def time_rows(self, name: str, kind: str) -> None:
        approx_ppr_topk(self.graph, sources=self.sources)

    def track_wrong(self, name: str, kind: str) -> float:
        """One minus the precision, since asv takes a rise for a regression."""
        return 1 - Judge(self.graph, self.sources).precision()

    track_wrong.unit = "share of the top 32"


class LargeGraph:
    def setup(self) -> None:
        self.graph, random = graphs.power_law(500_000), np.random.default_rng(0)
        self.edges = np.array(self.graph.adjacency().nonzero(), np.int64)
        self.shuffled = random.permutation(self.edges, axis=1)
        self.sources = random.choice(self.graph.num_nodes, 20_000, replace=False)

    def time_build_from_sorted_edges(self) -> None:
        Graph(self.edges)

    def time_build_from_shuffled_edges(self) -> None:
        Graph(self.shuffled)

    def time_scattered_sources(self) -> None:
        approx_ppr_topk(self.graph, sources=self.sources)

    def time_related(self) -> None:
        related(self.graph, self.sources[:2000])

    def time_add_1000_edges(self) -> None:
        self.graph.with_edges(self.sources[:2000].reshape(2, -1))
