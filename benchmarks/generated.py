"""Generated graphs as plain arrays, which need none of the application's dependencies."""

import numpy as np
from numpy.typing import NDArray


def power_law_edges(nodes: int, edges_per_node: int = 5) -> NDArray[np.int64]:
    """(edges, 2), with degrees that follow a power law of exponent 3, and shuffled node numbers."""
    random = np.random.default_rng(0)
    ranks = (nodes * random.random((edges_per_node * nodes, 2)) ** 2).astype(np.int64)
    return random.permutation(nodes)[ranks]


def planted_edges(nodes: int, degree: int, classes: int = 4) -> NDArray[np.int64]:
    """(edges, 2), for about that mean degree. A third are drawn within a class, and nodes are numbered by class."""
    random, size = np.random.default_rng(0), nodes // classes
    first, second = random.integers(size * classes, size=(2, int(0.52 * degree * nodes)))
    within = random.random(len(first)) < 1 / 3
    return np.column_stack([first, np.where(within, first // size * size + second % size, second)])
