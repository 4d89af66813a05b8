"""What is learned: a task owns the targets, the loss, the metric and the output."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, log_softmax, softmax

from backends.common.metrics import METRICS, Outcome
from pprcore._helpers import checks

Floats = NDArray[np.floating]
Nodes = NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class Task(ABC):
    #: A row for each node. Where a node has no label, classes are -1 and numbers are NaN.
    targets: NDArray[Any]
    outputs: int
    #: The key in `METRICS` that validation optimises.
    metric: str
    #: Each node's weight in the loss; None if all are equal.
    weights: Floats | None = None

    #: Each backend has a loss of this name.
    loss: ClassVar[str]
    missing: ClassVar[Any] = np.int8(-1)

    @staticmethod
    def of(targets: NDArray[Any], outputs: int, metric: str | None = None, weights: Floats | None = None) -> "Task":
        """The task for class indices (nodes,), for 0 and 1 (nodes, labels), or for floats (nodes, targets)."""
        numeric = targets.dtype.kind == "f"
        kind = Numbers if numeric else OneLabel if targets.ndim == 1 else SeveralLabels
        usual = {Numbers: "r2", SeveralLabels: "micro_f1"}.get(kind, "roc_auc" if outputs == 2 else "accuracy")
        choices = [name for name, each in METRICS.items() if each.numeric == numeric]
        return kind(targets, outputs, checks.choice("metric", metric or usual, choices), weights)

    @cached_property
    def labelled(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.targets.reshape(len(self.targets), -1)[:, 0] >= 0)

    def only(self, nodes: Nodes) -> Self:
        """The task without the other nodes' labels."""
        targets = np.full(self.targets.shape, self.missing, np.result_type(self.targets, self.missing))
        targets[nodes] = self.targets[nodes]
        return replace(self, targets=targets)

    def weights_of(self, nodes: Nodes) -> Floats:
        return np.ones(len(nodes)) if self.weights is None else self.weights[nodes]

    def outcome(self, probabilities: Floats, nodes: Nodes, lifts: Floats | float = 1.0) -> Outcome:
        return Outcome(probabilities, self.decide(probabilities, lifts), self.actual(nodes))

    def score(self, logits: Floats, nodes: Nodes) -> float:
        """The metric, negated if lower is better."""
        metric = METRICS[self.metric]
        return metric.sign * metric.score(self.outcome(self.probabilities(logits.astype(np.float64)), nodes))

    def mean_loss(self, logits: Floats, nodes: Nodes) -> float:
        return float(np.average(self.losses(logits, nodes), weights=self.weights_of(nodes)))

    def gradients(self, logits: Floats, nodes: Nodes) -> Floats:
        """Of each node's loss, by its logits."""
        return np.nan_to_num(self.probabilities(logits) - self.actual(nodes)) / self.outputs

    @abstractmethod
    def actual(self, nodes: Nodes) -> NDArray[Any]:
        """(nodes, outputs): what a perfect model would give."""

    @abstractmethod
    def losses(self, logits: Floats, nodes: Nodes) -> Floats:
        """Each node's loss."""

    @staticmethod
    @abstractmethod
    def probabilities(logits: Floats) -> Floats: ...

    @staticmethod
    @abstractmethod
    def decide(probabilities: Floats, lifts: Floats | float = 1.0) -> NDArray[Any]:
        """What is predicted, once each class's probability is multiplied by its lift."""


class OneLabel(Task):
    loss = "cross_entropy"

    def actual(self, nodes: Nodes) -> NDArray[np.bool_]:
        return self.targets[nodes, None] == np.arange(self.outputs)

    def losses(self, logits: Floats, nodes: Nodes) -> Floats:
        return -log_softmax(logits, axis=1)[np.arange(len(nodes)), self.targets[nodes]]

    def gradients(self, logits: Floats, nodes: Nodes) -> Floats:
        return self.probabilities(logits) - self.actual(nodes)

    @staticmethod
    def probabilities(logits: Floats) -> Floats:
        return softmax(logits, axis=1)

    @staticmethod
    def decide(probabilities: Floats, lifts: Floats | float = 1.0) -> NDArray[np.bool_]:
        return (probabilities * lifts).argmax(axis=1)[:, None] == np.arange(probabilities.shape[1])


class SeveralLabels(Task):
    loss = "binary_cross_entropy"

    def actual(self, nodes: Nodes) -> NDArray[np.bool_]:
        return self.targets[nodes] > 0

    def losses(self, logits: Floats, nodes: Nodes) -> Floats:
        return -log_expit(np.where(self.actual(nodes), logits, -logits)).mean(axis=1)

    @staticmethod
    def probabilities(logits: Floats) -> Floats:
        return expit(logits)

    @staticmethod
    def decide(probabilities: Floats, lifts: Floats | float = 1.0) -> NDArray[np.bool_]:
        return probabilities * lifts > 1 - probabilities


class Numbers(Task):
    """Regression. The outputs are the predictions, and a node may know only some of its targets."""

    loss = "squared_error"
    missing = np.float32("nan")

    @cached_property
    def labelled(self) -> NDArray[np.intp]:
        return np.flatnonzero(~np.isnan(self.targets).all(axis=1))

    def actual(self, nodes: Nodes) -> Floats:
        return self.targets[nodes]

    def losses(self, logits: Floats, nodes: Nodes) -> Floats:
        return (np.where(np.isnan(actual := self.targets[nodes]), 0, logits - actual) ** 2).mean(axis=1) / 2

    @staticmethod
    def probabilities(logits: Floats) -> Floats:
        return logits

    @staticmethod
    def decide(probabilities: Floats, lifts: Floats | float = 1.0) -> Floats:
        return probabilities
