"""Whole matrices of neighbourhoods, from PPR or from the graph's edges."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from pprcore._helpers import checks
from pprcore._helpers.rows import locate_rows
from pprcore._helpers.sparse import csr_from_arrays
from pprcore.graph import Graph, GraphLike, as_graph
from pprcore.ppr.topk import approx_ppr_topk
from pprcore.store.format import Eps

MODES = ("topk", "local", "union")


def ppr_neighbors(
    graph: GraphLike,
    mode: str = "topk",
    alpha: float = 0.25,
    eps: Eps = "auto",
    k: int | None = 32,
    normalization: str = "sym",
    weights: ArrayLike | None = None,
    num_nodes: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> sp.csr_array:
    """The square matrix that an attention layer takes.

    Parameters
    ----------
    mode
        Row i holds i's top-k PPR nodes (``"topk"``), its out-neighbours and itself (``"local"``), or both
        (``"union"``). A node outside the top k is stored with an explicit zero.
    graph, alpha, eps, k, normalization, weights, num_nodes, workers, progress
        See :func:`approx_ppr_topk`.

    Returns
    -------
    A float32 ``csr_array`` of shape (nodes, nodes).

    Examples
    --------
    >>> ring = [[0, 1, 2, 3], [1, 2, 3, 0]]
    >>> ppr_neighbors(ring, k=3)[[0]].indices
    array([0, 1, 2], dtype=int32)
    >>> ppr_neighbors(ring, "local")[[0]].indices
    array([0, 1], dtype=int32)
    """
    checks.choice("mode", mode, MODES)
    graph = as_graph(graph, weights, num_nodes, workers)
    ppr = approx_ppr_topk(graph, alpha, eps, k, normalization=normalization, workers=workers, progress=progress)
    return in_mode(ppr, graph, mode)


def in_mode(ppr: sp.csr_array, graph: Graph, mode: str, nodes: NDArray[np.integer] | None = None) -> sp.csr_array:
    """The neighbourhoods of `nodes`, by default all, from their top-k rows."""
    if mode == "topk":
        return ppr
    pattern = graph_neighbors(graph, nodes)
    if mode == "union":
        pattern = pattern + ppr
    # SciPy drops zeros from a sum, so the pattern rides along as the imaginary part.
    merged = pattern * np.complex64(1j) + ppr
    merged.data[merged.data.imag == 0] = 0
    merged.eliminate_zeros()
    return csr_from_arrays(merged.data.real.astype(np.float32), merged.indices, merged.indptr, graph.num_nodes)


def graph_neighbors(graph: Graph, nodes: NDArray[np.integer] | None = None) -> sp.csr_array:
    """True at the out-neighbours of `nodes`, by default all, and at themselves: what plain GAT attends to."""
    indptr, indices = graph.indptr, graph.indices
    if nodes is not None:
        indptr, entries = locate_rows(indptr, nodes, graph.num_edges)
        indices = indices.take(entries)
    own = checks.nodes("nodes", nodes, graph.num_nodes)
    edges = csr_from_arrays(np.ones(len(indices), bool), indices, indptr, graph.num_nodes)
    return edges + csr_from_arrays(np.ones(len(own), bool), own, np.arange(len(own) + 1), graph.num_nodes)


def gcn_neighbors(graph: Graph) -> sp.csr_array:
    """`graph_neighbors` weighted by 1 / √(d_i d_j), where d counts a row's entries: what APPNP multiplies by."""
    pattern = graph_neighbors(graph)
    degrees = np.diff(pattern.indptr).astype(np.float64)
    values = (np.repeat(degrees, np.diff(pattern.indptr)) * degrees[pattern.indices]) ** -0.5
    return csr_from_arrays(values.astype(np.float32), pattern.indices, pattern.indptr, graph.num_nodes)
