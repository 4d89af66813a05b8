"""How many of a row's top k are right, judged by exact PPR."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from pprcore import Graph, approx_ppr_topk, exact_ppr
from pprcore.ppr import Eps

HUBS = 20
#: A node is right if its exact score is at least this share of the exact k-th.
NEAR_ENOUGH = 0.99
#: Four to a power of ten.
TOLERANCES = [float(f"{eps:.2g}") for eps in np.logspace(-3, -9, 25)]


class Judge:
    """The right answers for `count` random sources, and for the hubs. Sources without out-edges are too easy."""

    def __init__(self, graph: Graph, count: int, alpha: float = 0.25, k: int = 32) -> None:
        self.graph, self.alpha, self.k = graph, alpha, k
        degrees = np.diff(graph.indptr)
        self.random = np.random.default_rng(0).permutation(np.flatnonzero(degrees))[:count]
        self.sources = np.r_[self.random, np.argsort(-degrees, kind="stable")[:HUBS]]
        self.right = []
        for block in np.array_split(self.sources, 1 + len(self.sources) * graph.num_nodes // 2**24):
            for exact in exact_ppr(graph, alpha, block):
                self.right.append(np.flatnonzero((exact >= NEAR_ENOUGH * np.sort(exact)[-k:][0]) & (exact > 0)))

    def precision(self, rows: sp.csr_array) -> tuple[float, float]:
        """The mean over the random sources, and over the hubs, of the rows of `sources` cut to their top k."""
        shares = []
        for right, start, end in zip(self.right, rows.indptr[:-1], rows.indptr[1:], strict=True):
            top = rows.indices[start:end][np.argsort(-rows.data[start:end], kind="stable")[: self.k]]
            shares.append(np.isin(top, right).sum() / min(self.k, len(right)))
        return float(np.mean(shares[: len(self.random)])), float(np.mean(shares[len(self.random) :]))

    def ours(self, eps: Eps = "auto") -> tuple[float, float]:
        return self.precision(approx_ppr_topk(self.graph, self.alpha, eps, self.k, self.sources))

    def matching_eps(self, precision_at: Callable[[float], tuple[float, float]]) -> float:
        """The largest of `TOLERANCES` at which a push is as precise as our default over the random sources."""
        wanted = self.ours()[0]
        return next((eps for eps in TOLERANCES if precision_at(eps)[0] >= wanted), TOLERANCES[-1])
