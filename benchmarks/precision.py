"""How many of a row's top k are right, judged by exact PPR."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import Graph, approx_ppr_topk, exact_ppr
from pprcore.ppr import Eps

#: A node is right if its exact score is at least this share of the exact k-th.
NEAR_ENOUGH = 0.99
#: What a fixed eps may lack and still count as equally precise, so that a small sample errs in its favour.
SLACK = 0.005
#: Four to a power of ten.
TOLERANCES = [float(f"{eps:.2g}") for eps in np.logspace(-2, -9, 29)]

#: A tool's rows for an eps and some sources. They may have more than k entries.
Push = Callable[[float, NDArray[np.int64]], sp.csr_array]


def random_sources(graph: Graph, count: int) -> NDArray[np.int64]:
    """Among those with out-edges, since the row of any other is itself alone."""
    return np.random.default_rng(1).permutation(np.flatnonzero(np.diff(graph.indptr)))[:count]


def hubs(graph: Graph) -> NDArray[np.int64]:
    return np.argsort(-np.diff(graph.indptr), kind="stable")[:20]


class Judge:
    """Knows the right nodes for the rows of `sources`."""

    def __init__(self, graph: Graph, sources: NDArray[np.int64], alpha: float = 0.25, k: int = 32) -> None:
        self.graph, self.sources, self.alpha, self.k = graph, sources, alpha, k
        self.right = [
            np.flatnonzero((exact >= NEAR_ENOUGH * np.sort(exact)[-k:][0]) & (exact > 0))
            for block in np.array_split(sources, 1 + len(sources) * graph.num_nodes // 2**26)
            for exact in exact_ppr(graph, alpha, block)
        ]

    def our_push(self, eps: Eps, sources: NDArray[np.int64]) -> sp.csr_array:
        return approx_ppr_topk(self.graph, self.alpha, eps, self.k, sources, workers=1)

    def precision(self, eps: Eps = "auto", push: Push | None = None) -> float:
        """The mean share of a row's top k that is right; by default, for our push."""
        rows, shares = (push or self.our_push)(eps, self.sources), []
        for right, start, end in zip(self.right, rows.indptr[:-1], rows.indptr[1:], strict=True):
            top = rows.indices[start:end][np.argsort(-rows.data[start:end], kind="stable")[: self.k]]
            shares.append(np.isin(top, right).sum() / min(self.k, len(right)))
        return float(np.mean(shares))

    def matching_eps(self, wanted: float, push: Push | None = None) -> tuple[float, float]:
        """The largest of `TOLERANCES` that is as precise as `wanted`, and its precision."""
        for eps in TOLERANCES:
            if (precision := self.precision(eps, push)) >= wanted - SLACK:
                return eps, precision
        raise AssertionError(f"No eps reaches a precision of {wanted:.3f}; {eps:g} gives {precision:.3f}")
