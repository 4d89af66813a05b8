"""One answer from several networks: a weighted sum of their logits, fitted on validation, which also calibrates it."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from backends.common.tasks import Floats, Nodes, Task

#: Pulls, each as strong as the loss of this many nodes: towards even weights, towards a sum of 1, and towards no bias.
EVEN, UNIT_SUM, UNBIASED = 4.0, 4.0, 8.0
#: A member with less of the total weight is not worth running.
LEAST_SHARE = 0.03


class Blend(NamedTuple):
    #: One for each member, none negative.
    weights: Floats
    #: One for each output.
    bias: Floats

    @classmethod
    def even(cls, members: int, outputs: int) -> Self:
        return cls(np.full(members, 1 / members), np.zeros(outputs))

    @classmethod
    def fit(cls, task: Task, logits: Floats, nodes: Nodes) -> Self:
        """The blend of least loss on `nodes`, from `logits` of shape (members, nodes, outputs)."""
        logits, allowed = logits.astype(np.float64), np.ones(len(logits), bool)
        while True:
            weights, bias = _least_loss(task, logits, nodes, allowed)
            slight = allowed & (weights < LEAST_SHARE * weights.sum()) & (weights < weights.max())
            if not weights[slight].any():
                return cls(weights, bias)
            allowed &= ~slight

    def of(self, logits: Floats) -> Floats:
        return np.tensordot(self.weights, logits, 1) + self.bias


def _least_loss(task: Task, logits: Floats, nodes: Nodes, allowed: np.ndarray) -> tuple[Floats, Floats]:
    shares = task.weights_of(nodes) / task.weights_of(nodes).sum()

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        blend = weights, bias = Blend(*np.split(values, [len(logits)]))
        blended, excess = blend.of(logits), weights.sum() - 1
        slopes = task.gradients(blended, nodes) * shares[:, None]
        spread = weights - weights[allowed].mean() * allowed
        pull = EVEN * spread @ spread + UNIT_SUM * excess**2 + UNBIASED * bias @ bias
        pulls = 2 * np.r_[EVEN * spread + UNIT_SUM * excess, UNBIASED * bias]
        gradient = np.r_[np.tensordot(logits, slopes, 2), slopes.sum(axis=0)] + pulls / len(nodes)
        return shares @ task.losses(blended, nodes) + pull / len(nodes), gradient

    start = np.r_[allowed / allowed.sum(), np.zeros(task.outputs)]
    bounds = [(0, None if free else 0) for free in allowed] + [(None, None)] * task.outputs
    weights, bias = np.split(minimize(loss_and_gradient, start, jac=True, bounds=bounds).x, [len(logits)])
    return weights, bias
