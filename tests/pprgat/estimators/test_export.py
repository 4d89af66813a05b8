"""The torch module of a fitted model gives the model's own probabilities."""

import io

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from networks import GRAPH, NETWORKS, X, blend_of_all, fit
from numpy.testing import assert_allclose
from planted import planted

from pprcore import Graph
from pprgat.columns import Encoder
from pprgat.estimators.export import Scaling, exportable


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
