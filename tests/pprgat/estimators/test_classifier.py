import networkx as nx
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from planted import hide, planted
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, recall_score

from pprgat import NodeClassifier
from pprgat.columns.labels import encode, stratified

GRAPH, X, Y = planted()
SHOWN, HIDDEN = hide(Y)


@pytest.fixture(scope="module")
def model():
    return NodeClassifier(epochs=60).fit(GRAPH, X, SHOWN)


def linear(x, y, hidden):
    return LogisticRegression().fit(x[~hidden], y[~hidden]).predict(x[hidden])


def test_a_helpful_graph_helps_here_and_on_another_graph(model):
    accuracy = np.mean(model.predict(GRAPH, X)[HIDDEN] == Y[HIDDEN])
    assert accuracy > np.mean(linear(X, Y, HIDDEN) == Y[HIDDEN]) + 0.2
    assert model.score(GRAPH, X, np.where(HIDDEN, Y, -1)) == accuracy
    assert model.score(*planted(200, seed=1)) > 0.85


@pytest.mark.filterwarnings("ignore:these are not the nodes")
def test_the_default_blend_serves_another_graph_too():
    model = NodeClassifier().fit(GRAPH, X, SHOWN)
    assert len(model.trials_) > 1
    assert model.score(GRAPH, X, np.where(HIDDEN, Y, -1)) > 0.88
    assert model.score(*planted(200, seed=1)) > 0.85


def test_a_random_graph_does_not_hurt():
    graph, x, y = planted(1500, within=0, signal=2)
    shown, hidden = hide(y)
    predicted = NodeClassifier(effort="fast").fit(graph, x, shown).predict(graph, x)
    assert np.mean(predicted[hidden] == y[hidden]) > np.mean(linear(x, y, hidden) == y[hidden]) - 0.025


def test_a_rare_class_is_found_and_keeps_its_low_risk():
    graph, x, y = planted(1500, within=0, signal=1.3, shares=(0.96, 0.04))
    shown, hidden = hide(y)
    models = [NodeClassifier(epochs=60, class_weight=weight).fit(graph, x, shown) for weight in ("auto", None)]
    auto, plain = (recall_score(y[hidden], model.predict(graph, x)[hidden]) for model in models)
    assert auto > plain + 0.1
    assert models[0].predict_proba(graph, x)[hidden, 1].mean() == pytest.approx(y[hidden].mean(), rel=0.4)


def test_the_features_units_and_container_do_not_matter(model):
    expected = model.predict_proba(GRAPH, X)
    rescaled = X.astype(float) * [1e6, 1e-4, 1, 1, 1, 1] + [0, 0, 2000, 0, 0, 0]
    for x in (rescaled, sp.coo_array(X), torch.tensor(X).to_sparse(), pl.DataFrame(X)):
        np.testing.assert_allclose(clone(model).fit(GRAPH, x, SHOWN).predict_proba(GRAPH, x), expected, atol=0.02)


def test_without_features_labels_spread_to_new_nodes_too():
    names = [f"n{node}" for node in range(300)]
    model = NodeClassifier(effort="fast").fit(GRAPH[:250, :250], None, SHOWN[:250], ids=names[:250])
    order = np.random.default_rng(0).permutation(300)
    predicted = model.predict(GRAPH[order][:, order], ids=[names[node] for node in order])
    assert np.mean((predicted == Y[order])[order >= 250]) > 0.8
    with pytest.raises(ValueError, match="labelled nodes"):
        model.predict(GRAPH)


def test_several_labels():
    y = np.column_stack([Y == 0, Y < 2, X[:, 5] > 0]).astype(int)
    model = NodeClassifier(epochs=60).fit(GRAPH, X, hide(y)[0])
    expected = f1_score(y, model.predict(GRAPH, X), average="micro")
    assert model.score(GRAPH, X, y) == pytest.approx(expected)
    assert expected > 0.88


@pytest.mark.parametrize(
    ("labels", "codes", "classes"),
    [
        ([7, -1, 3], [1, -1, 0], [3, 7]),
        ([7, None, 3], [1, -1, 0], [3, 7]),
        (np.array([7, np.nan, 3]), [1, -1, 0], [3, 7]),
        (torch.tensor([[7], [-1], [3]]), [1, -1, 0], [3, 7]),
        (np.array([255, 0], np.uint8), [1, 0], [0, 255]),
        ([True, None, False], [1, -1, 0], [False, True]),
        (["b", -1, "a", None, "", np.nan], [1, -1, 0, -1, -1, -1], ["a", "b"]),
        (pl.Series(["NA", None, "007"]), [1, -1, 0], ["007", "NA"]),
        ([{"a", "b"}, None, ["b"], set()], [[1, 1], [-1, -1], [0, 1], [0, 0]], ["a", "b"]),
        ([[1, 1], [-1, -1], [0, 1]], [[1, 1], [-1, -1], [0, 1]], [0, 1]),
    ],
)
def test_labels_as_users_hold_them(labels, codes, classes):
    assert [part.tolist() for part in encode(labels)] == [codes, classes]


def test_the_split_is_stratified_and_keeps_every_class():
    codes = np.repeat([0, 1, 2], [80, 20, 1])
    kept, held = stratified(codes, np.arange(101), 0.25, seed=3)
    assert (np.bincount(codes[kept]).tolist(), np.bincount(codes[held]).tolist()) == ([60, 15, 1], [20, 5])


def test_validation_labels_are_not_learned():
    validation = np.flatnonzero(~HIDDEN)[::4]
    changed = SHOWN.copy()
    changed[validation] = (changed[validation] + 1) % 3
    first, second = (NodeClassifier(epochs=2).fit(GRAPH, X, y, validation=validation) for y in (SHOWN, changed))
    np.testing.assert_array_equal(first.embed(GRAPH, X), second.embed(GRAPH, X))
    assert first.history_[0]["val_loss"] != second.history_[0]["val_loss"]


def test_it_clones_repeats_and_leaves_the_random_state(model):
    state = torch.get_rng_state()
    again = clone(model).fit(np.array(GRAPH.nonzero()), X, SHOWN)
    np.testing.assert_array_equal(again.predict_proba(GRAPH, X), model.predict_proba(GRAPH, X))
    assert torch.equal(state, torch.get_rng_state())
    assert again.set_params(k=5).get_params()["k"] == 5


def test_the_embedding_is_what_the_last_layer_reads(model):
    logits = model.model_.stages[-1](torch.tensor(model.embed(GRAPH, X)), None)
    (weight,), bias = model._fitted.ensemble.blend
    calibrated = weight * logits.detach() + torch.tensor(bias)
    np.testing.assert_allclose(calibrated.softmax(1), model.predict_proba(GRAPH, X), atol=1e-5)


def test_a_networkx_graph_with_two_named_labels():
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: f"m{node}")
    model = NodeClassifier(effort="fast").fit(
        graph, None, {f"m{node}": graph.nodes[f"m{node}"]["club"] for node in (0, 1, 32, 33)}
    )
    assert model.score(graph, None, dict(graph.nodes(data="club"))) > 0.85
    assert model.explain(graph, None, "m5").label == "Mr. Hi"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GRAPH, X[:-1], Y), "features has 299 rows"),
        ((GRAPH, X, Y[:-1]), "labels has 299 rows"),
        ((GRAPH, np.where(X > 3, np.nan, X), Y), "fill_missing"),
        ((GRAPH, np.where(X > 3, np.inf, X), Y), "infinite"),
        ((GRAPH, X, np.full(300, -1)), "no node has a label"),
        ((GRAPH, X, np.where(Y > 0, 1, -1)), "two classes"),
        ((GRAPH, X, X[:, 0]), "not measurements"),
        ((GRAPH, X, np.arange(300)), "look like ids"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        NodeClassifier().fit(*arguments)


def test_misuse_is_named(model):
    with pytest.raises(ValueError, match="not fitted"):
        NodeClassifier().predict(GRAPH, X)
    with pytest.raises(ValueError, match="trained on 6 features, not 5"):
        model.predict(GRAPH, X[:, :5])
    with pytest.raises(ValueError, match="'cuda:99' is not available"):
        NodeClassifier(device="cuda:99").fit(GRAPH, X, Y)


def test_a_frames_columns_are_matched_by_name():
    frame = pl.DataFrame(X, list("fedcba"))
    model = NodeClassifier(epochs=4).fit(GRAPH, frame, SHOWN)
    np.testing.assert_array_equal(model.predict_proba(GRAPH, frame[list("abcdef")]), model.predict_proba(GRAPH, frame))
    with pytest.raises(ValueError, match=r"lacks columns .*: 'a'"):
        model.predict(GRAPH, frame.rename({"a": "z"}))


@pytest.mark.parametrize("row", [list, np.array, torch.tensor])
def test_a_list_of_0_and_1_rows_is_indicators_whatever_holds_a_row(row):
    codes, _ = encode([row([0, 1, 1]), row([1, 0, 0])])
    assert codes.tolist() == [[0, 1, 1], [1, 0, 0]]
