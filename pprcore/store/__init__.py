"""PPR stores: the folders that ``approx_ppr_topk(..., out=folder)`` and ``pprgat ppr`` write."""

from pprcore.store.format import Header, read_header
from pprcore.store.reader import open_ppr, read_ids, read_queries, read_sources

__all__ = ["Header", "open_ppr", "read_header", "read_ids", "read_queries", "read_sources"]
