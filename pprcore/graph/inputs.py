"""Every accepted form of a graph becomes sorted CSR arrays without duplicates or zeros here."""

import mmap
import sys
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import kernels
from pprcore._helpers import checks
from pprcore._helpers.sparse import BLOCK, check_structure, is_canonical
from pprcore._helpers.threads import shared_pool

BYTES_PER_NODE = 32  # the offsets, one thread's scratch and the row lengths
THREAD_EDGES = 2**18
WEIGHT_SPAN = 1e-300
HUGE_WEIGHT = 1e200  # parallel edges beyond it could add up to infinity


class GraphArrays(NamedTuple):
    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    #: Relative to the largest weight; None when all weights are equal.
    weights: NDArray[np.float64] | None
    #: As it was given.
    largest_weight: float


def canonical_arrays(graph: Any, weights: Any, num_nodes: int | None, workers: int) -> GraphArrays:
    networkx = sys.modules.get("networkx")  # not a dependency: whoever holds such a graph has imported it
    if networkx and isinstance(graph, networkx.Graph):
        graph = _from_networkx(graph)
    elif not sp.issparse(graph):
        graph = checks.array("graph", graph)
        if _is_edge_array(graph):
            sources, targets = graph if len(graph) == 2 else graph.reshape(-1, 2).T
            return _from_edges(sources, targets, edge_weights(weights, len(sources), "graph"), num_nodes, workers)

    if len(graph.shape) != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError(
            "graph must be a square matrix, an integer edge array of shape (2, E) or (E, 2), or a "
            f"NetworkX graph, not {graph.dtype} values of shape {graph.shape}"
        )
    if weights is not None:
        raise ValueError("weights goes with an edge array; this graph carries its own weights")
    if num_nodes not in (None, graph.shape[0]):
        raise ValueError(f"num_nodes is {num_nodes}, but graph has {graph.shape[0]} nodes")
    _check_real("graph", graph.dtype)
    if not sp.issparse(graph):
        rows, columns = np.divmod(np.flatnonzero(graph != 0), max(len(graph), 1))
        return _from_edges(rows, columns, graph[rows, columns], len(graph), workers)
    check_structure("graph", graph)
    check_node_count("graph", graph.shape[0])
    if graph.format in ("csr", "csc"):
        return _from_compressed(graph)
    graph = graph.tocoo()
    return _from_edges(graph.row, graph.col, graph.data, graph.shape[0], workers)


def check_node_count(name: str, count: int) -> None:
    if count > checks.MAX_NODES:
        raise ValueError(f"{name} gives {count:,} nodes, and the limit is {checks.MAX_NODES:,}")
    checks.fits_memory(count * BYTES_PER_NODE, f"{name} gives {count:,} nodes, which")


def _is_edge_array(array: NDArray[Any]) -> bool:
    if array.shape in ((2, 0), (0, 2), (0,)):
        return True
    if array.ndim != 2 or 2 not in array.shape or array.dtype.kind not in "iu":
        return False
    if array.shape == (2, 2):
        raise ValueError(
            "graph is a 2 × 2 integer array, which reads both as an adjacency matrix and as an edge array "
            "of two edges. For the matrix pass floats; for the edges pass "
            "scipy.sparse.coo_array((weights, (sources, targets)), shape=(n, n))"
        )
    return True


def edge_weights(weights: Any, edges: int, owner: str) -> NDArray[Any] | None:
    if weights is not None:
        weights = checks.array("weights", weights)
        _check_real("weights", weights.dtype)
        if weights.shape != (edges,):
            raise ValueError(f"weights has shape {weights.shape}, but {owner} has {edges} edges")
    return weights


def _from_edges(
    sources: NDArray[Any], targets: NDArray[Any], weights: NDArray[Any] | None, num_nodes: int | None, workers: int
) -> GraphArrays:
    """Take the quickest of three ways: a copy for sorted edges, one sort for equal weights, or SciPy."""
    if num_nodes is not None:
        check_node_count("num_nodes", num_nodes)
    low, high = extremes(weights)
    if _are_plain(low, high) and (rows := _copy_sorted(sources, targets, num_nodes, workers)):
        return GraphArrays(*rows, _relative(weights, low, high), high)

    if num_nodes is None:
        num_nodes = max(int(sources.max()), int(targets.max()), -1) + 1 if len(sources) else 0
        check_node_count("graph (by its largest index)", num_nodes)
    checks.in_range("graph", sources, num_nodes)
    checks.in_range("graph", targets, num_nodes)
    if weights is None or (low == high and _are_plain(low, high)):
        counted = _sort_unweighted(sources, targets, num_nodes, workers)
        return counted._replace(largest_weight=counted.largest_weight * high)
    pairs = sources.astype(np.int32), targets.astype(np.int32)
    return _merge(sp.coo_array((weights.astype(np.float64, copy=False), pairs), shape=(num_nodes, num_nodes)))


def _copy_sorted(
    sources: NDArray[Any], targets: NDArray[Any], num_nodes: int | None, workers: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]] | None:
    """`indptr` and `indices`, or None unless these unchecked edges are in range, sorted and distinct."""
    edges = len(sources)
    rows = num_nodes if num_nodes is not None else int(sources[-1]) + 1 if edges else 0
    if not 0 <= rows <= min(checks.MAX_NODES, checks.memory_bytes() // BYTES_PER_NODE):
        return None
    dtype = np.int32 if sources.dtype == targets.dtype == np.int32 else np.int64
    sources, targets = (np.require(ids, dtype, ["ALIGNED"]) for ids in (sources, targets))
    indptr, indices = np.zeros(rows + 1, np.int64), np.empty(edges, np.int32)

    def copy(span: tuple[int, int]) -> int:
        return int(kernels.push.copy_sorted_edges(sources, targets, indptr, indices, *span))

    threads = max(1, min(workers, edges // THREAD_EDGES))
    first, *others = pairwise(edges * part // threads for part in range(threads + 1))
    pending = [shared_pool().submit(copy, span) for span in others]
    largest = [copy(first), *(future.result() for future in pending)]
    nodes = max(rows, max(largest) + 1) if edges else rows
    if min(largest) < 0 or num_nodes not in (None, nodes):
        return None
    if nodes > rows:
        check_node_count("graph (by its largest index)", nodes)
        indptr = np.concatenate([indptr, np.zeros(nodes - rows, np.int64)])
    kernels.push.close_empty_rows(indptr)
    return indptr, indices


def _sort_unweighted(sources: NDArray[Any], targets: NDArray[Any], num_nodes: int, workers: int) -> GraphArrays:
    """Sort checked edges as 64-bit numbers, which NumPy vectorises."""
    pairs = np.empty((len(sources), 2), "<i4")
    pairs[:, 0], pairs[:, 1] = targets, sources
    keys = pairs.view("<i8").ravel()
    keys.sort()
    counts, is_first = None, np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    if not is_first.all():
        pairs = keys[is_first].view("<i4").reshape(-1, 2)
        repeats = np.flatnonzero(~is_first)
        counts = np.ones(len(pairs))
        np.add.at(counts, repeats - np.arange(1, len(repeats) + 1), 1.0)
    rows = _copy_sorted(pairs[:, 1], pairs[:, 0], num_nodes, workers)
    assert rows is not None
    low, high = extremes(counts)
    return GraphArrays(*rows, _relative(counts, low, high), high)


def _from_compressed(matrix: Any) -> GraphArrays:
    low, high = extremes(matrix.data)
    if not (_are_plain(low, high) and is_canonical(matrix.indptr, matrix.indices)):
        return _merge(matrix)
    if matrix.format == "csc":
        values = np.ones(matrix.nnz, bool) if low == high else matrix.data.astype(np.float64, copy=False)
        matrix = sp.csc_array((values, matrix.indices, matrix.indptr), shape=matrix.shape).tocsr()
    return GraphArrays(
        _kept(matrix.indptr, np.int64), _kept(matrix.indices, np.int32), _relative(matrix.data, low, high), high
    )


def _merge(matrix: Any) -> GraphArrays:
    """Check the weights of a COO, CSR or CSC matrix, add up its parallel edges and drop its zeros."""
    weights = matrix.data.astype(np.float64)  # before any sum: small integers would overflow
    low, high = extremes(weights)
    if not (low >= 0 and high < np.inf):
        edges = matrix.tocoo()
        at = np.flatnonzero(~((edges.data >= 0) & (edges.data < np.inf)))[0]
        raise _bad_weight(edges.row[at], edges.col[at], edges.data[at])
    unit = 2.0**64 if high > HUGE_WEIGHT else 1
    weights /= unit
    if matrix.format == "coo":
        result = sp.csr_array((weights, (matrix.row, matrix.col)), shape=matrix.shape)
    else:
        layout = sp.csr_array if matrix.format == "csr" else sp.csc_array
        result = layout((weights, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape).tocsr()
    result.sum_duplicates()
    result.eliminate_zeros()
    low, high = extremes(result.data)
    if low < high * WEIGHT_SPAN:
        raise ValueError("graph's weights span more than 300 orders of magnitude")
    indices = result.indices.astype(np.int32, copy=False)
    return GraphArrays(
        result.indptr.astype(np.int64), indices, _relative(result.data, low, high), min(high * unit, sys.float_info.max)
    )


def extremes(weights: NDArray[Any] | None) -> tuple[float, float]:
    """The lowest and the highest weight, or NaN. Block by block, they come from memory once."""
    if weights is None or not len(weights):
        return 1, 1
    blocks = (weights[start : start + BLOCK] for start in range(0, len(weights), BLOCK))
    found = np.array([(block.min(), block.max()) for block in blocks], np.float64)
    return float(found.min()), float(found.max())


def _are_plain(low: float, high: float) -> bool:
    """Whether weights with these extremes need no more than a division by the highest."""
    return 0 <= high * WEIGHT_SPAN < low <= high <= HUGE_WEIGHT


def _relative(weights: NDArray[Any] | None, low: float, high: float) -> NDArray[np.float64] | None:
    if weights is None or low == high:
        return None
    return _kept(weights, np.float64) if high == 1 else np.divide(weights, high, dtype=np.float64, casting="unsafe")


def _kept(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    """A copy, unless this is a view of a file mapped read-only, which its owner cannot change by accident."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly:
        return np.require(array, dtype, ["ALIGNED", "C_CONTIGUOUS", "ENSUREARRAY"])
    return np.array(array, dtype)


def has_two_numberings(graph: Any) -> bool:
    """Whether this is a NetworkX graph whose nodes count from 0 or 1, and are listed in another order."""
    networkx = sys.modules.get("networkx")
    if not (networkx and isinstance(graph, networkx.Graph) and all(isinstance(node, Integral) for node in graph)):
        return False
    counted = sorted(graph)
    return counted != list(graph) and counted[0] in (0, 1) and counted[-1] - counted[0] < len(counted)


def check_numbering(graph: Any, **choices: object) -> None:
    """Refuse a choice of nodes by number, where a number could mean two nodes."""
    if (given := [name for name, value in choices.items() if value is not None]) and has_two_numberings(graph):
        raise ValueError(
            f"does {given[0]} go by the numbers of the NetworkX graph's nodes, or by the other order in which it lists "
            "them? Pass networkx.to_scipy_sparse_array(graph, sorted(graph)) for the first, Graph(graph) for the second"
        )


def _from_networkx(graph: Any) -> sp.coo_array:
    position = {node: index for index, node in enumerate(graph)}
    sources: list[int] = []
    targets: list[int] = []
    weights, parallel = [], graph.is_multigraph()
    for source, neighbors in graph.adjacency():
        if parallel:
            ends = [target for target, edges in neighbors.items() for _ in edges]
            values = [edge.get("weight", 1) for edges in neighbors.values() for edge in edges.values()]
        else:
            ends, values = neighbors, [edge.get("weight", 1) for edge in neighbors.values()]
        sources += [position[source]] * len(values)
        targets += map(position.__getitem__, ends)
        weights += values
    unreadable = (str, list, tuple, dict, type(None))
    suspect = any(issubclass(kind, unreadable) for kind in set(map(type, weights)))
    if suspect or not (np.isfinite(array := np.array(weights, np.float64)) & (array >= 0)).all():
        at = next(i for i, weight in enumerate(weights) if isinstance(weight, unreadable) or not 0 <= weight < np.inf)
        nodes = list(position)
        raise _bad_weight(repr(nodes[sources[at]]), repr(nodes[targets[at]]), repr(weights[at]))
    pairs = np.array(sources, np.int32), np.array(targets, np.int32)
    return sp.coo_array((array, pairs), shape=(len(position), len(position)))


def _bad_weight(source: Any, target: Any, weight: Any) -> ValueError:
    return ValueError(f"graph's edge {source} → {target} has weight {weight}; weights must be finite and not negative")


def _check_real(name: str, dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
