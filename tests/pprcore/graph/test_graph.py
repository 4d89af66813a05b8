import pickle
from unittest import mock

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import seeds

from pprcore import Graph, approx_ppr_topk, exact_ppr
from pprcore._helpers import sparse
from pprcore.graph import inputs as graph_inputs

PATH = np.array([[0, 1, 2], [1, 2, 3]])
DENSE_PATH = np.eye(4, k=1)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def wide_read_only_csr():
    matrix = sp.csr_array(DENSE_PATH)
    matrix.indices, matrix.indptr = (read_only(a.astype(np.int64)) for a in (matrix.indices, matrix.indptr))
    matrix.data = read_only(matrix.data)
    return matrix


FORMS = {
    **{name: sp.coo_array(DENSE_PATH).asformat(name) for name in ("coo", "csr", "csc", "lil", "dok", "dia", "bsr")},
    **{f"dense {dtype}": DENSE_PATH.astype(dtype) for dtype in ("float16", "int64", "bool")},
    **{f"edges {dtype}": read_only(PATH.astype(dtype)) for dtype in ("int32", "int64", "uint8", "uint64")},
    "csr_matrix": sp.csr_matrix(DENSE_PATH),
    "64-bit read-only csr": wide_read_only_csr(),
    "edges as rows": PATH.T,
    "list of pairs": PATH.T.tolist(),
    "networkx": nx.path_graph("abcd", create_using=nx.DiGraph),
    "Graph": Graph(PATH),
    "pickled Graph": pickle.loads(pickle.dumps(Graph(PATH))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_directed_path_gives_one_result(form):
    result = approx_ppr_topk(FORMS[form], eps=1e-9).toarray()
    assert_array_equal(result, approx_ppr_topk(DENSE_PATH, eps=1e-9).toarray())
    assert_allclose(result[2], [0, 0, 4 / 7, 3 / 7], atol=1e-6)


def test_tensors_are_edge_arrays():
    torch = pytest.importorskip("torch")
    graph = Graph(torch.tensor(PATH), weights=torch.tensor([1.0, 2, 4], requires_grad=True))
    assert_array_equal(graph.adjacency().toarray(), np.diag([0.25, 0.5, 1], k=1))


@pytest.mark.parametrize("solve", [exact_ppr, lambda *a, **k: approx_ppr_topk(*a, eps=1e-9, **k).toarray()])
class TestSolvedByHand:
    def test_isolated_node(self, solve):
        assert_array_equal(solve(np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 0]]))[2], [0, 0, 1])

    def test_no_mass_is_lost_at_a_sink(self, solve):
        assert_allclose(solve([[0], [1]]), [[4 / 7, 3 / 7], [0, 1]], atol=1e-6)

    @pytest.mark.parametrize("make", [np.array, nx.MultiDiGraph])
    def test_parallel_edges_add_up(self, solve, make):
        edges = [(0, 1), (0, 1), (0, 2), (1, 0), (2, 0)]
        assert_allclose(solve(make(edges))[0], [4 / 7, 2 / 7, 1 / 7], atol=1e-6)

    def test_zero_weight_is_no_edge(self, solve):
        assert_array_equal(solve(PATH, weights=[1, 0, 1])[1], [0, 1, 0, 0])

    @pytest.mark.parametrize("weights", [np.full(3, 200, np.uint8), np.full(3, 1e308), np.full(3, 5e-324)])
    def test_extreme_weights_do_not_overflow(self, solve, weights):
        assert_allclose(solve([[0, 0, 0], [1, 1, 2]], weights=weights)[0], [4 / 7, 2 / 7, 1 / 7], atol=1e-6)

    def test_graphs_without_edges(self, solve):
        assert_array_equal(solve(np.empty((2, 0), int), num_nodes=3), np.eye(3))
        assert solve(np.empty((2, 0), int)).shape == (0, 0)


@given(
    seeds,
    st.sampled_from(["sorted", "sorted with repeats", "one pair swapped", "shuffled"]),
    st.sampled_from([None, [3], [1, 2, 8], [0, 1]]),
    st.sampled_from(["int32", "int64", "uint16", ">i8"]),
)
def test_every_way_of_building_gives_the_summed_matrix(seed, order, weight_values, dtype):
    random = np.random.default_rng(seed)
    nodes = random.integers(3, 30)
    edges = (random.random((2, random.integers(3, 120))) ** 2 * nodes).astype(dtype)
    if order != "shuffled":
        edges = edges[:, np.lexsort(edges[::-1])] if "repeats" in order else np.unique(edges, axis=1)
    if order == "one pair swapped":
        at = random.integers(edges.shape[1])
        edges[:, [at - 1, at]] = edges[:, [at, at - 1]]
    weights = None if weight_values is None else random.choice(weight_values, edges.shape[1])
    expected = np.zeros((nodes, nodes))
    np.add.at(expected, tuple(edges), 1 if weights is None else weights)
    expected /= max(expected.max(), 1)

    coo = sp.coo_array(
        (np.ones(edges.shape[1]) if weights is None else weights, tuple(edges.astype(int))), (nodes,) * 2
    )
    with mock.patch.object(graph_inputs, "THREAD_EDGES", 1), mock.patch.object(sparse, "BLOCK", 7):
        built = [Graph(form) for form in (coo, coo.tocsr(), coo.tocsc(), coo.toarray())]
        if edges.shape[1] != 2:
            built += [Graph(form, weights, nodes) for form in (edges, edges.T.copy())]
            assert Graph(edges, weights).num_nodes == edges.max() + 1
        assert_allclose(built[0].out_weights, expected.sum(axis=1))
    for graph in built:
        assert_array_equal(graph.indices, expected.nonzero()[1])
        assert_array_equal(graph.adjacency().toarray(), expected)
    assert len({graph.fingerprint for graph in built}) == 1


def test_input_is_neither_changed_nor_kept():
    matrix = sp.csr_array(([1.0, 0, 2, 3], [2, 1, 0, 0], [0, 4, 4, 4]), shape=(3, 3))
    graph = Graph(matrix)
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([2, 1, 0, 0], [1, 0, 2, 3])
    matrix.indices[:] = 99
    assert graph.indices.tolist() == [0, 2]


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_names_its_edge(weight):
    for make in (
        lambda: Graph(PATH, weights=[1, weight, 1]),
        lambda: Graph(np.diag([1, weight, 1], k=1)),
        lambda: Graph(sp.csc_array(np.diag([1, weight, 1], k=1))),
        lambda: Graph(nx.DiGraph([(1, 2, {"weight": weight})])),
        lambda: Graph([[1, 1, 0], [2, 2, 1]], weights=[weight, 5, 1]),
    ):
        with pytest.raises(ValueError, match="edge 1 → 2"):
            make()


def corrupt(layout, name, at, value):
    matrix = sp.coo_array(DENSE_PATH).asformat(layout)
    getattr(matrix, name)[at] = value
    return matrix


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (np.array([[0, 1], [1, 0]]), {}, "adjacency matrix and as an edge array"),
        (np.ones((3, 4)), {}, "graph must be a square"),
        (sp.csr_array((3, 4)), {}, "graph must be a square"),
        (PATH.astype(float), {}, "integer edge array"),
        ("cora", {}, "graph must be"),
        (np.eye(3) * 1j, {}, "graph must hold real"),
        (-PATH, {"num_nodes": 4}, "graph holds node -1"),
        (PATH, {"num_nodes": 3}, "graph holds node 3"),
        ([[0, 1, 2], [1, 2**32 + 2, 3]], {"num_nodes": 4}, "graph holds node 4294967298"),
        ([[0, 2**32 + 1, 2], [1, 2, 3]], {"num_nodes": 4}, "graph holds node 4294967297"),
        ([[-1, 1, 2], [1, 2, 3]], {}, "graph holds node -1"),
        ([[0, 1, 2], [1, 2, -3]], {}, "graph holds node -3"),
        ([[0, 1, 2], [1, 2, 2**31 - 1]], {}, "graph .* the limit"),
        (np.array([[0, 1, 2], [1, 2, 2**64 - 1]], np.uint64), {}, "graph .* the limit"),
        (nx.DiGraph([("a", "b", {"weight": "2"})]), {}, "edge 'a' → 'b' has weight '2'"),
        (PATH * 10**12, {}, "graph .* the limit"),
        (PATH, {"weights": [1, 2]}, "weights has shape"),
        (DENSE_PATH, {"weights": [1, 2, 3]}, "weights goes with an edge array"),
        (DENSE_PATH, {"num_nodes": 9}, "num_nodes is 9"),
        (corrupt("csr", "indices", 0, 10**6), {}, "graph holds node 1000000"),
        (corrupt("csc", "indices", 0, -4), {}, "graph holds node -4"),
        (corrupt("coo", "row", 0, 77), {}, "graph holds node 77"),
        (corrupt("lil", "rows", 0, [7]), {}, "graph holds node 7"),
        (corrupt("lil", "rows", 0, [1, 2]), {}, "graph is corrupt"),
        (corrupt("csr", "indptr", 1, 10**6), {}, "graph is corrupt"),
        (corrupt("csr", "indptr", -1, 10**6), {}, "graph is corrupt"),
    ],
)
def test_bad_graphs_are_refused(graph, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Graph(graph, **options)
