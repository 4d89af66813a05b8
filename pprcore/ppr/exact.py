"""Exact personalized PageRank, as a reference for small graphs or a few sources."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pprcore._helpers import checks
from pprcore.graph import as_graph

TOLERANCE = 1e-13
BLOCK_VALUES = 2**18
CACHE_LINE_VALUES = 8  # on a large graph, this many sources cost little more than one


def exact_ppr(
    graph: Any, alpha: float = 0.25, sources: Any = None, weights: Any = None, num_nodes: int | None = None
) -> NDArray[np.float64]:
    """Dense rows of shape (sources, nodes), by power iteration. Each row sums to 1.

    The arguments are those of :func:`approx_ppr_topk`.
    """
    graph = as_graph(graph, weights, num_nodes)
    alpha = checks.alpha(alpha)
    sources = checks.nodes("sources", sources, graph.num_nodes)
    checks.fits_memory(8 * len(sources) * graph.num_nodes, "The dense output (pass fewer sources)")

    step = graph.adjacency()
    step.data *= (1 - alpha) / np.repeat(graph.out_weights, np.diff(graph.indptr))
    step = step.T.tocsr()
    rows = np.empty((len(sources), graph.num_nodes))
    size = max(CACHE_LINE_VALUES, BLOCK_VALUES // max(graph.num_nodes, 1))
    for start in range(0, len(sources), size):
        block = sources[start : start + size]
        walk = np.zeros((graph.num_nodes, len(block)))
        walk[block, np.arange(len(block))] = 1
        visits, alive = walk.copy(), 1.0
        while alive > TOLERANCE * alpha and walk.any():
            walk = step @ walk
            visits += walk
            alive *= 1 - alpha
        # A walk that returns from a sink starts afresh, which only rescales the visits.
        rows[start : start + size] = (visits / visits.sum(axis=0)).T
    return rows
