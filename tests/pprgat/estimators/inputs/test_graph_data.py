"""The estimator on the result of read_graph."""

import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from planted import planted

from pprgat import NodeClassifier, NodeEstimator, read_graph
from pprgat.reading import Options

GRAPH, X, Y = planted(shares=(0.2, 0.8), signal=2)
NAMES = pl.Series("id", [f"n{node}" for node in range(300)])
EDGES = pl.DataFrame({end: NAMES[at] for end, at in zip(("source", "target"), sp.triu(GRAPH).coords, strict=True)})
FEATURES = pl.DataFrame(X, list("abcdef")).with_columns(NAMES)
LABELS = pl.DataFrame({"id": NAMES, "label": np.array(["fraud", "fair"])[Y]})
SPLIT = pl.DataFrame({"id": NAMES, "split": ["train", "train", "val", "test", None] * 60})
DATA = read_graph(EDGES, FEATURES, LABELS, split=SPLIT)


@pytest.fixture(scope="module")
def model():
    return NodeClassifier(effort="fast").fit(DATA)


def test_the_table_has_ids_names_and_the_risk_of_the_rarer_class(model):
    table, chances = model.predict_table(DATA), model.predict_proba(DATA)
    assert (table.columns, model.classes_.tolist()) == (["id", "label", "confidence", "p_fraud"], ["fair", "fraud"])
    assert (table.join(LABELS, on="id").select(pl.col("label") == pl.col("label_right")).mean().item()) > 0.9
    assert_array_equal(table["p_fraud"], chances[:, 1])
    assert_array_equal(table["confidence"], np.where(table["label"] == "fraud", chances[:, 1], chances[:, 0]))
    assert_array_equal(model.predict_table(DATA, probabilities=True)["p_fair", "p_fraud"], chances)
    assert model.score(DATA) == np.mean((model.predict(DATA) == model.classes_[DATA.labels])[DATA.split == 2])


def test_test_and_unlisted_labels_are_never_read(model):
    other = replace(DATA, labels=np.where(np.isin(DATA.split, (0, 1)), DATA.labels, 2), classes=[*DATA.classes, "new"])
    assert_array_equal(NodeClassifier(effort="fast").fit(other).predict_proba(other), model.predict_proba(DATA))
    assert model.score(other) == 0
    with pytest.raises(ValueError, match="'n3', which has no label to train with"):
        NodeClassifier().fit(DATA, validation=["n3"])


def test_validation_labels_are_not_inputs(model):
    remembered = model._fitted.training_nodes.labelled
    assert set(DATA.split[remembered]) == {0}
    assert (model.validation_.metric, model.validation_.scored_on) == ("roc_auc", "validation")
    assert model.validation_.nodes == 60


def test_a_training_score_is_called_so(capsys):
    few = read_graph(EDGES, FEATURES, LABELS.group_by("label").head(2))
    model = NodeClassifier(epochs=4, progress=True).fit(few)
    assert model.validation_.scored_on == "training"
    printed = capsys.readouterr().err
    assert "training ROC AUC" in printed
    assert "validation" not in printed


def test_columns_are_matched_by_name_and_changes_are_told(model):
    moved = read_graph(EDGES, FEATURES.select(reversed(FEATURES.columns)).reverse())
    assert_array_equal(model.predict_proba(moved), model.predict_proba(DATA))
    notes = []
    changed = FEATURES.with_columns(pl.col("c") * 1000, a=None, b=None)
    listening = NodeClassifier(epochs=2, note=notes.append).fit(DATA)
    listening.predict(read_graph(EDGES, changed, schema=listening.origin_.schema))
    assert any("blank" in note and "'a', 'b'" in note for note in notes)
    assert any("other units: 'c'" in note for note in notes)


def test_feature_ids_must_be_those_of_training(tmp_path):
    for name, first in ("old", 0), ("new", 1):
        lists = {node: [first + int(label), 9] for node, label in zip(NAMES, Y, strict=True)}
        (tmp_path / f"{name}.json").write_text(json.dumps(lists))
    model = NodeClassifier(epochs=2).fit(read_graph(EDGES, tmp_path / "old.json", LABELS))
    with pytest.raises(ValueError, match=r"schema=model\.origin_\.schema"):
        model.predict(read_graph(EDGES, tmp_path / "new.json"))


def test_a_saved_model_finds_its_files_and_sees_them_change(tmp_path):
    (first := tmp_path / "first").mkdir()
    for name, table in ("edges", EDGES), ("features", FEATURES), ("labels", LABELS):
        table.write_csv(first / f"{name}.csv")
    data = read_graph(first / "edges.csv", first / "features.csv", first / "labels.csv", Options(ignore_column="f"))
    model = NodeClassifier(epochs=4).fit(data)
    model.metadata_["mine"] = [1, np.int64(2)]
    model.save(first / "model")
    assert str(tmp_path) not in (first / "model" / "model.json").read_text()
    moved = shutil.move(first, tmp_path / "moved")
    loaded = NodeEstimator.load(moved / "model")
    origin = loaded.origin_
    assert (origin.options, origin.schema.names, loaded.metadata_) == (data.options, list("abcde"), {"mine": [1, 2]})
    assert (loaded.trials_, loaded.validation_) == (model.trials_, model.validation_)
    again = read_graph(origin.files["edges"].path, origin.files["features"].path, None, origin.options, origin.schema)
    assert_allclose(loaded.predict_proba(again), model.predict_proba(data))
    (moved / "edges.csv").write_text((moved / "edges.csv").read_text().replace("n1,", "n2,"))
    assert [role for role, file in origin.files.items() if file.has_changed()] == ["edges"]


def test_misuse_is_named(model):
    with pytest.raises(TypeError, match="holds its own features"):
        model.predict(DATA, X)
    with pytest.raises(TypeError, match="read by read_graph"):
        model.predict("edges.csv", X)
    with pytest.raises(ValueError, match="there are no labels"):
        NodeClassifier().fit(read_graph(EDGES, FEATURES))
    with pytest.raises(ValueError, match="use NodeRegressor"):
        NodeClassifier().fit(read_graph(EDGES, None, FEATURES["id", "a"]))
