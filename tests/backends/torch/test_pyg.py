import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GATConv, GATv2Conv

from backends.torch import AddPPR, PPRGATConv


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


def test_bad_arguments_are_named():
    data, layer = AddPPR()(random_graph(10, seed=1)), PPRGATConv(5, 3)
    with pytest.raises(TypeError, match="needs PPR scores"):
        layer(data.x, data.edge_index)
    with pytest.raises(ValueError, match="but there are 20 edges"):
        layer(data.x, data.edge_index, data.ppr_score)
    with pytest.raises(ValueError, match="out of range"):
        layer(data.x[:5], data.ppr_index, data.ppr_score)
