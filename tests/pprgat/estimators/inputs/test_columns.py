"""Features and labels as users really have them, given straight to fit."""

import tracemalloc
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from planted import hide, planted

from pprcore import Graph
from pprcore._helpers import checks
from pprgat import NodeClassifier

GRAPH, X, Y = planted(600, signal=1.5)
SHOWN, HIDDEN = hide(Y)
TESTED = np.where(HIDDEN, Y, -1)
NO_EDGES, RANDOM = sp.csr_array((600, 600)), np.random.default_rng(0)
NOISE = RANDOM.normal(size=600)


def accuracy(graph, features, note=print):
    return NodeClassifier(epochs=40, note=note).fit(graph, features, SHOWN).score(graph, features, TESTED)


def test_one_outlier_changes_little():
    spoiled = X.copy()
    spoiled[1] = 99999
    assert accuracy(GRAPH, spoiled) > max(accuracy(GRAPH, X) - 0.02, 0.9)


@pytest.mark.parametrize("unknown", [0.08, 0.12])
def test_a_year_with_0_for_unknown(unknown):
    years = (1990 + 10 * Y + RANDOM.integers(9, size=600)) * (RANDOM.random(600) > unknown)
    assert accuracy(NO_EDGES, years[:, None]) > 0.95 - unknown


@pytest.mark.parametrize(
    "column",
    [
        [date(2000, 1, 1) + timedelta(int(days)) for days in 1000 * Y + RANDOM.integers(1100, size=600)],
        np.array(["1st", "2nd", "3rd", "4th", "5th", "6th"])[2 * Y + (NOISE > 0)],
        [f"order {node} was {('late', 'lost', 'fine')[label]}" for node, label in enumerate(Y)],
    ],
    ids=["dates", "categories", "text"],
)
def test_columns_of_any_kind_are_features(column):
    assert accuracy(NO_EDGES, pd.DataFrame({"telling": column, "noise": NOISE, "flag": NOISE > 1})) > 0.88


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_row_numbers_and_copies_of_the_labels_are_left_out(frame):
    copy, notes = np.array(["x", "y", "z"])[Y], []
    copy[0] = "w"
    features = frame({"index": np.argsort(np.argsort(Y)), "noise": NOISE, "outcome": copy})
    assert accuracy(NO_EDGES, features, notes.append) < 0.45
    assert "'index' look like ids" in notes[0]
    assert "'outcome' repeat the labels" in notes[1]


def test_masked_and_declared_labels_are_unlabelled():
    def chances(labels, **parameters):
        return NodeClassifier(epochs=2, **parameters).fit(GRAPH, X, labels).predict_proba(GRAPH, X)

    expected = chances(SHOWN)
    assert_array_equal(chances(np.ma.array(Y, mask=HIDDEN)), expected)
    assert_array_equal(chances(np.where(HIDDEN, -100, Y), unlabelled=[-100]), expected)
    assert_array_equal(chances(np.where(HIDDEN, "unknown", Y.astype(str)), unlabelled="unknown"), expected)
    assert_array_equal(chances(np.where(HIDDEN, np.nan, Y - 1), unlabelled=[]), expected)
    assert_array_equal(chances(pd.Series(Y, dtype="Int64").mask(HIDDEN)), expected)


@pytest.mark.parametrize(
    ("labels", "advice"),
    [
        (np.where(HIDDEN, -100, Y), r"unlabelled=\[-100, -1\]"),
        (np.where(HIDDEN, "unlabeled", "abc"), r"unlabelled=\['unlabeled', -1\]"),
        (np.where(HIDDEN, "Unknown", Y.astype(str)).tolist(), r"unlabelled=\['Unknown', -1\]"),
        (Y - 2, r"unlabelled=\[\]"),
        (np.where(Y > 0, 1, -1), r"unlabelled=\[\]"),
    ],
)
def test_a_label_that_may_be_none_is_asked_about(labels, advice):
    with pytest.raises(ValueError, match=advice):
        NodeClassifier().fit(GRAPH, X, labels)


def test_0_and_1_with_blanks_are_whole_numbers():
    model = NodeClassifier(epochs=2).fit(GRAPH, X, pd.Series(Y > 0, dtype=float).mask(HIDDEN))
    assert_array_equal(model.classes_, [0, 1], strict=True)


def test_a_model_without_features_refuses_an_unrelated_graph():
    model = NodeClassifier(epochs=2).fit(GRAPH, None, SHOWN)
    with pytest.raises(ValueError, match="this graph's nodes are other ones"):
        model.predict(planted(600, seed=1)[0])


def test_too_many_classes_for_the_memory_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(checks, "memory_bytes", lambda: 2**30)
    with pytest.raises(MemoryError, match="5,000 classes"):
        NodeClassifier().fit(RANDOM.integers(20_000, size=(2, 50_000)), None, np.arange(20_000) % 5000)


def test_many_categories_stay_sparse():
    count = 200_000
    codes = RANDOM.integers(1000, size=(5, count))
    frame = pl.DataFrame(
        {name: "c" + pl.Series(column).cast(pl.String) for name, column in zip("abcde", codes, strict=True)}
    )
    graph = Graph(RANDOM.integers(count, size=(2, 1000)), num_nodes=count)
    tracemalloc.start()
    model = NodeClassifier(epochs=1, k=2, settings={"hidden": 8}).fit(graph, frame, dict(enumerate(Y)))
    assert len(model.predict(graph, frame)) == count
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # dense, they take 4 GB
