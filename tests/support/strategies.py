"""Random graphs and neighbourhoods for the property tests."""

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)


@st.composite
def graphs(draw, directed=None, weighted=None, max_nodes=60):
    """A CSR adjacency matrix with hubs, sinks, self-loops and isolated nodes."""
    random = np.random.default_rng(draw(seeds))
    nodes = draw(st.integers(1, max_nodes))
    edges = (random.random((2, draw(st.integers(0, 5 * nodes)))) ** draw(st.sampled_from([1, 3])) * nodes).astype(int)
    matrix = sp.csr_array((10 ** random.uniform(-2, 2, edges.shape[1]), tuple(edges)), shape=(nodes, nodes))
    if not (draw(st.booleans()) if directed is None else directed):
        matrix = matrix + matrix.T
    if not (draw(st.booleans()) if weighted is None else weighted):
        matrix.data[:] = 1
    return matrix


@st.composite
def neighborhoods(draw, max_nodes=90):
    """A float32 (targets, nodes) CSR matrix with empty, short and full rows, and explicit zeros."""
    random = np.random.default_rng(draw(seeds))
    nodes = draw(st.integers(1, max_nodes))
    targets = draw(st.just(nodes) | st.integers(1, nodes))
    present = random.random((targets, nodes)) < random.choice([0, 0.1, 0.3, 1], (targets, 1))
    present[present.any(axis=1), 0] = True  # a hub in the transpose
    matrix = sp.csr_array(present.astype(np.float32))
    matrix.data[:] = 10 ** random.uniform(-5, 0, matrix.nnz) * (random.random(matrix.nnz) > 0.1)
    return matrix


def random_graph(nodes, edges, seed=0):
    """A (2, 2 * edges) undirected edge array."""
    pairs = np.random.default_rng(seed).integers(nodes, size=(2, edges))
    return np.hstack([pairs, pairs[::-1]])
