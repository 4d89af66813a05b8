import io
import multiprocessing
import os
from copy import deepcopy

import dense_attention
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from strategies import neighborhoods, random_graph, seeds
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from backends.torch import Neighbors, PPRGATLayer, linear, ops, threads
from pprcore import ppr_neighbors
from pprcore.batches import receptive_field

PPR = ppr_neighbors(random_graph(40, 80), k=6)
NEIGHBORS = Neighbors.from_csr(PPR)
each_version = pytest.mark.parametrize("v2", [False, True])
each_kernel = pytest.mark.parametrize("kernel", ["native", "portable"])
layer_options = st.fixed_dictionaries(
    {
        "out_channels": st.sampled_from([1, 7, 8, 20]),
        "heads": st.sampled_from([1, 2, 3, 8]),
        "negative_slope": st.sampled_from([0.2, 0.0, 1.5]),
        **{name: st.booleans() for name in ("concat", "bias", "v2", "prior")},
    }
)


def make(in_channels=5, out_channels=4, seed=0, **options):
    """A layer with no parameter left at zero, and features for NEIGHBORS."""
    torch.manual_seed(seed)
    layer = PPRGATLayer(in_channels, out_channels, **{"heads": 2} | options)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return layer, torch.randn(40, in_channels, requires_grad=True)


def with_kernel(layer, kernel):
    layer = deepcopy(layer)
    layer.kernel = kernel
    return layer


def gradients(loss, layer, x, **options):
    return torch.autograd.grad(loss, [x, *layer.parameters()], materialize_grads=True, **options)


@given(neighborhoods(), layer_options, seeds)
def test_native_matches_portable(ppr, options, seed):
    layer, _ = make(seed=seed, **options)
    x, neighbors = torch.randn(ppr.shape[1], 5, requires_grad=True), Neighbors.from_csr(ppr, targets_first=True)
    results = []
    for variant, features in ((with_kernel(layer, "native"), x), (with_kernel(layer, "portable").double(), x.double())):
        out, attention = variant(features, neighbors, return_attention=True)
        results.append((out, attention, *gradients(out.sin().sum(), variant, x)))
    for found, expected in zip(*results, strict=True):
        scale = 1 + (expected.abs().max().item() if expected.numel() else 0)
        assert_close(found, expected, check_dtype=False, rtol=0, atol=5e-5 * scale)


@each_kernel
@each_version
@pytest.mark.parametrize("mode", ["topk", "local"])
def test_layer_follows_the_equations(kernel, v2, mode):
    layer, x = make(v2=v2, kernel=kernel)
    ppr = ppr_neighbors(random_graph(40, 120), mode, k=3)
    weights = {name: value.numpy() for name, value in layer.state_dict().items()}

    def project(name):
        return (x.detach().numpy() @ weights[f"{name}.weight"] + weights.get(f"{name}.bias", 0)).reshape(40, 2, 4)

    target, beta = project("lin_dst") if v2 else None, weights["beta_offset"] + 1
    expected = dense_attention.attend(ppr, project("lin_src"), target, weights["att"], weights["ppr_weight"], beta)
    neighbors = Neighbors.from_csr(ppr)
    out, attention = layer(x, neighbors, return_attention=True)
    np.testing.assert_allclose(out.detach(), expected[0].reshape(40, 8) + weights["bias"], atol=1e-5)
    np.testing.assert_allclose(attention.detach(), expected[1], atol=1e-5)
    targets, sources = neighbors.pairs()
    np.testing.assert_array_equal(ppr.toarray()[targets, sources], neighbors.scores)
    assert_close(torch.zeros(40, 2).index_add(0, targets, attention), torch.ones(40, 2))


@each_kernel
@each_version
@pytest.mark.parametrize("prior", [False, True])
def test_a_nodes_own_score_matters(kernel, v2, prior):
    layer, x = make(v2=v2, kernel=kernel, prior=prior)
    high, low = (layer(x[:2], Neighbors.from_csr(sp.csr_array([[own, 0.1], [0, 1]]))) for own in (0.9, 0.2))
    assert (high[0] - low[0]).abs().max() > 1e-3
    assert_close(high[1], low[1])


@each_kernel
@each_version
def test_a_batch_of_two_isolated_targets_equals_the_full_graph(kernel, v2):
    layer, x = make(v2=v2, kernel=kernel)
    ppr = ppr_neighbors(random_graph(38, 80), num_nodes=40)
    nodes, (block,) = receptive_field(ppr, [39, 38], layers=1)
    out = layer(x[nodes], Neighbors.from_csr(block, targets_first=True))
    assert_close(out, layer(x, Neighbors.from_csr(ppr))[[39, 38]])


@each_kernel
@pytest.mark.parametrize("nodes", [0, 3])
def test_an_empty_row_gives_the_bias(kernel, nodes):
    layer, x = make(kernel=kernel)
    out = layer(x[:nodes], Neighbors.from_csr(sp.csr_array((nodes, nodes))))
    assert_close(out, layer.bias.expand(nodes, 8))
    assert not gradients(out.sum(), layer, x)[0].any()


@each_kernel
def test_dropout_follows_the_seed_and_the_mode(kernel):
    layer, x = make(dropout=0.5, kernel=kernel)

    def run(seed):
        torch.manual_seed(seed)
        return layer(x, NEIGHBORS, return_attention=True)

    assert torch.equal(run(1)[0], run(1)[0])
    assert not torch.equal(run(1)[0], run(2)[0])
    mean, attention = torch.stack([run(seed)[0] for seed in range(400)]).mean(0), run(1)[1]
    layer.eval()
    assert (mean - run(0)[0]).abs().mean() < 0.03
    assert_close(attention, run(0)[1])


@each_version
def test_second_derivatives_and_losses_on_the_attention(v2):
    layer, x = make(v2=v2)
    results = []
    for variant in (layer, with_kernel(layer, "portable")):
        out, attention = variant(x, NEIGHBORS, return_attention=True)
        first = gradients(out.sin().sum(), variant, x, create_graph=True)
        results.append(gradients(first[0].square().sum() + attention.square().sum(), variant, x))
    assert_close(*results, rtol=1e-3, atol=1e-4)
    assert torch.autograd.gradgradcheck(lambda x: layer.double()(x, NEIGHBORS), x.double(), fast_mode=True)


@each_version
def test_differentiable_gradients_use_the_kernels_dropout(v2):
    layer, x = make(v2=v2, dropout=0.5)
    loss = layer(x, NEIGHBORS).sin().sum()
    assert_close(gradients(loss, layer, x, create_graph=True), gradients(loss, layer, x), rtol=1e-4, atol=1e-5)


@each_version
@pytest.mark.parametrize("sparse", [False, True])
def test_sending_in_parts_and_then_receiving_equals_the_full_graph(v2, sparse):
    layer, x = make(v2=v2)
    rows = sp.csr_array(x.detach().numpy()) if sparse else x
    messages = torch.cat([layer.send(rows[:25]), layer.send(rows[25:])])
    block = Neighbors.from_csr(PPR[:9], targets_first=True)
    assert_close(layer.receive(messages, rows[:9] if layer.reads_own_input else None, block), layer(x, NEIGHBORS)[:9])


def test_forward_mode_derivatives():
    layer, x = make()
    x, tangent = x.detach(), torch.ones_like(x)
    with forward_ad.dual_level():
        found = forward_ad.unpack_dual(layer(forward_ad.make_dual(x, tangent), NEIGHBORS)).tangent
    assert_close(found, torch.func.jvp(lambda x: layer(x, NEIGHBORS), (x,), (tangent,))[1])


def test_torch_func_and_learned_scores():
    layer, x = make()
    assert_close(
        torch.func.grad(lambda x: layer(x, NEIGHBORS).sum())(x), gradients(layer(x, NEIGHBORS).sum(), layer, x)[0]
    )
    neighbors = Neighbors.from_csr(PPR)
    neighbors.scores.requires_grad_()
    layer(x, neighbors).square().sum().backward()
    assert neighbors.scores.grad.abs().sum() > 0


@pytest.mark.parametrize("kernel", ["auto", "portable"])
@each_version
def test_autocast_keeps_attention_in_float32(kernel, v2):
    layer, x = make(v2=v2, kernel=kernel)
    with torch.autocast("cpu", torch.bfloat16):
        out, attention = layer(x, NEIGHBORS, return_attention=True)
    assert (out.dtype, attention.dtype) == (torch.bfloat16, torch.float32)
    exact = layer(x, NEIGHBORS)
    assert_close(out.float(), exact, atol=0.05, rtol=0.02)
    assert_close(gradients(out.sum(), layer, x)[0], gradients(exact.sum(), layer, x)[0], atol=0.3, rtol=0.1)


def test_other_devices_take_the_portable_path():
    layer, x = make(dropout=0.3)
    assert layer.to("meta")(x.to("meta"), NEIGHBORS.to("meta")).shape == (40, 8)


@pytest.mark.parametrize(("v2", "backend"), [(False, "inductor"), (True, "aot_eager")])
def test_compiles_to_one_graph(v2, backend):
    layer, x = make(v2=v2)
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    other = Neighbors.from_csr(ppr_neighbors(random_graph(30, 50), num_nodes=30))
    for features, neighbors in ((x, NEIGHBORS), (x[:30].detach().requires_grad_(), other)):
        found, expected = compiled(features, neighbors), layer(features, neighbors)
        assert_close(found, expected)
        assert_close(*(gradients(out.sin().sum(), layer, features) for out in (found, expected)))
    layer.dropout = 0.5
    assert not torch.equal(compiled(x, NEIGHBORS), compiled(x, NEIGHBORS))


@each_version
def test_exports_saves_and_loads(v2):
    layer, x = make(v2=v2)
    program, file = torch.export.export(layer, (x, NEIGHBORS)), io.BytesIO()
    assert "pprgat.attend" in str(program.graph)
    torch.export.save(program, file)
    assert_close(torch.export.load(file).module()(x + 1, NEIGHBORS), layer(x + 1, NEIGHBORS))


@each_version
def test_an_exported_layer_runs_on_another_graph(v2):
    (layer, x), sizes = make(v2=v2), torch.export.ShapesCollection()
    for tensor in (x, *NEIGHBORS.csr, NEIGHBORS.extent):
        sizes[tensor] = {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(layer, (x, NEIGHBORS), dynamic_shapes=sizes).module()
    other = Neighbors.from_csr(ppr_neighbors(random_graph(30, 50), num_nodes=30))
    assert_close(exported(x[:30], other), layer(x[:30], other))


def test_only_tracers_go_through_the_dispatcher():
    layer, x = make()
    with torch.profiler.profile() as profile:
        layer(x, NEIGHBORS).sum().backward()
    assert not [event.name for event in profile.events() if event.name.startswith("pprgat::")]
    graph = make_fx(lambda x: gradients(layer(x, NEIGHBORS).sin().sum(), layer, x))(x)
    assert "pprgat.attend_backward" in graph.code
    other = torch.randn_like(x, requires_grad=True)
    assert_close(graph(other), gradients(layer(other, NEIGHBORS).sin().sum(), layer, other))
    assert_close(make_fx(lambda x: layer(x, NEIGHBORS), pre_dispatch=True)(x)(other), layer(other, NEIGHBORS))


@each_version
def test_checkpointing_repeats_the_dropout(v2):
    layer, x = make(v2=v2, dropout=0.5)
    torch.manual_seed(1)
    out = layer(x, NEIGHBORS)
    torch.manual_seed(1)
    again = checkpoint(layer, x, NEIGHBORS, use_reentrant=False)
    assert_close(*(gradients(each.sin().sum(), layer, x) for each in (out, again)))


@each_version
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("targets", [40, 9])
def test_large_projections_as_convolutions_change_nothing(monkeypatch, v2, bias, targets):
    layer, x = make(32, v2=v2, bias=bias)
    neighbors = Neighbors.from_csr(PPR[:targets], targets_first=True)

    def results():
        out = layer(x.T.contiguous().T, neighbors)
        first = gradients(out.sin().sum(), layer, x, create_graph=True)
        return out, first, gradients(first[0].square().mean(), layer, x)

    expected, convolutions, convolve = results(), [], linear.F.conv2d
    monkeypatch.setattr(linear, "ONEDNN_WORK", 0)
    monkeypatch.setattr(linear, "NARROW_INPUTS", 0)
    assert_close(results(), expected, rtol=1e-3, atol=1e-3)
    monkeypatch.setattr(linear, "NARROW", 0)
    monkeypatch.setattr(linear, "_PREFERS_ONEDNN", True)
    monkeypatch.setattr(linear.F, "conv2d", lambda *arguments: convolutions.append(1) or convolve(*arguments))
    assert_close(results(), expected, rtol=1e-3, atol=1e-3)
    assert len(convolutions) == (2 if v2 else 1)


def test_batches_of_many_sizes_give_onednn_few_shapes(monkeypatch):
    """It keeps memory for each shape."""
    shapes, convolve, layer = set(), linear.F.conv2d, linear.Linear(3, 2)
    monkeypatch.setattr(linear, "ONEDNN_WORK", 0)
    monkeypatch.setattr(linear, "_PREFERS_ONEDNN", True)
    monkeypatch.setattr(linear.F, "conv2d", lambda image, *rest: shapes.add(image.shape) or convolve(image, *rest))
    for rows in range(512, 1024):
        x = torch.randn(rows, 3)
        assert_close(layer(x), x @ layer.weight + layer.bias)
    assert len(shapes) == 16


def test_the_custom_op_is_registered_correctly():
    tensors = [torch.randn(shape, requires_grad=True) for shape in ((40, 2, 3), (40, 2, 3), (1, 2, 3), (2, 3), (2,))]
    arguments = *tensors, None, NEIGHBORS.csr, torch.tensor(3), 0.2, 0.5, False
    assert set(torch.library.opcheck(ops.attend, arguments).values()) == {"SUCCESS"}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_python_threads_and_a_forked_child_give_the_same_bits(monkeypatch):
    neighbors = Neighbors.from_csr(ppr_neighbors(random_graph(3000, 9000)))
    tensors = torch.randn(3000, 2, 4), None, torch.randn(2, 2, 4), torch.randn(2), torch.randn(2)

    def run():
        return ops.attend(*tensors, None, neighbors.csr, None, 0.2, 0.0, False)[0].numpy().tobytes()

    expected = run()
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(run() != expected), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    monkeypatch.setattr(threads, "_parallel_region", None)
    assert run() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda layer, x: layer(x, Neighbors.from_graph(random_graph(40, 80), 40)), "no PPR scores"),
        (lambda layer, x: layer(x, Neighbors.from_csr(PPR > 0)), "no PPR scores"),
        (lambda layer, x: layer(x, torch.tensor([[0], [1]])), "neighbors must be"),
        (lambda layer, x: layer(x[:39], NEIGHBORS), "x has 39 rows"),
        (lambda layer, x: layer(x[:, :3], NEIGHBORS), "x has 3 features"),
        (lambda layer, x: layer(x[None], NEIGHBORS), "x must hold floats"),
        (lambda layer, x: layer(x.to("meta"), NEIGHBORS), "x is on meta"),
        (lambda layer, x: with_kernel(layer, "native").double()(x.double(), NEIGHBORS), "kernel='native'"),
        (lambda layer, x: PPRGATLayer(5, 4, heads=0), "heads"),
        (lambda layer, x: PPRGATLayer(5, 4, dropout=1.5), "dropout"),
        (lambda layer, x: PPRGATLayer(5, 4, kernel="fast"), "kernel"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*make())
