"""Training on a GPU without the host. Meta tensors have no values to read, so they check this without a GPU."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from backends.torch import APPNP, PPRGAT, Neighbors, SparseMatrix, functional, hashing, ops, portable
from backends.torch.cuda_graphs import replayable
from pprcore import ppr_neighbors

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
each_kernel = pytest.mark.parametrize("kernel", ["triton", "portable"])
NO_DROPOUT = {"input_dropout": 0, "dropout": 0, "attention_dropout": 0}

RANDOM = np.random.default_rng(0)
NEIGHBORS = Neighbors.from_csr(ppr_neighbors(RANDOM.integers(300, size=(2, 1500)), k=8, num_nodes=300))
WORDS = sp.csr_array(RANDOM.random((300, 20)) * (RANDOM.random((300, 20)) < np.linspace(1, 0.1, 20)))
FEATURES, LABELS = SparseMatrix.from_scipy(WORDS), torch.from_numpy(WORDS.toarray()[:, :3].argmax(1))


def make_model(**options):
    torch.manual_seed(0)
    return PPRGAT(20, 8, 3, **options)


def backward_step(model, device):
    """A call that leaves fresh gradients in the model and returns the loss."""
    model, x, neighbors, labels = (part.to(device) for part in (model, FEATURES, NEIGHBORS, LABELS))

    def step():
        model.zero_grad()
        loss = F.cross_entropy(model(x, neighbors), labels)
        loss.backward()
        return loss.detach()

    return step


def training_step(model):
    backward = backward_step(model, "cuda")
    optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True, capturable=True)
    return lambda: (backward(), optimizer.step())[0]


class Watch(TorchDispatchMode):
    """Notes where ops put their results, and the largest one."""

    def __init__(self):
        super().__init__()
        self.devices, self.largest = set(), 0

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        results = op(*arguments, **options or {})
        for tensor in filter(torch.is_tensor, tree_leaves(results)):
            self.devices.add(tensor.device.type)
            self.largest = max(self.largest, tensor.numel())
        return results


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize(("seed", "rate"), [(0, 0.5), (2**62 - 1, 0.1), (987654321987, 0.9), (5, 1.0), (5, 1e-9)])
def test_stock_ops_drop_what_the_cpu_kernel_drops(device, seed, rate):
    found = hashing.keep_factors(*NEIGHBORS.to(device).pairs(), 3, torch.tensor(seed, device=device), rate)
    assert torch.equal(found.cpu(), ops.dropout_factors(NEIGHBORS.csr, torch.tensor(seed), 300, 3, rate))


@pytest.mark.parametrize(
    "build",
    [
        make_model,
        partial(make_model, v2=True, skip=True),
        partial(make_model, kernel="triton"),
        partial(APPNP, 20, 8, 3),
    ],
)
def test_a_step_makes_no_tensor_on_the_host(build):
    step = backward_step(build(), "meta")
    with Watch() as watch:
        step()
    assert watch.devices == {"meta"}


def test_the_portable_product_stays_on_its_device_and_small():
    matrix, dense, seed = FEATURES.to("meta"), torch.empty(20, 64, device="meta"), ops.new_seed(0.5, "meta")
    with Watch() as watch:
        portable.sparse_product(matrix.csr, dense, seed, 0.5, False)
    assert watch.devices == {"meta"}
    assert watch.largest < WORDS.nnz * 64 / 8


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3, 2)])
def test_the_portable_product_of_no_entries(device, shape):
    matrix = SparseMatrix.from_scipy(sp.csr_array(shape)).to(device)
    out = portable.sparse_product(
        matrix.csr, torch.ones(shape[1], 4, device=device), ops.new_seed(1, device), 0.5, False
    )
    assert torch.equal(out.cpu(), torch.zeros(shape[0], 4))


def test_pending_dropout_moves_with_its_matrix():
    assert functional.dropout(FEATURES, 0.5, True).to("meta").seed.is_meta


@needs_gpu
@each_kernel
@pytest.mark.parametrize("v2", [False, True])
def test_gradients_equal_the_cpus(kernel, v2):
    results = []
    for device, chosen in (("cuda", kernel), ("cpu", "native")):
        model = make_model(v2=v2, kernel=chosen, **NO_DROPOUT)
        results.append([backward_step(model, device)(), *(parameter.grad for parameter in model.parameters())])
    assert_close(*results, check_device=False, rtol=1e-3, atol=2e-5)


@needs_gpu
def test_auto_takes_triton_only_when_it_is_the_default(monkeypatch):
    attend, kernels = ops.attend, []
    monkeypatch.setattr(ops, "attend", lambda *arguments: kernels.append(arguments[-1]) or attend(*arguments))
    for default, expected in ((False, []), (True, ["triton"] * 2)):
        monkeypatch.setattr(functional, "TRITON_BY_DEFAULT", default)
        backward_step(make_model(), "cuda")()
        assert kernels == expected


@needs_gpu
@each_kernel
def test_a_training_step_never_waits_for_the_gpu(kernel):
    step = training_step(make_model(kernel=kernel))
    step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = step()
        with pytest.raises(RuntimeError, match="synchroniz"):
            loss.item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@needs_gpu
@each_kernel
def test_replays_train_as_plain_steps_do(kernel):
    model = make_model(kernel=kernel, **NO_DROPOUT)
    step, replay = training_step(deepcopy(model)), replayable(training_step(model), warm_ups=3)
    expected = [step().item() for _ in range(13)][3:]
    assert [replay().item() for _ in range(10)] == pytest.approx(expected, rel=1e-3)


@needs_gpu
@each_kernel
@pytest.mark.parametrize("noise", ["input_dropout", "attention_dropout"])
def test_each_replay_draws_fresh_dropout(kernel, noise):
    replay = replayable(backward_step(make_model(kernel=kernel, **NO_DROPOUT | {noise: 0.6}), "cuda"))
    assert np.std([replay().item() for _ in range(8)]) > 1e-4


@needs_gpu
@each_kernel
@pytest.mark.parametrize("mixed_precision", [False, True])
def test_the_training_loop_learns(kernel, mixed_precision):
    pytest.importorskip("pydantic")
    pytest.importorskip("polars")
    from pprgat import datasets
    from pprgat.research.experiment import Experiment
    from pprgat.training import recipe

    settings = {"kernel": kernel, "epochs": 40, "scaling": "l2", "mixed_precision": mixed_precision}
    experiment = Experiment(datasets.load("demo"), recipe.load("demo", "pprgat", overrides=settings), device="cuda")
    assert experiment.run(seed=0).test_score > 0.7
