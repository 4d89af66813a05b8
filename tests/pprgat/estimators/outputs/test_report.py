"""The report's figures against scikit-learn's."""

import json

import numpy as np
import pytest
from planted import hide, planted
from sklearn import metrics

from pprgat import NodeClassifier, NodeRegressor

GRAPH, X, Y = planted(400, shares=(0.5, 0.3, 0.2))
HIDDEN = hide(Y)[1]


def reported(labels, kind=NodeClassifier, features=X, **parameters):
    shown = labels.copy()
    shown[HIDDEN] = np.nan if kind is NodeRegressor else -1
    model = kind(epochs=30, **parameters).fit(GRAPH, features, shown)
    return model, model.report(GRAPH, features, labels, nodes=HIDDEN), shown


def of(predictor, scores):
    return pytest.approx({name: values[predictor] for name, values in scores.items()}, abs=1e-4)


@pytest.mark.parametrize("rare", [0, 1])
def test_two_classes_are_ranked_by_the_rarer(rare):
    labels = np.where(Y == 2, rare, 1 - rare)
    model, report, shown = reported(labels)
    plain = NodeClassifier(epochs=30, settings={"architecture": "mlp"}).fit(GRAPH, X, shown)
    actual = labels[HIDDEN]
    for name, each in ("model", model), ("without the graph", plain):
        risks, predicted = each.predict_proba(GRAPH, X)[HIDDEN, rare], each.predict(GRAPH, X)[HIDDEN]
        assert of(name, report.scores) == {
            "roc_auc": metrics.roc_auc_score(actual == rare, risks),
            "average_precision": metrics.average_precision_score(actual == rare, risks),
            "accuracy": metrics.accuracy_score(actual, predicted),
            "macro_f1": metrics.f1_score(actual, predicted, average="macro"),
        }
    constant = {name: scores["constant"] for name, scores in report.scores.items()}
    share = np.mean(actual == rare)
    assert list(constant.values())[:3] == pytest.approx([0.5, share, 1 - share])


def test_each_class_has_its_figures():
    model, report, _ = reported(Y)
    expected = metrics.precision_recall_fscore_support(Y[HIDDEN], model.predict(GRAPH, X)[HIDDEN], average=None)
    own = [
        [*(each[kind]["model"] for kind in ("precision", "recall", "f1")), each["nodes"]]
        for each in report.classes.values()
    ]
    np.testing.assert_allclose(own, np.transpose(expected))
    assert report.scores["macro_f1"]["model"] == pytest.approx(expected[2].mean())
    assert report.scores["accuracy"]["model"] > report.scores["accuracy"]["without the graph"] + 0.1
    assert json.loads(json.dumps(report.to_json(), allow_nan=False))["nodes"] == 200
    assert str(report).split("\n")[0].split("  ") == ["On 200 test nodes", "model", "without the graph", "constant"]


def test_several_labels_without_features():
    labels = np.c_[Y == 0, Y < 2, Y > 0].astype(int)
    model, report, _ = reported(labels, features=None)
    predicted = model.predict(GRAPH)[HIDDEN]
    expected = {f"{mean}_f1": metrics.f1_score(labels[HIDDEN], predicted, average=mean) for mean in ("micro", "macro")}
    assert of("model", report.scores) == expected
    assert list(report.scores["micro_f1"]) == ["model", "constant"]


@pytest.mark.parametrize("count", [1, 2])
def test_numbers(count):
    values = np.c_[100 * Y + 30 * X[:, 4], X[:, 5]][:, :count]
    model, report, _ = reported(values, NodeRegressor)
    actual = values[HIDDEN, 0]
    answers = {
        "model": model.predict(GRAPH, X).reshape(400, -1)[HIDDEN, 0],
        "constant": [values[~HIDDEN, 0].mean()] * 200,
    }
    for name, predicted in answers.items():
        assert of(name, report.scores if count == 1 else report.targets["0"]) == {
            "r2": metrics.r2_score(actual, predicted),
            "mae": metrics.mean_absolute_error(actual, predicted),
            "rmse": metrics.root_mean_squared_error(actual, predicted),
        }
    assert report.scores["r2"]["model"] == pytest.approx(
        metrics.r2_score(values[HIDDEN], model.predict(GRAPH, X)[HIDDEN])
    )
    assert "RMSE" in str(report)


def test_a_report_needs_test_nodes():
    with pytest.raises(ValueError, match="needs test nodes"):
        NodeClassifier(epochs=2).fit(GRAPH, X, Y).report(GRAPH, X, Y)
