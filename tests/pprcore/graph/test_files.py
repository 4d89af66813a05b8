import json
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from strategies import graphs, random_graph

from pprcore import Graph, approx_ppr_topk

EDGES = np.array([[0, 0, 1, 3], [1, 2, 2, 0]])
WEIGHTS = np.array([1.0, 2, 4, 8])


def traced(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def mapped_matrix(folder, matrix, mode="r"):
    arrays = []
    for name in ("data", "indices", "indptr"):
        np.save(folder / name, getattr(matrix, name))
        arrays.append(np.load(folder / f"{name}.npy", mmap_mode=mode))
    return sp.csr_array(tuple(arrays), shape=matrix.shape)


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(0)
    return Graph(random.integers(20_000, size=(2, 3_000_000)), random.random(3_000_000))


@given(graphs())
def test_a_saved_or_pickled_graph_gives_the_same_rows(tmp_path_factory, matrix):
    graph, folder = Graph(matrix), tmp_path_factory.mktemp("graph")
    graph.save(folder)
    for copy in (Graph.open(folder), pickle.loads(pickle.dumps(Graph.open(folder)))):
        assert copy.fingerprint == graph.fingerprint
        assert (approx_ppr_topk(copy, normalization="sym") != approx_ppr_topk(graph, normalization="sym")).nnz == 0


@pytest.mark.parametrize("nodes", [0, 3])
def test_a_graph_without_edges_is_saved(tmp_path, nodes):
    Graph(np.empty((2, 0), int), num_nodes=nodes).save(tmp_path / "new" / "folder")
    assert_array_equal(approx_ppr_topk(Graph.open(tmp_path / "new" / "folder")).toarray(), np.eye(nodes))


def test_opening_and_degrees_take_nothing_of_the_size_of_the_edges(tmp_path, large):
    large.save(tmp_path)
    degrees, peak = traced(lambda: Graph.open(tmp_path).degrees)
    assert peak < 1.5 * large.num_edges
    matrix = large.adjacency()
    assert_allclose(degrees, (matrix.sum(axis=0) + matrix.sum(axis=1)) / 2)


@pytest.mark.parametrize("dtype", [bool, np.float64])
def test_a_canonical_matrix_over_read_only_maps_is_not_copied(tmp_path, large, dtype):
    matrix = mapped_matrix(tmp_path, large.adjacency().astype(dtype))
    graph, peak = traced(lambda: Graph(matrix))
    assert peak < large.num_edges
    assert graph.fingerprint == Graph(matrix.copy()).fingerprint


def test_other_mapped_matrices_are_copied(tmp_path):
    unsorted = sp.csr_array(([1.0, 2, 3], [2, 0, 0], [0, 3, 3, 3]), shape=(3, 3))
    assert Graph(mapped_matrix(tmp_path, unsorted)).indices.tolist() == [0, 2]
    writable = mapped_matrix(tmp_path, Graph(random_graph(50, 200)).adjacency(), "r+")
    assert not np.shares_memory(Graph(writable).indices, writable.indices)


def test_the_fingerprint_tells_graphs_apart_and_not_their_forms():
    graph = Graph(EDGES, WEIGHTS)
    same = (
        Graph(EDGES[:, ::-1], 3 * WEIGHTS[::-1]),
        Graph(graph.adjacency().toarray()),
        Graph(graph.adjacency().tocsc()),
    )
    assert {other.fingerprint for other in same} == {graph.fingerprint}
    others = Graph(EDGES), Graph(EDGES, WEIGHTS, 5), Graph(EDGES[::-1], WEIGHTS), Graph(EDGES, WEIGHTS[::-1])
    assert len({graph.fingerprint, *(other.fingerprint for other in others)}) == 5
    assert graph.fingerprint[:16] == "72217cfa221016e6"  # stored files hold it


def test_saving_replaces_a_graph_whole_or_not_at_all(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    Graph(EDGES, WEIGHTS).save(tmp_path)
    old = Graph.open(tmp_path)
    Graph(EDGES).save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    assert_array_equal(old.weights, WEIGHTS / 8)

    monkeypatch.setattr(json, "dumps", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        old.save(tmp_path)
    assert Graph.open(tmp_path).fingerprint == Graph(EDGES).fingerprint


def test_another_program_s_file_is_not_replaced(tmp_path):
    (tmp_path / "graph.json").write_text('{"nodes": []}')
    with pytest.raises(ValueError, match="not written by"):
        Graph(EDGES).save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"nodes": []}']


@pytest.mark.parametrize("name", ["indptr", "indices", "weights", "graph"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-4], lambda data: b"", lambda data: data[:-4] + b"\1" + data[-3:]]
)
def test_damage_is_found(tmp_path, name, damage):
    Graph(EDGES, WEIGHTS).save(tmp_path)
    path = next(tmp_path.glob(f"{name}*"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match="is corrupt"):
        Graph.open(tmp_path)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("indices", [1, 2, 2, 4], "holds node 4"),
        ("indices", [2, 1, 2, 0], "not sorted"),
        ("indptr", [0, 3, 2, 3, 4], "indptr decreases"),
        ("indptr", [], "disagree in length"),
        ("weights", [1, 0.5], "disagree in length"),
        ("weights", [1, np.nan, 1, 0.5], "weights are not"),
    ],
)
def test_a_matching_fingerprint_does_not_excuse_bad_arrays(tmp_path, name, values, message):
    graph = Graph(EDGES, WEIGHTS)
    setattr(graph, name, np.array(values, getattr(graph, name).dtype))
    graph.save(tmp_path)
    with pytest.raises(ValueError, match=message):
        Graph.open(tmp_path)


def test_a_missing_or_newer_graph_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no graph\.json"):
        Graph.open(tmp_path)
    (tmp_path / "graph.json").write_text('{"kind": "pprcore.Graph", "format": 2}')
    with pytest.raises(ValueError, match="upgrade"):
        Graph.open(tmp_path)
