"""The PPR precompute beside PyG's ``get_ppr`` and NetworKit's ``ApproximatePageRank``.

Each tool gets the graph as it takes it. PyG takes an edge tensor, so beside PyG we start from that tensor too;
NetworKit takes a graph built beforehand, so beside NetworKit we start from a `Graph`. Neither peer chooses a top k.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import networkit
import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch_geometric.utils import get_ppr

from pprcore import Graph, approx_ppr_topk, exact_ppr, ppr_neighbors
from pprcore._helpers.sparse import row_of_entries
from pprcore._helpers.threads import permitted_cores

from .. import graphs
from ..measure import Comparison, median_seconds

MILLION = "power-law-1000000"
MAIN_GRAPHS = "cora", "pubmed", "enron", "notredame", "roads", MILLION
LARGE = 100_000  # nodes; a larger graph runs a sample of the sources
SAMPLE = 20_000
NETWORKIT_SAMPLE = 1_000
CHECKED_ROWS = 8  # exact rows take seconds on the large graphs; the small ones check more
ERROR_TOLERANCE = 1.5  # at one eps, the order of the pushes changes the error by about this factor, either way

load = cache(graphs.load)


@dataclass
class Case:
    name: str
    label: str = ""
    alpha: float = 0.25
    eps: float = 1e-4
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

    @cached_property
    def checked(self) -> NDArray[np.int64]:
        """Sources with out-edges: the peers drop the mass of the others, which would flatter us."""
        walking = self.sample[np.diff(self.graph.indptr)[self.sample] > 0]
        return walking[: CHECKED_ROWS if self.graph.num_nodes > LARGE else 8 * CHECKED_ROWS]

    def ours(self, graph: Any) -> sp.csr_array:
        options = {"alpha": self.alpha, "eps": self.eps, "k": self.k, "num_nodes": self.graph.num_nodes}
        if self.local:
            return ppr_neighbors(graph, "local", **options)
        return approx_ppr_topk(graph, sources=self.sources, **options)

    def quality(self, graph: Any, theirs: sp.csr_array) -> str:
        """Raise unless what we return for `graph` is about as near the exact PPR as the peer's rows for `checked`."""
        if self.local:  # that matrix is normalised, and holds only some of the top k
            ours = approx_ppr_topk(self.graph, self.alpha, self.eps, self.k, self.checked)
        elif self.sources is None:
            ours = self.ours(graph)[self.checked]
        else:
            ours = self.ours(graph)[np.isin(self.sources, self.checked)]
        exact = exact_rows(self.name, self.alpha, tuple(self.checked))
        our_error, their_error = (top_k_error(rows, exact, self.k) for rows in (ours, theirs))
        note = f"The top {self.k} are off by {our_error:.2g} in all, the peer's by {their_error:.2g}."
        if not our_error <= ERROR_TOLERANCE * their_error:
            raise AssertionError(f"{self.title}: {note}")
        return note


@cache
def exact_rows(name: str, alpha: float, sources: tuple[int, ...]) -> NDArray[np.float64]:
    return exact_ppr(load(name), alpha, sources)


def top_k_error(estimates: sp.csr_array, exact: NDArray[np.float64], k: int) -> float:
    """The mean L1 distance from a row's top k to the exact row, beyond that of the exact top k."""
    errors = []
    for row, truth in enumerate(exact):
        entries = estimates[[row]]
        top = np.argsort(-entries.data, kind="stable")[:k]
        covered = truth[entries.indices[top]]
        errors.append(np.sort(truth)[-k:].sum() - covered.sum() + np.abs(covered - entries.data[top]).sum())
    return float(np.mean(errors))


def warm_seconds(call: Callable[[], object]) -> float:
    call()
    return median_seconds(call, budget=0.4)


def beside_pyg(job: str, case: Case) -> Comparison:
    graph = case.graph
    edge_index = torch.tensor(np.stack([row_of_entries(graph.indptr), graph.indices])).long()
    if case.shuffled:
        edge_index = edge_index[:, np.random.default_rng(0).permutation(graph.num_edges)].contiguous()

    def theirs(sources: NDArray[np.int64] | None) -> tuple[torch.Tensor, torch.Tensor]:
        target = None if sources is None else torch.tensor(sources)
        return get_ppr(edge_index, case.alpha, case.eps, target, graph.num_nodes)

    pairs, scores = theirs(case.checked)  # numba compiles here
    rows = sp.csr_array((scores.numpy(), tuple(pairs.numpy())), shape=(graph.num_nodes,) * 2)[case.checked]
    their_seconds = warm_seconds(lambda: theirs(case.sources))  # its first full call can take three times as long
    ours, from_graph = (warm_seconds(lambda form=form: case.ours(form)) for form in (edge_index, graph))
    note = f"From a `Graph`, ours takes {from_graph * 1e3:.3g} ms. {case.quality(edge_index, rows)}"
    return Comparison(job, case.title, "PyG", ours, their_seconds, note)


def networkit_push(case: Case) -> Callable[[int], list[tuple[int, float]]]:
    matrix = case.graph.adjacency()
    directed = (matrix != matrix.T).nnz > 0
    edges = (matrix if directed else sp.triu(matrix)).tocoo()
    graph = networkit.GraphFromCoo(
        (edges.data, (edges.row.astype(np.uint64), edges.col.astype(np.uint64))),
        n=case.graph.num_nodes,
        weighted=case.graph.weights is not None,
        directed=directed,
    )
    lazy_alpha = case.alpha / (2 - case.alpha)
    # An object keeps its residuals, so each source needs a new one.
    return lambda source: networkit.scd.ApproximatePageRank(graph, lazy_alpha, case.eps).run(source)


def networkit_quality(case: Case, push: Callable[[int], list[tuple[int, float]]]) -> str:
    entries = [(row, *entry) for row, source in enumerate(case.checked.tolist()) for entry in push(source)]
    rows, nodes, scores = zip(*entries, strict=True)
    theirs = sp.csr_array((scores, (rows, nodes)), shape=(len(case.checked), case.graph.num_nodes))
    return case.quality(case.graph, theirs)


def seconds_per_source(call: Callable[[int], object], sources: NDArray[np.int64]) -> float:
    """The mean over different sources, so that none finds its part of the graph in the cache."""
    started = time.perf_counter()
    for source in sources.tolist():
        call(source)
    return (time.perf_counter() - started) / len(sources)


def beside_networkit(job: str, case: Case) -> Iterator[Comparison]:
    push, cores, sample = networkit_push(case), permitted_cores(), case.sample[:NETWORKIT_SAMPLE]
    quality, each = networkit_quality(case, push), seconds_per_source(push, sample)
    ours = warm_seconds(lambda: case.ours(case.graph))
    note = f"The peer's time is scaled up from {len(sample):,} sources and divided by {cores} cores. {quality}"
    yield Comparison(job, case.title, "NetworKit", ours, each * len(case.sample) / cores, note)

    if case.name == MILLION:
        share = median_seconds(lambda: approx_ppr_topk(case.graph), budget=0, at_least=1) / case.graph.num_nodes
        one = seconds_per_source(lambda source: approx_ppr_topk(case.graph, sources=[source]), sample)
        note = f"The mean of {len(sample):,} calls. A source's share of an all-nodes run is {share * 1e6:.1f} µs."
        yield Comparison("one source on a built graph", case.name, "NetworKit", one, each, note)


def comparisons() -> Iterator[Comparison]:
    for name in MAIN_GRAPHS:
        case = Case(name)
        yield beside_pyg("precompute", case)
        yield from beside_networkit("precompute", case)

    job = "precompute, other cases"
    for case in (
        Case("power-law-100"),
        Case("wiki-vote", "directed"),
        Case("citeseer", "local", local=True),
        Case("pubmed", "alpha 0.05", alpha=0.05, count=1_000),
        Case("pubmed", "alpha 0.5, eps 1e-3", alpha=0.5, eps=1e-3),
        Case("pubmed", "k 256", k=256, count=4_000),
        Case("enron", "eps 1e-6, k 8", eps=1e-6, k=8, count=50),
        Case("roads", "eps 1e-3", eps=1e-3),
        Case(MILLION, "shuffled edges", shuffled=True),
        Case(MILLION, count=1),
    ):
        yield beside_pyg(job, case)
    yield from beside_networkit(job, Case("higgs", "directed, weighted"))
