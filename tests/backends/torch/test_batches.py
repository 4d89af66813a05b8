from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose
from planted import planted

from backends.torch import APPNP, GAT, MLP, PPRGAT, BatchLoader, Neighbors, PPRGo, predict
from backends.torch.linear import Linear
from pprcore import Graph, LazyNeighbors, ppr_neighbors
from pprcore.batches import layerwise, receptive_field
from pprcore.neighbors import MODES, gcn_neighbors, graph_neighbors

GRAPH, X, Y = planted()
PPR = ppr_neighbors(GRAPH, k=6)
EVERYTHING = {"dense_layers": 1, "output_layers": 1, "skip": True, "residual": True, "norm": True, "v2": True}
MODELS = {
    "plain": (lambda: PPRGAT(6, 4, 3, heads=2, out_heads=2), PPR),
    "everything": (lambda: PPRGAT(6, 4, 3, heads=2, **EVERYTHING), PPR),
    "skip first": (lambda: PPRGAT(6, 4, 3, attention_layers=3, skip=True, v2=True, kernel="portable"), PPR),
    "gat": (lambda: GAT(6, 4, 3), graph_neighbors(Graph(GRAPH))),
    "mlp": (lambda: MLP(6, 4, 3), PPR),
    "pprgo": (lambda: PPRGo(6, 4, 3), PPR),
    "appnp": (lambda: APPNP(6, 4, 3, steps=3), gcn_neighbors(Graph(GRAPH))),
}


def built(name):
    torch.manual_seed(0)
    model = MODELS[name][0]().eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)  # biases start at 0
    return model


@pytest.fixture(params=["in memory", "on disk"])
def _small_chunks(request, monkeypatch):
    monkeypatch.setattr(layerwise, "MOST_ROWS", 128)
    monkeypatch.setattr(layerwise, "GATHERED_CELLS", 400)
    if request.param == "on disk":
        monkeypatch.setattr(layerwise, "TABLE_SHARE", 0)
        monkeypatch.setattr(layerwise, "SPOOL_SHARE", 0)


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize("name", MODELS)
def test_chunks_give_the_full_graphs_outputs_and_transform_each_node_once(name):
    model, ppr, rows = built(name), MODELS[name][1], Counter()
    expected = model(torch.tensor(X), Neighbors.from_csr(ppr))
    maps = [module for module in model.modules() if isinstance(module, Linear)]
    for module in maps:
        module.register_forward_hook(lambda module, _, out: rows.update({module: len(out)}))
    assert_allclose(predict(model.train(), X, ppr), expected, atol=1e-5)
    assert rows == dict.fromkeys(maps, 300)
    assert_allclose(predict(model, sp.csr_array(X), ppr), expected, atol=1e-5)


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize("mode", MODES)
def test_chunks_compute_each_row_once(monkeypatch, mode):
    model, neighbors, taken = built("everything"), LazyNeighbors(GRAPH, mode, k=6), []
    take = neighbors.take
    monkeypatch.setattr(neighbors, "take", lambda nodes: taken.extend(nodes) or take(nodes))
    expected = model.embed(torch.tensor(X), Neighbors.from_csr(ppr_neighbors(GRAPH, mode, k=6)))
    assert_allclose(predict(model, X, neighbors, embed=True), expected, atol=1e-5)
    assert taken == list(range(300))


@pytest.mark.parametrize("mode", MODES)
def test_batches_give_the_full_graphs_outputs_and_gradients(mode):
    model, nodes = built("everything").requires_grad_(), np.arange(0, 300, 7)
    full = model(torch.tensor(X), Neighbors.from_csr(ppr_neighbors(GRAPH, mode, k=6)))
    expected = torch.autograd.grad(full[nodes].square().sum(), list(model.parameters()))
    loader = BatchLoader(
        X, LazyNeighbors(GRAPH, mode, k=6), np.arange(300), nodes, layers=2, batch_size=9, shuffle=True
    )
    for x, blocks, targets in loader:
        out = model(x, blocks)
        torch.testing.assert_close(out, full[targets])
        out.square().sum().backward()
    torch.testing.assert_close([p.grad for p in model.parameters()], list(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("context", "kind"), [("fork", "mapped"), ("fork", "sparse"), (None, "mapped")])
def test_workers_give_every_node_once_in_a_new_order_each_epoch(tmp_path, context, kind):
    wide = np.tile(X, 200)  # large enough to travel as a file
    np.save(tmp_path / "x.npy", wide)
    features = np.load(tmp_path / "x.npy", mmap_mode="r") if kind == "mapped" else sp.csr_array(wide)
    model, orders = PPRGAT(1200, 4, 3).eval(), []
    full = model(torch.tensor(wide), Neighbors.from_csr(PPR))
    options = {"shuffle": True, "num_workers": 1, "multiprocessing_context": context, "persistent_workers": True}
    loader = BatchLoader(features, LazyNeighbors(GRAPH, k=6), np.arange(300), layers=2, batch_size=128, **options)
    for _ in range(2):
        outputs, targets = map(torch.cat, zip(*((model(x, blocks), y) for x, blocks, y in loader), strict=True))
        torch.testing.assert_close(outputs, full[targets], atol=1e-4, rtol=1e-4)
        orders.append(targets.tolist())
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(300))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bool])
def test_a_loaders_blocks_are_those_of_from_csr(dtype):
    ppr, targets = PPR.astype(dtype), [200, 3, 77]
    ((x, blocks, _),) = BatchLoader(X, ppr, None, targets, layers=2)
    nodes, matrices = receptive_field(ppr, targets, 2)
    assert torch.equal(x, torch.tensor(X[nodes]))
    expected = [vars(Neighbors.from_csr(matrix, targets_first=True)) for matrix in matrices]
    torch.testing.assert_close(list(map(vars, blocks)), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("before", [False, True])
def test_a_forward_hook_on_any_module_is_followed_or_refused(name, before):
    model, ppr, followed = built(name), MODELS[name][1], 0
    for module in model.modules():
        if before:
            hook = module.register_forward_pre_hook(lambda _, inputs: (2 * inputs[0], *inputs[1:]))
        else:
            hook = module.register_forward_hook(lambda _, inputs, out: 2 * out)
        with hook, suppress(ValueError):
            assert_allclose(predict(model, X, ppr), model(torch.tensor(X), Neighbors.from_csr(ppr)), atol=1e-4)
            followed += 1
    assert followed
    model.register_forward_hook(lambda *_: None)
    with pytest.raises(ValueError, match=f"forward hook on {type(model).__name__}"):
        predict(model, X, ppr)


def test_bad_input_names_its_cause():
    class Changed(PPRGAT):
        def forward(self, x, neighbors):
            return -super().forward(x, neighbors)

    for message, call in {
        "ppr must have shape": lambda: predict(built("plain"), X[1:], PPR),
        "layers of a Changed are unknown": lambda: predict(Changed(6, 4, 3), X, PPR),
        "no embedding": lambda: predict(built("pprgo"), X, PPR, embed=True),
        "no PPR scores": lambda: predict(built("plain"), X, MODELS["gat"][1]),
        "NaN": lambda: list(BatchLoader(X * np.nan, PPR, layers=1)),
        "negative score": lambda: list(BatchLoader(X, -PPR, layers=1)),
        "ppr holds a value that is NaN, infinite": lambda: predict(built("plain"), X, PPR * np.float32("inf")),
        "lists a node twice": lambda: list(BatchLoader(X, PPR, layers=1, sampler=[3, 3])),
        "batch_size must be at least 1": lambda: BatchLoader(X, PPR, layers=1, batch_size=0),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()
