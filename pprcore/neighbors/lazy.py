"""Neighbourhoods whose rows are computed only when a batch or a chunk of predictions needs them."""

import os
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers import checks
from pprcore._helpers.rows import RowSource, take_rows
from pprcore._helpers.threads import worker_count
from pprcore.graph import as_graph
from pprcore.neighbors import MODES, in_mode
from pprcore.ppr.push import Push
from pprcore.ppr.topk import approx_ppr_topk
from pprcore.store.placing import Placed, open_for


class LazyNeighbors(RowSource):
    """The matrix of :func:`ppr_neighbors`, bit for bit, without computing it.

    Loaders, ``receptive_field`` and chunked prediction take it in place of that matrix. With `store`, the folder of
    ``approx_ppr_topk(..., out=folder)``, rows are read from there. A store of another graph, with other parameters
    or for only some sources is refused; it may lack the nodes that have no edge, and its rows keep their own bits.
    """

    def __init__(
        self,
        graph: Any,
        mode: str = "topk",
        alpha: float = 0.25,
        eps: float = 1e-4,
        k: int | None = 32,
        normalization: str = "sym",
        weights: Any = None,
        num_nodes: int | None = None,
        workers: int | None = None,
        store: str | os.PathLike[str] | Placed | None = None,
    ) -> None:
        self.mode, self.graph = checks.choice("mode", mode, MODES), as_graph(graph, weights, num_nodes, workers)
        self.shape, self.workers = (self.graph.num_nodes, self.graph.num_nodes), workers
        self.parameters: dict[str, Any] = {"alpha": alpha, "eps": eps, "k": k, "normalization": normalization}
        worker_count(workers)  # checks it
        push = Push.checked(self.graph, **self.parameters)
        self.stored = None if store is None else open_for(push, store)

    def take(self, nodes: NDArray[np.integer]) -> sp.csr_array:
        if self.stored is None:
            ppr = approx_ppr_topk(self.graph, **self.parameters, sources=nodes, workers=self.workers)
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
