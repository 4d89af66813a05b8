"""`related` on published splits, and the cost of `Graph.with_edges`: ``python -m benchmarks.reports.related``.

It needs ``links/`` under PPRGAT_DATA. Settings are chosen on links held out of the training ones. Times are CPU time.
"""

import time
import timeit

import numpy as np
import scipy.sparse as sp

from pprcore import Graph, related
from pprcore.ppr.held_out import HeldOut
from pprcore.ppr.unlinked import ALPHA, DISCOUNT
from pprgat.datasets.files import user_folder

from .. import graphs

K = 20


def split(name: str) -> list[np.ndarray]:
    """The training and the test pairs of a user and an item, each numbered from 0."""
    folder, parts = user_folder("links"), ("train", "test")
    if name == "Gowalla":
        return [np.load(folder / "gowalla.npz")[part].astype(int) for part in parts]
    return [np.loadtxt(folder / f"movielens_{part}.tsv.gz", int, usecols=(0, 1)) - 1 for part in parts]


def recalls(name: str) -> None:
    train, test = split(name)
    first_item, items = np.vstack([train, test]).max(axis=0) + 1
    shape, users, among = (first_item + items,) * 2, np.unique(test[:, 0]), first_item + np.arange(items)
    known, wanted = (sp.csr_array((np.ones(len(p)), (p[:, 0], first_item + p[:, 1])), shape) for p in (train, test))
    graph, wanted = Graph(known + known.T), wanted[users]
    tuned = HeldOut(graph, np.arange(first_item), among, K).best_settings()
    for label, (alpha, discount) in ("default", (ALPHA, DISCOUNT)), ("tuned", tuned):
        started = time.process_time()
        rows = related(graph, users, K, among, alpha=alpha, discount=discount)
        seconds, recall = time.process_time() - started, np.mean((wanted * (rows > 0)).sum(1) / wanted.sum(1))
        print(f"| {name} | {label}: {alpha}, {discount} | {len(users):,} | {recall:.4f} | {seconds:.1f} |", flush=True)


def adding_edges() -> None:
    graph = graphs.power_law(1_000_000)
    edges = np.random.default_rng(1).integers(graph.num_nodes, size=(2, 1000))
    calls = lambda: graph.with_edges(edges), lambda: (graph.indptr.copy(), graph.indices.copy())
    adding, copying = (1e3 * min(timeit.repeat(call, timer=time.process_time, number=1, repeat=15)) for call in calls)
    print(f"Adding 1,000 edges to {graph} takes {adding:.1f} ms, and copying its arrays {copying:.1f} ms.")


if __name__ == "__main__":
    print(f"| Data | alpha, discount | Users | Recall@{K} | Seconds |\n|---|---|--:|--:|--:|")
    recalls("MovieLens")
    recalls("Gowalla")
    adding_edges()
