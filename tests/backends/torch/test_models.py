import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch_geometric.nn
from strategies import random_graph
from torch.testing import assert_close

from backends.torch import APPNP, PPRGAT, Neighbors, PPRGo, SparseMatrix
from pprcore import Graph, ppr_neighbors
from pprcore.batches import receptive_field
from pprcore.neighbors import gcn_neighbors

EDGES = random_graph(200, 400)
PPR = ppr_neighbors(EDGES, k=5, num_nodes=200)
NEIGHBORS = Neighbors.from_csr(PPR)
FEATURES = sp.random_array((200, 30), density=0.2, format="csr", dtype=np.float32, random_state=0)
DENSE = torch.tensor(FEATURES.toarray())
each_shape = pytest.mark.parametrize(
    "shape",
    [
        {},
        {"dense_layers": 1, "attention_layers": 1, "out_heads": 3},
        {"attention_layers": 3, "output_layers": 1, "skip": True, "norm": True, "v2": True},
    ],
)
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


@each_shape
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sparse_features_give_the_dense_result(shape, dtype):
    model, dense = PPRGAT(30, 4, 3, **shape).to(dtype).eval(), DENSE.to(dtype)

    def run(x):
        out = model(x, NEIGHBORS)
        return out, *torch.autograd.grad(out.sin().sum(), list(model.parameters()))

    for sparse in (FEATURES, SparseMatrix.from_scipy(FEATURES), dense.to_sparse_csr(), dense.to_sparse_coo()):
        assert_close(run(sparse), run(dense), rtol=1e-3, atol=2e-4)


def test_sparse_features_are_never_densified():
    nodes, width = 100_000, 2_000_000  # 800 GB if dense
    x = sp.csr_array((np.ones(nodes), (np.arange(nodes), np.arange(nodes) * 20)), shape=(nodes, width))
    model = PPRGAT(width, 1, 2, heads=1, input_dropout=0.5, dropout=0, attention_dropout=0)
    model(x, Neighbors.from_csr(sp.eye_array(nodes))).sum().backward()
    assert model.stages[0].layer.lin_src.weight.grad.count_nonzero() == pytest.approx(nodes / 2, rel=0.02)


@each_shape
def test_a_receptive_field_gives_the_full_graphs_rows(shape):
    model, targets = PPRGAT(30, 4, 3, **shape).eval(), [150, 3, 77]
    nodes, blocks = receptive_field(PPR, targets, model.hops)
    out = model(FEATURES[nodes], [Neighbors.from_csr(block, targets_first=True) for block in blocks])
    assert_close(out, model(FEATURES, NEIGHBORS)[targets])


def test_a_model_with_sparse_features_and_dropout_compiles_and_exports():
    model, x = PPRGAT(30, 4, 3), SparseMatrix.from_scipy(FEATURES)
    results = []
    for variant in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(0)
        results.append(torch.autograd.grad(variant(x, NEIGHBORS).sin().sum(), list(model.parameters())))
    assert_close(*results)
    assert_close(torch.export.export(model.eval(), (x, NEIGHBORS)).module()(x, NEIGHBORS), model(x, NEIGHBORS))


def test_appnp_matches_pyg():
    edges = np.unique(EDGES[:, :400], axis=1)  # directed
    model = APPNP(30, 8, 3, steps=6, alpha=0.2).eval()
    found = model(DENSE, Neighbors.from_csr(gcn_neighbors(Graph(edges, num_nodes=200))))
    expected = torch_geometric.nn.APPNP(K=6, alpha=0.2)(model.mlp(DENSE), torch.tensor(edges).flip(0))
    assert_close(found, expected)
    assert_close(
        *(torch.autograd.grad(out.sin().sum(), list(model.parameters())) for out in (found, expected)),
        rtol=1e-4,
        atol=1e-4,
    )


def test_appnp_drops_a_fresh_half_of_the_edges_at_every_step():
    # With self-loops alone, a value is left only if its edge survived every step.
    torch.manual_seed(0)
    loops, ones = Neighbors.from_csr(sp.eye_array(1_000_000)), torch.ones(1_000_000, 1)
    for steps in (1, 2, 10):
        survived = APPNP(1, 1, 1, steps, alpha=0, edge_dropout=0.5).propagate(ones, loops)
        assert survived.count_nonzero().item() == pytest.approx(1e6 * 0.5**steps, rel=0.1)


def test_learned_scores_get_their_gradient_through_a_product():
    model, neighbors = PPRGo(30, 8, 3).eval(), Neighbors.from_csr(PPR)
    neighbors.scores.requires_grad_()
    model(FEATURES, neighbors).sum().backward()
    assert_close(neighbors.scores.grad, model.mlp(FEATURES).sum(1)[PPR.indices])


def test_pprgo_matches_its_dense_formula():
    model = PPRGo(30, 8, 3).eval()
    first, second = (stage.layer for stage in model.mlp.stages)
    logits = torch.nn.functional.elu(DENSE @ first.weight + first.bias) @ second.weight + second.bias
    assert_close(model(FEATURES, NEIGHBORS), torch.tensor(PPR.toarray()) @ logits)
