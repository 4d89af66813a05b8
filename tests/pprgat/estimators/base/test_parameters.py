"""scikit-learn's conventions, checked with scikit-learn."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import hide, planted
from processes import python
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from pprgat import NodeClassifier, NodeRegressor

GRAPH, X, Y = planted()
SHOWN, HIDDEN = hide(Y)


@pytest.mark.parametrize("kind", [NodeClassifier, NodeRegressor])
def test_scikit_learn_knows_the_estimators(kind):
    model = kind(epochs=2, settings={"hidden": 8})
    assert (is_classifier(model), is_regressor(model)) == (kind is NodeClassifier, kind is NodeRegressor)
    assert repr(model) == kind.__name__ + "(epochs=2, settings={'hidden': 8})"
    check_is_fitted(model.fit(GRAPH, X, Y))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(GRAPH, X), model.predict(GRAPH, X))
    assert clone(model).get_params() == model.get_params()
    for call in check_is_fitted, lambda fresh: fresh.predict(GRAPH, X):
        with pytest.raises(NotFittedError, match="not fitted"):
            call(clone(model))


def test_settings_are_nested_parameters():
    settings = {"heads": 2}
    model = NodeClassifier(epochs=2, settings=settings).set_params(settings__hidden=8, k=5)
    assert (model.get_params()["settings__hidden"], settings) == (8, {"heads": 2})
    recipe = model.fit(GRAPH, X, SHOWN).recipe_
    assert (recipe.hidden, recipe.heads, recipe.k, len(model.trials_)) == (8, 2, 5, 1)
    for name in "hidden", "settings__hiden":
        with pytest.raises(ValueError, match="must be one of"):
            model.set_params(k=6, **{name: 1})
    assert model.k == 5


def test_a_fit_that_fails_leaves_the_earlier_model():
    model = NodeClassifier(epochs=2).fit(GRAPH, X, SHOWN)
    before = model.predict(GRAPH, X)
    with pytest.raises(ValueError, match="effort"):
        model.set_params(effort="most").fit(GRAPH, X, Y > 0)
    assert_array_equal(model.predict(GRAPH, X), before, strict=True)


def test_sample_weights_count():
    def chances(labels, weights):
        return NodeClassifier(epochs=20).fit(GRAPH, X, labels, sample_weight=weights).predict_proba(GRAPH, X)

    plain = chances(SHOWN, None)
    assert_allclose(chances(Y, 7 * ~HIDDEN), plain, atol=1e-4)
    heavy = chances(SHOWN, dict.fromkeys(np.flatnonzero(Y == 0), 20))
    assert heavy[:, 0].mean() > plain[:, 0].mean() + 0.03
    with pytest.raises(ValueError, match=r"sample_weight of node 0 is -1\.0"):
        chances(SHOWN, -np.ones(300))


def test_class_weights_change_the_decision_and_are_saved(tmp_path):
    model = NodeClassifier(epochs=4, class_weight={2: 5.0}).fit(GRAPH, X, SHOWN)
    assert_array_equal(model.predict(GRAPH, X), (model.predict_proba(GRAPH, X) * [1, 1, 5]).argmax(axis=1))
    model.save(tmp_path)
    loaded = NodeClassifier.load(tmp_path)
    assert loaded.class_weight == {2: 5.0}
    assert_array_equal(loaded.predict(GRAPH, X), model.predict(GRAPH, X))
    with pytest.raises(ValueError, match="a key of class_weight"):
        NodeClassifier(class_weight={3: 1}).fit(GRAPH, X, SHOWN)


@pytest.mark.parametrize("own", ["backends.py", "backends/__init__.py"])
def test_a_package_that_hides_ours_is_named(tmp_path, own):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).touch()
    code = f"import sys, pprgat\nsys.path.insert(0, {str(tmp_path)!r})\n"
    # An editable install would win over the path, so the user's package is imported as a plain install would.
    code += "finders, sys.meta_path = sys.meta_path, [importlib.machinery.PathFinder]\n"
    code = "import importlib.machinery\n" + code + "import backends\nsys.meta_path = finders\n"
    assert f"{own} hides" in python(code + "try: pprgat.NodeClassifier\nexcept ImportError as error: print(error)")


def test_the_estimators_load_nothing_of_the_papers_reproduction():
    code = "import sys\nfrom pprgat import NodeClassifier, NodeRegressor\nprint(*sys.modules)"
    loaded = set(python(code).split())
    assert "torch" in loaded
    assert not loaded & {"pprgat.research", "pprgat.datasets", "pooch"}
