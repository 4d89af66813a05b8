"""The torch module of a fitted model gives the model's own probabilities."""

import io

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from networks import GRAPH, NETWORKS, X, Y, blend_of_all, fit
from numpy.testing import assert_allclose
from planted import planted

from pprcore import Graph
from pprgat import NodeClassifier, NodeRegressor
from pprgat.columns import Encoder
from pprgat.estimators.outputs.export import Scaling, exportable


@pytest.mark.parametrize("scaling", ["auto", "standard", "l1", "l2", "none"])
def test_scaling_is_the_encoders_with_gaps_outliers_and_constants(scaling):
    random = np.random.default_rng(0)
    x = random.lognormal(size=(400, 5)) * (random.random((400, 5)) < [1, 1, 0.5, 0.1, 0])
    x[::7, 1], x[350:] = np.nan, 100 * random.normal(size=(50, 5))
    x[399, 0], x[398] = np.nan, 0
    encoder = Encoder.fit(x[:300], scaling)
    expected = encoder.encode(x, lambda text: None).take(np.arange(400))
    assert_allclose(Scaling(encoder)(torch.tensor(x)), sp.csr_array(expected).toarray(), atol=1e-5, rtol=1e-5)


def test_a_blend_of_every_kind_of_network_is_exported_for_any_number_of_nodes():
    fitted, file = blend_of_all(), io.BytesIO()
    grown = sp.block_diag([GRAPH, planted(40)[0]]), np.r_[X, planted(40)[1]]  # no label reaches the new nodes
    scenes = [fitted.scene(Graph(graph), x, whole=False) for graph, x in ((GRAPH, X), grown)]
    module, arguments, shapes = exportable(fitted, scenes[0], torch.nn.Identity())
    assert_allclose(arguments[0], X)
    torch.export.save(torch.export.export(module, arguments, dynamic_shapes=shapes), file)
    program = torch.export.load(file).module()
    for scene in scenes:
        logits = program(*exportable(fitted, scene, torch.nn.Identity()).arguments)
        assert_allclose(logits.detach(), fitted.ensemble.logits(scene), atol=1e-4)


@pytest.mark.parametrize("name", ["links", "pprgat"])
def test_without_features(name):
    fitted = fit(NETWORKS[name] | {"epochs": 2}, None)
    scene = fitted.scene(Graph(GRAPH), None)
    module, arguments, _ = exportable(fitted, scene, torch.nn.Identity())
    assert_allclose(module(*arguments).detach(), fitted.ensemble.logits(scene), atol=1e-4)


def test_the_estimators_modules_give_their_predictions():
    frame = pl.DataFrame(X, list("fedcba")).with_columns(pl.when(pl.col("a") < 1).then("a"))
    skewed = np.column_stack([np.exp(X[:, 0] + X[:, 2]), X[:, 1] + X[:, 3]])
    for model, labels in (NodeClassifier(), Y), (NodeClassifier(), X[:, :2] > 0), (NodeRegressor(), skewed):
        model.set_params(epochs=4, settings=NETWORKS["nearby labels"]).fit(GRAPH, frame, labels)
        module, arguments, shapes = model.to_torch(GRAPH, frame)
        expected = getattr(model, "predict_proba", model.predict)(GRAPH, frame)
        assert_allclose(module(*arguments).detach(), expected, rtol=1e-4, atol=1e-5)
    program = torch.export.export(module, arguments, dynamic_shapes=shapes).module()
    assert_allclose(program(torch.tensor(frame.to_numpy()).double(), arguments[1]).detach(), expected, 1e-4, 1e-5)
