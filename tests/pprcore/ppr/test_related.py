import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from planted import planted
from ppr_jobs import assert_same_bits, precision, skewed_graph
from strategies import graphs, seeds

from pprcore import Graph, exact_ppr, related
from pprcore.ppr.held_out import HeldOut


@given(graphs(max_nodes=200), seeds, st.sampled_from([0, 0.25, 1]), st.sampled_from([1, 10]), st.booleans())
def test_rows_are_the_best_unlinked_candidates_by_exact_ppr(graph, seed, discount, k, seed_sets):
    random, nodes, linked = np.random.default_rng(seed), graph.shape[0], graph.toarray() > 0
    starts = np.eye(nodes, dtype=bool) | (random.random((nodes, nodes)) < 0.02 * seed_sets)
    is_candidate = random.random(nodes) < random.choice([0.3, 1])
    expected = exact_ppr(graph, 0.85, personalization=starts) / np.maximum(linked.sum(axis=0), 1) ** discount
    allowed = is_candidate & ~starts & ~(starts @ linked)
    options = {"personalization": starts} if seed_sets else {}
    rows = related(graph, k=k, among=np.flatnonzero(is_candidate), discount=discount, **options)
    assert allowed[rows.toarray() > 0].all()
    assert np.diff(rows.indptr).max() <= k
    if len(judged := np.flatnonzero((expected * allowed > 1e-12).any(axis=1))):
        assert precision(rows[judged], (expected * allowed)[judged], k) >= 0.9


def test_scores_are_the_discounted_ppr():
    graph = Graph(planted()[0])
    rows = related(graph, discount=0.5).tocoo()
    assert_allclose(rows.data, (exact_ppr(graph, 0.85) / graph.out_weights**0.5)[rows.coords], rtol=0.3)


def test_a_hub_gets_a_full_row_from_beyond_its_neighbours():
    graph = skewed_graph(5000)
    assert np.diff(graph.indptr)[0] > 100
    assert related(graph, [0], k=5).nnz == 5


def test_rows_depend_on_neither_workers_nor_other_sources():
    graph = skewed_graph(2000)
    assert_same_bits(related(graph, [7, 1999, 7], workers=1), related(graph)[[7, 1999, 7]])


@pytest.mark.parametrize(("name", "value"), [("k", None), ("among", [10]), ("discount", -1), ("alpha", 0)])
def test_bad_arguments_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=f"^{name}"):
        related(np.ones((10, 10)), **{name: value})


def test_hidden_links_leave_the_graph_in_both_directions():
    matrix, nodes = planted()[0], np.arange(300)
    test = HeldOut(Graph(matrix), nodes[:100], nodes, 10)
    rest, (rows, heads) = test.graph.adjacency(), test.hidden.nonzero()
    assert matrix[test.sources[rows], heads].all()
    assert not (rest + rest.T)[test.sources[rows], heads].any()
    assert (rest != matrix)[100:, 100:].nnz == 0
    assert test.hidden.nnz == pytest.approx(matrix[:100].nnz / 5, rel=0.25)


def test_recall_and_ndcg_are_as_defined():
    test = HeldOut(Graph(planted()[0]), np.arange(300), np.arange(300), 3)
    test.hidden = sp.csr_array([[1.0, 1, 0, 0], [0, 0, 0, 1]])
    quality = test._quality(sp.csr_array([[0, 0.1, 0.9, 0.5], [0.3, 0, 0, 0]]))
    assert quality == pytest.approx((1 / 4, (1 / np.log2(4)) / (1 + 1 / np.log2(3)) / 2))
