"""Which neighbour matrices each layer of a model reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers import checks
from pprcore._helpers.rows import RowSource, take_sparse
from pprcore._helpers.sparse import check_structure
from pprcore.neighbors.lazy import LazyNeighbors, for_targets

type Matrix = sp.sparray | sp.spmatrix | RowSource
#: One square matrix for all layers; or a list with, for each layer, a matrix or a tuple of them.
type Neighborhoods = Matrix | Sequence[Matrix | tuple[Matrix, ...]]
#: For each layer, the CSR matrices or row sources that it reads.
type Route = list[tuple[Any, ...]]


def route_of(neighbors: Neighborhoods, layers: int, count: int | None = None) -> Route:
    """Check that each of the `layers` has its matrices, all for `count` nodes."""
    checks.integer("layers", layers, 0)
    if not isinstance(neighbors, list | tuple):
        return [(_checked(neighbors, count),)] * layers
    if len(neighbors) != layers:
        raise ValueError(f"neighbors has the matrices of {len(neighbors)} layers, not {layers}")
    route = [tuple(layer) if isinstance(layer, tuple) else (layer,) for layer in neighbors]
    checked = {}
    for matrix in (matrix for layer in route for matrix in layer):
        if id(matrix) not in checked:
            checked[id(matrix)] = _checked(matrix, count)
            count = matrix.shape[0]
    return [tuple(checked[id(matrix)] for matrix in layer) for layer in route]


def precomputed(route: Route, targets: NDArray[np.integer]) -> Route:
    """The route with the rows of its `LazyNeighbors` that `targets` reach, each computed once."""
    lazy = {id(matrix): matrix for layer in route for matrix in layer if isinstance(matrix, LazyNeighbors)}
    for matrix in lazy.values():
        later = route[[any(each is matrix for each in layer) for layer in route].index(True) + 1 :]
        if all(len(layer) == 1 and layer[0] is matrix for layer in later):
            known = for_targets(matrix, targets, len(later) + 1)
        else:
            known = for_targets(matrix, _reached(later, targets), 1)
        route = [tuple(known if each is matrix else each for each in layer) for layer in route]
    return route


def _reached(route: Route, nodes: NDArray[np.integer]) -> NDArray[np.integer]:
    for layer in reversed(route):
        nodes = np.unique(np.concatenate([nodes, *(take_sparse(matrix, nodes).indices for matrix in layer)]))
    return nodes


def _checked(matrix: Any, count: int | None) -> Any:
    if not (sp.issparse(matrix) or isinstance(matrix, RowSource)):
        raise TypeError(f"ppr must be the SciPy matrix that ppr_neighbors(graph) gives, not {type(matrix).__name__}")
    if count is not None and matrix.shape != (count, count):
        raise ValueError(f"there are {count} nodes, so ppr must have shape {(count, count)}, not {matrix.shape}")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"neighbors must be square, not of shape {matrix.shape}")
    if sp.issparse(matrix) and matrix.format != "csr":  # a CSR matrix's rows are checked as they are read
        check_structure("ppr", matrix)
        return matrix.tocsr()
    return matrix
