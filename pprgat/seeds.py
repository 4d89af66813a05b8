"""Features for a graph that has none: the known labels, spread along the edges, and each node's degree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import Graph

# Saved models of format 1 depend on these and on the columns' order.
STEPS, DAMPING = 10, 0.8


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
