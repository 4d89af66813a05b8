"""Sparse top-k personalized PageRank and fused attention on plain arrays, without a framework."""

from pkgutil import extend_path

# Python started in a checkout imports this source folder; the compiled modules are in the installed one.
__path__ = extend_path(__path__, __name__)

from pprcore.graph import Graph
from pprcore.neighbors import LazyNeighbors, ppr_neighbors
from pprcore.ppr import approx_ppr_topk, exact_ppr, related
from pprcore.store import open_ppr

__all__ = ["Graph", "LazyNeighbors", "approx_ppr_topk", "exact_ppr", "open_ppr", "ppr_neighbors", "related"]
