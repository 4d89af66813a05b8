"""Judging `related`, and choosing its settings, on links that are hidden from the walk."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers.sparse import row_of_entries
from pprcore.graph import Graph
from pprcore.ppr.unlinked import ALPHA, DISCOUNT, related

HIDDEN_SHARE = 0.2
MOST_SOURCES = 2000
ALPHAS, DISCOUNTS = (0.15, 0.3, 0.5, 0.7, 0.85), (0, 0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8)
BLOCK_VALUES = 2**22


class Quality(NamedTuple):
    """Means over the sources."""

    recall: float
    ndcg: float


class HeldOut:
    """A graph without a random fifth of the links from `sources` to `among`, in either direction."""

    def __init__(self, graph: Graph, sources: NDArray[np.integer], among: NDArray[np.integer], k: int) -> None:
        self.among, self.k, nodes, random = among, k, graph.num_nodes, np.random.default_rng(0)
        tails, heads = row_of_entries(graph.indptr).astype(np.int64), graph.indices.astype(np.int64)
        asked = np.isin(tails, sources) & np.isin(heads, among) & (tails != heads)
        links, link_of = np.unique(np.minimum(tails, heads) * nodes + np.maximum(tails, heads), return_inverse=True)
        gone = ((random.random(len(links)) < HIDDEN_SHARE) & (np.bincount(link_of, asked) > 0))[link_of]
        self.graph = graph.with_edges(remove=[tails[gone], heads[gone]])
        judged = gone & asked & (np.diff(self.graph.indptr)[tails] > 0)
        if not judged.any():
            raise ValueError("The sources have too few links to the candidates to hold some out")
        self.sources = np.sort(random.permutation(np.unique(tails[judged]))[:MOST_SOURCES])
        entries = np.ones(judged.sum()), (tails[judged], heads[judged])
        self.hidden = sp.csr_array(entries, shape=(nodes, nodes))[self.sources]

    def of_ppr(self, alpha: float, discount: float) -> Quality:
        return self._quality(related(self.graph, self.sources, self.k, self.among, alpha=alpha, discount=discount))

    def of_popularity(self) -> Quality:
        return self._of_scores(lambda rows: np.tile(self.graph.in_counts.astype(np.float32), (len(rows), 1)))

    def of_common_neighbors(self, steps: int) -> Quality:
        """By the count of paths of 2 steps, or of 3 between two kinds of node."""
        edges = (self.graph.adjacency() > 0).astype(np.float32)

        def paths(rows: NDArray[np.int64]) -> NDArray[np.float32]:
            counts = edges[rows]
            for _ in range(steps - 1):
                counts = counts @ edges
            return counts.toarray()

        return self._of_scores(paths)

    def best_settings(self) -> tuple[float, float]:
        """The alpha and the discount of the highest NDCG, searched one after the other."""
        ndcg = cache(lambda alpha, discount: self.of_ppr(alpha, discount).ndcg)
        alpha, discount = ALPHA, DISCOUNT
        for _ in range(2):
            discount = max((discount, *DISCOUNTS), key=lambda value: ndcg(alpha, value))
            alpha = max((alpha, *ALPHAS), key=lambda value: ndcg(value, discount))
        return alpha, discount

    def _of_scores(self, scores_of: Callable[[NDArray[np.int64]], NDArray[np.float32]]) -> Quality:
        nodes, edges, blocks = self.graph.num_nodes, self.graph.adjacency(), []
        is_candidate, others = np.isin(np.arange(nodes), self.among), max(nodes - self.k, 0)
        for rows in np.array_split(self.sources, min(1 + len(self.sources) * nodes // BLOCK_VALUES, len(self.sources))):
            scores = scores_of(rows) * is_candidate
            scores[edges[rows].nonzero()] = scores[np.arange(len(rows)), rows] = 0
            np.put_along_axis(scores, scores.argpartition(others)[:, :others], 0, axis=1)
            blocks.append(sp.csr_array(scores))
        return self._quality(sp.vstack(blocks, format="csr"))

    def _quality(self, best: sp.csr_array) -> Quality:
        rows, wanted = row_of_entries(best.indptr), np.diff(self.hidden.indptr)
        nodes = best.indices[np.lexsort((-best.data, rows))]
        hits = self.hidden[rows, nodes] if len(rows) else np.zeros(0)
        gains = 1 / np.log2(2 + np.arange(min(self.k, best.shape[1])))
        found = np.bincount(rows, hits, len(wanted))
        gained = np.bincount(rows, hits * gains[np.arange(len(rows)) - best.indptr[rows]], len(wanted))
        ideal = gains.cumsum()[np.minimum(wanted, len(gains)) - 1]
        return Quality(float(np.mean(found / wanted)), float(np.mean(gained / ideal)))
