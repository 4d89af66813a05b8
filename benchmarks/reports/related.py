"""`related` on published splits, and the cost of `Graph.with_edges`: ``python -m benchmarks.reports.related``.

It needs ``links/`` under PPRGAT_DATA. Settings are chosen on links held out of the training ones. Times are CPU time.
"""

import time
import timeit
from itertools import product

import numpy as np
import scipy.sparse as sp

from pprcore import Graph, related
from pprcore.ppr.held_out import HeldOut
from pprcore.ppr.unlinked import ALPHA, DISCOUNT
from pprgat.datasets.files import user_folder

from .. import graphs

K = 20
GRID = list(product((0.3, 0.5, 0.7, 0.85), (0, 0.1, 0.25, 0.4, 0.6)))


def split(name: str) -> list[np.ndarray]:
    """The training and the test pairs of a user and an item, each numbered from 0."""
    folder, parts = user_folder("links"), ("train", "test")
    if name == "Gowalla":
        return [np.load(folder / "gowalla.npz")[part].astype(int) for part in parts]
    return [np.loadtxt(folder / f"movielens_{part}.tsv.gz", int, usecols=(0, 1)) - 1 for part in parts]


class Ratings:
    def __init__(self, name: str) -> None:
        train, test = split(name)
        first_item, items = np.vstack([train, test]).max(axis=0) + 1
        shape, self.users, self.name = (first_item + items,) * 2, np.unique(test[:, 0]), name
        known, wanted = (sp.csr_array((np.ones(len(p)), (p[:, 0], first_item + p[:, 1])), shape) for p in (train, test))
        self.graph, self.wanted = Graph(known + known.T), wanted[self.users]
        self.held_out = HeldOut(self.graph, np.arange(first_item), first_item + np.arange(items), K)

    def print_recalls(self) -> None:
        for label, (alpha, discount) in ("default", (ALPHA, DISCOUNT)), ("tuned", self.held_out.best_settings()):
            started = time.process_time()
            rows = related(self.graph, self.users, K, self.held_out.among, alpha=alpha, discount=discount)
            seconds = time.process_time() - started
            recall = np.mean((self.wanted * (rows > 0)).sum(1) / self.wanted.sum(1))
            print(f"| {self.name} | {label}: {alpha}, {discount} | {rows.shape[0]:,} | {recall:.4f} | {seconds:.1f} |")


def best_defaults(sets: list[Ratings]) -> tuple[float, float]:
    """The alpha and the discount whose held-out NDCG is, on average, the largest share of each set's best."""
    ndcg = np.array([[ratings.held_out.of_ppr(*settings).ndcg for settings in GRID] for ratings in sets])
    return GRID[(ndcg / ndcg.max(axis=1, keepdims=True)).mean(axis=0).argmax()]


def adding_edges() -> None:
    graph = graphs.power_law(1_000_000)
    edges = np.random.default_rng(1).integers(graph.num_nodes, size=(2, 1000))
    calls = lambda: graph.with_edges(edges), lambda: (graph.indptr.copy(), graph.indices.copy())
    adding, copying = (1e3 * min(timeit.repeat(call, timer=time.process_time, number=1, repeat=15)) for call in calls)
    print(f"Adding 1,000 edges to {graph} takes {adding:.1f} ms, and copying its arrays {copying:.1f} ms.")


if __name__ == "__main__":
    both = [Ratings("MovieLens"), Ratings("Gowalla")]
    print("Held-out links favour the defaults alpha {} and discount {}.\n".format(*best_defaults(both)))
    print(f"| Data | alpha, discount | Users | Recall@{K} | Seconds |\n|---|---|--:|--:|--:|")
    for data in both:
        data.print_recalls()
    adding_edges()
