"""How rare classes are favoured in a decision. The probabilities themselves are left alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from backends.common.tasks import Floats, OneLabel, Task
from pprcore._helpers import checks

#: With ``class_weight="auto"``, a class that is this many times rarer than its largest rival is lifted ...
RARE = 3.0
#: ... until it is predicted for this share of as many nodes as its probabilities add up to.
FOUND = 0.8

ClassWeight = str | Mapping[Any, float] | None


def lifts_for(class_weight: ClassWeight, task: Task, classes: np.ndarray, probabilities: Floats) -> Floats:
    """What each class's probability is multiplied by before a label is chosen. `probabilities` is a sample."""
    if class_weight is None:
        return np.ones(task.outputs)
    if isinstance(class_weight, Mapping):
        if unknown := [name for name in class_weight if name not in classes.tolist()]:
            raise ValueError(f"class_weight names {unknown[0]!r}, which is not a class")
        return np.array(
            [checks.number("class_weight", class_weight.get(name, 1), 0, 1e12) for name in classes.tolist()]
        )
    counts, single = np.maximum(task.actual(task.labelled).sum(axis=0), 1), isinstance(task, OneLabel)
    balanced = (counts.max() if single else np.maximum(len(task.labelled) - counts, 1)) / counts
    method = checks.choice("class_weight", class_weight, ("auto", "balanced"))
    if method == "balanced" or task.metric == "balanced_accuracy":
        return balanced
    rivals = probabilities.max(axis=1, keepdims=True) if single else 1 - probabilities
    needed = np.sort(rivals / np.maximum(probabilities, 1e-12), axis=0)
    wanted = np.minimum(FOUND * probabilities.sum(axis=0), len(needed) - 1).astype(int)
    return np.where(balanced > RARE, needed[wanted, np.arange(task.outputs)].clip(1, np.maximum(balanced, 1)), 1)
