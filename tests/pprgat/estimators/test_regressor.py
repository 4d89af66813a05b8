import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from planted import planted
from scipy.stats import skew
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from pprgat import NodeClassifier, NodeEstimator, NodeRegressor, read_graph
from pprgat.columns.targets import Scale, as_numbers

COUNT, RANDOM = 2000, np.random.default_rng(0)
GRAPH, X, GROUPS = planted(COUNT)
SIGNAL = GROUPS + 0.5 * X[:, 4]
VALUES = SIGNAL + 0.3 * RANDOM.normal(size=COUNT)
HIDDEN = np.arange(COUNT) % 2 > 0


def fit(values, **parameters):
    shown = values.copy()
    shown[HIDDEN] = np.nan
    return NodeRegressor(**{"epochs": 60, "validation_fraction": 0.4} | parameters).fit(GRAPH, X, shown)


def covered(table, values, prefix=""):
    return np.mean(((table[f"{prefix}low"] <= values) & (table[f"{prefix}high"] >= values)).to_numpy()[HIDDEN])


@pytest.fixture(scope="module")
def model():
    return fit(VALUES, epochs=None, effort="fast")


def test_the_graph_helps_and_the_intervals_hold(model):
    predicted, table = model.predict(GRAPH, X), model.predict_table(GRAPH, X)
    linear = LinearRegression().fit(X[~HIDDEN], VALUES[~HIDDEN]).score(X[HIDDEN], VALUES[HIDDEN])
    assert model.score(GRAPH, X, VALUES, nodes=HIDDEN) == pytest.approx(r2_score(VALUES[HIDDEN], predicted[HIDDEN]))
    assert r2_score(VALUES[HIDDEN], predicted[HIDDEN]) > linear + 0.15
    assert_array_equal(table["prediction"], predicted)
    assert covered(table, VALUES) == pytest.approx(0.9, abs=0.04)
    assert covered(model.set_params(coverage=0.5).predict_table(GRAPH, X), VALUES) == pytest.approx(0.5, abs=0.07)


def test_units_do_not_matter():
    plain, far = fit(VALUES, epochs=6), fit(1.7e9 + VALUES / 100, epochs=6)
    assert_allclose((far.predict(GRAPH, X) - 1.7e9) * 100, plain.predict(GRAPH, X), atol=0.01)


def test_a_skewed_target_keeps_its_mean_and_gets_intervals_that_grow():
    prices = 1000 * np.exp(1.5 * VALUES)
    table = fit(prices).predict_table(GRAPH, X)
    assert table["prediction"].mean() == pytest.approx(prices.mean(), rel=0.12)
    assert r2_score(np.log(prices), np.log(table["prediction"])) > 0.6
    assert covered(table, prices) == pytest.approx(0.9, abs=0.04)
    widths = (table["high"] - table["low"]).to_numpy()
    assert np.median(widths[GROUPS == 2]) > 3 * np.median(widths[GROUPS == 0])


def test_several_targets_with_gaps_are_saved(tmp_path):
    frame = pd.DataFrame({"income": 1e4 * VALUES, "age": np.where(RANDOM.random(COUNT) < 0.3, np.nan, X[:, 5])})
    model = fit(frame, metric="mae")
    model.save(tmp_path)
    table = NodeEstimator.load(tmp_path).predict_table(GRAPH, X)
    assert table.equals(model.predict_table(GRAPH, X))
    assert table.columns[:5] == ["id", "income_prediction", "income_low", "income_high", "age_prediction"]
    assert r2_score(X[:, 5], table["age_prediction"]) > 0.8
    assert model.score(GRAPH, X, frame[["age", "income"]]) == pytest.approx(model.score(GRAPH, X, frame))
    assert model.validation_.score > 100  # in the targets' own units
    with pytest.raises(ValueError, match=r"NodeRegressor\.load"):
        NodeClassifier.load(tmp_path)


@pytest.mark.parametrize("values", [VALUES, GROUPS + 3], ids=["measured", "ratings"])
def test_read_graphs_targets(values):
    data = read_graph(sp.csr_array(GRAPH), X, pl.DataFrame({"id": range(COUNT), "y": values}))
    assert r2_score(values, NodeRegressor(epochs=30).fit(data).predict(data)) > 0.5


@pytest.mark.parametrize(
    ("values", "is_bent"),
    [
        (RANDOM.normal(size=500), False),
        (np.r_[np.zeros(450), RANDOM.normal(9, size=50) > 9], False),
        (RANDOM.lognormal(0, 3, 500), True),
        (-RANDOM.pareto(1, 500), True),
        (np.r_[RANDOM.normal(size=499), 1e6], True),
    ],
)
def test_the_scale_tames_a_tail_and_is_undone(values, is_bent):
    scale = Scale.fit(values[:, None], ["y"])
    scaled = scale.apply(values[:, None])
    assert bool(scale.bends[0]) == is_bent
    assert [scaled.mean(), scaled.std()] == pytest.approx([0, 1], abs=1e-5)
    assert abs(skew(np.unique(scaled))) <= 1.01
    assert_allclose(scale.undo(scaled)[:, 0], values, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "values",
    [
        [1.5, None, -2],
        np.ma.array([1.5, 7, -2], mask=[0, 1, 0]),
        pd.Series([1.5, None, -2], dtype="Float64"),
        pl.Series([1.5, None, -2]),
        [[1.5], None, [-2]],
        ["1.5", "", "-2"],
        np.array([1.5, -999, -2]),
    ],
)
def test_numbers_as_users_hold_them(values):
    assert_array_equal(as_numbers(values, [-999])[0], [[1.5], [np.nan], [-2]])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.where(HIDDEN, -1, abs(VALUES)), r"unlabelled=\[-1\]"),
        (np.where(HIDDEN, -999, VALUES), r"unlabelled=\[-999\]"),
        (np.where(HIDDEN, np.inf, VALUES), "infinite"),
        (np.ones(COUNT), "two different values"),
        (np.where(HIDDEN, "a", "b"), "NodeClassifier"),
    ],
)
def test_bad_targets_are_named(values, message):
    with pytest.raises(ValueError, match=message):
        NodeRegressor().fit(GRAPH, X, values)


def test_intervals_hold_where_no_known_label_is_in_reach(tmp_path):
    (graph, x, groups), (other, other_x, other_groups) = (planted(COUNT // 2, seed, 0.95, 0.1) for seed in (0, 1))
    graph, x = sp.block_diag([graph, other]), np.vstack([x, other_x])
    values = 3 * np.r_[groups, other_groups] + np.random.default_rng(0).normal(0, 0.3, COUNT)
    settings = {"architecture": "mixed", "attention_layers": 0, "output_layers": 0, "nearby_labels": 3, "epochs": 60}
    shown = np.where(HIDDEN | (np.arange(COUNT) >= COUNT // 2), np.nan, values)
    NodeRegressor(settings=settings, validation_fraction=0.4).fit(graph, x, shown).save(tmp_path)
    table = NodeRegressor.load(tmp_path).predict_table(graph, x)
    inside = ((table["low"] <= values) & (table["high"] >= values)).to_numpy()[HIDDEN]
    assert inside.reshape(2, -1).mean(axis=1) == pytest.approx(0.9, abs=0.06)
