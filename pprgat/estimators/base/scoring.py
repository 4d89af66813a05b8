"""Testing a fitted model on labelled nodes."""

from dataclasses import replace
from typing import Any

import polars as pl

from backends.common.metrics import METRICS, Outcome
from backends.common.tasks import Nodes
from pprgat.estimators.base.learning import Learning
from pprgat.estimators.inputs import supervision
from pprgat.estimators.inputs.given import FeatureInput, Given, GraphInput, Ids, PerNode
from pprgat.estimators.inputs.index import Wanted
from pprgat.estimators.inputs.values import check_values
from pprgat.estimators.outputs.report import Report
from pprgat.reading import GraphData
from pprgat.training.structure import Store


class Scoring(Learning):
    def score(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        labels: PerNode = None,
        *,
        nodes: Wanted | None = None,
        ids: Ids = None,
        ppr: Store = None,
    ) -> float:
        """Accuracy, or micro-F1 for several labels, or R² for numbers.

        It is over the labelled ones of `nodes`: by default, the test nodes of a split if there are any, or else all.
        """
        self._check_fitted()
        given = Given.of(graph, features, ids, self.note, labels)
        data = self._labelled(given, labels, known=self._names)
        outcome = self._tested(graph, given, data, supervision.for_testing(given, data, nodes), ppr)
        return METRICS[self._usual_metric].score(outcome)

    def report(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        labels: PerNode = None,
        *,
        nodes: Wanted | None = None,
        without_graph: bool = True,
        ids: Ids = None,
        ppr: Store = None,
    ) -> Report:
        """The scores on the test nodes, beside those of a constant answer and of a network without the graph.

        Parameters
        ----------
        labels
            Those that `fit` was given, from which the two baselines learn, and those of the test nodes.
        nodes
            The test nodes, whose labels `fit` must not have seen. By default, those of the data's split.
        without_graph
            Whether to train that network, if there are features.

        Returns
        -------
        Report
            ``print`` it, or call ``to_json``.
        """
        self._check_fitted()
        given = Given.of(graph, features, ids, self.note, labels)
        data = self._labelled(given, labels, known=self._names)
        tested = supervision.for_testing(given, data, nodes, needed=True)
        shown = supervision.without_labels_of(data, tested)
        outcomes = {"model": self._tested(graph, given, data, tested, ppr)}
        if without_graph and data.features is not None:
            settings = {"architecture": "mlp"}
            plain = replace(self, settings=settings, progress=False, distributed=False, note=lambda text: None)
            if isinstance(data.features, pl.DataFrame) and self.origin_.schema and self.origin_.schema.kind == "table":
                shown = replace(shown, features=data.features[list(self.origin_.schema.names)])  # without the leaks
            plain.fit(shown)
            logits = plain._outputs(plain._scene(replace(given, data=shown), None, whole=False), tested)
            outcomes["without the graph"] = plain._outcome(logits, data, tested)
        names, known = data.classes or data.targets or [], supervision.for_training(given, shown, None, None)[0]
        return Report.of(outcomes, supervision.task_of(known), list(map(str, names)))

    def _tested(self, graph: Any, given: Given, data: GraphData, nodes: Nodes, ppr: Store) -> Outcome:
        check_values(data.features, self._allows_blanks(graph))
        return self._outcome(self._outputs(self._scene(given, ppr, whole=False), nodes), data, nodes)
