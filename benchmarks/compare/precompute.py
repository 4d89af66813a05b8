"""The PPR precompute beside PyG's ``get_ppr`` and NetworKit's ``ApproximatePageRank``, at equal precision.

A peer runs at the largest eps at which its top k are as right as ours, over random sources. PyG takes an edge tensor,
so beside PyG we start from that tensor too; NetworKit takes a graph built beforehand, so beside NetworKit we start
from a `Graph`. Neither peer chooses a top k.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import Graph, approx_ppr_topk, ppr_neighbors
from pprcore._helpers.threads import permitted_cores
from pprcore.graph import GraphLike
from pprcore.ppr import Eps

from .. import graphs
from ..measure import Comparison, median_seconds, projected_seconds
from ..precision import Judge, Push, random_sources
from ._pushes import NetworKit, PyG

MILLION = "power-law-1000000"
SPARSE_GRAPHS = "cora", "pubmed", "notredame", "roads", MILLION
LARGE = 100_000  # nodes; a larger graph runs a sample of the sources
SAMPLE = 20_000
JUDGED_ROWS = 32  # half of that on a large graph, where an exact row takes seconds

load = cache(graphs.load)


@cache
def judge_of(name: str, alpha: float, k: int) -> Judge:
    graph = load(name)
    return Judge(graph, random_sources(graph, JUDGED_ROWS // (2 if graph.num_nodes > LARGE else 1)), alpha, k)


@dataclass
class Case:
    name: str
    label: str = ""
    alpha: float = 0.25
    eps: Eps = "auto"
    k: int = 32
    count: int | None = None  # of sources
    shuffled: bool = False
    local: bool = False

    @property
    def graph(self) -> Graph:
        return load(self.name)

    @property
    def title(self) -> str:
        sample = "" if self.sources is None else f"{len(self.sources):,} source{'s' * (len(self.sources) > 1)}"
        return ", ".join(filter(None, (self.name, self.label, sample)))

    @cached_property
    def sample(self) -> NDArray[np.int64]:
        """The sources, in random order."""
        nodes = self.graph.num_nodes
        return np.random.default_rng(0).permutation(nodes)[: self.count or (SAMPLE if nodes > LARGE else nodes)]

    @property
    def sources(self) -> NDArray[np.int64] | None:
        return None if len(self.sample) == self.graph.num_nodes else self.sample

    @property
    def judge(self) -> Judge:
        return judge_of(self.name, self.alpha, self.k)

    def ours(self, graph: GraphLike) -> sp.csr_array:
        options = {"alpha": self.alpha, "eps": self.eps, "k": self.k, "num_nodes": self.graph.num_nodes}
        if self.local:
            return ppr_neighbors(graph, "local", **options)
        return approx_ppr_topk(graph, sources=self.sources, **options)

    def our_seconds(self, graph: GraphLike) -> float:
        self.ours(graph)
        return median_seconds(partial(self.ours, graph), budget=0.4, at_least=2)

    def match(self, peer: Push) -> tuple[float, str]:
        """The eps at which the peer is as precise as we are, and a note on that."""
        ours = self.judge.precision(self.eps)
        eps, theirs = self.judge.matching_eps(ours, peer)
        return eps, f"Our precision is {ours:.3f}, and the peer's {theirs:.3f} at eps {eps:g}."


def beside_pyg(job: str, case: Case) -> Comparison:
    peer = PyG(case.graph, case.alpha, case.shuffled)
    eps, note = case.match(peer.rows)  # numba compiles here
    theirs = projected_seconds(partial(peer.run, eps), case.sample, budget=3)
    return Comparison(job, case.title, "PyG", case.our_seconds(peer.edge_index), theirs, note)


def beside_networkit(job: str, case: Case) -> Iterator[Comparison]:
    if (case.graph.adjacency() != case.graph.adjacency().T).nnz:
        return  # on a directed graph, no eps brings its rows close to the exact ones
    peer, cores = NetworKit(case.graph, case.alpha), permitted_cores()
    eps, note = case.match(peer.rows)
    theirs = projected_seconds(partial(peer.run, eps), case.sample)
    divided = f"{note} Its time is divided by {cores} cores."
    yield Comparison(job, case.title, "NetworKit", case.our_seconds(case.graph), theirs / cores, divided)

    if case.name == MILLION:

        def one_by_one(sources: NDArray[np.int64]) -> None:
            for source in sources.tolist():
                approx_ppr_topk(case.graph, sources=[source])

        each = np.array([projected_seconds(one_by_one, case.sample), theirs]) / len(case.sample)
        yield Comparison("one source on a built graph", case.name, "NetworKit", *each, note)


def comparisons() -> Iterator[Comparison]:
    for job, names in ("precompute, dense graphs", graphs.DENSE), ("precompute, sparse graphs", SPARSE_GRAPHS):
        for case in map(Case, names):
            yield beside_pyg(job, case)
            yield from beside_networkit(job, case)

    job = "precompute, other cases"
    for case in (
        Case("power-law-100"),
        Case("wiki-vote", "directed"),
        Case("citeseer", "local", local=True),
        Case("pubmed", "alpha 0.05", alpha=0.05, count=1_000),
        Case("pubmed", "alpha 0.5, eps 1e-3", alpha=0.5, eps=1e-3),
        Case("pubmed", "k 256", k=256, count=4_000),
        Case("enron", "k 8", k=8),
        Case("roads", "eps 1e-3", eps=1e-3),
        Case(MILLION, "shuffled edges", shuffled=True),
        Case(MILLION, count=1),
    ):
        yield beside_pyg(job, case)
    yield from beside_networkit(job, Case("higgs", "directed, weighted"))
