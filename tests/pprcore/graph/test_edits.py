import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import graphs, seeds

from pprcore import Graph

FIXTURES = Path(__file__).parents[2] / "fixtures"
RING = np.array([[0, 1, 2], [1, 2, 0]])


@given(graphs(), seeds, st.sampled_from(["none", "threes", "counts", "float32", "float64"]), st.integers(0, 3))
def test_the_result_is_the_graph_built_afresh(matrix, seed, kind, new_nodes):
    random, old, nodes = np.random.default_rng(seed), np.array(matrix.nonzero()), matrix.shape[0]
    added = random.integers(nodes + new_nodes, size=(2, random.choice([0, 1, 2, 40])))
    count = old.shape[1] + added.shape[1]
    weights = {
        "none": np.ones(count),
        "threes": np.full(count, 3.0),
        "counts": random.integers(1, 50, count).astype(float),
        "float32": random.random(count, np.float32).astype(float),
        "float64": random.random(count),
    }[kind]
    before, given = np.split(weights, [old.shape[1]])
    gone = random.random(len(before)) < random.choice([0, 0.2, 1])
    graph = Graph(sp.coo_array((before, tuple(old)), shape=matrix.shape))
    fingerprint, size = graph.fingerprint, max(nodes, added.max(initial=0) + 1)

    changed = graph.with_edges(added, old[:, gone], None if kind == "none" else given)
    entries = np.r_[before[~gone], given], tuple(np.hstack([old[:, ~gone], added]))
    fresh = Graph(sp.coo_array(entries, shape=(size, size)))
    assert_array_equal(changed.indptr, fresh.indptr)
    assert_array_equal(changed.indices, fresh.indices)
    assert_allclose(changed.adjacency().data, fresh.adjacency().data, rtol=1e-14)
    assert kind == "float64" or changed.fingerprint == fresh.fingerprint
    assert Graph(graph.adjacency()).fingerprint == fingerprint


def test_the_unit_of_the_weights_outlives_saving_and_copying(tmp_path):
    graph, expected = Graph(RING, weights=[2, 4, 8]), Graph([[0, 1, 2, 0], [1, 2, 0, 2]], weights=[2, 4, 8, 3])
    graph.save(tmp_path)
    for copy in Graph.open(tmp_path), Graph(graph), pickle.loads(pickle.dumps(graph)), graph.with_edges():
        assert copy.with_edges([[0], [2]], weights=[3]).fingerprint == expected.fingerprint


def test_saved_graphs_still_open_and_no_unit_is_guessed(tmp_path):
    """Never regenerate the fixtures. Release 0.2 wrote the first, and the second has the largest weight."""
    graph = Graph(RING, weights=[2, 4, 8])
    released, with_unit = (Graph.open(FIXTURES / name) for name in ("graph-1", "graph-1-with-unit"))
    assert released.fingerprint == with_unit.fingerprint == graph.fingerprint
    released.save(tmp_path)
    for copy in released, Graph.open(tmp_path):
        with pytest.raises(ValueError, match="without the unit of its weights"):
            copy.with_edges([[0], [2]])
    for copy in with_unit, Graph(released.adjacency() * 8):
        assert copy.with_edges([[0], [2]]).fingerprint == graph.with_edges([[0], [2]]).fingerprint


def test_a_weight_of_zero_adds_only_the_nodes():
    assert Graph(RING).with_edges([[0], [4]], weights=[0]).fingerprint == Graph(RING, num_nodes=5).fingerprint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"add": [[0, 1], [1, 2], [2, 0]]}, r"add must be integers of shape \(2, E\)"),
        ({"add": [[0.5], [1]]}, "add must be integers"),
        ({"add": [[-1], [1]]}, "add holds .*-1"),
        ({"add": [[2**40], [1]]}, "add holds"),
        ({"add": [[0], [1]], "weights": [1, 2]}, "add has 1 edges"),
        ({"add": [[0], [1]], "weights": [np.nan]}, "weights holds nan"),
        ({"add": [[0], [2]], "weights": [1e-305]}, "300 orders"),
        ({"remove": [[1], [0]]}, "1 → 0, which the graph lacks"),
        ({"remove": [[7], [0]]}, "7 → 0, which the graph lacks"),
    ],
)
def test_bad_edges_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Graph(RING).with_edges(**options)
