import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from strategies import graphs, seeds
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GATv2Conv, GCNConv

from backends.torch import GATLayer, GATv2Layer, Neighbors, PPRGATLayer, pyg_weights
from pprcore import ppr_neighbors

COPYABLE = {"edge_dim": 1, "add_self_loops": False}
conv_options = st.fixed_dictionaries(
    {
        "heads": st.sampled_from([1, 3, 8]),
        "concat": st.booleans(),
        "bias": st.booleans(),
        "negative_slope": st.sampled_from([0.2, 0.05]),
    }
)


def compare(conv, layer_class, neighbors, pyg_arguments, kernel):
    """Outputs, input gradients and, through one step of descent, all parameter gradients."""
    for parameter in conv.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    layer, x = layer_class.from_pyg(conv, kernel), torch.randn(neighbors.shape[1], 5, requires_grad=True)
    results = []
    for out in (layer(x, neighbors), conv(x, *pyg_arguments)):
        x.grad = None
        out.sin().sum().backward()
        results.append((out, x.grad))
    assert_close(*results, rtol=1e-3, atol=1e-4)

    # v1's a_ppr is a product of two PyG weights, so its gradient is checked by the chain rule.
    as_product = layer.uses_ppr and not layer.v2
    if as_product:
        chained = layer.ppr_weight.grad[:, None] * conv.att_edge[0]
        assert_close(chained.flatten(), conv.lin_edge.weight.grad.flatten(), rtol=1e-3, atol=1e-4)
    for parameter in conv.parameters():
        parameter.data = parameter.grad
    expected = pyg_weights.read(conv, layer.uses_ppr)[1]
    for name, parameter in layer.named_parameters():
        if not (as_product and name == "ppr_weight"):
            assert_close(parameter.grad, expected[name], rtol=1e-3, atol=3e-4)


@pytest.mark.parametrize("kernel", ["native", "portable"])
@pytest.mark.parametrize("conv_class", [GATConv, GATv2Conv])
@given(graphs(), st.sampled_from(["topk", "local"]), conv_options, seeds)
def test_ppr_layer_matches_pyg(kernel, conv_class, graph, mode, options, seed):
    torch.manual_seed(seed)
    ppr = ppr_neighbors(graph, mode, k=5, normalization="row")
    entries = ppr.tocoo()
    edge_index = torch.stack([torch.tensor(entries.col), torch.tensor(entries.row)]).long()
    arguments = edge_index, torch.tensor(entries.data)[:, None]
    compare(conv_class(5, 6, **options, **COPYABLE), PPRGATLayer, Neighbors.from_csr(ppr), arguments, kernel)


@pytest.mark.parametrize(("conv_class", "layer_class"), [(GATConv, GATLayer), (GATv2Conv, GATv2Layer)])
@given(graphs(), conv_options, seeds)
def test_plain_layer_matches_pyg(conv_class, layer_class, graph, options, seed):
    torch.manual_seed(seed)
    edge_index = torch.stack([torch.tensor(ids) for ids in graph.T.nonzero()]).long()
    compare(conv_class(5, 6, **options), layer_class, Neighbors.from_graph(graph), [edge_index], "native")


@pytest.mark.parametrize(
    ("conv", "message"),
    [
        (GATConv(3, 4, edge_dim=1), "add_self_loops"),
        (GATConv(3, 4, add_self_loops=False), "edge_dim"),
        (GATConv(3, 4, aggr="mean", **COPYABLE), "aggr"),
        (GATConv(3, 4, flow="target_to_source", **COPYABLE), "flow"),
        (GATConv((3, 5), 4, **COPYABLE), "bipartite"),
        (GATConv(-1, 4, **COPYABLE), "no weights yet"),
        (GCNConv(3, 4), "GATConv or GATv2Conv"),
    ],
)
def test_options_that_cannot_be_copied_are_refused(conv, message):
    with pytest.raises((ValueError, TypeError), match=message):
        PPRGATLayer.from_pyg(conv)
