import hashlib
import multiprocessing
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from processes import python
from strategies import graphs, random_graph, seeds

from pprcore import Graph, approx_ppr_topk, exact_ppr, kernels
from pprcore._helpers import checks
from pprcore.ppr import push

alphas = st.sampled_from([0.05, 0.25, 0.6, 1.0])
tolerances = st.sampled_from([1.0, 1e-2, 1e-4, 1e-7, 1e-12])
both_pushes = st.sampled_from(["auto", 1e-4])
ROUNDING = 2e-7


def bits(matrix):
    return matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tobytes()


def row_bound(graph, eps):
    return eps * np.maximum(np.diff(graph.indptr), 1).sum() + ROUNDING


@given(graphs(max_nodes=25), alphas)
def test_exact_ppr_matches_networkx(graph, alpha):
    source, reference = graph.shape[0] // 2, nx.from_scipy_sparse_array(graph, create_using=nx.DiGraph)
    expected = nx.pagerank(reference, 1 - alpha, {source: 1}, max_iter=2000, tol=1e-13)
    assert_allclose(exact_ppr(graph, alpha, [source])[0], [expected[node] for node in reference], atol=1e-9)


@given(graphs(), alphas, tolerances)
def test_estimates_are_below_exact_and_within_the_row_bound(graph, alpha, eps):
    exact, estimate = exact_ppr(graph, alpha), approx_ppr_topk(graph, alpha, eps, k=None).toarray()
    assert (estimate <= exact * (1 + ROUNDING) + 1e-13).all()
    assert ((exact - estimate).sum(axis=1) <= row_bound(graph, eps)).all()


@given(graphs(directed=False, weighted=False), alphas, tolerances)
def test_undirected_shortfall_is_at_most_eps_times_degree(graph, alpha, eps):
    shortfall = exact_ppr(graph, alpha) - approx_ppr_topk(graph, alpha, eps, k=None).toarray()
    assert (shortfall <= eps * np.diff(graph.indptr) + ROUNDING).all()


@given(graphs(max_nodes=700), tolerances, st.integers(1, 40) | st.just(600))
def test_top_k_are_the_largest_estimates_with_ties_to_the_lower_index(graph, eps, k):
    sources = np.arange(graph.shape[0])[:20]
    everything = approx_ppr_topk(graph, eps=eps, k=None, sources=sources).toarray()
    np.put_along_axis(everything, np.argsort(-everything, axis=1, kind="stable")[:, k:], 0, axis=1)
    result = approx_ppr_topk(graph, eps=eps, k=k, sources=sources)
    assert isinstance(result, sp.csr_array)
    assert bits(result) == bits(sp.csr_array(everything))


@given(graphs(), seeds, st.sampled_from([1e-30, 0.3, 7e25]))
def test_relabelling_and_weight_scaling_stay_within_the_bounds(graph, seed, factor):
    order = np.random.default_rng(seed).permutation(graph.shape[0])
    original = approx_ppr_topk(graph, eps=1e-6, k=None).toarray()[order][:, order]
    changed = approx_ppr_topk(graph[order][:, order] * factor, eps=1e-6, k=None).toarray()
    assert abs(original - changed).max() <= row_bound(graph, 1e-6)


@given(graphs(), st.sampled_from([("sym", 0.5), ("col", 1)]))
def test_normalization_applies_after_the_choice(graph, case):
    normalization, power = case
    degrees, expected = (graph.sum(axis=0) + graph.sum(axis=1)) / 2, approx_ppr_topk(graph, k=4).tocoo()
    off = expected.row != expected.col
    expected.data[off] *= (degrees[expected.row[off]] / degrees[expected.col[off]]) ** power
    assert_allclose(approx_ppr_topk(graph, k=4, normalization=normalization).toarray(), expected.toarray(), rtol=1e-6)


@given(graphs(max_nodes=400), seeds, st.integers(1, 4), st.sampled_from([5, None]), both_pushes)
def test_rows_do_not_depend_on_workers_or_other_sources(graph, seed, workers, k, eps):
    sources = np.random.default_rng(seed).integers(graph.shape[0], size=seed % 500)
    everything = approx_ppr_topk(graph, eps=eps, k=k, workers=1)
    assert bits(approx_ppr_topk(graph, eps=eps, k=k, sources=sources, workers=workers)) == bits(everything[sources])


@pytest.mark.parametrize("instruction_set", kernels.SUPPORTED)
def test_every_build_and_machine_gives_the_same_bits(instruction_set, monkeypatch):
    monkeypatch.setattr(kernels, "push", kernels.load("push", instruction_set))
    numbers = np.arange(6000)
    edges, digest = np.stack([numbers % 997, numbers**2 // 7 % 1009]), hashlib.sha256()
    for weights in (None, numbers % 13 / 7):
        digest.update(repr(bits(approx_ppr_topk(edges, eps=1e-4, weights=weights, normalization="sym"))).encode())
    assert digest.hexdigest()[:16] == "0c2d79c02e1342a2"
    larger = Graph(np.unique(edges, axis=1), num_nodes=2000)
    assert push.Push.checked(larger, 0.25, 1e-4, 32, "row").compact
    assert hashlib.sha256(repr(bits(approx_ppr_topk(larger, eps=1e-4))).encode()).hexdigest()[:16] == "02d6babdc0d5b01a"


def as_if_large():
    return mock.patch.object(push, "LARGE_GRAPH", 0)


@given(
    graphs(weighted=False, max_nodes=200),
    st.sampled_from([(0.05, 2e-4), (0.25, 1e-4), (0.25, 8e-6), (0.9, 6e-7), (0.9, 1.0)]),
    st.booleans(),
)
def test_32_bit_mass_keeps_the_bounds_up_to_its_limits(graph, options, undirected):
    graph, (alpha, eps) = (graph + graph.T > 0) if undirected else graph, options
    with as_if_large():
        assert push.Push.checked(Graph(graph), alpha, eps, None, "row").compact
        estimate = approx_ppr_topk(graph, alpha, eps, k=None).toarray()
    exact = exact_ppr(graph, alpha)
    assert (estimate <= exact * (1 + ROUNDING) + 1e-13).all()
    assert ((exact - estimate).sum(axis=1) <= row_bound(graph, eps)).all()
    assert not undirected or (exact - estimate <= eps * np.diff(graph.indptr) + ROUNDING).all()


@given(
    graphs(max_nodes=400),
    seeds,
    st.integers(1, 2),
    st.sampled_from([3, 40, None]),
    st.sampled_from([50, 2**20]),
    both_pushes,
)
def test_rows_do_not_depend_on_being_computed_in_the_order_of_the_nodes(graph, seed, workers, k, window, eps):
    sources = np.random.default_rng(seed).integers(graph.shape[0], size=seed % 500)
    with as_if_large(), mock.patch.object(push, "WINDOW_ENTRIES", window):
        everything = approx_ppr_topk(graph, eps=eps, k=k, normalization="sym")
        scattered = approx_ppr_topk(graph, eps=eps, k=k, normalization="sym", sources=sources, workers=workers)
    assert bits(scattered) == bits(everything[sources])


@given(graphs(max_nodes=30), seeds, alphas, st.sampled_from([1, 4, 32, None]), st.sampled_from([0, 2**17]), both_pushes)
def test_leaves_that_share_a_walk_get_the_rows_of_walks_alone(core, seed, alpha, k, large, eps):
    random, nodes = np.random.default_rng(seed), core.shape[0]
    leaves = random.choice([10, 300])
    hubs = sp.csr_array(
        (np.ones(leaves), (range(leaves), random.integers(min(nodes, 2), size=leaves))), (leaves, nodes)
    )
    back = hubs.T.multiply(random.random(leaves) < 0.7)  # some leaves are never reached
    graph = Graph(sp.block_array([[core + sp.eye_array(nodes) * (seed % 3 > 0), back], [hubs, None]]) > 0)
    if seed % 2:
        graph = Graph(graph.adjacency().multiply(random.integers(1, 4, graph.num_nodes)))
    sources = random.integers(graph.num_nodes, size=600)
    with mock.patch.object(push, "LARGE_GRAPH", large), mock.patch.object(push, "THREAD_WORK", 0):
        together = approx_ppr_topk(graph, alpha, eps, k=k, sources=sources, normalization="sym", workers=1)
        for row, source in enumerate(sources[:12]):
            assert bits(together[[row]]) == bits(
                approx_ppr_topk(graph, alpha, eps, k=k, sources=source, normalization="sym")
            )


def test_walks_of_many_pushes_reach_the_exact_values():
    graph, sources = Graph(random_graph(5000, 10_000)), [3, 4, 3]
    estimate = approx_ppr_topk(graph, 0.1, 1e-14, k=None, sources=sources).toarray()
    assert_allclose(estimate, exact_ppr(graph, 0.1, sources), rtol=ROUNDING, atol=1e-12)


@pytest.mark.parametrize("instruction_set", kernels.SUPPORTED)
def test_every_build_gives_the_same_bits_on_a_large_graph(instruction_set, monkeypatch):
    monkeypatch.setattr(kernels, "push", kernels.load("push", instruction_set))
    numbers = np.arange(600_000)
    edges = np.stack([numbers % 140_009, numbers**2 // 7 % 140_009 // (1 + numbers % 3 * 500)])
    matrix = Graph(edges).adjacency()
    graph, digest = Graph(matrix + matrix.T > 0), hashlib.sha256()
    for eps in (1e-4, 1e-6):  # 32-bit and 64-bit mass
        digest.update(repr(bits(approx_ppr_topk(graph, eps=eps, sources=numbers[:300] * 7919 % 140_009))).encode())
    assert digest.hexdigest()[:16] == "48807b1434e20c16"


def test_queries_that_alternate_between_settings_reuse_their_scratch():
    graph = Graph(random_graph(100, 300))
    kept = []
    for _ in range(2):
        for alpha in (0.1, 0.25, 0.5):
            approx_ppr_topk(graph, alpha, sources=[0])
        kept.append(list(graph.idle_pushers))
    assert len(kept[0]) == 3
    assert kept[0] == kept[1]
    for alpha in np.linspace(0.1, 0.9, 20 + os.cpu_count()):
        approx_ppr_topk(graph, alpha, sources=[0])
    assert len(graph.idle_pushers) <= push.SPARE_PUSHERS + os.cpu_count()


def test_one_graph_serves_many_threads_and_tolerances():
    edges = random_graph(500, 2000)
    graph, tolerances = Graph(edges), [1e-3, 1e-4] * 6
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda eps: bits(approx_ppr_topk(graph, eps=eps)), tolerances))
    assert results == [bits(approx_ppr_topk(edges, eps=eps)) for eps in tolerances]


@pytest.mark.parametrize("leaves", [50_000, 500_000, 1_000_000])  # 64-bit mass, 32-bit, and too many for it
def test_a_hub_is_neither_missed_nor_left_with_a_short_row(leaves):
    spokes = np.stack([np.zeros(leaves, int), np.arange(1, leaves + 1)])
    ppr = approx_ppr_topk(np.hstack([spokes, spokes[::-1]]), eps=1e-4, sources=[0, 777])
    assert_array_equal(ppr[[0]].indices, np.arange(32))
    assert_array_equal(ppr[[1]].indices, [0, 777])


def test_memory_is_little_more_than_the_output():
    graph = Graph(random_graph(60_000, 200_000))
    tracemalloc.start()
    ppr = approx_ppr_topk(graph, eps=1e-3, k=100, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ppr.nnz > 4e6
    # tracemalloc counts an array twice while NumPy shrinks it in place, which adds half of the output.
    assert peak < 1.8 * 8 * ppr.nnz


def test_an_output_too_large_for_memory_is_refused(monkeypatch):
    graph = Graph(random_graph(3000, 15_000))
    expected = approx_ppr_topk(graph, eps=1e-2, k=None)
    monkeypatch.setattr(checks, "memory_bytes", lambda: 10**7)
    assert bits(approx_ppr_topk(graph, eps=1e-2, k=None)) == bits(expected)
    with pytest.raises(MemoryError, match="lower k"):
        approx_ppr_topk(graph, eps=1e-7, k=None)
    with pytest.raises(MemoryError, match="fewer sources"):
        exact_ppr(graph)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("alpha", value) for value in (0, 1e-9, 1.5, np.nan, "0.2")),
        *(("eps", value) for value in (0, -1, 1e-300, np.inf, np.nan, None, "fast")),
        *(("k", value) for value in (0, -1, 2.5, True)),
        *(("sources", value) for value in ([-1], [10], [2**32], [0.5], [[0]], np.ones(10, bool))),
        ("normalization", "both"),
        ("workers", 0),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=f"^{name}"):
        approx_ppr_topk(np.ones((10, 10)), **{name: value})


def test_progress_goes_to_standard_error(capsys):
    approx_ppr_topk(np.ones((10, 10)), progress=True)
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_a_source_that_would_take_hours(workers):
    printed = python(f"""
        import os, signal, threading, numpy as np
        from pprcore import Graph, approx_ppr_topk
        edges = np.random.default_rng(0).integers(50_000, size=(2, 2_000_000))
        graph = Graph(edges)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            approx_ppr_topk(graph, alpha=1e-4, eps=1e-15, workers={workers})
        except KeyboardInterrupt:
            after, fresh = (approx_ppr_topk(g, eps=1e-15, sources=[0]) for g in (graph, edges))
            print("stopped", (after != fresh).nnz)
    """)
    assert printed == "stopped 0\n"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_works_after_a_fork():
    graph = Graph(random_graph(2000, 8000))
    expected = bits(approx_ppr_topk(graph))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(bits(approx_ppr_topk(graph)) != expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_core_loads_no_framework():
    loaded = python("import sys, pprcore, pprcore.kernels.fused, backends, pprgat.cli; print(*sys.modules)").split()
    assert not {"torch", "tensorflow", "keras", "jax"} & set(loaded)
