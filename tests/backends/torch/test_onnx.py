"""An exported model runs in ONNX Runtime on a graph of another size."""

import pytest
import torch
from strategies import random_graph
from torch.testing import assert_close

from backends.torch import PPRGAT, Neighbors, PPRGATConv, PPRGo
from pprcore import ppr_neighbors

onnxruntime = pytest.importorskip("onnxruntime")


def neighbors_of(nodes):
    ppr = ppr_neighbors(random_graph(nodes, 2 * nodes), num_nodes=nodes, k=6).tolil()
    ppr[0] = ppr[3] = ppr[-1] = 0
    return Neighbors.from_csr(ppr.tocsr())


def assert_served(path, model, inputs_of, **options):
    torch.manual_seed(0)
    first, other = inputs_of(12), inputs_of(31)

    def tensors(inputs):
        return [part for each in inputs for part in ([*each.csr, each.extent] if type(each) is Neighbors else [each])]

    sizes = torch.export.ShapesCollection()
    for small, large in zip(tensors(first), tensors(other), strict=True):
        sizes[small] = {axis: torch.export.Dim.DYNAMIC for axis, n in enumerate(small.shape) if n != large.shape[axis]}
    options = options or {"dynamic_shapes": sizes}
    torch.onnx.export(model.eval(), first, path / "model.onnx", verbose=False, **options)
    session = onnxruntime.InferenceSession(path / "model.onnx")
    feed = {each.name: tensor.numpy() for each, tensor in zip(session.get_inputs(), tensors(other), strict=True)}
    assert_close(torch.from_numpy(session.run(None, feed)[0]), model(*other))


@pytest.mark.parametrize("model", [lambda: PPRGAT(5, 4, 3, heads=2), lambda: PPRGo(5, 4, 3)])
def test_a_model(tmp_path, model):
    assert_served(tmp_path, model(), lambda nodes: (torch.randn(nodes, 5), neighbors_of(nodes)))


class WithAttributes(torch.nn.Module):
    def __init__(self, v2):
        super().__init__()
        self.conv = PPRGATConv(5, 3, heads=2, v2=v2, edge_dim=2)

    def forward(self, x, index, scores, attributes):
        return self.conv(x, index, scores, edge_attr=attributes)


def edges_of(nodes):
    index = torch.randint(nodes - 1, (2, 3 * nodes))
    return torch.randn(nodes, 5), index, torch.rand(3 * nodes), torch.randn(3 * nodes, 2)


def test_the_pyg_layer(tmp_path):
    assert_served(tmp_path, WithAttributes(v2=True), edges_of)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_the_tracing_exporter(tmp_path):
    axes = {"x": [0], "index": [1], "scores": [0], "attributes": [0]}
    assert_served(tmp_path, WithAttributes(v2=False), edges_of, dynamo=False, input_names=list(axes), dynamic_axes=axes)
