import io
import sys

import pytest
import torch
from processes import python
from torch.fx.experimental.proxy_tensor import make_fx
from torch_geometric.data import Data
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer, fidelity
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GATConv, GATv2Conv, Sequential

from backends.torch import AddPPR, GATLayer, Neighbors, PPRGATConv


def random_graph(nodes, seed):
    generator = torch.Generator().manual_seed(seed)
    edge_index = torch.randint(nodes, (2, 2 * nodes), generator=generator)
    return Data(torch.randn(nodes, 5, generator=generator), edge_index)


def test_messages_follow_the_edges():
    given = Data(torch.eye(3), torch.tensor([[0], [1]]))
    data = AddPPR(eps=1e-9, normalization="row")(given)
    scores = dict(zip(map(tuple, data.ppr_index.T.tolist()), data.ppr_score.tolist(), strict=True))
    assert scores == pytest.approx({(0, 0): 1, (0, 1): 3 / 7, (1, 1): 4 / 7, (2, 2): 1})
    assert "ppr_index" not in given

    def reach(layer, *graph):
        return torch.autograd.functional.jacobian(lambda x: layer(x, *graph), data.x).abs().sum((1, 3)) > 0

    assert torch.equal(reach(PPRGATConv(3, 4), data.ppr_index, data.ppr_score), reach(GATConv(3, 4), data.edge_index))


def test_edge_weights_steer_the_walk():
    data = Data(edge_index=torch.tensor([[1, 2], [0, 0]]), edge_weight=torch.tensor([3.0, 1.0]), num_nodes=3)
    weighted, plain = (AddPPR(normalization="row", weight=name)(data).ppr_score for name in ("edge_weight", None))
    assert (weighted[1] / weighted[2], plain[1] / plain[2]) == pytest.approx((3, 1), rel=1e-2)


@pytest.mark.parametrize("kind", [GATConv, GATv2Conv])
def test_it_matches_pyg_on_edges_in_any_order(kind):
    torch.manual_seed(0)
    data = AddPPR(k=4)(random_graph(20, seed=0))
    order = torch.randint(len(data.ppr_score), (90,))  # with repeats, and some nodes without edges
    edge_index, scores = data.ppr_index[:, order], data.ppr_score[order]
    theirs = kind(5, 3, heads=2, edge_dim=1, add_self_loops=False)
    expected = theirs(data.x, edge_index, scores[:, None], return_attention_weights=True)
    torch.testing.assert_close(PPRGATConv.from_pyg(theirs)(data.x, edge_index, scores, True), expected)


def test_a_batch_gives_each_graph_its_own_outputs():
    graphs = [AddPPR(k=4)(random_graph(nodes, seed=nodes)) for nodes in (6, 1, 11)]
    layer, batch = PPRGATConv(5, 3, heads=2), next(iter(DataLoader(graphs, batch_size=3)))
    apart = torch.cat([layer(data.x, data.ppr_index, data.ppr_score) for data in graphs])
    torch.testing.assert_close(layer(batch.x, batch.ppr_index, batch.ppr_score), apart)


def test_tensors_changed_in_place_are_read_again():
    data, layer = AddPPR()(random_graph(10, seed=1)), PPRGATConv(5, 3)
    with torch.inference_mode():
        before = layer(data.x, data.ppr_index, data.ppr_score)
    layer(data.x, data.ppr_index, data.ppr_score).sum().backward()
    data.ppr_score.sqrt_()
    after = layer(data.x, data.ppr_index, data.ppr_score)
    assert not torch.allclose(before, after)
    torch.testing.assert_close(after, layer(data.x, data.ppr_index.clone(), data.ppr_score.clone()))


def test_it_runs_under_torch_compile():
    data, layer = AddPPR()(random_graph(10, seed=1)), PPRGATConv(5, 3)
    arguments = data.x, data.ppr_index, data.ppr_score
    torch.testing.assert_close(torch.compile(layer, backend="eager")(*arguments), layer(*arguments))


def explainer(model, algorithm):
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    return Explainer(model, algorithm, "model", config, edge_mask_type="object")


@pytest.mark.parametrize("kind", [GATConv, GATv2Conv])
@pytest.mark.parametrize("algorithm", [lambda: GNNExplainer(epochs=5), AttentionExplainer])
def test_explainers_and_fidelity_find_what_they_find_for_pyg(kind, algorithm):
    torch.manual_seed(0)
    data, options = AddPPR(k=4)(random_graph(20, seed=0)), {"heads": 2, "edge_dim": 1, "add_self_loops": False}
    order = torch.randperm(len(data.ppr_score))
    inputs, scores = (data.x, data.ppr_index[:, order]), data.ppr_score[order, None]
    theirs, results = [kind(5, 3, **options), kind(6, 4, concat=False, **options)], []
    for convs in (theirs, map(PPRGATConv.from_pyg, theirs)):
        model = Sequential("x, edge_index, scores", [(conv, "x, edge_index, scores -> x") for conv in convs])
        explain = explainer(model, algorithm())
        torch.manual_seed(1)
        found = explain(*inputs, scores=scores)
        masked = explain.get_masked_prediction(*inputs, edge_mask=found.edge_mask, scores=scores)
        assert not torch.allclose(masked, model(*inputs, scores))
        results.append((found.edge_mask, masked, fidelity(explain, found), model(*inputs, scores)))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


def test_a_mask_for_the_graphs_own_edges_is_refused():
    data = AddPPR()(random_graph(10, seed=1))
    model = Sequential("x, edge_index, ppr_index, scores", [(PPRGATConv(5, 3), "x, ppr_index, scores -> x")])
    with pytest.raises(ValueError, match="mask is for other edges"):
        explainer(model, GNNExplainer(1))(data.x, data.edge_index, ppr_index=data.ppr_index, scores=data.ppr_score)


def exported(layer, inputs):
    any_size, file = torch.export.Dim.DYNAMIC, io.BytesIO()
    shapes = {0: any_size}, {1: any_size}, {0: any_size}
    torch.export.save(torch.export.export(layer, inputs, dynamic_shapes=shapes), file)
    return torch.export.load(file).module()


def recorded(layer, inputs):
    def call(weights, *inputs):
        return torch.func.functional_call(layer, weights, inputs)

    graph = make_fx(call, tracing_mode="symbolic")(layer.state_dict(), *inputs)
    return lambda *inputs: graph(layer.state_dict(), *inputs)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("trace", [torch.jit.trace, exported, recorded])
@pytest.mark.parametrize(("v2", "kernel"), [(False, "native"), (True, "native"), (True, "portable")])
def test_a_traced_layer_runs_on_another_graph(trace, v2, kernel):
    first, other = (AddPPR(k=4)(random_graph(nodes, seed=nodes)) for nodes in (10, 17))
    layer = PPRGATConv(5, 3, heads=2, v2=v2, kernel=kernel).eval()
    traced = trace(layer, (first.x, first.ppr_index, first.ppr_score))
    inputs = other.x, other.ppr_index.flip(1), other.ppr_score.flip(0)
    torch.testing.assert_close(traced(*inputs), layer(*inputs))
    for shift in ([[1], [0]], [[0], [1]], [[0], [-1]], [[2**32], [0]]):
        with pytest.raises((ValueError, RuntimeError, IndexError)):
            traced(other.x, other.ppr_index + torch.tensor(shift), other.ppr_score)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
def test_tracing_fixes_neither_sparse_features_nor_a_graph_in_the_model():
    data, layer = AddPPR()(random_graph(10, seed=1)), PPRGATConv(5, 3)
    edges = data.ppr_index, data.ppr_score
    traced = torch.jit.trace(layer, (data.x.to_sparse(), *edges), check_trace=False)
    torch.testing.assert_close(traced(data.x.relu().to_sparse(), *edges), layer(data.x.relu(), *edges))
    plain = GATLayer(5, 3).requires_grad_(False)
    for inside in (lambda x, ends: plain(x, Neighbors.from_graph(ends, 10)), lambda *pair: AddPPR()(Data(*pair)).x):
        with pytest.raises(RuntimeError, match="cannot be traced"):
            torch.jit.trace(inside, (data.x, data.edge_index))


def test_scores_get_pygs_gradient():
    data, theirs = AddPPR(k=4)(random_graph(10, seed=1)), GATConv(5, 3, edge_dim=1, add_self_loops=False)
    scores = data.ppr_score.requires_grad_()
    outs = [conv(data.x, data.ppr_index, scores) for conv in (theirs, PPRGATConv.from_pyg(theirs))]
    torch.testing.assert_close(*(torch.autograd.grad(out.sin().sum(), scores) for out in outs))


def test_pyg_is_neither_imported_unasked_nor_needed():
    python("""
        import sys, torch, backends.torch
        assert "torch_geometric" not in sys.modules
        sys.modules["torch_geometric"] = None
        out = backends.torch.PPRGATConv(5, 3)(torch.ones(2, 5), torch.tensor([[0], [1]]), torch.ones(1))
        assert out.shape == (2, 3)
    """)


def test_a_pyg_that_is_too_old_for_torch_is_named(tmp_path, monkeypatch):
    (tmp_path / "torch_geometric.py").write_text("import torch; torch.removed_long_ago")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("torch_geometric", "torch_geometric.nn", "backends.torch.pyg"):
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delattr("backends.torch.pyg")
    with pytest.raises(ImportError, match=r"PyG cannot be imported with torch.*removed_long_ago"):
        from backends.torch import PPRGATConv  # noqa: F401


def test_bad_arguments_are_named():
    data, layer = AddPPR()(random_graph(10, seed=1)), PPRGATConv(5, 3)
    with pytest.raises(TypeError, match="needs PPR scores"):
        layer(data.x, data.edge_index)
    with pytest.raises(ValueError, match="but there are 20 edges"):
        layer(data.x, data.edge_index, data.ppr_score)
    with pytest.raises(ValueError, match="out of range"):
        layer(data.x[:5], data.ppr_index, data.ppr_score)
