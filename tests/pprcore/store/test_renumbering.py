import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from ppr_jobs import assert_same_bits, skewed_graph

from pprcore import Graph, LazyNeighbors, approx_ppr_topk
from pprcore.graph import graph
from pprcore.store.renumbering import RenumberedStore


def spread(small, nodes, count):
    """`small` with node i called ``nodes[i]``, among `count` nodes."""
    edges = small.adjacency().tocoo()
    return Graph(sp.coo_array((edges.data, (nodes[edges.row], nodes[edges.col])), shape=(count, count)))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_store_serves_a_graph_that_numbers_its_nodes_otherwise(tmp_path, monkeypatch, weighted):
    monkeypatch.setattr(graph, "BLOCK", 16)  # shorter than a hub's row
    small = skewed_graph(200) if weighted else Graph(skewed_graph(200).adjacency() > 0)
    nodes = np.random.default_rng(0).permutation(230)[:200].astype(np.int32)
    large, stored = spread(small, nodes, 230), approx_ppr_topk(small, normalization="sym", out=tmp_path)
    expected = np.eye(230, dtype=np.float32)
    expected[np.ix_(nodes, nodes)] = stored.toarray()
    rows = LazyNeighbors(large, store=RenumberedStore(tmp_path, nodes)).take(np.arange(230)[::-1])
    assert_same_bits(rows, sp.csr_array(expected[::-1]))

    with pytest.raises(ValueError, match="other edges"):
        LazyNeighbors(large, store=RenumberedStore(tmp_path, np.roll(nodes, 1)))
    outsider = np.setdiff1d(np.arange(230), nodes)[0]
    for edge in (outsider, nodes[0]), (nodes[0], outsider), (outsider, outsider):
        extra = sp.coo_array(([1.0], ([edge[0]], [edge[1]])), shape=(230, 230))
        with pytest.raises(ValueError, match="other edges"):
            LazyNeighbors(large.adjacency() + extra, store=RenumberedStore(tmp_path, nodes))


def test_nodes_without_edges_cost_no_copy_of_the_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "BLOCK", 2**12)
    small = Graph(sp.csr_array(np.random.default_rng(0).random((1000, 1000)) < 0.5))
    approx_ppr_topk(small, eps=1, k=2, normalization="sym", out=tmp_path)
    large = spread(small, np.arange(1, 1001), 1002)
    _ = large.degrees
    tracemalloc.start()
    LazyNeighbors(large, eps=1, k=2, store=tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.indices.nbytes / 2
