"""How long a fitted model takes for ten nodes of a large graph.

``python -m benchmarks.reports.few_nodes [NODES] [EDGES_PER_NODE]``
"""

import sys
import time

import numpy as np

from benchmarks.generated import planted_edges
from pprcore import Graph
from pprgat import NodeClassifier


def main(count: int = 1_000_000, degree: int = 10) -> None:
    random, edges = np.random.default_rng(0), planted_edges(count, degree=degree)
    graph, classes = Graph(np.r_[edges, edges[:, ::-1]], num_nodes=count), np.arange(count) * 4 // count
    features = random.standard_normal((count, 32), np.float32)
    features[np.arange(count), classes] += 1
    labels = np.where(random.random(count) < 2000 / count, classes, -1)
    model = NodeClassifier(effort="fast").fit(graph, features, labels)

    def timed(nodes: np.ndarray | None) -> tuple[float, np.ndarray]:
        started = time.perf_counter()
        probabilities = model.predict_proba(graph, features, nodes=nodes)
        return time.perf_counter() - started, probabilities

    chosen = random.integers(count, size=(201, 10))
    (first, *later), answers = zip(*map(timed, chosen), strict=True)
    whole, expected = timed(None)
    print(f"{graph}, {model.recipe_.architecture} network")
    print(f"All {count:,} nodes: {whole:.1f} s. The first ten: {first:.2f} s")
    print(f"Ten more: {1000 * np.median(later):.1f} ms (the median of {len(later)} calls)")
    print(f"The largest difference from the full prediction: {abs(np.array(answers) - expected[chosen]).max():.1e}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
