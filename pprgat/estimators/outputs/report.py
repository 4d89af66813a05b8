"""Scores with their names, and beside the baselines that give them a meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from backends.common.metrics import METRICS, Outcome, class_counts
from backends.common.tasks import Numbers, SeveralLabels, Task
from pprgat.estimators.outputs.text import aligned
from pprgat.estimators.saving.saved import Validation
from pprgat.estimators.selection import Trial

#: The printed report lists this many classes: the largest.
MOST_CLASSES = 20
CONSTANT = "constant"

#: By predictor: "model", "without the graph" and "constant".
Scores = dict[str, float]


@dataclass(frozen=True)
class Report:
    """What `report` returns. ``str`` gives a table.

    The constant answer is the commonest class with each class's share in training, or the mean of a target.
    """

    #: The number of test nodes.
    nodes: int
    #: By metric, the most telling one first. With several targets, only R² is averaged.
    scores: dict[str, Scores]
    #: By class: its test ``nodes``, and its ``precision``, ``recall`` and ``f1`` by predictor.
    classes: dict[str, dict[str, Any]]
    #: With several targets, each one's scores by metric.
    targets: dict[str, dict[str, Scores]]

    @classmethod
    def of(cls, outcomes: Mapping[str, Outcome], training: Task, names: Sequence[str]) -> Self:
        """`names` are those of the first columns of each outcome, and of the outputs of `training`."""
        actual, usual = outcomes["model"].actual[:, : len(names)], _usual(training)
        constant = np.broadcast_to(usual, actual.shape)
        outcomes = {**outcomes, CONSTANT: Outcome(constant, training.decide(constant), actual)}
        if isinstance(training, Numbers):
            metrics = "r2", "mae", "rmse"
            if len(names) == 1:
                return cls(len(actual), _scores(outcomes, metrics), {}, {})
            each = {
                name: _scores(_columns(outcomes, [at]), metrics) for at, name in enumerate(names) if _known(actual, at)
            }
            return cls(len(actual), _scores(_columns(outcomes, [*map(names.index, each)]), ["r2"]), {}, each)
        chosen = ["accuracy", "macro_f1"]
        if isinstance(training, SeveralLabels):
            chosen = ["micro_f1", "macro_f1"]
        elif len(names) == 2:  # a ranking has no score where the test nodes are all of one class
            chosen = ["roc_auc", "average_precision"] * bool(actual.any(axis=0).all()) + chosen
        figures = {predictor: _class_figures(outcome) for predictor, outcome in outcomes.items()}
        classes = {
            name: {"nodes": int(actual[:, at].sum())}
            | {
                kind: {predictor: float(own[kind][at]) for predictor, own in figures.items()}
                for kind in figures["model"]
            }
            for at, name in enumerate(names)
        }
        return cls(len(actual), _scores(outcomes, chosen), classes, {})

    def to_json(self) -> dict[str, Any]:
        """The fields as plain dicts."""
        return asdict(self)

    def __str__(self) -> str:
        predictors = list(next(iter(self.scores.values())))
        rows = [[f"On {self.nodes:,} test nodes", *predictors]]
        for prefix, scores in [("", self.scores), *((f"{name}: ", each) for name, each in self.targets.items())]:
            for metric, values in scores.items():
                rows.append([prefix + METRICS[metric].title, *(shown(metric, value) for value in values.values())])
        if not self.classes:
            return aligned(rows)
        classes = [["class", "nodes", "precision", "recall", "F1", *(f"F1 {name}" for name in predictors[1:])]]
        for name, own in sorted(self.classes.items(), key=lambda pair: -pair[1]["nodes"])[:MOST_CLASSES]:
            shares = own["precision"]["model"], own["recall"]["model"], *own["f1"].values()
            classes.append([name, f"{own['nodes']:,}", *(f"{value:.1%}" for value in shares)])
        more = len(self.classes) - MOST_CLASSES
        return f"{aligned(rows)}\n\n{aligned(classes)}" + f"\nand {more:,} smaller classes" * (more > 0)


def shown(metric: str, value: float) -> str:
    if metric == "r2":
        return f"{value:.3f}"
    return f"{value:.1%}" if not METRICS[metric].numeric else f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def describe_trials(trials: Sequence[Trial], validation: Validation) -> str:
    """The table that ends a fit."""
    metric, title = validation.metric, f"{validation.scored_on} {METRICS[validation.metric].title}"
    # Networks learn a target on its own scale, and only the model's answer is taken back.
    rows = [["Tried", "", "weight", title + " (scaled)" * METRICS[metric].numeric]]
    for name, outcome, weight, score, _ in trials:
        rows.append([name, outcome, f"{weight:.0%}" * (weight > 0), "" if score is None else shown(metric, score)])
    return f"{aligned(rows)}\nThe model's {title} is {shown(metric, validation.score)}, on {validation.nodes:,} nodes"


def _usual(task: Task) -> np.ndarray:
    if task.targets.ndim == 1:
        return np.bincount(task.targets[task.labelled], minlength=task.outputs) / len(task.labelled)
    return np.nanmean(task.actual(task.labelled), axis=0)


def _known(actual: np.ndarray, target: int) -> bool:
    return not np.isnan(actual[:, target]).all()


def _columns(outcomes: Mapping[str, Outcome], columns: list[int]) -> dict[str, Outcome]:
    return {name: Outcome(*(part[:, columns] for part in outcome)) for name, outcome in outcomes.items()}


def _scores(outcomes: Mapping[str, Outcome], metrics: Sequence[str]) -> dict[str, Scores]:
    return {metric: {name: METRICS[metric].score(each) for name, each in outcomes.items()} for metric in metrics}


def _class_figures(outcome: Outcome) -> dict[str, np.ndarray]:
    right, predicted, actual = class_counts(outcome)
    totals = {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}
    return {kind: right / np.maximum(total, 0.5) for kind, total in totals.items()}
