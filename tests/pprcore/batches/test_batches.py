import gc
import pickle
import tempfile
import tracemalloc
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from planted import planted
from strategies import graphs

from pprcore import LazyNeighbors, approx_ppr_topk, ppr_neighbors
from pprcore._helpers.rows import take_rows
from pprcore.batches import NodeBatches, receptive_field
from pprcore.neighbors import MODES, lazy

GRAPH, X, Y = planted()


def assert_same_entries(actual, expected):
    assert actual.shape == expected.shape
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(actual, part), getattr(expected, part))


@given(graphs(), st.sampled_from(MODES), st.integers(0, 3))
def test_a_batch_holds_the_full_matrixs_rows_in_every_mode(graph, mode, layers):
    full, targets = ppr_neighbors(graph, mode, k=3), np.arange(graph.shape[0])[::-5]
    nodes, blocks = receptive_field(LazyNeighbors(graph, mode, k=3), targets, layers)
    expected = targets.tolist()
    for block in blocks[::-1]:
        rows = full[expected]
        expected += sorted(set(rows.indices.tolist()) - set(expected))
        assert block.shape == (rows.shape[0], len(expected))
        assert_same_entries(sp.csr_array((block.data, nodes[block.indices], block.indptr), shape=rows.shape), rows)
    assert nodes.tolist() == expected


def test_a_batch_allocates_nothing_of_the_graphs_size():
    count = 2_000_000
    ppr = sp.eye_array(count, k=7, format="csr", dtype=np.float32)
    ppr.indptr = ppr.indptr.astype(np.int64)  # SciPy's indexing would now copy the indices
    for features in (np.zeros((count, 2), np.float32, order="F"), sp.csr_array(ppr)):
        source = NodeBatches(features, ppr, np.zeros(count), [5, 1_000_000], layers=2)
        tracemalloc.start()
        x, _, _ = source.cut(source.nodes)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert x.shape[0] == 6
        assert peak < count / 20


@pytest.mark.parametrize("mode", MODES)
def test_only_the_rows_that_are_needed_are_computed_each_once(monkeypatch, mode):
    pushed = []

    def spy(*arguments, sources, **options):
        pushed.extend(sources)
        return approx_ppr_topk(*arguments, sources=sources, **options)

    monkeypatch.setattr(lazy, "approx_ppr_topk", spy)
    full, targets = ppr_neighbors(GRAPH, mode, k=4), [9, 200, 4]
    source = NodeBatches(X, LazyNeighbors(GRAPH, mode, k=4), Y, targets, layers=2)
    for part in (source.nodes[:2], source.nodes[1:], source.nodes):
        assert_same_entries(source.cut(part)[1][0], receptive_field(full, part, 2).blocks[0])
    assert sorted(pushed) == sorted({*targets, *full[targets].indices})
    with pytest.raises(ValueError, match="outside the targets"):
        source.cut(np.setdiff1d(np.arange(300), pushed)[:1])


@pytest.mark.parametrize("mode", MODES)
def test_a_store_replaces_the_push(tmp_path, monkeypatch, mode):
    approx_ppr_topk(GRAPH, k=4, normalization="sym", out=tmp_path / "ppr")
    neighbors, nodes = LazyNeighbors(GRAPH, mode, k=4, store=tmp_path / "ppr"), np.array([7, 299, 0])
    monkeypatch.delattr(lazy, "approx_ppr_topk")
    assert_same_entries(take_rows(neighbors, nodes), ppr_neighbors(GRAPH, mode, k=4)[nodes])


@pytest.mark.parametrize("weighted", [False, True])
def test_a_store_may_lack_the_nodes_without_edges(tmp_path, weighted):
    linked, small = np.setdiff1d(np.arange(305), [0, 1, 77, 303, 304]), sp.coo_array(GRAPH)
    small.data = np.random.default_rng(0).random(small.nnz) if weighted else small.data
    graph = sp.coo_array((small.data, (linked[small.row], linked[small.col])), shape=(305, 305))
    approx_ppr_topk(small, normalization="sym", out=tmp_path / "ppr")
    neighbors = LazyNeighbors(graph, store=tmp_path / "ppr")
    for nodes in (np.arange(305), np.array([304, 5, 77, 0, 9]), np.array([1])):
        assert_same_entries(take_rows(neighbors, nodes), ppr_neighbors(graph)[nodes])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": 0.1}, "alpha = 0.1, not 0.25"),
        ({"k": 16}, "k = 16, not 32"),
        ({"normalization": "row"}, "normalization"),
        ({"sources": [1, 2]}, "chosen sources"),
        ({"graph": sp.triu(GRAPH)}, "another graph"),
        ({"graph": GRAPH[:9, :9]}, "another graph"),
    ],
)
def test_a_store_of_something_else_is_refused(tmp_path, change, message):
    matrix = approx_ppr_topk(**{"graph": GRAPH, "normalization": "sym"} | change, out=tmp_path / "ppr")
    with pytest.raises(ValueError, match=message):
        LazyNeighbors(GRAPH, store=tmp_path / "ppr")
    with pytest.raises(TypeError, match="folder"):
        LazyNeighbors(GRAPH, store=matrix)


@pytest.mark.parametrize(("name", "value"), [("indices", 3), ("indices", -1), ("indptr", 10), ("indptr", -2)])
def test_a_corrupt_row_is_refused_when_it_is_read(name, value):
    ppr = ppr_neighbors(np.ones((3, 3)))
    getattr(ppr, name)[1] = value
    with pytest.raises(ValueError, match=r"corrupt|out of range"):
        receptive_field(ppr, [0], 1)


@pytest.mark.parametrize("kind", ["mapped", "view", "changed", "dense", "sparse"])
def test_workers_get_large_arrays_as_files(tmp_path, monkeypatch, kind):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((700, 2000), np.float32))
    features = np.load(tmp_path / "x.npy", mmap_mode="c" if kind == "changed" else "r")
    features = np.asarray(features)[600:0:-2, 100:] if kind == "view" else features[400:]
    if kind == "changed":
        features[5] = -1
    features = {"dense": np.asfortranarray, "sparse": sp.csr_array}.get(kind, np.asanyarray)(features)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    source = NodeBatches(features, ppr_neighbors(GRAPH), Y, None, layers=1)
    messages = [ForkingPickler.dumps(source) for _ in range(2)]
    assert len(messages[1]) < 2**17
    assert len(list(tmp_path.glob("pprcore-*"))) == {"mapped": 0, "view": 0, "sparse": 2}.get(kind, 1)
    assert (pickle.loads(messages[1]).features != features).sum() == 0
    del source
    gc.collect()
    assert not list(tmp_path.glob("pprcore-*"))
