"""How predictions are scored. To add a metric, add a function to `METRICS`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Outcome(NamedTuple):
    """Three (nodes, outputs) arrays. For classes the last two are Boolean; for numbers the first two are the same."""

    probabilities: NDArray[np.floating]
    predicted: NDArray[Any]
    actual: NDArray[Any]


def accuracy(outcome: Outcome) -> float:
    return float((outcome.predicted == outcome.actual).all(axis=1).mean())


def class_counts(outcome: Outcome) -> tuple[NDArray[np.intp], ...]:
    """For each class: the right predictions, all predictions and the nodes that have it."""
    _, predicted, actual = outcome
    return tuple(np.count_nonzero(marks, axis=0) for marks in (predicted & actual, predicted, actual))


def micro_f1(outcome: Outcome) -> float:
    right, predicted, actual = (counts.sum() for counts in class_counts(outcome))
    return float(2 * right / (predicted + actual)) if predicted + actual else 1.0


def macro_f1(outcome: Outcome) -> float:
    right, predicted, actual = class_counts(outcome)
    seen = predicted + actual > 0
    return float(np.mean(2 * right[seen] / (predicted + actual)[seen])) if seen.any() else 1.0


def balanced_accuracy(outcome: Outcome) -> float:
    right, _, actual = class_counts(outcome)
    return float(np.mean(right[actual > 0] / actual[actual > 0])) if actual.any() else 1.0


def roc_auc(outcome: Outcome) -> float:
    def area(hits: NDArray[np.intp], misses: NDArray[np.intp]) -> float:
        return float((np.diff(misses) * (hits[1:] + hits[:-1])).sum() / (2 * hits[-1] * misses[-1]))

    return _of_rankings(area, outcome)


def average_precision(outcome: Outcome) -> float:
    """Of two classes, that of the rarer one."""

    def area(hits: NDArray[np.intp], misses: NDArray[np.intp]) -> float:
        return float((np.diff(hits) * hits[1:] / (hits + misses)[1:]).sum() / hits[-1])

    return _of_rankings(area, outcome)


def _of_rankings(area: Callable[[NDArray[np.intp], NDArray[np.intp]], float], outcome: Outcome) -> float:
    """The mean over the classes that some nodes have and some lack; 0.5 if there is none."""
    probabilities, _, actual = outcome
    counts = actual.sum(axis=0)
    classes = np.flatnonzero((counts > 0) & (counts < len(actual)))
    if len(classes) == actual.shape[1] == 2 and (actual[:, 0] != actual[:, 1]).all():
        classes = classes[[int(counts[1] <= counts[0])]]
    areas = []
    for column in classes:
        order = np.argsort(-probabilities[:, column])
        ends = np.r_[0, np.flatnonzero(np.diff(probabilities[order, column])) + 1, len(order)]  # ties count as one
        hits = np.r_[0, actual[order, column].cumsum()][ends]
        areas.append(area(hits, ends - hits))
    return float(np.mean(areas)) if areas else 0.5


def r2(outcome: Outcome) -> float:
    """The mean over the targets. One that does not vary counts as 0."""
    _, predicted, actual = outcome
    errors, spread = np.nanmean((predicted - actual) ** 2, axis=0), np.nanvar(actual, axis=0)
    return float(np.mean(1 - np.divide(errors, spread, out=np.ones_like(errors), where=spread > 0)))


def mean_absolute_error(outcome: Outcome) -> float:
    return float(np.nanmean(abs(outcome.predicted - outcome.actual)))


def root_mean_squared_error(outcome: Outcome) -> float:
    return float(np.nanmean((outcome.predicted - outcome.actual) ** 2) ** 0.5)


class Metric(NamedTuple):
    title: str
    score: Callable[[Outcome], float]
    #: Whether it scores numbers, and not classes.
    numeric: bool = False
    #: -1 if lower is better.
    sign: int = 1


METRICS = {
    "accuracy": Metric("accuracy", accuracy),
    "balanced_accuracy": Metric("balanced accuracy", balanced_accuracy),
    "micro_f1": Metric("micro-F1", micro_f1),
    "macro_f1": Metric("macro-F1", macro_f1),
    "roc_auc": Metric("ROC AUC", roc_auc),
    "average_precision": Metric("average precision", average_precision),
    "r2": Metric("R²", r2, numeric=True),
    "mae": Metric("MAE", mean_absolute_error, numeric=True, sign=-1),
    "rmse": Metric("RMSE", root_mean_squared_error, numeric=True, sign=-1),
}
