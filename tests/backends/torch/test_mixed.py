"""Layers that read a matrix of their own, or two, against dense formulas."""

import dense_attention
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose
from planted import planted

from backends.torch import BatchLoader, Neighbors, predict
from backends.torch.mixed import Mixed
from pprcore import LazyNeighbors, ppr_neighbors
from pprcore.batches import NamedInputs, layerwise, receptive_field

GRAPH, X, _ = planted()
PPR, OTHER_PPR = ppr_neighbors(GRAPH, k=4), ppr_neighbors(planted(seed=1)[0], k=3)
#: Unrelated to the PPR rows, directed, and with empty rows, so that no matrix can stand in for another.
EDGES, OTHER_EDGES = (sp.random_array((300, 300), density=0.007, format="csr", rng=seed) for seed in (0, 1))
INPUTS = {
    "features": X,
    "links": sp.random_array((300, 9), density=0.2, format="csr", dtype=np.float32, rng=2),
    "nearby": np.random.default_rng(3).random((300, 2), np.float32),
}
#: For each layer, its PPR matrix and its edges.
ROUTES = {
    "a matrix each": [(PPR, None), (OTHER_PPR, None)],
    "two, shared": [(PPR, EDGES), (PPR, EDGES)],
    "two each": [(PPR, EDGES), (OTHER_PPR, OTHER_EDGES)],
    "edges first": [(None, EDGES), (None, OTHER_EDGES), (PPR, EDGES)],
    "attention first": [(PPR, None), (OTHER_PPR, None), (PPR, EDGES)],
}
TARGETS = [211, 3, 77, 150]


def dense_logits(model, route):
    weights = {name: tensor.double().numpy() for name, tensor in model.state_dict().items()}

    def linear(name, x):
        return x @ weights[f"{name}.weight"] + weights.get(f"{name}.bias", 0)

    h = linear("inputs.features", X) + linear("inputs.links", INPUTS["links"].toarray())
    for index, (ppr, edges) in enumerate(route):
        block, layer = f"blocks.{index}", f"blocks.{index}.attention"
        total = linear(f"{block}.own", h)
        if ppr is not None:
            source = linear(f"{layer}.lin_src", h).reshape(300, 2, 4)
            target = linear(f"{layer}.lin_dst", h).reshape(300, 2, 4) if f"{layer}.lin_dst.weight" in weights else None
            scoring = weights[f"{layer}.att"], weights[f"{layer}.ppr_weight"], weights[f"{layer}.beta_offset"] + 1
            total += dense_attention.attend(ppr, source, target, *scoring)[0].reshape(300, 8) + weights[f"{layer}.bias"]
        if edges is not None:
            total += linear(f"{block}.along_edges", edges.toarray() @ h)
        mean, variance, scale, shift = (
            weights[f"{block}.finish.0.{name}"] for name in ("running_mean", "running_var", "weight", "bias")
        )
        h = h + np.maximum((total - mean) / np.sqrt(variance + 1e-5) * scale + shift, 0)
    return linear("output", h + np.maximum(linear("beside_late", h) + linear("late", INPUTS["nearby"]), 0))


@pytest.fixture(params=[(name, v2) for name in ROUTES for v2 in (False, True)], ids=str)
def case(request):
    """A model, its matrices as a user lists them, and every node's logits."""
    route, v2 = ROUTES[request.param[0]], request.param[1]
    attending, along_edges = (sum(matrix is not None for matrix in kind) for kind in zip(*route, strict=True))
    torch.manual_seed(0)
    model = Mixed(
        {name: part.shape[1] for name, part in INPUTS.items()},
        3,
        **{"hidden": 8, "heads": 2, "dense_layers": 0, "attention_layers": attending, "edge_layers": along_edges},
        **dict.fromkeys(["input_dropout", "dropout", "attention_dropout"], 0.5),
        **{"skip": True, "residual": True, "norm": False, "batch_norm": True, "activation": "relu", "v2": v2},
    )
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.1 * torch.randn_like(tensor)  # biases and statistics start at 0 or 1
    matrices = [edges if ppr is None else ppr if edges is None else (ppr, edges) for ppr, edges in route]
    return model.eval().requires_grad_(False), matrices, dense_logits(model, route)


def each(convert, matrices):
    return [tuple(map(convert, layer)) if isinstance(layer, tuple) else convert(layer) for layer in matrices]


def run(model, nodes, matrices):
    x = {name: torch.tensor(sp.csr_array(part)[nodes].toarray()) for name, part in INPUTS.items()}
    return model(x, each(lambda matrix: Neighbors.from_csr(matrix, targets_first=True), matrices))


def assert_near(found, expected):
    assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_the_whole_graph(case):
    model, matrices, expected = case
    assert_near(run(model, np.arange(300), matrices), expected)


def test_a_receptive_field(case):
    model, matrices, expected = case
    nodes, blocks = receptive_field(matrices, TARGETS, model.hops)
    assert len(nodes) < 250
    assert_near(run(model, nodes, blocks), expected[TARGETS])


def with_lazy_rows(matrices):
    lazy = LazyNeighbors(GRAPH, k=4)
    return each(lambda matrix: lazy if matrix is PPR else matrix, matrices)


@pytest.mark.parametrize("given", [list, with_lazy_rows])
def test_a_loaders_batches(case, given):
    (model, matrices, expected), seen = case, []
    loader = BatchLoader(NamedInputs(INPUTS), given(matrices), np.arange(300), TARGETS, layers=model.hops, batch_size=3)
    for x, blocks, targets in loader:
        assert_near(model(x, blocks), expected[targets.tolist()])
        seen += targets.tolist()
    assert seen == TARGETS


@pytest.mark.parametrize("given", [list, with_lazy_rows])
def test_predicting_in_chunks(case, given, monkeypatch):
    model, matrices, expected = case
    monkeypatch.setattr(layerwise, "MOST_ROWS", 128)
    monkeypatch.setattr(layerwise, "GATHERED_CELLS", 400)
    assert_near(predict(model, NamedInputs(INPUTS), given(matrices)), expected)
