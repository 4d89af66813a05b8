"""Answers for a few nodes."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from planted import hide, planted

from pprcore import Graph
from pprgat import NodeClassifier, read_graph

MATRIX, X, Y = planted()
GRAPH, SHOWN, SOME = Graph(MATRIX), hide(Y)[0], [9, 4, 9, 250]
MIXED = {"architecture": "mixed", "output_layers": 0, "links": True, "nearby_labels": 3, "degrees": True}
FRAME = pl.DataFrame(X).with_columns(size=pl.Series(np.array(["big one", "small one", "big"])[(X[:, :2] > 0).sum(1)]))


@pytest.mark.parametrize("settings", [{}, MIXED | {"masked_labels": 0.5, "edge_layers": 1}], ids=["single", "mixed"])
@pytest.mark.parametrize("features", [X, sp.csr_array(X * (X > 1)), FRAME, None], ids=type)
def test_some_nodes_get_what_all_get(features, settings):
    model = NodeClassifier(epochs=4, settings=settings).fit(GRAPH, features, SHOWN)
    for method in model.predict_proba, model.embed, model.predict:
        whole = method(GRAPH, features)
        for nodes in SOME, [1], Y == 1, []:
            assert_allclose(method(GRAPH, features, nodes=nodes), whole[nodes], atol=1e-5)
    assert model.predict_table(GRAPH, features, nodes=SOME)["id"].to_list() == SOME


@pytest.mark.parametrize("kind", [np.copy, pl.DataFrame])
def test_what_is_kept_hides_no_change(kind):
    features = kind(X)
    model = NodeClassifier(epochs=4, settings=MIXED).fit(GRAPH, features, SHOWN)

    def check(graph, features, **keywords):
        some = model.predict_proba(graph, features, nodes=SOME, **keywords)
        rows = [list(keywords.get("ids", range(300))).index(node) for node in SOME]
        assert_allclose(some, model.predict_proba(graph, features, **keywords)[rows], atol=1e-5)
        return some

    before = check(GRAPH, features)
    features[9, 0] = 3.0
    assert not np.allclose(check(GRAPH, features), before)
    check(GRAPH, kind(X * 0.9))
    check(GRAPH, features, ids=np.roll(np.arange(300), 1))
    check(Graph(sp.triu(MATRIX)), features)
    model.fit(GRAPH, features, np.where(SHOWN < 0, -1, 2 - SHOWN))
    check(GRAPH, features)
    features[4, 1] = np.inf
    with pytest.raises(ValueError, match="infinite"):
        model.predict(GRAPH, features, nodes=SOME)


@pytest.mark.parametrize("form", ["array", "sparse", "frame", "data"])
def test_a_further_call_makes_nothing_as_large_as_the_graph(form):
    count = 200_000
    matrix = sp.block_diag([MATRIX, sp.eye_array(count - 300, k=1)], format="csr")
    x = np.resize(X, (count, 6))
    features = {"sparse": sp.csr_array, "frame": pl.DataFrame}.get(form, np.asarray)(x)
    arguments = (read_graph(matrix, x),) if form == "data" else (Graph(matrix), features)
    model = NodeClassifier(epochs=1, settings=MIXED | {"hidden": 4}).fit(GRAPH, X, SHOWN)
    model.predict(*arguments, nodes=SOME)
    tracemalloc.start()
    model.predict(*arguments, nodes=[7, 8])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count
