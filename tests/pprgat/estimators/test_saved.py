import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from planted import hide, planted
from typer.testing import CliRunner

from pprgat import NodeClassifier
from pprgat.cli import app

GRAPH, X, Y = planted(90)
FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"


def fitted(features=X, labels=Y, **parameters):
    return NodeClassifier(epochs=4, **parameters).fit(GRAPH, features, labels)


@pytest.mark.parametrize(
    ("features", "labels"),
    [(X, np.array(["007", "NA", "é"])[Y]), (None, hide(Y)[0]), (X, np.c_[Y > 0, Y < 2]), (X, Y > 0)],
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


@pytest.mark.parametrize("failing", [".safetensors", ".json"])
def test_an_interrupted_save_leaves_the_earlier_model(tmp_path, monkeypatch, failing):
    earlier, later, replace = fitted(), fitted(random_state=1), Path.replace
    earlier.save(tmp_path)

    def interrupt(draft, target):
        if target.suffix == failing:
            raise KeyboardInterrupt
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        later.save(tmp_path)
    np.testing.assert_array_equal(NodeClassifier.load(tmp_path).embed(GRAPH, X), earlier.embed(GRAPH, X))
    monkeypatch.undo()
    later.save(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade pprgat"),
        ({"weights": "../other.safetensors"}, "damaged: weights"),
        ({"classes": [0, 1]}, "do not fit"),
        ({"recipe": None}, "damaged: recipe"),
        ({"recipe": {"hidden": 64}}, "lacks"),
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
