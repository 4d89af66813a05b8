"""The Triton kernels against the portable path: on the GPU or, under TRITON_INTERPRET=1, on the CPU."""

import os
from copy import deepcopy
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.testing import assert_close

from backends.torch import Neighbors, PPRGATLayer, SparseMatrix, functional, ops, portable
from pprcore.kernels.fused import AttentionInputs

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
# Triton reads the variable on import, so without a GPU test_triton_without_gpu.py runs this file in a new process.
__test__ = INTERPRETED or torch.cuda.is_available()

each_version = pytest.mark.parametrize("v2", [False, True])
on_gpu_only = pytest.mark.skipif(INTERPRETED, reason="too slow to interpret")
SEED = 2**62 - 12345


def matrix(lengths, nodes):
    """Rows of these lengths, with a fifth of the scores zero. A row may list a node twice, so few nodes make hubs."""
    random, entries = np.random.default_rng(0), sum(lengths)
    scores = random.random(entries) ** 4 * (random.random(entries) > 0.2)
    return sp.csr_array((scores, random.integers(nodes, size=entries), np.cumsum([0, *lengths])), (len(lengths), nodes))


def neighbors_of(lengths, nodes):
    return Neighbors.from_csr(matrix(lengths, nodes), targets_first=True)


def make_inputs(neighbors, heads, channels, v2, dtype=torch.float32):
    torch.manual_seed(0)
    targets, nodes = neighbors.shape
    return AttentionInputs(
        torch.randn(nodes, heads, channels).to(dtype),
        torch.randn(targets, heads, channels).to(dtype) if v2 else None,
        torch.randn(1 if v2 else 2, heads, channels) / channels**0.5,
        torch.randn((heads, channels) if v2 else heads),
        torch.rand(heads),
    )


def with_gradients(attend, inputs, *where):
    """The output, the attention and each input's gradient."""
    leaves = AttentionInputs(
        *(None if tensor is None else tensor.detach().to(*where).requires_grad_() for tensor in inputs)
    )
    out, attention = attend(leaves)
    grad_out = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    return out, attention, *torch.autograd.grad(out, [leaf for leaf in leaves if leaf is not None], grad_out)


def fused(neighbors, inputs, dropout=0.0, slope=0.2):
    neighbors, seed = neighbors.to(DEVICE), torch.tensor(SEED, device=DEVICE)
    arguments = neighbors.csr, seed, slope, dropout, True, "triton"
    return with_gradients(lambda leaves: ops.attend(*leaves, *arguments), inputs, DEVICE)


def reference(neighbors, inputs, dropout=0.0, slope=0.2):
    """In float64 on the CPU, with the CPU kernel's dropout."""
    factors = ops.dropout_factors(neighbors.csr, torch.tensor(SEED), *inputs.source.shape[:2], dropout)
    return with_gradients(lambda leaves: portable.attend(neighbors.csr, leaves, slope, factors), inputs, torch.float64)


def assert_agree(found, expected, tolerance=5e-5):
    for ours, theirs in zip(found, expected, strict=True):
        scale = 1 + (theirs.abs().max().item() if theirs.numel() else 0)
        error = max(tolerance, 2 * torch.finfo(ours.dtype).eps) * scale
        assert_close(ours.cpu().double(), theirs.cpu().double(), rtol=0, atol=error)


@each_version
@pytest.mark.parametrize(
    ("heads", "channels", "dropout", "slope"),
    [(1, 1, 0.0, 0.2), (8, 8, 0.6, 0.2), (3, 7, 0.0, 0.0), (5, 20, 0.3, 1.5), (1, 300, 0.5, 0.2)],
)
def test_outputs_and_gradients_of_a_rectangular_batch(heads, channels, dropout, slope, v2):
    neighbors = neighbors_of([3, 0, 1, 33 if channels < 20 else 9], 6)
    case = neighbors, make_inputs(neighbors, heads, channels, v2), dropout, slope
    assert_agree(fused(*case), reference(*case))


@each_version
def test_long_rows_and_hubs(v2):
    neighbors = neighbors_of([700, 5, 530], 3)
    assert neighbors.indices.bincount().min() > 256
    case = neighbors, make_inputs(neighbors, 2, 3, v2), 0.3
    assert_agree(fused(*case), reference(*case))


@pytest.mark.parametrize(
    ("lengths", "nodes", "heads", "channels"), [([3, 0, 1, 9], 6, 3, 70), ([700, 5, 530], 3, 2, 3)]
)
def test_edge_terms_and_their_gradients(lengths, nodes, heads, channels):
    neighbors = neighbors_of(lengths, nodes)
    inputs = make_inputs(neighbors, heads, channels, False)._replace(edge_terms=torch.randn(sum(lengths), heads))
    assert_agree(fused(neighbors, inputs, 0.3), reference(neighbors, inputs, 0.3))


@each_version
def test_a_program_that_takes_several_sources(v2, monkeypatch):
    monkeypatch.setattr("backends.torch.triton_kernels.launch.ENOUGH_PROGRAMS", 2)
    neighbors = neighbors_of([4, 3, 5], 5)
    case = neighbors, make_inputs(neighbors, 2, 3, v2), 0.3
    assert_agree(fused(*case), reference(*case))


@on_gpu_only
@each_version
@pytest.mark.parametrize(("heads", "channels"), [(8, 8), (1, 7), (4, 64), (6, 121)])
def test_many_programs_agree_and_repeat_bit_for_bit(heads, channels, v2):
    nodes = 100_000 // heads**2 + 5000
    ppr = matrix([3000, *[8] * (nodes - 1)], nodes)
    ppr.indices[::4] = 7
    neighbors = Neighbors.from_csr(ppr)
    inputs = make_inputs(neighbors, heads, channels, v2)
    # Among millions of LeakyReLU arguments some round to the other side of 0, unless their sums are exact.
    inputs = AttentionInputs(*(None if tensor is None else (tensor * 16).round() / 16 for tensor in inputs))
    neighbors.values.copy_((neighbors.values * 256).round() / 256)
    found = fused(neighbors, inputs, 0.5)
    assert_agree(found, reference(neighbors, inputs, 0.5), 2e-4)
    assert_close(found, fused(neighbors, inputs, 0.5), rtol=0, atol=0)


@on_gpu_only
def test_offsets_past_32_bits():
    nodes = 2**25 + 8
    if torch.cuda.mem_get_info()[0] < 12e9:
        pytest.skip("needs 12 GB")
    small = matrix([5, 3], 8)
    large = sp.csr_array(
        (small.data, np.where(small.indices < 2, 0, nodes - 8) + small.indices, small.indptr), (2, nodes)
    )
    rows = [0, 1, *range(nodes - 6, nodes)]
    small, large = (Neighbors.from_csr(ppr, targets_first=True) for ppr in (small, large))
    inputs = make_inputs(small, 8, 8, False, torch.bfloat16)
    source = torch.zeros(nodes, 8, 8, dtype=torch.bfloat16, device=DEVICE)
    source[rows] = inputs.source.to(DEVICE)
    out, attention, grad_source, *others = fused(large, inputs._replace(source=source))
    assert_agree((out, attention, grad_source[rows], *others), reference(small, inputs))


@each_version
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_tables_accumulate_in_float32(dtype, v2):
    neighbors = neighbors_of([20, 4], 4)
    case = neighbors, make_inputs(neighbors, 8, 8, v2, dtype), 0.6
    found = fused(*case)
    assert [tensor.dtype for tensor in found[:3]] == [torch.float32, torch.float32, dtype]
    assert_agree(found, reference(*case))


@each_version
@pytest.mark.parametrize(("lengths", "nodes", "dropout"), [([], 0, 0), ([], 2, 0), ([0, 0], 2, 0), ([2, 3], 2, 1.0)])
def test_nothing_to_attend_to_gives_zeros(lengths, nodes, dropout, v2):
    neighbors = neighbors_of(lengths, nodes)
    out, _, *grads = fused(neighbors, make_inputs(neighbors, 2, 3, v2), dropout)
    assert out.shape == (len(lengths), 2, 3)
    assert not any(tensor.any() for tensor in (out, *grads))


@each_version
def test_huge_scores_stay_finite(v2):
    neighbors = neighbors_of([40, 3], 5)
    inputs = make_inputs(neighbors, 2, 3, v2)
    inputs = inputs._replace(att=inputs.att * 1e6)
    found = fused(neighbors, inputs)
    assert all(tensor.isfinite().all() for tensor in found)
    assert_agree(found[:1], reference(neighbors, inputs)[:1], 1e-3)


@each_version
def test_indices_changed_after_validation_count_as_absent(monkeypatch, v2):
    ppr = matrix([4, 6, 3], 4)
    neighbors, absent = Neighbors.from_csr(ppr, targets_first=True), ppr.indices == 2
    inputs = make_inputs(neighbors, 2, 3, v2)
    transpose = ops.transposed(neighbors.to(DEVICE).csr, 4)
    monkeypatch.setattr(ops, "cached_transpose", lambda *_: transpose)
    neighbors.indices[absent] = torch.tensor([-1, 4, 2**31 - 1, -(2**31)] * 4, dtype=torch.int32)[: absent.sum()]
    transpose[1][slice(*transpose[0][2:4])] = 3
    ppr.data = np.where(absent, 0, ppr.data + 1e-20)
    ppr.eliminate_zeros()
    out, attention, *grads = fused(neighbors, inputs)
    assert absent.any()
    assert not attention[absent].any()
    assert_agree((out, attention[~absent], *grads), reference(Neighbors.from_csr(ppr, targets_first=True), inputs))


def test_row_bounds_changed_after_validation_stay_inside(monkeypatch):
    neighbors = neighbors_of([4, 6, 3], 4)
    inputs = make_inputs(neighbors, 2, 3, False)
    expected = fused(neighbors, inputs)
    transpose = ops.transposed(neighbors.to(DEVICE).csr, 4)
    monkeypatch.setattr(ops, "cached_transpose", lambda *_: transpose)
    for indptr in (neighbors.indptr, transpose[0]):
        indptr[0], indptr[-1] = -(2**40), 2**62
    assert_close(fused(neighbors, inputs), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda n, i: (replace(n, indices=n.indices.long()), i), "indices must be torch.int32"),
        (lambda n, i: (replace(n, values=n.values[1:]), i), "scores must be"),
        (lambda n, i: (n, i._replace(source=i.source[:1])), "does not fit 1 nodes"),
        (lambda n, i: (n, i._replace(target=i.target[:1])), "target must be"),
        (lambda n, i: (n, i._replace(att=i.att[:, :1])), "att must be"),
        (lambda n, i: (n, i._replace(edge_terms=torch.ones(3, 2))), "edge_terms for v1 only"),
    ],
)
def test_tensors_that_disagree_are_refused(change, message):
    neighbors = neighbors_of([1, 2], 2)
    with pytest.raises(ValueError, match=message):
        fused(*change(neighbors, make_inputs(neighbors, 2, 3, True)))


@pytest.mark.parametrize(
    ("lengths", "columns", "width", "dtype"),
    [([256, 0, 512, 3, 1500, 0], 4, 5, torch.float32), ([3, 9], 5, 130, torch.float32), ([40], 3, 8, torch.bfloat16)],
)
@pytest.mark.parametrize("kernel", ["triton", "portable"])
def test_sparse_products_drop_what_the_cpu_kernel_drops(lengths, columns, width, dtype, kernel):
    features, dense = SparseMatrix.from_scipy(matrix(lengths, columns)), torch.randn(columns, width).to(dtype)

    def run(kernel, device, dtype):
        moved, leaf = features.to(device), dense.to(device, dtype).requires_grad_()
        seed = torch.tensor(SEED, device=device)
        out = ops.sparse_product(leaf, moved.csr, seed, 0.4, False, kernel)
        return out, *torch.autograd.grad(out, leaf, (torch.arange(out.numel()) % 7 - 3).view(out.shape).to(out))

    assert_agree(run(kernel, DEVICE, dtype), run("native", "cpu", torch.float32))


def make_layer(v2, **options):
    torch.manual_seed(0)
    layer = PPRGATLayer(5, 3, heads=2, v2=v2, kernel="triton", **options).to(DEVICE)
    return layer, torch.randn(4, 5, device=DEVICE), neighbors_of([3, 0, 5], 4).to(DEVICE)


def step(layer, x, neighbors, **options):
    out = layer(x, neighbors, **options)
    return out, *torch.autograd.grad(out.float().sin().sum(), list(layer.parameters()))


@each_version
@pytest.mark.parametrize("sparse", [False, True])
def test_the_layer_matches_the_portable_one(v2, sparse):
    layer, x, neighbors = make_layer(v2, concat=sparse, prior=not sparse)
    other = deepcopy(layer)
    other.kernel = "portable"
    features = SparseMatrix.from_scipy(sp.csr_array(x.cpu().numpy())).to(DEVICE) if sparse else x
    assert_agree(step(layer, features, neighbors), step(other, x, neighbors))


def test_the_layers_dropout_follows_the_seed():
    layer, x, neighbors = make_layer(False, dropout=0.5)
    first, again, other = ((torch.manual_seed(seed), step(layer, x, neighbors))[1] for seed in (1, 1, 2))
    assert_close(first, again, rtol=0, atol=0)
    assert not torch.equal(first[0], other[0])


def test_autocast_reaches_the_kernel_without_widening(monkeypatch):
    (layer, x, neighbors), attend, seen = make_layer(True), ops.attend, []
    expected = step(layer, x, neighbors)
    monkeypatch.setattr(functional.ops, "attend", lambda *given: seen.extend(given[:2]) or attend(*given))
    with torch.autocast(DEVICE, torch.bfloat16):
        found = step(layer, x, neighbors)
    assert [table.dtype for table in seen] == [torch.bfloat16] * 2
    assert_agree(found, expected, 0.05)


def test_differentiable_gradients_use_the_kernels_dropout():
    layer, x, neighbors = make_layer(True, dropout=0.5)
    gradients = partial(torch.autograd.grad, layer(x, neighbors).sin().sum(), list(layer.parameters()))
    assert_agree(gradients(create_graph=True), gradients())


@each_version
def test_edge_attributes_are_fused_for_v1_only(monkeypatch, v2):
    (layer, x, neighbors), edge_attr = make_layer(v2, edge_dim=2), torch.randn(8, 2, device=DEVICE)
    monkeypatch.setattr(portable, "attend", Mock(wraps=portable.attend))
    found, layer.kernel = step(layer, x, neighbors, edge_attr=edge_attr), "portable"
    assert portable.attend.called == v2
    assert_agree(found, step(layer, x, neighbors, edge_attr=edge_attr))


def test_compiles_to_one_graph():
    layer, x, neighbors = make_layer(True)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager" if INTERPRETED else "inductor")
    assert_agree(step(compiled, x, neighbors), step(layer, x, neighbors))


def test_the_custom_op_describes_its_half_precision_results():
    neighbors = neighbors_of([2, 1], 3).to(DEVICE)
    tensors = [*(tensor.to(DEVICE) for tensor in make_inputs(neighbors, 2, 3, True, torch.float16)[:5]), None]
    grad_out = torch.ones(2, 2, 3, device=DEVICE)
    for op, transpose, last in (
        (ops.attend, [], True),
        (ops.attend_backward, [ops.transposed(neighbors.csr, 3)], grad_out),
    ):
        arguments = *tensors, neighbors.csr, *transpose, None, 0.2, 0.0
        results = torch.library.opcheck(op, (*arguments, last, "triton"), test_utils=("test_schema", "test_faketensor"))
        assert set(results.values()) == {"SUCCESS"}
