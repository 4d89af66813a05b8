"""The part of a graph that some targets' outputs depend on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pprcore import kernels
from pprcore._helpers import checks
from pprcore._helpers.rows import Rows, take_sparse
from pprcore._helpers.sparse import csr_from_arrays
from pprcore.batches.routes import Neighborhoods, Route, route_of


class Batch(NamedTuple):
    #: The rows of the features to feed, targets first.
    nodes: NDArray[np.int32]
    #: For each layer, first layer first, its matrix or its tuple of them, for ``Neighbors.from_csr(..., True)``.
    blocks: Sequence[Any]


def receptive_field(neighbors: Neighborhoods, targets: ArrayLike, layers: int) -> Batch:
    """Cut out what a model needs to compute its outputs for some nodes.

    Parameters
    ----------
    neighbors
        A square CSR matrix or `LazyNeighbors`; or a list with one, or a tuple of several, for each layer.
    targets
        Distinct nodes.
    layers
        How many times the model reads its neighbours.

    Returns
    -------
    The nodes and the matrices. The last layer's outputs equal the full graph's rows at `targets`, in that order.

    Examples
    --------
    >>> import scipy.sparse as sp
    >>> receptive_field(sp.eye_array(9, k=1, format="csr"), [4], layers=2).nodes.tolist()
    [4, 5, 6]
    """
    nodes, blocks = field_rows(route_of(neighbors, layers), targets)
    return Batch(nodes, [unwrapped([csr_from_arrays(*block) for block in layer]) for layer in blocks])


def unwrapped(blocks: Sequence[Any]) -> Any:
    """A layer with one matrix takes it bare."""
    return blocks[0] if len(blocks) == 1 else tuple(blocks)


def field_rows(route: Route, targets: ArrayLike) -> tuple[NDArray[np.int32], list[tuple[Rows, ...]]]:
    """`receptive_field`, with plain arrays for blocks. Layers whose blocks are equal share them."""
    count = route[0][0].shape[0] if route else checks.MAX_NODES
    nodes = checks.nodes("targets", targets, count)
    if repeats(nodes):
        raise ValueError("targets lists a node twice")
    blocks: list[tuple[Rows, ...]] = []
    latest: dict[int, Rows] = {}
    for layer in reversed(route):
        wanted = nodes
        for matrix in layer:
            nodes, latest[id(matrix)] = _extended(latest.get(id(matrix)), matrix, wanted, nodes)
        own = (latest[id(matrix)] for matrix in layer)
        blocks.append(tuple(rows if rows.columns == len(nodes) else rows._replace(columns=len(nodes)) for rows in own))
    return nodes, blocks[::-1]


def _extended(
    known: Rows | None, matrix: Any, wanted: NDArray[np.int32], nodes: NDArray[np.int32]
) -> tuple[NDArray[np.int32], Rows]:
    """Nodes keep their numbers, so the rows that a later layer took are the first that this one needs."""
    done = 0 if known is None else len(known.indptr) - 1
    if known is not None and done == len(wanted):
        return nodes, known
    data, columns, indptr, count = take_sparse(matrix, wanted[done:])
    nodes, indices = kernels.batch.renumber(nodes, columns, count)
    if known is not None:
        data, indices = np.concatenate([known.data, data]), np.concatenate([known.indices, indices])
        indptr = np.concatenate([known.indptr, indptr[1:] + known.indptr[-1]])
    return nodes, Rows(data, indices, indptr, len(nodes))


def repeats(nodes: NDArray[np.int32]) -> bool:
    ordered = np.sort(nodes)
    return bool((ordered[1:] == ordered[:-1]).any())
