"""Neighbourhoods: CSR matrices whose row i lists the nodes that i attends to."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers import checks
from pprcore._helpers.rows import locate_rows
from pprcore._helpers.sparse import CsrArrays, check_structure, csr_from_arrays
from pprcore.graph import Graph, as_graph
from pprcore.ppr.topk import approx_ppr_topk

MODES = ("topk", "local", "union")


def ppr_neighbors(
    graph: Any,
    mode: str = "topk",
    alpha: float = 0.25,
    eps: float = 1e-4,
    k: int | None = 32,
    normalization: str = "sym",
    weights: Any = None,
    num_nodes: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> sp.csr_array:
    """The square float32 matrix that an attention layer takes.

    Row i holds i's top-k PPR nodes (``mode="topk"``), its out-neighbours and itself (``"local"``),
    or both (``"union"``). A node outside the top k is stored with an explicit zero. The other
    arguments are those of :func:`approx_ppr_topk`.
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


def checked_arrays(name: str, matrix: Any) -> CsrArrays:
    """Copy a SciPy matrix of finite values. Explicit zeros stay, and so does the order of a CSR matrix."""
    if not sp.issparse(matrix):
        raise TypeError(f"{name} must be a SciPy sparse matrix, not {type(matrix).__name__}")
    check_structure(name, matrix)
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {matrix.dtype}")
    arrays = CsrArrays.of(matrix.tocsr())
    if not np.isfinite(arrays.values).all():
        raise ValueError(f"{name} holds a value that is NaN, infinite or too large for float32")
    return arrays


def neighbor_arrays(ppr: Any, targets_first: bool = False) -> CsrArrays:
    """Validate and copy the matrix that both backends' ``Neighbors.from_csr`` take."""
    arrays = checked_arrays("ppr", ppr)
    rows, columns = ppr.shape
    if rows > columns:
        raise ValueError(f"ppr has shape {ppr.shape}: more targets than nodes")
    if rows < columns and not targets_first:
        raise ValueError(
            f"ppr has shape {ppr.shape} and is not square. Pass targets_first=True if its rows belong to "
            f"the first {rows} nodes; pprcore.batches.receptive_field reorders other targets"
        )
    if arrays.values.size and arrays.values.min() < 0:
        raise ValueError("ppr holds a negative score")
    return arrays
