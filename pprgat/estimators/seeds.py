"""Features for a graph that has none: the known labels, spread along the edges, and each node's degree."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import Graph
from pprgat.columns.labels import labelled
from pprgat.estimators.inputs import Nodes

# Saved models of format 1 depend on these and on the columns' order.
STEPS, DAMPING = 10, 0.8
FOLDS = 5


class Seeds(NamedTuple):
    """The labelled nodes, which a model without features keeps."""

    ids: list[str]
    codes: NDArray[Any]

    @classmethod
    def of(cls, nodes: Nodes, codes: NDArray[Any]) -> "Seeds":
        known, names = labelled(codes), nodes.names()
        return cls([str(names[node]) for node in known], codes[known])

    def features(self, nodes: Nodes, classes: int) -> np.ndarray:
        """For any graph that has some of these ids."""
        row_of = {name: row for row, name in enumerate(self.ids)}
        rows = np.array([row_of.get(str(name), -1) for name in nodes.names()], dtype=np.intp)
        if (rows < 0).all():
            raise ValueError("a model without features needs some of its labelled nodes, by id, and the graph has none")
        return spread(nodes.graph, [np.flatnonzero(rows >= 0)], self.codes[rows], classes)[0]


def lessons(
    graph: Graph, codes: NDArray[Any], classes: int, train: np.ndarray, held_out: np.ndarray, seed: int
) -> list[tuple[Any, np.ndarray]]:
    """Features and nodes: each fold of the training nodes is learned from the others' labels, and last, validation."""
    folds = np.array_split(np.random.default_rng(seed).permutation(train), min(FOLDS, len(train)))
    features = spread(graph, [*(np.setdiff1d(train, fold) for fold in folds), train], codes, classes)
    return list(zip(features, [*folds, held_out], strict=True))


def feature_count(classes: int) -> int:
    return 2 * classes + 3


def spread(graph: Graph, seeds: Sequence[NDArray[np.intp]], codes: NDArray[Any], classes: int) -> list[np.ndarray]:
    """One feature matrix for each group of `seeds`, from the labels of that group alone."""
    adjacency = graph.adjacency()
    degrees = np.log1p([np.diff(graph.indptr), np.bincount(graph.indices, minlength=graph.num_nodes)]).T / 4
    both_ways = adjacency + adjacency.T  # a label says something at either end of an edge
    weights = both_ways.sum(axis=1)
    step = (sp.diags_array(DAMPING / np.where(weights > 0, weights, 1)) @ both_ways).astype(np.float32)

    def features(nodes: NDArray[np.intp]) -> np.ndarray:
        known = np.zeros((graph.num_nodes, classes + 1), np.float32)
        known[nodes, :-1] = codes[nodes] if codes.ndim > 1 else codes[nodes, None] == np.arange(classes)
        known[nodes, -1] = 1
        near = far = step @ known
        for _ in range(STEPS - 1):
            far = step @ (known + far)
        # Shares, so that the features look alike whether few nodes or all are labelled.
        shares = [mass[:, :-1] / np.maximum(mass[:, -1:], 1e-30) for mass in (near, far)]
        return 2 * np.column_stack([*shares, near[:, -1] > 0, degrees]).astype(np.float32)

    return [features(nodes) for nodes in seeds]
