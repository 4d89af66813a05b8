import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from ppr_jobs import assert_same_bits, contents, precision, skewed_graph
from strategies import graphs, seeds

from pprcore import LazyNeighbors, approx_ppr_topk, exact_ppr, open_ppr, store

alphas = st.sampled_from([0.05, 0.25, 0.6, 1.0])


def seed_sets(nodes, seed, count=30):
    """From one node to all of them, with weights of several sizes."""
    random = np.random.default_rng(seed)
    chosen = random.random((count, nodes)) < random.choice([0, 0.03, 0.2, 1], (count, 1))
    chosen[range(count), random.integers(nodes, size=count)] = True
    return chosen * 10 ** random.uniform(-1, 1, chosen.shape)


@pytest.mark.parametrize(("eps", "tolerance"), [("auto", 1e-3), (1e-9, 1e-7)])
def test_a_sink_returns_to_all_the_seeds(eps, tolerance):
    graph, expected = [[0.0, 1, 0], [1, 0, 0], [0, 0, 0]], [[16 / 35, 12 / 35, 1 / 5]]
    assert_allclose(exact_ppr(graph, personalization=[[1, 0, 1]]), expected)
    assert_allclose(approx_ppr_topk(graph, eps=eps, personalization=[[1, 0, 1]]).toarray(), expected, atol=tolerance)


@given(graphs(max_nodes=25), alphas, seeds)
def test_exact_ppr_matches_networkx(graph, alpha, seed):
    weights, reference = seed_sets(graph.shape[0], seed, 1), nx.from_scipy_sparse_array(graph, create_using=nx.DiGraph)
    expected = nx.pagerank(reference, 1 - alpha, dict(enumerate(weights[0])), max_iter=2000, tol=1e-13)
    assert_allclose(exact_ppr(graph, alpha, personalization=weights)[0], list(expected.values()), atol=1e-9)


@given(graphs(), alphas, seeds, st.sampled_from([1.0, 1e-2, 1e-4, 1e-7, 1e-12]))
def test_a_numeric_eps_keeps_its_bounds(graph, alpha, seed, eps):
    weights = seed_sets(graph.shape[0], seed)
    exact = exact_ppr(graph, alpha, personalization=weights)
    rows = approx_ppr_topk(graph, alpha, eps, k=None, personalization=weights).toarray()
    assert (rows <= exact * (1 + 4e-7) + 1e-13).all()
    assert ((exact - rows).sum(axis=1) <= eps * np.maximum(np.diff(graph.indptr), 1).sum() + 4e-7).all()


@given(graphs(max_nodes=300), alphas, seeds, st.sampled_from([3, 32]))
def test_the_default_finds_the_top_k_with_lower_bounds(graph, alpha, seed, k):
    weights = seed_sets(graph.shape[0], seed)
    exact = exact_ppr(graph, alpha, personalization=weights)
    rows = approx_ppr_topk(graph, alpha, k=k, personalization=weights)
    assert (rows.toarray() <= exact * (1 + 4e-7) + 1e-13).all()
    assert precision(rows, exact, k) >= 0.93


def test_a_row_depends_on_neither_the_form_nor_the_scale_nor_the_other_rows():
    graph, weights = skewed_graph(), seed_sets(600, 0, count=200)
    expected = approx_ppr_topk(graph, personalization=weights, workers=1)
    assert_same_bits(approx_ppr_topk(graph, personalization=sp.csc_matrix(weights * 2.0**1000), workers=2), expected)
    assert_same_bits(approx_ppr_topk(graph, personalization=weights[7]), expected[[7]])
    assert approx_ppr_topk(graph, personalization=weights[:0]).shape == (0, 600)


def test_a_store_knows_its_seed_sets(tmp_path):
    graph, weights = skewed_graph(), seed_sets(600, 0, count=600)
    approx_ppr_topk(graph, personalization=weights, out=tmp_path)
    assert_same_bits(open_ppr(tmp_path, graph), approx_ppr_topk(graph, personalization=weights))
    before = contents(tmp_path)
    for call, message in (
        (lambda: approx_ppr_topk(graph, personalization=weights[::-1], out=tmp_path), "made for other seed sets"),
        (lambda: approx_ppr_topk(graph, out=tmp_path), "made for seed sets"),
        (lambda: LazyNeighbors(graph, normalization="row", store=tmp_path), "made for seed sets"),
        (lambda: store.read_sources(tmp_path), "belong to seed sets"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("function", [approx_ppr_topk, exact_ppr])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"personalization": [[1, 0]]}, r"shape \(queries, 3\)"),
        ({"personalization": [[1, 0, 0], [0, 0, 0]]}, "no positive weight in row 1"),
        ({"personalization": [[1, -1, 0]]}, "-1.0 in row 0, at node 1"),
        ({"personalization": sp.csr_array([[1, 0, np.nan]])}, "nan in row 0, at node 2"),
        ({"personalization": {0: 1}}, "matrix of real numbers"),
        ({"personalization": [[1, 0, 0]], "sources": [0]}, "only one of them"),
    ],
)
def test_bad_seed_sets_are_named(function, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(np.ones((3, 3)), **options)


def test_seed_sets_have_no_degree_to_normalise_by():
    with pytest.raises(ValueError, match="only 'row'"):
        approx_ppr_topk(np.ones((3, 3)), normalization="sym", personalization=[[1, 0, 0]])
