"""Time and memory of the PPR precompute."""

from pprcore import approx_ppr_topk, ppr_neighbors

from . import graphs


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
