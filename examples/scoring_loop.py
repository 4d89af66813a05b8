"""A process that stays running: it loads a model once, takes in new nodes and edges, and scores the new nodes."""

import tempfile

import numpy as np

from pprcore import Graph
from pprgat import NodeClassifier

random = np.random.default_rng(0)


def arrivals(first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Stands in for your source of events: new nodes' edges in both directions, and their features.

    Even nodes are of one class and odd nodes of the other, and each links to its own kind.
    """
    nodes = np.arange(first, first + count)
    sources = np.repeat(nodes, 3)
    targets = 2 * random.integers((first + count) // 2, size=len(sources)) + sources % 2
    edges = np.array([np.r_[sources, targets], np.r_[targets, sources]])
    return edges, random.normal(nodes[:, None] % 2, 1, (count, 4))


edges, features = arrivals(0, 1000)
graph = Graph(edges)
with tempfile.TemporaryDirectory() as folder:
    NodeClassifier(effort="fast").fit(graph, features, np.arange(1000) % 2).save(folder)
    model = NodeClassifier.load(folder)

for batch in range(3):
    first = graph.num_nodes
    edges, new_features = arrivals(first, 6)
    graph, features = graph.with_edges(add=edges), np.r_[features, new_features]
    # The first call prepares the new graph. The others cost only what their node reaches.
    answers = {node: model.predict(graph, features, nodes=[node]).item() for node in range(first, graph.num_nodes)}
    print(f"Batch {batch}: {answers}")
