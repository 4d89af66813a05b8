"""What the tests of the store and of the cluster share."""

from contextlib import contextmanager

import numpy as np

from pprcore import Graph


def skewed_graph(nodes=600, seed=0):
    """Directed and weighted, with hubs, sinks and isolated nodes."""
    random = np.random.default_rng(seed)
    edges = (random.random((2, 5 * nodes)) ** 2 * (nodes - 3)).astype(int)
    return Graph(edges, weights=random.random(5 * nodes) + 0.1, num_nodes=nodes)


def assert_same_bits(actual, expected):
    assert actual.shape == expected.shape
    for name in ("indptr", "indices", "data"):
        assert getattr(actual, name).dtype == getattr(expected, name).dtype
        assert getattr(actual, name).tobytes() == getattr(expected, name).tobytes()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def loopback_client(workers, threads=1, processes=True):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = LocalCluster(n_workers=workers, threads_per_worker=threads, processes=processes, **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def precision(rows, exact, k):
    """The mean share of a row's places that hold a node with at least 99% of the exact k-th score."""
    kth = np.sort(exact)[:, -k:][:, :1]
    right = (exact >= 0.99 * kth) & (exact > 1e-12)  # below that, `exact` is not
    return np.mean((right & (rows.toarray() > 0)).sum(axis=1) / np.minimum(right.sum(axis=1), k))
