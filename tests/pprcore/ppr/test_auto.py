"""`eps="auto"` against exact PPR."""

import hashlib

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from ppr_jobs import assert_same_bits, precision, skewed_graph
from strategies import graphs, random_graph, seeds

from pprcore import Graph, approx_ppr_topk, exact_ppr, kernels
from pprcore.graph import incoming

alphas = st.sampled_from([0.05, 0.25, 0.6, 1.0])
sizes = st.sampled_from([1, 3, 8, 32, 128])


def undirected(first, second):
    matrix = Graph(np.array([first, second])).adjacency()
    return Graph(matrix + matrix.T > 0)


def dense_classes(nodes=3000, degree=190):
    """Four classes, numbered one after the other."""
    random, size = np.random.default_rng(0), nodes // 4
    first, second = random.integers(nodes, size=(2, nodes * degree // 2))
    return undirected(first, np.where(random.random(len(first)) < 0.4, first // size * size + second % size, second))


def ratings():
    """Users and films, a few of them very active."""
    users, films = (np.random.default_rng(0).random((2, 60_000)) ** [[1.5], [3]] * [[900], [1600]]).astype(int)
    return undirected(users, 900 + films)


def power_law():
    return undirected(*(20_000 * np.random.default_rng(0).random((2, 100_000)) ** 2).astype(int))


def assert_precise(graph, alpha=0.25, k=32):
    degrees = np.diff(graph.indptr)
    for sources in np.random.default_rng(0).permutation(np.flatnonzero(degrees))[:40], np.argsort(-degrees)[:20]:
        rows = approx_ppr_topk(graph, alpha, k=k, sources=sources)
        assert precision(rows, exact_ppr(graph, alpha, sources), k) >= 0.95


@given(graphs(max_nodes=200), alphas, sizes)
def test_scores_are_lower_bounds_and_rows_are_full(graph, alpha, k):
    exact, rows = exact_ppr(graph, alpha), approx_ppr_topk(graph, alpha, k=k)
    assert (rows.toarray() <= exact * (1 + 4e-7) + 1e-13).all()
    assert (rows.data > 0).all()
    assert (np.diff(rows.indptr) >= np.minimum((exact > 1e-8).sum(axis=1), k)).all()
    assert np.diff(rows.indptr).max() <= k


@given(graphs(max_nodes=300), alphas, sizes)
def test_the_top_k_are_nearly_those_of_exact_ppr(graph, alpha, k):
    assert precision(approx_ppr_topk(graph, alpha, k=k), exact_ppr(graph, alpha), k) >= 0.95


@given(graphs(directed=False, weighted=False), alphas, sizes)
def test_the_undirected_shortfall_has_a_bound(graph, alpha, k):
    rows = approx_ppr_topk(graph, alpha, k=k).tocoo()
    assert (exact_ppr(graph, alpha)[rows.coords] - rows.data <= 2e-4 * np.diff(graph.indptr)[rows.col] + 4e-7).all()


@pytest.mark.parametrize("make", [dense_classes, ratings, power_law, lambda: skewed_graph(5000)])
def test_random_sources_and_hubs_are_right(make):
    assert_precise(make())


@pytest.mark.parametrize(("alpha", "k"), [(0.25, 8), (0.25, 128), (0.1, 32)])
def test_other_settings_are_as_right(alpha, k):
    assert_precise(ratings(), alpha, k)


def test_neighbours_that_nearly_tie_are_told_apart():
    """The first pushes find few cycles here, although one more edge decides a neighbour's place."""
    assert_precise(undirected(*np.random.default_rng(0).integers(10_000, size=(2, 300_000))), k=8)


def test_a_long_row_finds_the_nodes_behind_heavy_edges():
    random = np.random.default_rng(0)
    edges, weights = random.integers(10_000, size=(2, 50_000)), random.lognormal(0, 2, 50_000)
    matrix = sp.coo_array((weights, tuple(edges)), shape=(10_000, 10_000))
    assert_precise(Graph(matrix + matrix.T), k=128)


def test_a_graph_too_large_to_reverse_is_as_right(monkeypatch):
    monkeypatch.setattr(incoming, "MAX_REVERSED_EDGES", 0)
    assert_precise(skewed_graph(5000))


def test_the_rows_of_movielens_are_not_the_lowest_numbered_neighbours(data_folder):
    users, films = np.loadtxt(data_folder / "links" / "movielens_train.tsv.gz", int, usecols=(0, 1)).T - 1
    assert_precise(undirected(users, users.max() + 1 + films))


def test_a_dense_graph_gives_its_classes_under_any_numbering():
    graph, sources = dense_classes(), np.arange(0, 3000, 30)
    rows = approx_ppr_topk(graph, sources=sources)
    votes = [np.bincount(row // 750).argmax() for row in rows.indices.reshape(-1, 32)]
    assert np.mean(votes == sources // 750) >= 0.98
    order = np.random.default_rng(0).permutation(3000)
    renumbered = approx_ppr_topk(graph.adjacency()[order][:, order], sources=np.argsort(order)[sources])
    assert_array_equal(renumbered.toarray(), rows.toarray()[:, order])


@given(graphs(directed=False, weighted=False, max_nodes=200), seeds, sizes)
def test_the_numbering_changes_no_score(graph, seed, k):
    order = np.random.default_rng(seed).permutation(graph.shape[0])
    original, renumbered = approx_ppr_topk(graph, k=k)[order].toarray(), approx_ppr_topk(graph[order][:, order], k=k)
    assert_allclose(np.sort(renumbered.toarray()), np.sort(original), rtol=1e-6)


def test_whole_rows_take_a_fixed_eps():
    graph = skewed_graph()
    assert_same_bits(approx_ppr_topk(graph, k=None), approx_ppr_topk(graph, eps=1e-4, k=None))


def test_the_leaves_of_a_star_tie():
    ppr = approx_ppr_topk(undirected(np.zeros(200_000, int), np.arange(1, 200_001)), sources=[0, 777])
    assert_array_equal(ppr.indices, [*range(32), *range(31), 777])


def test_a_long_path_fills_its_row_with_tiny_scores():
    path = sp.eye_array(1000, k=1)
    assert_allclose(approx_ppr_topk(path, k=200, sources=[0]).data, 0.25 * 0.75 ** np.arange(200), rtol=1e-4)


def test_a_top_that_cannot_settle_ends():
    graph = Graph(random_graph(3000, 30_000), num_nodes=3001).adjacency().tolil()
    graph[5, 3000] = 1e-200  # reachable, but no mass gets there
    assert approx_ppr_topk(graph, k=3001, sources=[0]).nnz == 3000


@pytest.mark.parametrize("instruction_set", kernels.SUPPORTED)
def test_every_build_and_machine_gives_the_same_bits(instruction_set, monkeypatch):
    monkeypatch.setattr(kernels, "push", kernels.load("push", instruction_set))
    numbers, digest = np.arange(20_000), hashlib.sha256()
    edges = np.stack([numbers % 997, numbers**2 // 7 % 1009 // (1 + numbers % 3 * 9)])
    for graph in Graph(edges, weights=numbers % 13 / 7), undirected(*edges):
        rows = approx_ppr_topk(graph)
        digest.update(rows.indices.astype("<i4").tobytes() + rows.data.tobytes())
    assert digest.hexdigest()[:16] == "b7539774a792011b"
