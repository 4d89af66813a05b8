"""From a fitted model and a node to an `Explanation`, for classes and for numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from backends.common.tasks import Floats, Nodes, OneLabel, SeveralLabels
from pprcore._helpers.rows import take_sparse
from pprgat.estimators.explanations.attribution import FEATURES, Attribution
from pprgat.estimators.explanations.explanation import Explanation
from pprgat.estimators.fitted import Fitted
from pprgat.estimators.outputs.text import as_text
from pprgat.training.problem import Scene

#: Far labels give nearly every node some contribution. Beside those attended to, this many are listed.
MOST_NODES = 100


class Aim(NamedTuple):
    """What is explained: to first order, `quantity` is ``direction @ logits``."""

    direction: Floats
    quantity: str
    confidence: float | None


class Wording(Protocol):
    """What a task's outputs mean to a user."""

    def predicted(self, logits: Floats) -> list[Any]: ...

    def known(self, labels: Floats) -> list[Any]: ...

    def aim(self, logits: Floats) -> Aim:
        """For one node's logits."""


@dataclass(frozen=True)
class Classes:
    names: list[Any]
    several: bool
    lifts: Floats

    def predicted(self, logits: Floats) -> list[Any]:
        return self.known(self._decide(logits)[1])

    def known(self, labels: Floats) -> list[Any]:
        held = [[self.names[at] for at in np.flatnonzero(row)] for row in labels]
        return held if self.several else [names[0] for names in held]

    def aim(self, logits: Floats) -> Aim:
        (probabilities,), (chosen,) = self._decide(logits[None])
        rival = np.arange(len(logits)) == np.where(chosen, -np.inf, logits).argmax()
        against = as_text(self.names[rival.argmax()])
        if not self.several:
            quantity = f"its margin over {against}"
            return Aim(1.0 * chosen - rival, quantity, float(probabilities[chosen][0]))
        least_sure = float(np.where(chosen, probabilities, 1 - probabilities).min())
        if chosen.any():
            return Aim(chosen / chosen.sum(), "the mean log-odds of these labels", least_sure)
        return Aim(-1.0 * rival, f"the log-odds against {against}", least_sure)

    def _decide(self, logits: Floats) -> tuple[Floats, np.ndarray]:
        kind = SeveralLabels if self.several else OneLabel
        return kind.probabilities(logits), kind.decide(kind.probabilities(logits), self.lifts)


@dataclass(frozen=True)
class Number:
    """One of a regression's targets."""

    column: int
    name: str
    #: From (nodes, targets) of outputs, and of known labels, to the targets' own units.
    predict: Callable[[Floats], Floats]
    unscale: Callable[[Any], Floats]

    def predicted(self, logits: Floats) -> list[Any]:
        return self.predict(logits.astype(np.float64))[:, self.column].tolist()

    def known(self, labels: Floats) -> list[Any]:
        return [None if np.isnan(value) else value for value in self.unscale(labels)[:, self.column].tolist()]

    def aim(self, logits: Floats) -> Aim:
        unit = np.arange(len(logits)) == self.column
        below, above = self.predicted(logits + np.outer([-1e-3, 1e-3], unit))
        return Aim(
            unit * (above - below) / 2e-3,
            "the prediction" + f" of {as_text(self.name)}" * (self.name != "0" or len(unit) > 1),
            None,
        )


def explain_all(fitted: Fitted, scene: Scene, nodes: Any, ids: pl.Series, words: Wording) -> list[Explanation]:
    """Of the nodes at these positions."""
    headings = fitted.encoder.names if fitted.encoder else []
    return [_explain(fitted, scene, int(node), ids, headings, words) for node in nodes]


def _explain(
    fitted: Fitted, scene: Scene, node: int, ids: pl.Series, headings: list[str], words: Wording
) -> Explanation:
    ensemble, known, target = fitted.ensemble, scene.known, np.array([node])
    logits = ensemble.logits(scene, target)
    if not np.isfinite(logits).all():
        raise FloatingPointError("the features are too far outside the range that the model was trained on")
    aim = words.aim(logits[0])
    parts = Attribution(ensemble, scene, node, aim.direction)

    by_node = np.sum(list(parts.by_node.values()), axis=0)
    nodes = _ranked(by_node, np.r_[node, _ranked(by_node)[:MOST_NODES], np.flatnonzero(parts.attention)])
    recipe = max((member.recipe for member in ensemble.members), key=lambda recipe: recipe.reads_ppr)
    row, is_known = take_sparse(scene.structure.ppr(recipe), target), np.isin(known.nodes, nodes)
    scores = dict(zip(row.indices, row.data, strict=True))
    labels = known.all_labels[known.present][is_known]
    given = dict(zip(known.nodes[is_known], words.known(labels), strict=True)) if len(labels) else {}
    neighbors = {
        "node": ids.gather(nodes),
        "ppr": np.array([scores.get(other, 0) for other in nodes], np.float32),
        "attention": parts.attention[nodes].astype(np.float32),
        "label": words.predicted(ensemble.logits(scene, nodes)),
        "known": [given.get(other) for other in nodes],
        "contribution": by_node[nodes],
    }

    columns = _ranked(parts.by_feature)
    features = {
        "feature": pl.Series([headings[column] for column in columns], dtype=pl.String),
        "contribution": parts.by_feature[columns],
        "own": parts.by_own_feature[columns],
    }
    totals, own = {source: float(each.sum()) for source, each in parts.by_node.items()}, parts.by_node[FEATURES][node]
    totals = {"own features": float(own), "other nodes' features": totals.pop(FEATURES) - float(own)} | totals
    return Explanation(
        ids[node],
        words.predicted(logits)[0],
        aim.confidence,
        pl.DataFrame(neighbors, strict=False),
        pl.DataFrame(features),
        {source: total for source, total in totals.items() if total},
        aim.quantity,
    )


def _ranked(contributions: Floats, among: Sequence[int] | Nodes | None = None) -> Nodes:
    """Positions, largest contribution first whatever its sign. By default, all that contribute."""
    positions = np.flatnonzero(contributions) if among is None else np.unique(among)
    return positions[np.argsort(-abs(contributions[positions]), kind="stable")]
