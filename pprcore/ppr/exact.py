"""Exact personalized PageRank, as a reference for small graphs or a few sources."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pprcore._helpers import checks
from pprcore._helpers.sparse import csr_from_arrays
from pprcore.graph import GraphLike, as_graph
from pprcore.graph.inputs import check_numbering
from pprcore.ppr.seeds import Personalization, SeedSets, checked_starts

TOLERANCE = 1e-13
BLOCK_VALUES = 2**18
CACHE_LINE_VALUES = 8  # on a large graph, this many sources cost little more than one


def exact_ppr(
    graph: GraphLike,
    alpha: float = 0.25,
    sources: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    num_nodes: int | None = None,
    *,
    personalization: Personalization | None = None,
) -> NDArray[np.float64]:
    """Whole rows of personalized PageRank, by power iteration.

    Parameters
    ----------
    graph, alpha, sources, weights, num_nodes, personalization
        See :func:`approx_ppr_topk`.

    Returns
    -------
    A dense float64 array with a row for each source or seed set. Each row sums to 1.

    Examples
    --------
    >>> graph = [[0.0, 1, 0], [1, 0, 0], [0, 0, 0]]
    >>> exact_ppr(graph, sources=[0]) * 7
    array([[4., 3., 0.]])
    >>> exact_ppr(graph, personalization=[[1, 0, 1]]) * 35
    array([[16., 12.,  7.]])
    """
    check_numbering(graph, sources=sources, personalization=personalization)
    graph = as_graph(graph, weights, num_nodes)
    alpha = checks.alpha(alpha)
    sources, seeds = checked_starts(sources, personalization, graph.num_nodes)
    checks.fits_memory(8 * len(sources) * graph.num_nodes, "The dense output (pass fewer sources)")
    seeds = seeds or SeedSets(np.arange(len(sources) + 1), sources, np.ones(len(sources)))
    starts = csr_from_arrays(seeds.shares, seeds.nodes, seeds.indptr, graph.num_nodes)

    step = graph.adjacency()
    step.data *= (1 - alpha) / np.repeat(graph.out_weights, np.diff(graph.indptr))
    step = step.T.tocsr()
    rows = np.empty((len(sources), graph.num_nodes))
    size = max(CACHE_LINE_VALUES, BLOCK_VALUES // max(graph.num_nodes, 1))
    for start in range(0, len(sources), size):
        walk = starts[start : start + size].T.toarray(order="C")
        visits, alive = walk.copy(), 1.0
        while alive > TOLERANCE * alpha and walk.any():
            walk = step @ walk
            visits += walk
            alive *= 1 - alpha
        # A walk that returns from a sink starts afresh, which only rescales the visits.
        rows[start : start + size] = (visits / visits.sum(axis=0)).T
    return rows
