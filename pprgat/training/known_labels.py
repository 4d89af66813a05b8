"""The known labels as inputs of a network. No node's own label ever reaches its own output."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from backends.common.tasks import Floats, Nodes
from pprgat.training.structure import Structure, reciprocal

# Saved models depend on these, and on the order of the columns below.
STEPS, DAMPING, FOLDS = 10, 0.8, 5


class KnownLabels:
    """Some nodes of a graph with their labels, dealt into folds that can each be left out.

    `labels` is (remembered nodes, outputs), and `nodes` gives their positions in this graph: -1 where it lacks one.
    """

    def __init__(self, structure: Structure, nodes: Nodes, labels: Floats) -> None:
        self.structure, self.count, present = structure, structure.graph.num_nodes, nodes >= 0
        self.nodes, self.folds = nodes[present], np.flatnonzero(present) % FOLDS
        self.all_labels, self.present = labels, present
        self._nearby: list[Floats] = []

    @cached_property
    def evidence(self) -> Floats:
        """(nodes, outputs + 1): how each known label differs from the mean, at a typical length of 1; and a 1."""
        centred = np.nan_to_num(self.all_labels - np.nanmean(self.all_labels, axis=0, dtype=np.float64))
        centred /= np.sqrt((centred**2).sum(axis=1).mean()) or 1
        return self._table(centred[self.present])

    @cached_property
    def in_reach(self) -> NDArray[np.bool_]:
        """Whether a path leads from each node to a known label."""
        return np.isin(self.structure.components, self.structure.components[self.nodes])

    def fold_of(self, nodes: Nodes) -> NDArray[np.int8]:
        """-1 for a node without a known label."""
        return self._folds_by_node[nodes]

    def visible(self, fold: int = -1) -> Floats:
        """`evidence`, without one fold's."""
        return self.evidence * (self._folds_by_node != fold)[:, None] if fold >= 0 else self.evidence

    def nearby(self, ranges: int) -> Floats:
        """The mean and the amount of the other nodes' evidence: one step away, two steps away, and farther."""
        for make in (self._one_step, self._two_steps, self._far)[len(self._nearby) : ranges]:
            self._nearby.append(make().astype(np.float32))
        return np.hstack(self._nearby[:ranges])

    def behind_nearby(self, node: int, slopes: Floats) -> Floats:
        """``slopes @ nearby(ranges)[node]``, split among the nodes whose labels it is made of."""
        slopes, credit = slopes.reshape(-1, self.evidence.shape[1]), np.zeros(self.count)
        back, start = self.structure.edges("mean").T, (np.arange(self.count) == node).astype(np.float32)
        first, folds = self.structure.both_ways @ start, self._folds_by_node
        walks = first * (1 - start), (back @ first) * (1 - start), _diffused(back, start) * (folds != folds[node])
        amounts = self.nearby(len(slopes))[node].reshape(-1, slopes.shape[1])[:, -1]
        for slope, walk, amount, prior in zip(slopes, walks, amounts, (0.5, 0.5, 0), strict=False):
            if (mass := walk @ self.evidence[:, -1]) > 1e-30:
                credit += walk * (self.evidence @ np.r_[slope[:-1] / (mass + prior), slope[-1] * amount / mass])
        return credit

    def spread(self, fold: int = -1) -> Floats:
        """Stands in for the features of an architecture other than "mixed": all labels but one fold's, and degrees."""
        graph, (step, known) = self.structure.graph, self._to_spread(fold)
        degrees = np.log1p([np.diff(graph.indptr), np.bincount(graph.indices, minlength=self.count)]).T / 4
        near, far = step @ known, _diffused(step, known)
        shares = [mass[:, :-1] / np.maximum(mass[:, -1:], 1e-30) for mass in (near, far)]
        return 2 * np.column_stack([*shares, near[:, -1] > 0, degrees]).astype(np.float32)

    def behind_spread(self, slopes: Floats) -> Floats:
        """The sum of ``slopes * spread()`` over its columns of labels, split among the labelled nodes."""
        (step, known), (near, far) = self._to_spread(), np.hsplit(2 * slopes, 2)
        near, far = near * reciprocal(step @ known[:, -1:]), far * reciprocal(_diffused(step, known[:, -1:]))
        return (known[:, :-1] * (step.T @ near + _diffused(step.T, far))).sum(axis=1)

    def _to_spread(self, fold: int = -1) -> tuple[sp.csr_array, Floats]:
        known, adjacency = self._table(np.nan_to_num(self.all_labels[self.present])), self.structure.graph.adjacency()
        known[self.nodes[self.folds == fold]] = 0
        both_ways = adjacency + adjacency.T
        return (sp.diags_array(reciprocal(both_ways.sum(axis=1))) @ both_ways).astype(np.float32), known

    @cached_property
    def _folds_by_node(self) -> NDArray[np.int8]:
        folds = np.full(self.count, -1, np.int8)
        folds[self.nodes] = self.folds
        return folds

    def _table(self, rows: Floats) -> Floats:
        table = np.zeros((self.count, rows.shape[1] + 1), np.float32)
        table[self.nodes, :-1], table[self.nodes, -1] = rows, 1
        return table

    def _one_step(self) -> Floats:
        return _summary(self.structure.both_ways @ self.evidence)

    def _two_steps(self) -> Floats:
        """In float64, so that taking back the walks that return leaves no trace of a node's own label."""
        first, second = self.structure.both_ways.astype(np.float64), self.structure.edges("mean").astype(np.float64)
        returning = first.multiply(second.T).sum(axis=1)
        return _summary((first @ (second @ self.evidence) - returning[:, None] * self.evidence).round(9) + 0.0)

    def _far(self) -> Floats:
        """A long walk returns in too many ways to take back, so a node hears from the other folds only."""
        step, mass = self.structure.edges("mean"), np.zeros_like(self.evidence)
        for fold in range(FOLDS):
            own = (self._folds_by_node == fold)[:, None]
            mass += _diffused(step, self.evidence * own) * ~own
        mass[self._folds_by_node < 0] *= 1 - 1 / FOLDS
        return np.column_stack([mass[:, :-1] * reciprocal(mass[:, -1:]), mass[:, -1] * (1 - DAMPING)])


def _diffused(step: sp.csr_array, known: Floats) -> Floats:
    far = np.zeros_like(known)
    for _ in range(STEPS):
        far = step @ (known + far) * np.float32(DAMPING)
    return far


def _summary(mass: Floats) -> Floats:
    """A mean that few labels leave close to 0, and the logarithm of their number."""
    return np.column_stack([mass[:, :-1] / (mass[:, -1:] + 0.5), np.log1p(mass[:, -1]) / 2])
