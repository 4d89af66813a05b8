import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from planted import hide, planted
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from pprgat import NodeClassifier, read_graph
from pprgat.cli import app

GRAPH, X, Y = planted(90)
FORMAT_1 = Path(__file__).parents[3] / "fixtures" / "format-1"


def fitted(features=X, labels=Y, **parameters):
    return NodeClassifier(epochs=4, **parameters).fit(GRAPH, features, labels)


@pytest.mark.parametrize(
    ("features", "labels"),
    [(X, np.array(["007", "=A1", "é"])[Y]), (None, hide(Y)[0]), (X, np.c_[Y > 0, Y < 2]), (X, Y > 0)],
)
def test_a_loaded_model_predicts_the_same(tmp_path, features, labels):
    model = fitted(features, labels, k=np.int64(7), alpha=0.1, settings={"v2": True, "hidden": 8, "norm": True})
    model.save(tmp_path)
    loaded = NodeClassifier.load(tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(GRAPH, features), model.predict_proba(GRAPH, features))
    np.testing.assert_array_equal(loaded.predict(GRAPH, features), model.predict(GRAPH, features), strict=True)
    assert loaded.get_params() == model.get_params()


@pytest.mark.parametrize("name", ["with-features", "without-features"])
def test_models_of_format_1_still_open(tmp_path, name):
    """Never regenerate these: they stand for the models that users have stored."""
    arguments = ["predict", str(FORMAT_1 / name), "--out", str(tmp_path / "now.csv")]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    now, then = pl.read_csv(tmp_path / "now.csv"), pl.read_csv(FORMAT_1 / name / "predictions.csv")
    assert now["id", "label"].equals(then["id", "label"])
    np.testing.assert_allclose(now["confidence"], then["confidence"], atol=1e-4)


@pytest.mark.parametrize("name", ["with-features", "without-features"])
def test_models_of_format_1_predict_the_same_in_python_and_once_saved_again(tmp_path, name):
    NodeClassifier.load(FORMAT_1 / name).save(tmp_path)
    then = pl.read_csv(FORMAT_1 / name / "predictions.csv", schema_overrides={"id": pl.String})
    for model in map(NodeClassifier.load, (FORMAT_1 / name, tmp_path)):
        origin = model.origin_
        assert not any(file.has_changed() for file in origin.files.values())
        files = {role: file.path for role, file in origin.files.items()}
        now = model.predict_table(read_graph(**files, options=origin.options, schema=origin.schema))
        assert now["id", "label"].equals(then["id", "label"])
        np.testing.assert_allclose(now["confidence"], then["confidence"], atol=1e-4)


@pytest.mark.parametrize("name", ["blend", "without-features", "regressor"])
def test_models_of_format_2_still_open(tmp_path, name):
    """Like those of format 1, these stand for stored models."""
    folder = FORMAT_1.with_name("format-2") / name
    options = [] if name == "regressor" else ["--probabilities"]
    arguments = ["predict", str(folder), "--out", str(tmp_path / "now.csv"), *options]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert (result.exit_code, "has changed" in result.stderr) == (0, False)
    assert_frame_equal(pl.read_csv(tmp_path / "now.csv"), pl.read_csv(folder / "predictions.csv"), abs_tol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade pprgat"),
        ({"weights": "../other.safetensors"}, "damaged: weights"),
        ({"classes": [0, 1]}, "do not fit"),
        ({"origin": None}, "damaged: origin"),
        ({"fitted": {}}, "damaged"),
        ({"parameters": {"colour": 1}}, "damaged"),
    ],
)
def test_a_changed_manifest_is_refused(tmp_path, change, message):
    fitted().save(tmp_path)
    manifest = tmp_path / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        NodeClassifier.load(tmp_path)


def test_damaged_weights_and_foreign_files_are_refused(tmp_path):
    fitted().save(tmp_path)
    weights = next(tmp_path.glob("*.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\1\1\1")
    with pytest.raises(ValueError, match="checksum"):
        NodeClassifier.load(tmp_path)
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(FileExistsError, match="not a pprgat model"):
        fitted().save(tmp_path)
