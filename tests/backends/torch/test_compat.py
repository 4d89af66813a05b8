"""A release of torch or PyG that lacks a private name gives the same results."""

import pytest
import torch
from hidden_names import Without
from strategies import random_graph
from torch.testing import assert_close

from backends.torch import PPRGATConv, _compat, threads
from pprcore import ppr_neighbors

PPR = ppr_neighbors(random_graph(40, 80), k=6).tocoo()


def results(kernel):
    """Outputs and gradients before and after an edit in place, and a gradient by ``torch.func``."""
    torch.manual_seed(0)
    conv, x = PPRGATConv(5, 3, heads=2, kernel=kernel), torch.randn(40, 5)
    edges, found = (torch.stack([torch.tensor(PPR.col), torch.tensor(PPR.row)]), torch.tensor(PPR.data)), []
    for _ in range(2):
        out = conv(x.to_sparse(), *edges)
        found += [out, torch.autograd.grad(out.sin().sum(), list(conv.parameters()))]
        edges[1].sqrt_()
    conv.kernel = "auto"
    return found, torch.func.grad(lambda x: conv(x, *edges).sin().sum())(x)


@pytest.mark.parametrize("kernel", ["auto", "native", "portable"])
@pytest.mark.parametrize(
    "name",
    [
        "torch._C",
        "torch._C._are_functorch_transforms_active",
        "torch._C._len_torch_dispatch_stack",
        "torch._ops._len_torch_dispatch_stack_pre_dispatch",
        "torch.jit",
        "torch.jit.is_tracing",
        "forward_ad._current_level",
        "tensor._version",
        "conv._message_forward_hooks",
    ],
)
def test_the_layer_works_without(monkeypatch, name, kernel):
    expected, (owner, path) = results(kernel), name.split(".", 1)
    if hasattr(_compat, owner):
        monkeypatch.setattr(_compat, owner, Without(getattr(_compat, owner), path))
    else:
        reader = {"tensor": "edit_count", "conv": "may_have_message_hooks"}[owner]
        read = getattr(_compat, reader)
        monkeypatch.setattr(_compat, reader, lambda subject: read(Without(subject, path)))
    monkeypatch.setattr(threads, "_parallel_region", _compat.openmp_entry())
    assert_close(results(kernel), expected, rtol=1e-4, atol=1e-5)


def test_bfloat16_counts_as_slow_unless_torch_says_otherwise(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True, raising=False)
    assert _compat.has_fast_bfloat16()
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert not _compat.has_fast_bfloat16()
