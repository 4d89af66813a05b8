"""The training loop: early stopping on validation, and the best weights restored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple, Protocol

import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.swa_utils import get_ema_multi_avg_fn

from backends.common.metrics import score
from backends.common.penalties import lasso_after, penalty
from backends.common.schedule import Check, annealing, average_decay, record, stalled
from backends.torch import optimizers
from backends.torch.distributed import ALONE, Team
from backends.torch.functional import Features
from backends.torch.linear import first_rows
from backends.torch.sparse import Neighbors, SparseMatrix
from pprcore._helpers.rows import take_rows
from pprcore.batches import Batch


class Inputs(NamedTuple):
    """A model's arguments for some targets, and the labels of the first of them."""

    x: Features
    blocks: list[Neighbors]
    labels: Tensor

    @classmethod
    def of(cls, x: Any, blocks: Sequence[sp.csr_array], labels: Any) -> "Inputs":
        neighbors = [Neighbors.from_csr(block, targets_first=True) for block in blocks]
        dtype = torch.long if labels.ndim == 1 else torch.float32
        return cls(features_of(x), neighbors, torch.as_tensor(labels, dtype=dtype))

    @classmethod
    def gather(cls, features: Any, batch: Batch, labels: Any, device: torch.device | str = "cpu") -> "Inputs":
        return cls.of(take_rows(features, batch.nodes), batch.blocks, labels).to(device)

    def to(self, device: torch.device | str) -> "Inputs":
        return Inputs(self.x.to(device), [block.to(device) for block in self.blocks], self.labels.to(device))


class Batches(Protocol):
    """A list, which `fit` shuffles, or a loader."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Inputs]: ...


def features_of(rows: Any) -> Features:
    return SparseMatrix.from_scipy(rows) if sp.issparse(rows) else torch.as_tensor(rows, dtype=torch.float32)


@dataclass(frozen=True)
class Schedule:
    """How to train. ``pprgat.training.recipe.Recipe`` has each field's default."""

    epochs: int
    patience: int
    validate_every: int
    optimizer: str
    lr: float
    weight_decay: float
    attention_decay: float
    lasso: float
    anneal: bool
    averaging: float
    mixed_precision: bool
    consistency: float
    samples: int
    temperature: float
    confidence: float
    ramp_epochs: int


def supervised_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels) if labels.dim() == 1 else F.binary_cross_entropy_with_logits(logits, labels)


class Objective(NamedTuple):
    """What training minimises, and what chooses the best weights. Both take logits and labels."""

    loss: Callable[[Tensor, Tensor], Tensor] = supervised_loss
    score: Callable[[Any, Any], float] = score
    #: What some labels weigh together in the mean that `loss` takes.
    mass: Callable[[Tensor], float] = len


PLAIN = Objective()


def consistency_loss(logits: Tensor, temperature: float, confidence: float) -> Tensor:
    """Pull noisy predictions (samples, nodes, classes) towards their sharpened mean, where it is confident."""
    probabilities = logits.float().softmax(-1)
    mean = probabilities.detach().mean(0)
    target = (mean.log() / temperature).softmax(-1)
    confident = mean.amax(-1) >= confidence
    return ((probabilities - target).square().sum(-1) * confident).mean()


@torch.no_grad()
def evaluate(
    model: nn.Module, batches: Batches, objective: Objective = PLAIN, team: Team = ALONE
) -> tuple[float, float]:
    """The loss and the score over the labels of all the team's batches."""
    model.eval()
    own = [(model(x, blocks)[: len(labels)].float().cpu(), labels.cpu()) for x, blocks, labels in batches]
    device = next(model.parameters()).device
    logits, labels = (torch.cat(parts).to(device) for parts in zip(*chain(*team.gather(own)), strict=True))
    return objective.loss(logits, labels).item(), objective.score(logits.numpy(force=True), labels.numpy(force=True))


def fit(
    model: nn.Module,
    train: Callable[[int], Batches],
    validation: Batches,
    schedule: Schedule,
    report: Callable[[Check], None] = lambda check: None,
    objective: Objective = PLAIN,
    team: Team = ALONE,
) -> list[Check]:
    """Train on the batches that ``train(epoch)`` gives, and leave the model at its best check.

    In a `team`, each process brings its own batches, any number of them, and all end with the same model.
    """
    loss_of = team.parallel(_Loss(model, schedule, objective))
    live = [parameter.detach() for parameter in model.parameters()]
    named = dict(model.named_parameters())
    steppers = optimizers.build(model, schedule.optimizer, schedule.lr, schedule.weight_decay)
    average = _copy(live) if schedule.averaging else live
    # A CPU without bfloat16 instructions would be slower with it.
    in_bfloat16 = schedule.mixed_precision and (live[0].is_cuda or torch.cpu._is_avx512_bf16_supported())
    history: list[Check] = []
    best_weights, steps = live, 0

    for epoch in range(1, schedule.epochs + 1):
        model.train()
        batches, total = train(epoch), torch.zeros((), device=live[0].device)
        if isinstance(batches, Sequence):
            batches = [batches[index] for index in torch.randperm(len(batches)).tolist()]
        count = max(team.gather(len(batches)))
        for step, batch in zip_longest(range(count), batches):
            with torch.autocast(live[0].device.type, torch.bfloat16, enabled=in_bfloat16):
                loss = loss_of(batch, epoch)
            if team.size > 1:  # the mean over the step's labels, however they are spread
                mass = 0 if batch is None else objective.mass(batch.labels)
                loss = loss * (mass * team.size / team.total(mass))
            model.zero_grad()
            (loss + penalty(named, lasso_after(steps, schedule.lasso), schedule.attention_decay, torch.sum)).backward()
            share_done = (epoch - 1 + (step + 0.5) / count) / schedule.epochs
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
        train_loss = team.total(total.item()) / team.size / count
        check = team.agreed(Check(epoch, train_loss, *evaluate(model, validation, objective, team)))
        if record(history, check):
            best_weights = _copy(live)
        report(check)
        _assign(live, current)
        if stalled(history, schedule.patience):
            break

    _assign(live, best_weights)
    return history


class _Loss(nn.Module):
    """A step's whole forward work, since DDP expects one forward call for each backward pass."""

    def __init__(self, model: nn.Module, schedule: Schedule, objective: Objective) -> None:
        super().__init__()
        self.model, self.schedule, self.objective = model, schedule, objective

    def forward(self, batch: Inputs | None, epoch: int) -> Tensor:
        if batch is None:  # this process has run out, and joins the others' step with gradients of 0
            return torch.stack([parameter.sum() for parameter in self.model.parameters()]).sum() * 0
        return _training_loss(self.model, batch, self.schedule, epoch, self.objective)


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
