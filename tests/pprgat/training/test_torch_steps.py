import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime

from backends.common.tasks import Task
from pprgat.training.torch_steps import LOSSES, Muon

RANDOM = np.random.default_rng(0)
TARGETS = [
    RANDOM.integers(3, size=8),
    RANDOM.integers(2, size=(8, 3)),
    np.where(np.eye(8, 3), np.nan, RANDOM.normal(size=(8, 3))),
]


@pytest.mark.parametrize("targets", TARGETS)
def test_a_tasks_loss_is_torchs_and_has_its_gradient(targets):
    task, logits, nodes = Task.of(targets, 3), RANDOM.normal(size=(8, 3)), np.arange(8)
    labels = torch.tensor(targets, dtype=torch.long if targets.ndim == 1 else torch.float64)
    np.testing.assert_allclose(task.losses(logits, nodes), LOSSES[task.loss](torch.tensor(logits), labels))
    numeric = approx_fprime(logits.ravel(), lambda flat: task.losses(flat.reshape(8, 3), nodes).sum())
    np.testing.assert_allclose(task.gradients(logits, nodes).ravel(), numeric, atol=1e-5)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_muon_takes_the_steps_of_torchs_own(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    reference = torch.optim.Muon([theirs], 0.05, 0.2, momentum=Muon.MOMENTUM, adjust_lr_fn="match_rms_adamw")
    optimizers = Muon([ours], 0.05, 0.2), reference
    for _ in range(4):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()  # theirs rounds to bfloat16
