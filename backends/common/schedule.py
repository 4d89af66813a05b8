"""The rules of training that both backends follow."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Check(NamedTuple):
    """One look at the validation nodes."""

    epoch: int
    train_loss: float
    val_loss: float
    val_score: float


def best(history: Sequence[Check]) -> Check:
    """The first check with the highest score and, among equals, the lowest loss."""
    return max(history, key=lambda check: (check.val_score, -check.val_loss))


def record(history: list[Check], check: Check) -> bool:
    """Append a check, and return whether it is the new best."""
    if not math.isfinite(check.val_loss):
        raise FloatingPointError(f"training diverged in epoch {check.epoch}: lower lr, or scale the features")
    history.append(check)
    return best(history) is check


def stalled(history: Sequence[Check], patience: int) -> bool:
    """Whether neither the score nor the loss has improved for `patience` epochs."""
    improved = max(best(history).epoch, min(history, key=lambda check: check.val_loss).epoch)
    return history[-1].epoch - improved >= patience


def annealing(share_done: Any, minimum: Callable[[Any, Any], Any] = min) -> Any:
    """The learning rate's factor: linearly up for the first twentieth, then linearly down to zero."""
    return minimum(20 * share_done, (1 - share_done) / 0.95)


def average_decay(decay: float, steps: int) -> float:
    """A short memory at first, so that the initial weights fade quickly from a moving average."""
    return min(decay, steps / (steps + 4))
