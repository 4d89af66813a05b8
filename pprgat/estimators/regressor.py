"""`NodeRegressor`: from a graph, features and some nodes' numbers to every node's."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from backends.common.metrics import Outcome
from backends.common.tasks import Floats, Nodes, Task
from pprcore._helpers import checks
from pprgat.columns import targets
from pprgat.columns.targets import Scale
from pprgat.estimators.base.estimator import NodeEstimator
from pprgat.estimators.explanations import explaining
from pprgat.estimators.fitting import Result
from pprgat.estimators.inputs import supervision
from pprgat.estimators.inputs.given import FeatureInput, Given, GraphInput, Ids, spread_out
from pprgat.estimators.inputs.index import Wanted
from pprgat.estimators.outputs import export
from pprgat.estimators.saving import saved
from pprgat.reading import GraphData
from pprgat.training.structure import Store

#: The quantiles of the validation errors that a model keeps, and those over which a skewed target's mean is taken.
LEVELS, AVERAGED = np.linspace(0, 1, 1001), (np.arange(50) + 0.5) / 50


@dataclass(eq=False, repr=False, kw_only=True)
class NodeRegressor(NodeEstimator):
    """Predict one number or several for each of a graph's nodes, with an interval.

    :class:`pprgat.NodeEstimator` describes the inputs, and the other parameters and attributes. NaN or None marks a
    value that is not known. A skewed target, such as a price, is learned on a scale close to its logarithm, and
    predicted in its own units.

    Parameters
    ----------
    coverage
        The share of the true values that the intervals should hold. They come from the errors on the validation nodes.

    Attributes
    ----------
    targets_
        The targets' names.

    Examples
    --------
    >>> import networkx as nx
    >>> graph = nx.path_graph(100)
    >>> model = NodeRegressor(epochs=50).fit(graph, None, {node: 10.0 * node for node in range(0, 100, 2)})
    >>> model.predict_table(graph, nodes=[21, 81]).columns
    ['id', 'prediction', 'low', 'high']
    >>> first, second = model.predict(graph, nodes=[21, 81])
    >>> bool(first < second)
    True
    """

    coverage: float = 0.9

    _estimator_type: ClassVar[str] = "regressor"
    _format: ClassVar[saved.Format] = "pprgat.NodeRegressor"

    def predict(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        *,
        nodes: Wanted | None = None,
        ids: Ids = None,
        ppr: Store = None,
    ) -> np.ndarray:
        """(nodes,), or (nodes, targets) for several: the mean or, with ``metric="mae"``, the median."""
        values = self._values(self._outputs(*self._prepare(graph, features, nodes, ids, ppr)[1:]))
        return values[:, 0] if len(self.targets_) == 1 else values

    def predict_table(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        *,
        nodes: Wanted | None = None,
        ids: Ids = None,
        ppr: Store = None,
    ) -> pl.DataFrame:
        """The predictions with their ids and their intervals.

        Returns
        -------
        A polars frame of ``id``, ``prediction``, ``low`` and ``high``. With several targets, each has these three, as
        ``NAME_prediction``, ``NAME_low`` and ``NAME_high``.
        """
        data, scene, wanted = self._prepare(graph, features, nodes, ids, ppr)
        logits = self._outputs(scene, wanted)
        low, high = self._interval(logits, self._fitted.ensemble.reached(scene, wanted))
        parts = {"prediction": self._values(logits), "low": low, "high": high}
        prefixes = [""] if len(self.targets_) == 1 else [f"{name}_" for name in self.targets_]
        table = {prefix + name: part[:, at] for at, prefix in enumerate(prefixes) for name, part in parts.items()}
        return pl.DataFrame({"id": self._ids_of(data, wanted)} | table)

    def _values(self, logits: Floats) -> Floats:
        shifts = self._shifts()
        return sum(self._scale.undo(logits + shift) for shift in shifts) / len(shifts)  # type: ignore[return-value]

    def _shifts(self) -> Floats:
        """The mean of a skewed target is not its scaled mean taken back, so the errors are added first (Duan 1983)."""
        if self._median or not self._scale.bends.any():
            return _at([0.5], self._errors) * self._median
        return _at(AVERAGED, self._errors)

    def _interval(self, logits: Floats, reached: np.ndarray) -> list[Floats]:
        """Nodes that no known label has `reached` have larger errors."""
        tail = (1 - checks.number("coverage", self.coverage, 0, 1)) / 2
        ends = zip(*(_at([tail, 1 - tail], errors) for errors in (self._errors, self._unlabelled_errors)), strict=True)
        return [self._scale.undo(logits + np.where(reached[:, None], *end)) for end in ends]

    @property
    def _names(self) -> list[Any]:
        return self.targets_

    @property
    def _usual_metric(self) -> str:
        return "r2"

    def _labelled(self, given: Given, labels: Any, known: Collection[Any] = ()) -> GraphData:
        data, count = given.data, len(given.data.ids)
        if labels is not None:
            nodes, rows = given.placed("labels", labels)
            values, names = targets.as_numbers(rows, self._markers)
            values = spread_out(values, nodes, count, np.nan)
        elif data.classes is None:
            values, names = supervision.labels_of(data).reshape(count, -1), data.targets or []
        else:  # a few whole numbers, such as ratings, are read as classes
            numbers, codes = pl.Series(data.classes).cast(pl.Float64, strict=False), supervision.labels_of(data)
            if numbers.has_nulls() or codes.ndim > 1:
                raise ValueError("the labels were read as classes: use NodeClassifier, or Options(task='regression')")
            values, names = np.r_[numbers.to_numpy(), np.nan][codes, None], ["0"]
        return replace(data, labels=values, targets=names, task="regression", classes=None)

    def _task(self, data: GraphData, validation: Nodes | None) -> Task:
        checks.number("coverage", self.coverage, 0, 1)
        learned = data if validation is None else supervision.without_labels_of(data, validation)
        self.targets_ = list(data.targets or ())
        self._scale = Scale.fit(supervision.labels_of(learned), self.targets_)
        return Task.of(self._scale.apply(supervision.labels_of(data)), len(self.targets_), self.metric)

    def _calibrate(self, task: Task, result: Result) -> None:
        both = np.array([result.selection.logits, result.selection.unlabelled_logits], np.float64)
        errors, unlabelled = task.actual(result.validation) - both
        if np.isnan(errors).all(axis=0).any():
            raise ValueError(f"no validation node knows {self.targets_[np.isnan(errors).all(axis=0).argmax()]!r}")
        if result.scored_on == "training":
            self.note("there are too few labels to hold any out, so the intervals are too narrow")
        # At these positions, a new error is as likely to lie between two levels as their difference says.
        self._errors, self._unlabelled_errors = (
            np.nanquantile(each, LEVELS, axis=0, method="weibull") for each in (errors, unlabelled)
        )
        self._median = task.metric == "mae"

    def _outcome(self, logits: Floats, data: GraphData, nodes: Nodes) -> Outcome:
        values, names = self._values(logits), data.targets or []
        if set(names) <= set(self.targets_) and not (names == ["0"] and len(self.targets_) > 1):
            values = values[:, [self.targets_.index(name) for name in names]]
        elif len(names) != len(self.targets_):
            raise ValueError(f"the model has {len(self.targets_)} targets, and labels has {len(names)}")
        return Outcome(values, values, supervision.labels_of(data)[nodes])

    def _wording(self, target: str | None) -> explaining.Number:
        name = self.targets_[0] if target is None else checks.choice("target", str(target), self.targets_)
        return explaining.Number(self.targets_.index(name), name, self._values, self._scale.undo)

    def _last_layer(self) -> Any:
        return export.Unscaling(self._scale, self._shifts())

    def _state(self) -> dict[str, np.ndarray]:
        errors = {"errors": self._errors, "unlabelled_errors": self._unlabelled_errors}
        return errors | {"scale": np.array(self._scale), "median": np.array([self._median])}

    def _restore(self, manifest: saved.Manifest, arrays: Mapping[str, np.ndarray]) -> None:
        self.targets_, self._scale = list(map(str, manifest.classes)), Scale(*arrays["scale"])
        self._errors, self._median = arrays["errors"], bool(arrays["median"][0])
        self._unlabelled_errors = arrays.get("unlabelled_errors", self._errors)


def _at(levels: Any, quantiles: Floats) -> Floats:
    """(levels, targets)"""
    return np.column_stack([np.interp(levels, LEVELS, errors) for errors in quantiles.T])
