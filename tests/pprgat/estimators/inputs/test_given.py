"""Whatever has ids is joined by them."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from planted import hide, planted

from pprgat import NodeClassifier
from pprgat.estimators.inputs.index import Index, as_column

GRAPH, X, Y = planted()
SHOWN, HIDDEN = hide(Y)
ORDER = np.random.default_rng(0).permutation(300)
NAMES = [f"n{node}" for node in range(300)]
NETWORK = nx.relabel_nodes(nx.from_scipy_sparse_array(GRAPH), dict(enumerate(NAMES)))
FRAME, SERIES = pd.DataFrame(X, NAMES, list("abcdef")), pd.Series(SHOWN, NAMES)


def fit(*arguments, note=print, **keywords):
    return NodeClassifier(epochs=4, note=note).fit(*arguments, **keywords)


def in_order(graph, nodes):
    ordered = nx.Graph()
    ordered.add_nodes_from(nodes)
    ordered.add_edges_from(graph.edges)
    return ordered


@pytest.fixture(scope="module")
def expected():
    return fit(GRAPH, FRAME.reset_index(drop=True), SHOWN).predict_proba(GRAPH, FRAME.reset_index(drop=True))


WITH_COLUMN = pl.from_pandas(FRAME.rename_axis("Node ID").reset_index())
NUMBERED = FRAME.reset_index(drop=True).iloc[ORDER]
FORMS = {
    "a NetworkX graph": (NETWORK, FRAME.iloc[ORDER], SERIES.iloc[ORDER[::-1]], None),
    "some labels": (NETWORK, FRAME, SERIES[~HIDDEN].iloc[::-1], None),
    "a dict": (NETWORK, FRAME.iloc[ORDER], SERIES[~HIDDEN].to_dict(), None),
    "ids": (GRAPH, FRAME.iloc[ORDER], SHOWN, NAMES),
    "the frame's ids": (GRAPH, FRAME, SERIES.iloc[ORDER], None),
    "numbers": (GRAPH, NUMBERED, pd.Series(SHOWN).iloc[ORDER], None),
    "numbers as text": (GRAPH, NUMBERED.rename(index=str), dict(enumerate(SHOWN)), None),
    "id columns": (NETWORK, WITH_COLUMN[ORDER], pl.DataFrame({"id": NAMES, "y": SHOWN}).reverse(), None),
    "a column of the same frame": (GRAPH, FRAME.set_index(ORDER), SERIES.set_axis(ORDER), pd.Series(NAMES, ORDER)),
    "more rows than nodes": (NETWORK, pd.concat([FRAME[:5].add_prefix("x", axis=0), FRAME]), SERIES, None),
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_are_joined_by_id(expected, form):
    graph, features, labels, ids = FORMS[form]
    assert_allclose(fit(graph, features, labels, ids=ids).predict_proba(graph, features, ids=ids), expected, atol=1e-5)


def test_a_graph_without_ids_takes_a_frames_and_says_so():
    notes = []
    model = fit(GRAPH, FRAME, SHOWN, note=notes.append)
    assert "node i is taken to be row i of features" in notes[0]
    assert model.predict_table(GRAPH, FRAME)["id"].to_list() == NAMES


def test_an_order_that_could_be_either_is_asked_for(expected):
    shuffled = in_order(nx.from_scipy_sparse_array(GRAPH), ORDER.tolist())
    for features, labels in (X, dict(enumerate(SHOWN))), (None, SHOWN), (pd.DataFrame(X), SHOWN):
        with pytest.raises(ValueError, match=r"numbers of the NetworkX graph's nodes, or .* Pass ids="):
            fit(shuffled, features, labels)
    with pytest.raises(ValueError, match="rows of labels follow those of features, or the graph's nodes"):
        fit(NETWORK, FRAME.iloc[ORDER], SHOWN[ORDER])
    with pytest.raises(ValueError, match="relabel_nodes"):
        fit(shuffled, X, SHOWN, ids=NAMES)
    features = FRAME.reset_index(drop=True)
    actual = fit(shuffled, features, SHOWN, ids=range(300)).predict_proba(shuffled, features, ids=range(300))
    assert_allclose(actual, expected, atol=1e-5)


def test_nodes_may_be_tuples():
    grid = nx.grid_2d_graph(6, 6)
    model = fit(grid, None, {node: "left" if node[0] < 3 else "right" for node in list(grid)[::2]})
    assert_array_equal(model.predict_proba(grid, nodes=[(5, 5)]).round(5), model.predict_proba(grid)[-1:].round(5))


def test_ids_may_be_left_out_on_one_side():
    named = NodeClassifier(effort="fast").fit(GRAPH, X, SHOWN, ids=range(1, 301))
    assert_array_equal(named.predict_proba(GRAPH, X), named.predict_proba(GRAPH, X, ids=range(1, 301)))


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (FRAME[1:], SERIES, "features has no row for node 'n0'"),
        (FRAME.rename(index={"n1": "n0"}), SERIES, "features lists the node 'n0' twice"),
        (FRAME, SERIES.rename(index={"n2": "N2"}), "labels holds 'N2', which is not a node .*there is 'n2'"),
        (FRAME, {0: 1, 1: 0}, "labels holds 0, which is not a node"),
        (FRAME.assign(a=np.inf), SERIES, "infinite value in 'a'"),
    ],
)
def test_rows_that_do_not_fit_are_named(features, labels, message):
    with pytest.raises(ValueError, match=message):
        fit(NETWORK, features, labels)


@pytest.mark.parametrize(
    "wanted",
    [
        ["n3", "n1"],
        pd.Index(["n3", "n1"]),
        pl.Series(["n3", "n1"], dtype=pl.Categorical),
        torch.tensor([3, 1]),
        [np.int64(3), 1],
        pd.Series([True, False, True], ["n3", "n2", "n1"]),
    ],
)
def test_nodes_as_users_list_them(wanted):
    assert Index(pl.Series(NAMES)).positions("nodes", wanted).tolist() == [3, 1]


def test_a_number_is_an_id_where_ids_are_numbers():
    for ids in ["1", "0", "7"], [1, 0, 7]:
        index = Index(as_column(ids))
        assert index.find(as_column(["7", "007", "x", "0", "2"])).tolist() == [2, -1, -1, 1, -1]
        assert index.positions("nodes", [0, 7, 0]).tolist() == [1, 2, 1]
        assert index.positions("nodes", np.array([True, False, True])).tolist() == [0, 2]
        with pytest.raises(ValueError, match="holds 2, which is not a node"):
            index.positions("nodes", [2])
        with pytest.raises(ValueError, match="mask of 2 entries for 3 nodes"):
            index.positions("nodes", [True, False])
    assert Index.of_count(3).find(as_column([2, 3, -1, 2**40])).tolist() == [2, -1, -1, -1]
