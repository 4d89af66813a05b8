import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from planted import planted
from strategies import graphs

from pprcore import Graph
from pprgat.training.known_labels import DAMPING, FOLDS, STEPS, KnownLabels
from pprgat.training.structure import Structure


def dense_edges(matrix):
    edges = np.maximum(matrix.toarray(), matrix.toarray().T) * (1 - np.eye(matrix.shape[0]))
    return edges / (edges[edges > 0].mean() if edges.any() else 1)


def test_nearby_labels_follow_their_dense_formulas():
    matrix, _, classes = planted(40)
    matrix = matrix * np.random.default_rng(0).uniform(1, 3, matrix.shape)
    nodes, edges = np.arange(0, 40, 2), dense_edges(matrix)
    known = KnownLabels(Structure(Graph(matrix)), nodes, np.eye(3)[classes[nodes]])
    step, folds = edges / edges.sum(axis=1, keepdims=True), np.full(40, -1)
    folds[nodes] = np.arange(20) % FOLDS
    two = edges @ step * (1 - np.eye(40))
    far = sum(np.linalg.matrix_power(DAMPING * step, power) for power in range(1, STEPS + 1)) * (
        folds != folds[:, None]
    )
    for found, walk, prior in zip(np.hsplit(known.nearby(3), 3), (edges, two, far), (0.5, 0.5, 0), strict=True):
        mass = walk @ known.evidence
        assert_allclose(found[:, :3], mass[:, :3] / (mass[:, 3:] + prior), atol=1e-5)


@given(graphs(), st.integers(0, 100))
def test_a_nodes_inputs_do_not_depend_on_its_own_label(matrix, seed):
    """Its label trades places with one that this graph lacks, so that their mean stays the same."""
    random, count = np.random.default_rng(seed), matrix.shape[0]
    nodes, labels = np.r_[random.permutation(count), -1], random.normal(size=(count + 1, 2))
    traded = labels[np.r_[count, 1:count, 0]]
    first, second = (KnownLabels(Structure(Graph(matrix)), nodes, each) for each in (labels, traded))
    node = nodes[0]
    assert_allclose(first.nearby(3)[node], second.nearby(3)[node], atol=1e-5)
    assert_allclose(first.visible(first.fold_of(node)), second.visible(second.fold_of(node)), atol=1e-5)
    assert not np.allclose(first.visible(), second.visible())


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_edge_weights_follow_their_dense_formulas_in_any_unit(scale):
    matrix = planted(30)[0] * np.random.default_rng(0).uniform(1, 3, (30, 30))
    structure, edges = Structure(Graph(matrix * scale)), dense_edges(matrix)
    looped = edges + np.eye(30)
    assert_allclose(structure.edges("mean").toarray(), edges / edges.sum(axis=1, keepdims=True), rtol=1e-5)
    assert_allclose(structure.edges("sym").toarray(), looped / np.outer(*[looped.sum(axis=1) ** 0.5] * 2), rtol=1e-5)
    assert_allclose(structure.links.toarray(), edges / np.linalg.norm(edges, axis=1, keepdims=True), rtol=1e-5)
