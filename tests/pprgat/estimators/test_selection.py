"""The automatic choice: its plans, its blend, and that labels reach no place where they should not."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from planted import hide, planted
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from backends.common.tasks import Task
from pprcore import Graph
from pprgat import NodeClassifier
from pprgat.estimators import candidates, fitting, parts, portfolio
from pprgat.estimators.blend import Blend
from pprgat.estimators.portfolio import Sizes, plan_for
from pprgat.estimators.recognition import TrainingNodes

GRAPH, X, Y = planted(600)
PART = np.arange(600) % 4
VALIDATION, TEST = PART == 2, PART == 3
SHOWN = np.where(TEST, -1, Y)
SMALL = Sizes(nodes=5000, edges=50_000, features=100, labels=2000, validation=500, outputs=5, memory=2**34)


def short(name, **changes):
    return candidates.CANDIDATES[name] | {"epochs": 30} | changes


@pytest.fixture(scope="module")
def model():
    return NodeClassifier().fit(GRAPH, X, SHOWN, validation=VALIDATION)


def test_the_default_blends_several_networks_and_beats_a_linear_model(model):
    linear = LogisticRegression().fit(X[PART < 2], Y[PART < 2]).score(X[TEST], Y[TEST])
    assert np.mean(model.predict(GRAPH, X)[TEST] == Y[TEST]) > max(linear + 0.2, 0.9)
    assert sum(trial.outcome == "kept" for trial in model.trials_) > 1
    assert sum(trial.weight for trial in model.trials_) == pytest.approx(1)


def test_the_validation_score_is_that_of_the_predictions(model):
    assert model.validation_.score == pytest.approx(np.mean((model.predict(GRAPH, X) == Y)[VALIDATION]))


def test_another_graph_numbered_alike_gets_none_of_the_known_labels(model):
    graph, x, y = planted(600, seed=1)
    with pytest.warns(UserWarning, match="not the nodes of the training graph"):
        assert np.mean(model.predict(graph, x) == y) > 0.85


def test_a_short_chain_is_not_taken_for_the_start_of_a_long_one():
    random, chain = np.random.default_rng(0), sp.diags_array([np.ones(2999)] * 2, offsets=[1, -1], format="csr")
    x = random.standard_normal((3000, 6))
    nodes = TrainingNodes.of(Graph(chain), x, None, np.arange(2), np.eye(2))
    for count in range(2, 60):
        assert nodes.places(Graph(chain[:count, :count]), random.standard_normal((count, 6)), None) is None
    assert nodes.places(Graph(chain[:60, :60]), x[:60], None) is not None


def test_an_unlabelled_component_is_predicted_as_it_would_be_alone(model):
    graph, x, _ = planted(200, seed=1)
    beside = model.predict_proba(sp.block_diag([GRAPH, graph]), np.vstack([X, x]))
    with pytest.warns(UserWarning, match="not the nodes"):
        alone = np.vstack([model.predict_proba(GRAPH, X), model.predict_proba(graph, x)])
    assert np.mean(abs(beside - alone) < 1e-2) > 0.98  # a few PPR rows end on other nodes


@pytest.mark.parametrize("batch_size", [None, 64])
@pytest.mark.parametrize("name", ["nearby labels", "neighbours", "deep"])
def test_no_network_can_read_the_label_that_it_learns(name, batch_size):
    """On a matching, a walk returns as surely as it can. Random labels could then be copied from the inputs."""
    random, pairs = np.random.default_rng(0), np.arange(1200)
    labels, settings = random.integers(2, size=1200), short(name, epochs=10 if batch_size else 40, validate_every=40)
    model = NodeClassifier(settings=settings, batch_size=batch_size, validation_fraction=0)
    model.fit(np.array([pairs, pairs ^ 1]), np.ones((1200, 1)), labels)
    assert model.history_[-1]["train_loss"] > 0.65
    assert model.score(np.array([pairs, pairs ^ 1]), np.ones((1200, 1)), labels) < 0.57


def test_named_validation_labels_are_neither_learned_nor_read():
    changed, settings = np.where(VALIDATION, (Y + 1) % 3, SHOWN), short("neighbours", validate_every=30)
    first, second = (
        NodeClassifier(settings=settings).fit(GRAPH, X, y, validation=VALIDATION) for y in (SHOWN, changed)
    )
    assert_array_equal(first.embed(GRAPH, X), second.embed(GRAPH, X))


def test_neighbours_of_other_classes_inform_too():
    random, classes = np.random.default_rng(0), np.arange(900) % 3
    sources = np.repeat(np.arange(900), 4)
    targets = (sources + 1 + 3 * random.integers(300, size=len(sources))) % 900
    shown, hidden = hide(classes)
    graph, noise = np.array([np.r_[sources, targets], np.r_[targets, sources]]), random.normal(size=(900, 4))
    assert (
        np.mean((NodeClassifier(effort="fast").fit(graph, noise, shown).predict(graph, noise) == classes)[hidden]) > 0.8
    )


def test_a_few_labels_are_cross_validated():
    graph, x, y = planted(300)
    shown, hidden = hide(y, keep=10)
    model = NodeClassifier().fit(graph, x, shown)
    assert (model.validation_.scored_on, model.validation_.nodes) == ("cross-validation", np.sum(shown >= 0))
    assert np.mean((model.predict(graph, x) == y)[hidden]) > 0.75


def test_one_label_of_each_class_is_enough_without_features():
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: f"m{node}")
    model = NodeClassifier().fit(graph, None, {node: graph.nodes[node]["club"] for node in ("m0", "m33")})
    assert model.validation_.scored_on == "training"
    assert model.score(graph, None, dict(graph.nodes(data="club"))) > 0.85


def test_poor_candidates_are_dropped_and_diverging_ones_survived(monkeypatch):
    options = {
        "good": short("nearby labels"),
        "frozen": short("PPR attention", lr=1e-7, epochs=100, patience=100),
        "wild": short("deep", lr=1e30, clip=0.0, norm=False),
        "vast": short("deep", hidden=2048, epochs=10_000),
    }
    monkeypatch.setattr(candidates, "CANDIDATES", options)
    trials = NodeClassifier().fit(GRAPH, X, SHOWN, validation=VALIDATION).trials_
    assert [trial.outcome for trial in trials[2:4]] == ["diverged", "too costly"]
    assert trials[0].weight > 0.7
    assert trials[0].networks > trials[1].networks == 1


def test_the_blend_finds_the_true_weights_and_ignores_noise():
    random = np.random.default_rng(0)
    logits = random.normal(size=(3, 20_000, 3)) * 2
    chances = softmax(0.3 * logits[0] + 0.8 * logits[1] + [1, 0, -1], axis=1)
    classes = (random.random((20_000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    blend = Blend.fit(Task.of(classes, 3), logits, np.arange(20_000))
    assert_allclose(blend.weights, [0.3, 0.8, 0], atol=0.03)
    assert_allclose(blend.bias, [1, 0, -1], atol=0.06)
    assert blend.weights[2] == 0


def test_a_rare_classes_risk_matches_its_rate():
    graph, x, y = planted(3000, within=0, shares=(0.95, 0.05))
    shown, hidden = hide(y)
    risk = NodeClassifier(effort="fast").fit(graph, x, shown).predict_proba(graph, x)[hidden, 1]
    assert risk.mean() == pytest.approx(y[~hidden].mean(), rel=0.2)


def test_named_settings_give_just_that_network():
    (recipe,) = plan_for(SMALL, "best", {"k": 8}, stored=False).recipes.values()
    assert (recipe.architecture, recipe.k) == ("pprgat", 8)
    several = plan_for(SMALL, "standard", {"eps": 1e-3, "batch_size": 9}, stored=False).recipes.values()
    assert [(recipe.eps, recipe.batch_size) for recipe in several] == [(1e-3, 9)] * len(candidates.CANDIDATES)


@pytest.mark.parametrize("effort", portfolio.EFFORTS)
def test_plans_leave_out_what_is_too_large(effort):
    def recipes(stored=False, **changes):
        return list(plan_for(SMALL._replace(**changes), effort, {}, stored).recipes.values())

    assert any(each.links for each in recipes())
    assert not any(each.links for each in recipes(nodes=10**6))
    assert not any(
        each.nearby_labels or each.masked_labels for each in recipes(outputs=1000, labels=10**5, memory=2**28)
    )
    assert [each.architecture for each in recipes(nodes=10**7, edges=10**8)] == ["pprgat"]
    assert all(each.batch_size or each.edge_layers for each in recipes(nodes=10**5, labels=50_000))
    for features in (0, 100):
        reading = [each for each in recipes(stored=True, labels=10, features=features) if each.reads_ppr]
        assert {(each.alpha, each.k, each.normalization) for each in reading} == {(0.25, 32, "row")}


def test_many_small_graphs_are_learned_in_groups_and_without_their_ids(monkeypatch):
    monkeypatch.setattr(parts, "GROUP_NODES", 100)
    graphs, features, classes = zip(*(planted(60, seed) for seed in range(12)), strict=True)
    graph, x, y = sp.block_diag(graphs), np.vstack(features), np.concatenate(classes)
    groups = parts.groups_of(np.arange(720) // 60, np.arange(600)).reshape(12, 60)
    assert (groups == groups[:, :1]).all()
    assert np.bincount(groups[:, 0]).max() == 2
    model = NodeClassifier(effort="fast").fit(graph, x, np.where(np.arange(720) < 600, y, -1))
    assert model.recipe_.epochs < candidates.FAST_ON_FEW_FEATURES["epochs"]
    assert not model.recipe_.nearby_labels
    assert np.mean((model.predict(graph, x) == y)[600:]) > 0.8


@pytest.mark.parametrize("known", [2, 8])
def test_a_target_that_few_nodes_know_is_both_learned_and_checked(known):
    """Its interval needs errors on held-out nodes."""
    targets = np.ones((600, 2), np.float32)
    targets[known:, 1] = np.nan
    for seed in range(20):
        splits, _ = fitting._splits(Task.of(targets, 2), None, fitting.Request(seed=seed))
        assert all(np.concatenate(side).min() < known for side in zip(*splits, strict=True))
