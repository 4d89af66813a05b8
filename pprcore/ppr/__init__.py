"""Computing personalized PageRank: exactly, or each source's top k by the push."""
