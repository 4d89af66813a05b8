"""Computing personalized PageRank: exactly, or each source's top k by the push."""

from pprcore.ppr.exact import exact_ppr
from pprcore.ppr.topk import approx_ppr_topk
from pprcore.ppr.unlinked import related
from pprcore.store.format import Eps

__all__ = ["Eps", "approx_ppr_topk", "exact_ppr", "related"]
