"""A store as the PPR of a graph that may have more nodes, without edges, or number its nodes otherwise."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers.rows import RowSource, take_rows
from pprcore._helpers.sparse import csr_from_arrays
from pprcore.graph import Graph
from pprcore.store.format import Eps, Folder, Header, Settings, read_header
from pprcore.store.reader import check_settings, open_ppr, other_graph


class RenumberedStore(NamedTuple):
    """A store whose node i is the graph's node ``nodes[i]``."""

    folder: Folder
    nodes: NDArray[np.int32]


def open_for(
    store: Folder | RenumberedStore, graph: Graph, settings: Settings, any_eps: bool
) -> tuple[sp.csr_array | RowSource, Eps]:
    """The rows of all the graph's nodes, and the store's eps."""
    folder, given = store if isinstance(store, RenumberedStore) else (store, None)
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(
            "a PPR store is given as the folder of approx_ppr_topk(..., out=folder), which records the graph "
            f"and the parameters, not as {type(store).__name__}"
        )
    header = read_header(folder)
    nodes = match_nodes(folder, header, graph, given)
    settings = settings._replace(eps=header.eps) if any_eps else settings
    check_settings(folder, header, settings, "Make another store with the settings that are needed")
    if not header.all_sources:
        raise ValueError(f"The PPR store {folder} holds chosen sources only, and all nodes are needed")
    ppr = open_ppr(folder)
    return ppr if nodes is None else _Renumbered(ppr, nodes, graph.num_nodes), header.eps


def match_nodes(
    folder: Folder, header: Header, graph: Graph, nodes: NDArray[np.int32] | None = None
) -> NDArray[np.int32] | None:
    """The graph's nodes that the store's are, or None for all in order. The store of another graph is refused.

    The guess, `nodes`, is by default those that have an edge, since an edge list cannot name the others.
    """
    if header.num_nodes == graph.num_nodes and header.graph == graph.fingerprint:
        return None
    if nodes is None and header.num_nodes < graph.num_nodes:
        nodes = np.flatnonzero(graph.degrees).astype(np.int32)
    if nodes is None or len(nodes) != header.num_nodes:
        raise other_graph(Path(folder), header, graph.num_nodes)
    if header.graph != graph.fingerprint_among(nodes):
        raise other_graph(Path(folder), header, len(nodes))
    return nodes


class _Renumbered(RowSource):
    """A graph's PPR, from that of its `nodes` alone. Any other node's row is itself, with 1."""

    def __init__(self, ppr: sp.csr_array, nodes: NDArray[np.int32], count: int) -> None:
        self.ppr, self.nodes, self.shape = ppr, nodes, (count, count)
        self.places = np.full(count, -1, np.int32)
        self.places[nodes] = np.arange(len(nodes), dtype=np.int32)

    def take(self, nodes: NDArray[np.integer]) -> sp.csr_array:
        places = self.places[nodes]
        rows, lone = take_rows(self.ppr, places[places >= 0]), np.flatnonzero(places < 0)
        at = rows.indptr[lone - np.arange(len(lone))]
        lengths = np.ones(len(nodes), np.int64)
        lengths[places >= 0] = np.diff(rows.indptr)
        indices = np.insert(self.nodes[rows.indices], at, nodes[lone])
        rows = csr_from_arrays(np.insert(rows.data, at, 1), indices, np.r_[0, lengths.cumsum()], self.shape[1])
        rows.sort_indices()
        return rows
