"""One step of training in torch: its loss and its optimizers."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from backends.torch._compat import has_fast_bfloat16
from backends.torch.linear import Linear, first_rows
from backends.torch.loading import TensorBatch
from pprgat.training.recipe import TrainingSettings

#: Each node's loss, for each ``Task.loss``.
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy": lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
    "binary_cross_entropy": lambda z, labels: F.binary_cross_entropy_with_logits(z, labels, reduction="none").mean(1),
    "squared_error": lambda out, labels: ((out - labels.nan_to_num()) * ~labels.isnan()).square().mean(1) / 2,
}


class Step(NamedTuple):
    """A batch whose first targets are labelled, and the weight of each of these."""

    batch: TensorBatch
    weights: Tensor

    def masked(self, share: float) -> "Step":
        """Hide a random share of the targets' labels from the inputs, and learn those alone."""
        hidden = torch.rand_like(self.weights) < share
        labels = self.batch.x["labels"].clone()
        labels[: len(hidden)] *= ~hidden[:, None]
        return Step(self.batch._replace(x=self.batch.x | {"labels": labels}), self.weights * hidden)


class StepLoss(nn.Module):
    """A step's whole forward work, since DDP expects one forward call for each backward pass."""

    def __init__(self, model: nn.Module, settings: TrainingSettings, loss: str) -> None:
        super().__init__()
        self.model, self.settings, self.loss = model, settings, loss

    def forward(self, step: Step | None, epoch: int) -> Tensor:
        if step is None:  # this process has run out, and joins the others' step with gradients of 0
            return torch.stack([parameter.sum() for parameter in self.model.parameters()]).sum() * 0
        (x, blocks, labels), settings = step.batch, self.settings
        samples = [self.model(x, blocks).float() for _ in range(settings.samples if settings.consistency else 1)]
        losses = sum(LOSSES[self.loss](first_rows(logits, len(labels)), labels) for logits in samples)
        loss = (losses * step.weights).sum() / (len(samples) * step.weights.sum().clamp(min=1e-12))
        if not settings.consistency:
            return loss
        return loss + settings.consistency * min(1, epoch / settings.ramp_epochs) * self._disagreement(samples)

    def _disagreement(self, samples: list[Tensor]) -> Tensor:
        """Pull noisy predictions towards their mean: for classes a sharpened one, and only where it is confident."""
        logits = torch.stack(samples)
        if self.loss == "squared_error":
            return (logits - logits.detach().mean(0)).square().mean()
        if self.loss == "binary_cross_entropy":
            logits = torch.stack([logits, torch.zeros_like(logits)], -1)
        probabilities = logits.softmax(-1)
        mean = probabilities.detach().mean(0)
        target = (mean.log() / self.settings.temperature).softmax(-1)
        return ((probabilities - target).square().sum(-1) * (mean.amax(-1) >= self.settings.confidence)).mean()


def suits_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" or (device.type == "cpu" and has_fast_bfloat16())


class Muon(torch.optim.Optimizer):
    """Momentum whose steps are made orthogonal (Jordan et al. 2024), with decoupled decay.

    Torch's own always multiplies in bfloat16, which takes some 27 times as long on a CPU without those instructions.
    """

    MOMENTUM, ITERATIONS, COEFFICIENTS = 0.8, 5, (3.4445, -4.775, 2.0315)

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            velocity = self.state[matrix].setdefault("velocity", torch.zeros_like(matrix))
            direction = matrix.grad.lerp(velocity.lerp_(matrix.grad, 1 - self.MOMENTUM), self.MOMENTUM)
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(self._orthogonal(direction), alpha=group["lr"] * 0.2 * max(matrix.shape) ** 0.5)

    def _orthogonal(self, matrix: Tensor) -> Tensor:
        if matrix.shape[0] > matrix.shape[1]:
            return self._orthogonal(matrix.T).T
        linear, cubic, quintic = self.COEFFICIENTS
        x = (matrix / matrix.norm().clamp(min=1e-7)).to(
            torch.bfloat16 if suits_bfloat16(matrix.device) else matrix.dtype
        )
        for _ in range(self.ITERATIONS):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
        return x


def optimizers_for(model: nn.Module, settings: TrainingSettings) -> list[torch.optim.Optimizer]:
    """Adam with L2 decay for everything or, for ``"muon"``, Muon for the weight matrices."""
    lr, decay = settings.lr, settings.weight_decay
    if settings.optimizer == "adam":
        return [torch.optim.Adam(model.parameters(), lr, weight_decay=decay, fused=True)]
    matrices = [module.weight for module in model.modules() if isinstance(module, Linear)]
    others = [parameter for parameter in model.parameters() if all(parameter is not matrix for matrix in matrices)]
    return [Muon(matrices, lr, decay), torch.optim.Adam(others, lr, fused=True)]
