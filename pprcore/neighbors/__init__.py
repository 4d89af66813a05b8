"""Neighbourhoods: CSR matrices whose row i lists the nodes that i attends to."""

from pprcore.neighbors.checked import checked_arrays, neighbor_arrays
from pprcore.neighbors.lazy import LazyNeighbors
from pprcore.neighbors.matrices import MODES, gcn_neighbors, graph_neighbors, ppr_neighbors

__all__ = [
    "MODES",
    "LazyNeighbors",
    "checked_arrays",
    "gcn_neighbors",
    "graph_neighbors",
    "neighbor_arrays",
    "ppr_neighbors",
]
