"""Neighbourhoods whose rows are computed only when a batch or a chunk of predictions needs them."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from pprcore._helpers import checks
from pprcore._helpers.rows import RowSource, take_rows
from pprcore._helpers.threads import worker_count
from pprcore.graph import GraphLike, as_graph
from pprcore.neighbors.matrices import MODES, in_mode
from pprcore.ppr.push import Push
from pprcore.ppr.topk import approx_ppr_topk
from pprcore.store.format import Eps, Folder
from pprcore.store.renumbering import RenumberedStore, open_for


class LazyNeighbors(RowSource):
    """The matrix of :func:`ppr_neighbors`, bit for bit, without computing it.

    Loaders, ``receptive_field`` and chunked prediction take it in place of that matrix.

    Parameters
    ----------
    graph, mode, alpha, eps, k, normalization, weights, num_nodes, workers
        See :func:`ppr_neighbors`.
    store
        The folder of ``approx_ppr_topk(..., out=folder)``, to read the rows from. ``eps="auto"`` then accepts the
        store's eps. A store of another graph, with other parameters or for only some sources is refused. It may
        lack the nodes that have no edge, and its rows keep their own bits.

    Attributes
    ----------
    eps
        The eps that the rows are, or were, computed with.

    Examples
    --------
    >>> neighbors = LazyNeighbors([[0, 1, 2, 3], [1, 2, 3, 0]], k=2)
    >>> neighbors.take(np.array([3])).indices
    array([0, 3], dtype=int32)
    """

    def __init__(
        self,
        graph: GraphLike,
        mode: str = "topk",
        alpha: float = 0.25,
        eps: Eps = "auto",
        k: int | None = 32,
        normalization: str = "sym",
        weights: ArrayLike | None = None,
        num_nodes: int | None = None,
        workers: int | None = None,
        store: Folder | RenumberedStore | None = None,
    ) -> None:
        self.mode, self.graph = checks.choice("mode", mode, MODES), as_graph(graph, weights, num_nodes, workers)
        self.shape, self.workers = (self.graph.num_nodes, self.graph.num_nodes), workers
        worker_count(workers)  # checks it
        settings = Push.checked(self.graph, alpha, eps, k, normalization).settings
        self.alpha, self.eps, self.k, self.normalization, _ = settings
        self.stored = None
        if store is not None:
            self.stored, self.eps = open_for(store, self.graph, settings, any_eps=eps == "auto")

    def take(self, nodes: NDArray[np.integer]) -> sp.csr_array:
        if self.stored is None:
            ppr = approx_ppr_topk(
                self.graph,
                self.alpha,
                self.eps,
                self.k,
                sources=nodes,
                normalization=self.normalization,
                workers=self.workers,
            )
        else:
            ppr = take_rows(self.stored, nodes)
        return in_mode(ppr, self.graph, self.mode, nodes)


class KnownRows(RowSource):
    """Some rows of a square matrix: row i of `rows` belongs to ``nodes[i]``."""

    def __init__(self, nodes: NDArray[np.integer], rows: sp.csr_array) -> None:
        self.order = np.argsort(nodes).astype(np.int32)
        self.nodes, self.rows, self.shape = nodes[self.order].astype(np.int32), rows, (rows.shape[1], rows.shape[1])

    def take(self, nodes: NDArray[np.integer]) -> sp.csr_array:
        places = self.nodes.searchsorted(nodes.astype(np.int32, copy=False)).clip(max=len(self.nodes) - 1)
        if len(unknown := nodes[self.nodes[places] != nodes]):
            raise ValueError(f"node {unknown[0]} is outside the targets and layers that these rows were computed for")
        return take_rows(self.rows, self.order[places])


def for_targets(neighbors: Any, targets: NDArray[np.integer], layers: int) -> Any:
    """The rows that `layers` layers read for `targets`, each computed once. A matrix is returned as it is."""
    if not isinstance(neighbors, LazyNeighbors):
        return neighbors
    if sp.issparse(neighbors.stored) and neighbors.mode == "topk":
        return neighbors.stored
    if not (layers and len(targets)):
        return sp.csr_array(neighbors.shape, dtype=np.float32)
    wanted, nodes, rows = np.zeros(neighbors.shape[0], bool), list[NDArray[np.intp]](), list[sp.csr_array]()
    for _ in range(layers):
        wanted[rows[-1].indices if rows else targets] = True
        for done in nodes:
            wanted[done] = False
        nodes.append(np.flatnonzero(wanted))
        rows.append(neighbors.take(nodes[-1]))
    return KnownRows(np.concatenate(nodes), sp.vstack(rows, format="csr") if layers > 1 else rows[0])


def mean_row_length(neighbors: Any) -> float:
    """Of a matrix, or of what `for_targets` gives."""
    rows = neighbors.rows if isinstance(neighbors, KnownRows) else neighbors
    return rows.nnz / max(rows.shape[0], 1)
