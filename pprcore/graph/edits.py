"""Adding and removing edges, for little more than the cost of copying the graph."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pprcore._helpers import checks
from pprcore.graph.inputs import WEIGHT_SPAN, GraphArrays, check_node_count, edge_weights, extremes


def edited(
    graph: GraphArrays, add: ArrayLike | None, remove: ArrayLike | None, weights: ArrayLike | None
) -> GraphArrays:
    """See `Graph.with_edges`."""
    if np.isnan(graph.largest_weight):
        raise ValueError(
            "Release 0.2 saved this graph without the unit of its weights. Build it again from its edges, "
            "or as Graph(graph.adjacency() * largest_weight)"
        )
    added, removed = _edges("add", add), _edges("remove", remove)
    given = edge_weights(weights, added.shape[1], "add")
    given = np.ones(added.shape[1]) if given is None else given.astype(np.float64)
    if len(bad := np.flatnonzero(~(np.isfinite(given) & (given >= 0)))):
        raise ValueError(f"weights holds {given[bad[0]]}, and weights must be finite and not negative")
    nodes = max(len(graph.indptr) - 1, int(added.max(initial=-1)) + 1)
    check_node_count("add (by its largest index)", nodes)
    if removed.size:
        graph = _without(graph, np.unique(removed, axis=1))
    keys, repeats = np.unique((added[0] << 32 | added[1])[given > 0], return_inverse=True)
    if len(keys) or nodes >= len(graph.indptr):
        graph = _with(graph, np.array([keys >> 32, keys % 2**32]), np.bincount(repeats, given[given > 0]), nodes)
    return graph


def _edges(name: str, value: ArrayLike | None) -> NDArray[np.int64]:
    edges = checks.array(name, [] if value is None else value)
    if not edges.size:
        return np.empty((2, 0), np.int64)
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu":
        raise ValueError(f"{name} must be integers of shape (2, E), not {edges.dtype} of shape {edges.shape}")
    checks.in_range(name, edges.ravel(), checks.MAX_NODES)
    return edges.astype(np.int64)


def _locate(graph: GraphArrays, edges: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Where each edge is, or would be, in `indices`, and whether it is. All rows are bisected at once."""
    start, end = (graph.indptr.take(edges[0] + step, mode="clip") for step in (0, 1))
    found = np.zeros(len(start), bool)
    while len(left := np.flatnonzero(start < end)):
        middle = (start[left] + end[left]) // 2
        gap = graph.indices[middle] - edges[1, left]
        found[left] |= gap == 0
        start[left], end[left] = np.where(gap < 0, middle + 1, start[left]), np.where(gap < 0, end[left], middle)
    return start, found


def _without(graph: GraphArrays, edges: NDArray[np.int64]) -> GraphArrays:
    places, found = _locate(graph, edges)
    if not found.all():
        raise ValueError("remove holds the edge {} → {}, which the graph lacks".format(*edges[:, found.argmin()]))
    starts, ends = [0, *(places + 1).tolist()], [*places.tolist(), None]

    def cut(array: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([array[start:end] for start, end in zip(starts, ends, strict=True)])

    indptr = _shifted(graph.indptr, edges[0], -1, len(graph.indptr) - 1)
    weights = None if graph.weights is None else cut(graph.weights)
    return GraphArrays(indptr, cut(graph.indices), *_rescaled(weights, graph.largest_weight))


def _with(graph: GraphArrays, edges: NDArray[np.int64], given: NDArray[Any], nodes: int) -> GraphArrays:
    """For sorted, distinct edges."""
    (places, found), unit = _locate(graph, edges), graph.largest_weight
    cuts = places[~found].tolist()

    def spliced(array: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
        pieces = [array[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        return np.concatenate([*chain(*zip(pieces, values.astype(array.dtype)[:, None], strict=False)), pieces[-1]])

    weights = graph.weights
    if weights is not None or found.any() or (given != unit).any():
        weights = np.ones(len(graph.indices)) if weights is None else weights
        sums = _as_given(weights[places[found]], unit) + given[found]
        with np.errstate(over="ignore"):  # `_rescaled` refuses it
            weights = spliced(weights, given[~found] / unit)
            weights[places[found] + np.cumsum(~found)[found]] = sums / unit
    indptr = _shifted(graph.indptr, edges[0, ~found], 1, nodes)
    return GraphArrays(indptr, spliced(graph.indices, edges[1, ~found]), *_rescaled(weights, unit))


def _shifted(indptr: NDArray[np.int64], rows: NDArray[np.int64], step: int, nodes: int) -> NDArray[np.int64]:
    """The offsets of `nodes` rows, after each of the sorted `rows` has grown by `step`."""
    offsets = np.repeat(step * np.arange(len(rows) + 1), np.diff(np.r_[0, rows + 1, nodes + 1]))
    offsets[: len(indptr)] += indptr
    offsets[len(indptr) :] += indptr[-1]
    return offsets


def _rescaled(weights: NDArray[np.float64] | None, unit: float) -> tuple[NDArray[np.float64] | None, float]:
    """Multiples of `unit` as multiples of the largest among them, and that weight."""
    low, high = extremes(weights)
    if not (low >= high * WEIGHT_SPAN and 0 < high * unit < np.inf):
        raise ValueError("The graph's weights would span more than 300 orders of magnitude")
    largest = float(_as_given(np.array([high]), unit)[0])
    if weights is None or low == high:
        return None, largest
    return weights if high == 1 else _as_given(weights, unit) / largest, largest


def _as_given(weights: NDArray[np.float64], unit: float) -> NDArray[np.float64]:
    """Undo the division by `unit`. That is exact for counts and other weights that fit float32."""
    with np.errstate(over="ignore"):
        short = (weights * unit).astype(np.float32).astype(np.float64)
    return np.where(short / unit == weights, short, weights * unit)
