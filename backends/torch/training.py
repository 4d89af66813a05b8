"""The training loop: early stopping on validation, and the best weights restored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.swa_utils import get_ema_multi_avg_fn

from backends.torch import optimizers
from backends.torch.functional import Features
from backends.torch.linear import first_rows
from backends.torch.sparse import Neighbors, SparseMatrix
from pprcore.batches import Batch
from pprcore.schedule import Check, annealing, average_decay, record, stalled
from pprcore.scores import score


class Inputs(NamedTuple):
    """A model's arguments for some targets, and the labels of the first of them."""

    x: Features
    blocks: list[Neighbors]
    labels: Tensor

    @classmethod
    def gather(cls, features: Any, batch: Batch, labels: Any, device: torch.device | str = "cpu") -> "Inputs":
        rows = features[batch.nodes]
        x = SparseMatrix.from_scipy(rows) if sp.issparse(rows) else torch.as_tensor(rows, dtype=torch.float32)
        blocks = [Neighbors.from_csr(block, targets_first=True).to(device) for block in batch.blocks]
        dtype = torch.long if labels.ndim == 1 else torch.float32
        return cls(x.to(device), blocks, torch.as_tensor(labels, dtype=dtype, device=device))


@dataclass(frozen=True)
class Schedule:
    """How to train. ``pprgat.recipe.Recipe`` explains each field."""

    epochs: int = 1000
    patience: int = 100
    validate_every: int = 1
    optimizer: str = "adam"
    lr: float = 0.01
    weight_decay: float = 5e-4
    anneal: bool = False
    averaging: float = 0.0
    mixed_precision: bool = False
    consistency: float = 0.0
    samples: int = 2
    temperature: float = 0.5
    confidence: float = 0.0
    ramp_epochs: int = 100


def supervised_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels) if labels.dim() == 1 else F.binary_cross_entropy_with_logits(logits, labels)


class Objective(NamedTuple):
    """What training minimises, and what chooses the best weights. Both take logits and labels."""

    loss: Callable[[Tensor, Tensor], Tensor] = supervised_loss
    score: Callable[[Any, Any], float] = score


PLAIN = Objective()


def consistency_loss(logits: Tensor, temperature: float, confidence: float) -> Tensor:
    """Pull noisy predictions (samples, nodes, classes) towards their sharpened mean, where it is confident."""
    probabilities = logits.float().softmax(-1)
    mean = probabilities.detach().mean(0)
    target = (mean.log() / temperature).softmax(-1)
    confident = mean.amax(-1) >= confidence
    return ((probabilities - target).square().sum(-1) * confident).mean()


@torch.no_grad()
def evaluate(model: nn.Module, batches: Sequence[Inputs], objective: Objective = PLAIN) -> tuple[float, float]:
    """The loss and the score over all the batches' labels."""
    model.eval()
    logits = torch.cat([model(batch.x, batch.blocks)[: len(batch.labels)] for batch in batches]).float()
    labels = torch.cat([batch.labels for batch in batches])
    return objective.loss(logits, labels).item(), objective.score(logits.numpy(force=True), labels.numpy(force=True))


def fit(
    model: nn.Module,
    train: Callable[[int], Sequence[Inputs]],
    validation: Sequence[Inputs],
    schedule: Schedule,
    report: Callable[[Check], None] = lambda check: None,
    objective: Objective = PLAIN,
) -> list[Check]:
    """Train on the batches that ``train(epoch)`` gives, and leave the model at its best check."""
    live = [parameter.detach() for parameter in model.parameters()]
    steppers = optimizers.build(model, schedule.optimizer, schedule.lr, schedule.weight_decay)
    average = _copy(live) if schedule.averaging else live
    # A CPU without bfloat16 instructions would be slower with it.
    in_bfloat16 = schedule.mixed_precision and (live[0].is_cuda or torch.cpu._is_avx512_bf16_supported())
    history: list[Check] = []
    best_weights, steps = live, 0

    for epoch in range(1, schedule.epochs + 1):
        model.train()
        batches, total = train(epoch), torch.zeros((), device=live[0].device)
        for step, index in enumerate(torch.randperm(len(batches)).tolist()):
            with torch.autocast(live[0].device.type, torch.bfloat16, enabled=in_bfloat16):
                loss = _training_loss(model, batches[index], schedule, epoch, objective)
            model.zero_grad()
            loss.backward()
            share_done = (epoch - 1 + (step + 0.5) / len(batches)) / schedule.epochs
            for optimizer in steppers:
                if schedule.anneal:
                    optimizer.param_groups[0]["lr"] = schedule.lr * annealing(share_done)
                optimizer.step()
            total += loss.detach()
            steps += 1
            if schedule.averaging:
                get_ema_multi_avg_fn(average_decay(schedule.averaging, steps))(average, live, None)
        if epoch % schedule.validate_every and epoch < schedule.epochs:
            continue

        current = _copy(live)
        _assign(live, average)
        check = Check(epoch, total.item() / len(batches), *evaluate(model, validation, objective))
        if record(history, check):
            best_weights = _copy(live)
        report(check)
        _assign(live, current)
        if stalled(history, schedule.patience):
            break

    _assign(live, best_weights)
    return history


def _training_loss(model: nn.Module, batch: Inputs, schedule: Schedule, epoch: int, objective: Objective) -> Tensor:
    def supervised(logits: Tensor) -> Tensor:
        return objective.loss(first_rows(logits, len(batch.labels)).float(), batch.labels)

    if not schedule.consistency:
        return supervised(model(batch.x, batch.blocks))
    samples = [model(batch.x, batch.blocks) for _ in range(schedule.samples)]
    loss = torch.stack([supervised(logits) for logits in samples]).mean()
    weight = schedule.consistency * min(1, epoch / schedule.ramp_epochs)
    return loss + weight * consistency_loss(torch.stack(samples), schedule.temperature, schedule.confidence)


def _copy(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


def _assign(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
