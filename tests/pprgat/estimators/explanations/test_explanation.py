"""Explanations, checked by taking away what they name."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from networks import GRAPH, HIDDEN, NETWORKS, SHOWN, X, Y, blend_of_all, fit, single

from backends.common.tasks import Task
from pprcore import Graph, exact_ppr
from pprgat import NodeClassifier, NodeRegressor
from pprgat.estimators.explanations import explaining
from pprgat.training.known_labels import KnownLabels
from pprgat.training.problem import Scene
from pprgat.training.structure import Structure

WORDS = explaining.Classes([0, 1, 2], False, np.ones(3))


def explain(fitted, scene, node, words=WORDS):
    return explaining.explain_all(fitted, scene, [node], pl.Series(range(300)), words)[0]


@pytest.fixture
def blended():
    return blend_of_all()


def without(scene, nodes=(), columns=()):
    """The scene in which these nodes have no features, label or identity, and no node has these features."""
    features, kept = scene.features.take(np.arange(300)), ~np.isin(np.arange(300), nodes)
    features = features * kept[:, None] * ~np.isin(np.arange(6), columns)
    known = scene.known
    known = KnownLabels(scene.structure, np.where(kept[known.nodes], known.nodes, -1), known.all_labels)
    return Scene(scene.structure, features.astype(np.float32), known, sp.diags_array(kept, dtype=np.float32).tocsr())


def margin(fitted, scene, node, direction):
    return fitted.ensemble.logits(scene, np.array([node]))[0] @ direction


def test_removing_what_is_named_changes_a_blends_margin_far_more_than_removing_as_much_else(blended):
    scene, random, falls = blended.scene(Graph(GRAPH), X, whole=False), np.random.default_rng(0), []
    for node in range(1, 16, 2):
        explanation = explain(blended, scene, node)
        direction = WORDS.aim(blended.ensemble.logits(scene, np.array([node]))[0]).direction
        others = explanation.neighbors.filter(pl.col("node") != node).sort("contribution", descending=True)
        near = others.filter(pl.col("ppr") > 0)["node"]  # a random node of the whole graph would be too easy a rival
        feature = int(explanation.features.sort("contribution")["feature"][-1])
        removals = [
            {"nodes": others["node"][:3]},
            {"nodes": random.choice(near, 3, replace=False)},
            {"nodes": others["node"][-3:]},
            {"columns": [feature]},
            {"columns": random.choice(np.delete(np.arange(6), feature), 1)},
        ]
        before = margin(blended, scene, node, direction)
        falls.append([before - margin(blended, without(scene, **gone), node, direction) for gone in removals])
    named, random_nodes, against, named_feature, random_feature = np.mean(falls, axis=0)
    assert named > 3 * abs(random_nodes)
    assert against < 0
    assert named_feature > 3 * abs(random_feature)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("sparse", [False, True])
def test_contributions_of_features_are_the_slopes_that_finite_differences_give(name, sparse):
    fitted, node = single(name), 8
    scene = fitted.scene(Graph(GRAPH), X, whole=False)
    rows = scene.features.take(np.arange(300))

    def scaled(factors):
        values = (rows * factors).astype(np.float32)
        return replace(scene, features=sp.csr_array(values) if sparse else values)

    explanation = explain(fitted, scaled(1), node)
    direction = WORDS.aim(fitted.ensemble.logits(scene, np.array([node]))[0]).direction
    feature, contribution, own = explanation.features.row(0)
    column, row = np.arange(6) == int(feature), np.arange(300)[:, None] == node
    total = explanation.sources["own features"] + explanation.sources.get("other nodes' features", 0)
    for part, expected in ((column, contribution), (column * row, own), (1, total)):
        above, below = (margin(fitted, scaled(1 + step * part), node, direction) for step in (2e-3, -2e-3))
        assert (above - below) / 4e-3 == pytest.approx(expected, abs=0.02, rel=0.03)


def test_links_are_credited_to_the_neighbours_under_any_numbering():
    fitted, order = single("links"), np.random.default_rng(0).permutation(300)
    first = explain(fitted, fitted.scene(Graph(GRAPH), X), 7)
    assert set(first.neighbors["node"]) == {7, *GRAPH[[7]].indices}
    scene = fitted.scene(Graph(GRAPH[order][:, order]), X[order], pl.Series(order).cast(pl.String))
    second = explain(fitted, scene, order.argsort()[7])
    assert order[second.neighbors["node"]].tolist() == first.neighbors["node"].to_list()
    np.testing.assert_allclose(second.neighbors["contribution"], first.neighbors["contribution"], atol=1e-4)


@pytest.mark.parametrize("node", [0, 1])
def test_each_range_of_nearby_labels_is_split_whole_among_the_labels_in_that_range(node):
    labelled = np.flatnonzero(~HIDDEN)
    known = KnownLabels(Structure(Graph(GRAPH)), labelled, np.eye(3)[Y[labelled]])
    reach = [GRAPH[[node]].indices, (GRAPH @ GRAPH)[[node]].indices, labelled]
    for at, nodes in enumerate(reach):
        slopes = np.random.default_rng(at).normal(size=12) * (np.arange(12) // 4 == at)
        credit = known.behind_nearby(node, slopes)
        assert credit.sum() == pytest.approx(slopes @ known.nearby(3)[node], abs=1e-5)
        assert set() < set(np.flatnonzero(credit)) <= set(nodes) & set(labelled) - {node}


def test_without_features_the_known_labels_get_the_credit():
    fitted = fit({}, None)
    scene = fitted.scene(Graph(GRAPH), None)
    slopes = np.random.default_rng(0).normal(size=(300, 6))
    assert scene.known.behind_spread(slopes).sum() == pytest.approx((slopes * scene.known.spread()[:, :6]).sum(), 1e-3)
    explanation = explain(fitted, scene, 7)
    strongest = explanation.neighbors.sort("contribution", descending=True)[:3]
    assert strongest["known"].to_list() == Y[strongest["node"]].tolist() == [explanation.label] * 3
    assert explanation.features.is_empty()


def test_it_is_of_the_prediction_that_was_made(blended):
    scene = blended.scene(Graph(GRAPH), X)
    probabilities = Task.of(Y, 3).probabilities(blended.ensemble.logits(scene))
    lifted = replace(WORDS, lifts=np.array([1, 1, 1e9]))
    for node, words, label in ((4, WORDS, probabilities[4].argmax()), (5, lifted, 2)):
        explanation = explain(blended, scene, node, words)
        assert (explanation.label, explanation.confidence) == (label, pytest.approx(probabilities[node, label], 1e-4))
    table = explain(blended, scene, 4).neighbors
    assert table["label"].to_list() == probabilities[table["node"]].argmax(axis=1).tolist()
    assert table["known"].fill_null(-1).to_list() == SHOWN[table["node"]].tolist()
    assert table["attention"].sum() == pytest.approx(1, abs=1e-5)


def test_a_number_is_explained_in_its_own_units():
    targets = pl.DataFrame({"size": X[:, 3], "price": 1000 * X[:, 4] + 5000})
    known = targets.select(pl.when(pl.Series(~HIDDEN)).then(pl.all()))
    model = NodeRegressor(epochs=60, settings=NETWORKS["nearby labels"]).fit(GRAPH, X, known)
    node = 1 + 2 * X[1::2, 4].argmax()
    explanation = model.explain(GRAPH, X, node, target="price")
    assert explanation.label == pytest.approx(model.predict(GRAPH, X)[node, 1], 1e-4)
    assert explanation.features.row(0)[:2] == ("4", pytest.approx(explanation.label - 5000, 0.3))
    listed = explanation.neighbors.drop_nulls("known")
    np.testing.assert_allclose(listed["known"], targets["price"][listed["node"]], rtol=1e-5)
    assert str(explanation).startswith(
        f"Node {node}: {explanation.label:.6g}\nContributions to the prediction of price"
    )


def test_several_labels_are_explained_together_and_none_by_the_nearest():
    model = NodeClassifier(epochs=40).fit(GRAPH, X, [[set(), {"a"}, {"a", "b"}][code] for code in Y])
    _, joined, confidences = model.predict_table(GRAPH, X)
    labels = [text.split("|") if text else [] for text in joined]
    nodes = [labels.index(wanted) for wanted in ([], ["a", "b"])]
    for node, explanation in zip(nodes, model.explain(GRAPH, X, nodes), strict=True):
        assert (explanation.label, explanation.confidence) == (labels[node], pytest.approx(confidences[node], 1e-4))
        assert sum(explanation.sources.values()) > 0


@pytest.mark.parametrize("layers", [1, 2])
def test_attention_alone_lists_exactly_the_nodes_that_matter(layers):
    model = NodeClassifier(k=5, eps=1e-7, epochs=10, settings={"attention_layers": layers}).fit(GRAPH, X, SHOWN)
    explanation, before = model.explain(GRAPH, X, 17), model.predict_proba(GRAPH, X)
    table = explanation.neighbors
    assert (explanation.label, explanation.confidence) == (before[17].argmax(), pytest.approx(before[17].max(), 1e-5))
    assert table["attention"].sum() == pytest.approx(1, abs=1e-5)
    direct = table.filter(pl.col("ppr") > 0)
    np.testing.assert_allclose(direct["ppr"], exact_ppr(GRAPH, sources=[17])[0, direct["node"]], atol=1e-5)
    listed = np.isin(np.arange(300), table["node"])[:, None]
    np.testing.assert_allclose(model.predict_proba(GRAPH, X + ~listed)[17], before[17], atol=1e-6)
    assert not np.allclose(model.predict_proba(GRAPH, X + listed)[17], before[17], atol=1e-3)
