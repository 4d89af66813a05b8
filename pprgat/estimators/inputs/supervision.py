"""Which labels are learned, which choose the model, and which test it."""

from dataclasses import replace
from typing import Any

import numpy as np

from backends.common.tasks import Floats, Nodes, Task
from pprcore._helpers import checks
from pprgat.estimators.inputs.given import Given, spread_out
from pprgat.reading import GraphData
from pprgat.reading.splits import TEST, TRAIN, VAL


def labels_of(data: GraphData) -> np.ndarray:
    if data.labels is None:
        raise ValueError("there are no labels: pass labels, here or to read_graph")
    return data.labels


def task_of(data: GraphData) -> Task:
    """With the targets as they are. Numbers have the shape (nodes, targets)."""
    return Task.of(labels_of(data), len(data.classes or data.targets or ()))


def without_labels_of(data: GraphData, nodes: np.ndarray) -> GraphData:
    """`nodes` are positions or a mask."""
    labels = labels_of(data).copy()
    labels[nodes] = np.nan if labels.dtype.kind == "f" else -1
    return replace(data, labels=labels)


def for_training(
    given: Given, data: GraphData, validation: Any, sample_weight: Any
) -> tuple[GraphData, Nodes | None, Floats | None]:
    """The data without the labels that must not be read, the validation nodes, and each node's weight."""
    weights, held_out = None if sample_weight is None else _weights(given, data, sample_weight), None
    if validation is not None:
        held_out = np.unique(given.index.positions("validation", validation))
    if data.split is not None:
        data = without_labels_of(data, (data.split != TRAIN) & (data.split != VAL))
    if held_out is not None and len(lacking := np.setdiff1d(held_out, task_of(data).labelled)):
        raise ValueError(f"validation holds node {data.ids[int(lacking[0])]!r}, which has no label to train with")
    if weights is not None:
        data = without_labels_of(data, weights == 0)
    if not len(known := task_of(data).labelled):
        raise ValueError("no node has a label" if data.split is None else "the split puts no labelled node in train")
    if held_out is not None:
        held_out = np.intersect1d(held_out, known)
        if not 0 < len(held_out) < len(known):
            raise ValueError("validation must hold some of the labelled nodes, and not all")
    elif data.split is not None and (is_held := data.split[known] == VAL).any():
        if is_held.all():
            raise ValueError("the split puts no labelled node in train")
        held_out = known[is_held]
    return data, held_out, None if weights is None else weights / weights[known].mean()


def for_testing(given: Given, data: GraphData, nodes: Any, needed: bool = False) -> Nodes:
    """The labelled ones of `nodes`, or of the split's test nodes or, unless one of the two is `needed`, of all."""
    known = task_of(data).labelled
    if nodes is not None:
        known = np.intersect1d(known, given.index.positions("nodes", nodes))
    elif data.split is not None and (data.split == TEST).any():
        known = known[data.split[known] == TEST]
    elif needed:
        raise ValueError("a report needs test nodes that fit has not seen: pass nodes=, or give read_graph a split")
    if not len(known):
        raise ValueError("none of the nodes to be scored has a label")
    return known


def _weights(given: Given, data: GraphData, sample_weight: Any) -> Floats:
    nodes, rows = given.placed("sample_weight", sample_weight)
    weights = spread_out(checks.array("sample_weight", rows).astype(np.float64), nodes, len(data.ids), 1)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must hold one number for each node, not shape {weights.shape}")
    known = task_of(data).labelled
    if len(faulty := known[~(np.isfinite(weights[known]) & (weights[known] >= 0))]):
        node = int(faulty[0])
        raise ValueError(f"sample_weight of node {data.ids[node]!r} is {weights[node]}, and must be 0 or more")
    return np.nan_to_num(weights)
