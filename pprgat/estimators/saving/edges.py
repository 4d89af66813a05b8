"""What a saved model records of its training graph, found without copying the graph."""

import numpy as np

from pprcore import Graph
from pprcore._helpers.sparse import blocks

#: With fewer unusual weights than this, they are taken for rows that were repeated by accident.
WEIGHTED_SHARE = 0.1


def is_directed(graph: Graph) -> bool:
    """Whether reversing all edges changes the graph, told by a sum of 64-bit hashes of its edges."""
    difference = 0
    for edges, rows in blocks(graph.indptr):
        columns = graph.indices[edges]
        hashes = _mixed(np.minimum(rows, columns).astype(np.uint64) << 32 | np.maximum(rows, columns).astype(np.uint64))
        if graph.weights is not None:
            hashes = _mixed(hashes ^ graph.weights[edges].view(np.uint64))
        difference += int((hashes.view(np.int64) * np.sign(rows - columns)).sum())
    return difference % 2**64 != 0


def relies_on_weights(graph: Graph) -> bool:
    if graph.weights is None:
        return False
    sample = graph.weights[:: graph.num_edges // 2**16 + 1]
    return bool(np.mean(sample != np.median(sample)) > WEIGHTED_SHARE)


def _mixed(keys: np.ndarray) -> np.ndarray:
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        keys *= np.uint64(factor)
        keys ^= keys >> 31
    return keys
