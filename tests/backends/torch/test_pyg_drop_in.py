"""What users do with GATConv and GATv2Conv gives PyG's result, or is refused by name."""

from copy import deepcopy

import pytest
import torch
import torch_geometric.transforms as T
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import GATConv, GATv2Conv, to_hetero

from backends.torch import AddPPR, PPRGATConv, PPRGATLayer

each_kind = pytest.mark.parametrize("kind", [GATConv, GATv2Conv])


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def edges(sources, targets, count=40):
    return torch.stack([torch.randint(sources, (count,)), torch.randint(targets, (count,))]), torch.rand(count)


@each_kind
@pytest.mark.parametrize("path", ["fused", "portable", "hooked", "learned scores"])
@pytest.mark.parametrize(
    ("channels", "targets", "options"),
    [
        (5, None, {"residual": True, "concat": False}),
        (5, None, {"edge_dim": 4}),
        (5, 13, {}),
        ((5, 5), None, {}),
        ((5, 6), 4, {"residual": True, "edge_dim": 2}),
        ((-1, -1), 13, {"bias": False, "edge_dim": -1}),
        (5, 4, {"share_weights": True}),
        (5, None, {"share_weights": True}),
    ],
)
def test_outputs_and_gradients_are_pygs(kind, path, channels, targets, options):
    options = {name: value for name, value in options.items() if name != "share_weights" or kind is GATv2Conv}
    theirs = kind(channels, 3, heads=2, add_self_loops=False, **{"edge_dim": 1} | options)
    leaves = [torch.randn(9, 5), *([torch.randn(targets, 5 if channels == 5 else 6)] if targets else [])]
    x, (index, scores) = tuple(leaves) if targets else leaves[0], edges(9, targets or 9)
    attributes = torch.randn(40, abs(theirs.edge_dim) - 1)
    leaves += [attributes] * bool(attributes.numel()) + [scores] * (path == "learned scores")
    leaves = [leaf.requires_grad_() for leaf in leaves]
    expected = theirs(x, index, torch.column_stack([scores, attributes]), return_attention_weights=True)

    ours, seen = PPRGATConv.from_pyg(theirs, "portable" if path == "portable" else "auto"), []
    if path == "hooked":
        ours.register_edge_update_forward_hook(lambda module, inputs, alpha: seen.append(alpha))
    found = ours(x, index, scores, return_attention_weights=True, edge_attr=attributes if ours.edge_dim else None)
    assert_close(found, expected)
    assert_close(seen, [expected[1][1]] * (path == "hooked"))
    assert_close(*(torch.autograd.grad(out.sin().sum(), leaves) for out, _ in (found, expected)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("size", [None, (9, 4), (9, 20)])
def test_targets_without_features(size):
    theirs, x, (index, scores) = GATConv((5, 6), 3, edge_dim=1, add_self_loops=False), torch.randn(9, 5), edges(9, 4)
    arguments, options = ((x, None), index), {"edge_attr": scores, "size": size}
    assert_close(PPRGATConv.from_pyg(theirs)(*arguments, **options), theirs(*arguments, **options))


def test_no_nodes_and_pygs_own_index_type():
    conv, x, (index, scores) = PPRGATConv(5, 3, heads=2), torch.randn(9, 5), edges(9, 9)
    assert conv(x[:0], index[:, :0], scores[:0]).shape == (0, 6)
    assert_close(conv(x, EdgeIndex(index), scores), conv(x, index, scores))
    assert str(conv).startswith("PPRGATConv(5, 3, heads=2")


@pytest.mark.parametrize("v2", [False, True])
def test_lazy_sizes_come_from_a_call_or_a_state_dict(v2):
    lazy, arguments = PPRGATConv(-1, 3, heads=2, v2=v2, residual=True), (torch.randn(9, 5), *edges(9, 9))
    conv, optimizer = deepcopy(lazy), torch.optim.SGD(lazy.parameters(), lr=1)
    with torch.inference_mode():
        before = lazy(*arguments)
    lazy(*arguments).square().sum().backward()
    optimizer.step()
    assert all(parameter.grad.any() for parameter in lazy.parameters())
    assert not torch.allclose(lazy(*arguments), before)
    for other in (conv, PPRGATConv(5, 3, heads=2, v2=v2, residual=True)):
        other.load_state_dict(lazy.state_dict())
        assert_close(other(*arguments), lazy(*arguments))


def shop():
    data = HeteroData()
    data["user"].x, data["item"].x = torch.randn(7, 5), torch.randn(11, 6)
    data["user", "knows", "user"].edge_index = edges(7, 7, 9)[0]
    data["user", "buys", "item"].edge_index = edges(7, 11, 15)[0].unique(dim=1)
    data["item", "suits", "user"].edge_index = edges(11, 7, 15)[0].unique(dim=1)
    return data


class Network(torch.nn.Module):
    def __init__(self, conv):
        super().__init__()
        self.conv = conv

    def forward(self, x, edge_index, edge_score):
        return self.conv(x, edge_index, edge_score).relu()


@each_kind
def test_to_hetero_gives_pygs_outputs(kind):
    graphs = [AddPPR()(shop()) for _ in range(2)]
    data = Batch.from_data_list(graphs)
    arguments = data.x_dict, data.ppr_index_dict, data.ppr_score_dict
    theirs = to_hetero(Network(kind((-1, -1), 3, edge_dim=1, add_self_loops=False)), data.metadata())
    ours = to_hetero(Network(PPRGATConv((-1, -1), 3, v2=kind is GATv2Conv, prior=False)), data.metadata())
    expected = theirs(*arguments)
    for name, conv in theirs.conv.items():
        ours.conv[name].load_state_dict(PPRGATConv.from_pyg(conv).state_dict())
    assert_close(ours(*arguments), expected)
    last = graphs[1]
    assert_close(ours(last.x_dict, last.ppr_index_dict, last.ppr_score_dict)["item"], expected["item"][11:])


def test_each_edge_type_gets_its_own_scores():
    given = shop()
    data, alone = AddPPR(eps=1e-8, normalization="row")(given), Data(given["user"].x, given["knows"].edge_index)
    assert_close(data["knows"].ppr_score, AddPPR(eps=1e-8, normalization="row")(alone).ppr_score)
    assert "ppr_index" not in given["knows"]
    users, items = data["buys"].ppr_index
    assert_close(data["buys"].ppr_index.unique(dim=1), given["buys"].edge_index)
    both_ways = torch.zeros(18, 18).index_put((users, items + 7), torch.tensor(1.0))
    walk = torch.nn.functional.normalize(both_ways + both_ways.T, p=1)
    assert_close(data["buys"].ppr_score, 0.25 * (torch.eye(18) - 0.75 * walk).inverse()[items + 7, users])


@pytest.mark.parametrize(("dtype", "repeated"), [(torch.float32, 3), (torch.int64, 4)])
def test_edge_attributes_go_to_the_entries_that_are_edges(dtype, repeated):
    attributes = torch.tensor([[2, 1], [7, -1], [4, 1]], dtype=dtype)
    data = AddPPR()(Data(edge_index=torch.tensor([[0, 1, 0], [1, 2, 1]]), edge_attr=attributes, num_nodes=3))
    found = dict(zip(map(tuple, data.ppr_index.T.tolist()), data.ppr_attr.tolist(), strict=True))
    assert found == dict.fromkeys([(0, 0), (1, 1), (2, 2), (0, 2)], [0, 0]) | {(0, 1): [repeated, 1], (1, 2): [7, -1]}  # noqa: RUF024


def test_transforms_before_and_after():
    given, conv = Data(torch.rand(30, 5), edges(30, 30, 15)[0]), PPRGATConv(5, 3)
    before, after = [T.ToUndirected(), T.RemoveIsolatedNodes()], [T.NormalizeFeatures(), T.ToSparseTensor()]
    data, expected = T.Compose([*before, AddPPR(), *after])(given), AddPPR()(T.Compose(before)(given))
    assert_close((data.ppr_index, data.ppr_score), (expected.ppr_index, expected.ppr_score))
    for cut in (T.RemoveIsolatedNodes(), T.LargestConnectedComponents(), lambda data: data.subgraph(torch.arange(9))):
        data = cut(AddPPR()(given))
        with pytest.raises(ValueError, match="Apply AddPPR after"):
            conv(data.x, data.ppr_index, data.ppr_score)
    with pytest.raises(TypeError, match="before ToSparseTensor"):
        AddPPR()(T.ToSparseTensor()(given))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda *given: PPRGATConv(5, 3, add_self_loops=True), "add_self_loops=True"),
        (lambda *given: PPRGATConv(5, 3, fill_value="mean"), "fill_value"),
        (lambda *given: PPRGATConv(5, 3, aggr="max"), "aggr"),
        (lambda *given: PPRGATConv(5, 3, flow="target_to_source"), "flow"),
        (lambda *given: PPRGATLayer((5, 6), 3), "only PPRGATConv"),
        (lambda *given: torch.jit.script(Network(PPRGATConv(5, 3))), "torch.jit.script"),
        (lambda *given: PPRGATConv(5, 3)(*given, size=(9, 4)), "size is"),
        (lambda *given: PPRGATConv(5, 3)(*given, (9, 9)), "size by name"),
        (lambda *given: PPRGATConv(5, 3)(*given, torch.ones(40, 2)), "edge_attr and size by name"),
        (lambda *given: PPRGATConv(5, 3)(*given, edge_attr=torch.ones(40, 2)), "edge_dim is None"),
        (lambda *given: PPRGATConv(5, 3, edge_dim=2)(*given), "edge_attr is missing"),
        (lambda *given: PPRGATConv(5, 3, edge_dim=2)(*given, edge_attr=torch.ones(41, 2)), "each PPR entry"),
        (lambda *given: PPRGATConv(5, 3, edge_dim=2)(*given, edge_attr=torch.ones(40, 3)), "each PPR entry"),
        (lambda x, *given: PPRGATConv(5, 3, v2=True)((x, None), *given), "targets' features"),
        (lambda x, *given: PPRGATConv(5, 3)((x, x[:2]), *given), "out of range"),
        (lambda x, *given: PPRGATConv(5, 3)(x, torch.eye(9).to_sparse()), "sparse adjacency"),
    ],
)
def test_the_rest_is_refused_by_name(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(torch.randn(9, 5), *edges(9, 9))
