"""How rare classes are favoured in a decision. The probabilities themselves are left alone."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from backends.common.tasks import Floats, OneLabel, Task
from pprcore._helpers import checks

#: With ``class_weight="auto"``, a class that is this many times rarer than its largest rival is lifted ...
RARE = 3.0
#: ... until it is predicted for this share of as many nodes as its probabilities add up to.
FOUND = 0.8

ClassWeight = str | Mapping[Any, float] | None


def check_class_weight(class_weight: ClassWeight, classes: Collection[Any]) -> None:
    if isinstance(class_weight, Mapping):
        for name, factor in class_weight.items():
            checks.choice("a key of class_weight", str(name), list(map(str, classes)))
            checks.number("class_weight", factor, 0, 1e12)
    elif class_weight is not None:
        checks.choice("class_weight", class_weight, ("auto", "balanced"))


def lifts_for(class_weight: ClassWeight, task: Task, classes: np.ndarray, probabilities: Floats) -> Floats:
    """What each class's probability is multiplied by before a label is chosen. `probabilities` is a sample."""
    if class_weight is None:
        return np.ones(task.outputs)
    if isinstance(class_weight, Mapping):
        factors = {str(name): factor for name, factor in class_weight.items()}
        return np.array([factors.get(str(name), 1) for name in classes.tolist()], np.float64)
    counts, single = np.maximum(task.actual(task.labelled).sum(axis=0), 1), isinstance(task, OneLabel)
    balanced = (counts.max() if single else np.maximum(len(task.labelled) - counts, 1)) / counts
    if class_weight == "balanced" or task.metric == "balanced_accuracy":
        return balanced
    rivals = probabilities.max(axis=1, keepdims=True) if single else 1 - probabilities
    needed = np.sort(rivals / np.maximum(probabilities, 1e-12), axis=0)
    wanted = np.minimum(FOUND * probabilities.sum(axis=0), len(needed) - 1).astype(int)
    return np.where(balanced > RARE, needed[wanted, np.arange(task.outputs)].clip(1, np.maximum(balanced, 1)), 1)
