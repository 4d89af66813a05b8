"""Fitting an estimator."""

import sys
from abc import abstractmethod
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from backends.common.metrics import METRICS, Outcome
from backends.common.tasks import Floats, Nodes, Task
from backends.torch.distributed import Team
from pprcore._helpers import checks
from pprgat.estimators import fitting
from pprgat.estimators.base.predicting import Predicting
from pprgat.estimators.inputs import supervision
from pprgat.estimators.inputs.given import FeatureInput, Given, GraphInput, Ids, PerNode
from pprgat.estimators.inputs.index import Wanted
from pprgat.estimators.inputs.values import check_values, without_leaks
from pprgat.estimators.outputs.report import describe_trials
from pprgat.estimators.saving import saved
from pprgat.estimators.saving.origin import Origin
from pprgat.reading import GraphData
from pprgat.training.recipe import Recipe
from pprgat.training.structure import Store

if TYPE_CHECKING:
    import torch


class Learning(Predicting):
    def fit(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        labels: PerNode = None,
        *,
        validation: Wanted | None = None,
        sample_weight: PerNode = None,
        ids: Ids = None,
        ppr: Store = None,
    ) -> Self:
        """Learn from the labelled nodes. Of a `GraphData` with a split, only train and validation labels are read.

        Parameters
        ----------
        labels
            One entry per node, or by id. It is a class, a set of classes or a row of 0 and 1 or, for a regressor, a
            number or a row of numbers.
        validation
            The labelled nodes that choose and calibrate the model, and are never learned: ids or a mask.
        sample_weight
            Each node's weight in the loss, given like `labels`. A node of weight 0 counts as unlabelled.

        Returns
        -------
        The estimator itself.
        """
        given = Given.of(graph, features, ids, self.note, labels)
        width = None if given.data.features is None else given.data.features.shape[1]
        data, held_out, weights = supervision.for_training(
            given, self._labelled(given, labels), validation, sample_weight
        )
        check_values(data.features, self._allows_blanks(graph))
        if labels is not None and isinstance(data.features, pl.DataFrame):
            data = replace(data, features=without_leaks(data.features, supervision.labels_of(data), self.note))
        own = {name: getattr(self, name) for name in ("alpha", "eps", "k", "epochs", "lr", "batch_size")}
        request = fitting.Request(
            self.effort,
            {name: value for name, value in own.items() if value is not None} | (self.settings or {}),
            self.validation_fraction,
            checks.integer("random_state", self.random_state, 0),
            self.device,
            self.distributed,
            self.progress,
        )
        # A copy learns, so that a fit that fails leaves the earlier model whole.
        learner = replace(self)
        task = replace(learner._task(data, held_out), weights=weights)
        result = fitting.fit(data.graph, data.features, given.index.as_text, task, request, held_out, ppr, self.note)
        learner._calibrate(task, result)
        selection, metric = result.selection, METRICS[task.metric]
        outcome = learner._outcome(selection.logits, data, result.validation)
        architectures = {member.recipe.architecture for member in selection.ensemble.members}
        origin = Origin.of(data, data.features is None or not architectures <= {"mlp", "gat", "appnp"})
        vars(self).update(vars(learner))
        self._keep(result.fitted, origin, Team.on(self.device, self.distributed).rank)
        self.validation_: saved.Validation | None = saved.Validation(
            metric=task.metric,
            score=metric.score(outcome),
            usual_score=METRICS[self._usual_metric].score(outcome),
            scored_on=result.scored_on,
            nodes=len(result.validation),
        )
        self.trials_ = [each._replace(score=each.score and metric.sign * each.score) for each in selection.trials]
        self.history_: list[dict[str, Any]] = [check._asdict() for check in selection.history]
        self.n_features_in_, self.metadata_ = width, dict[str, Any]()
        if self.progress and not self._rank:
            print(describe_trials(self.trials_, self.validation_), file=sys.stderr)
        return self

    @property
    def model_(self) -> "torch.nn.Module":
        return self._fitted.ensemble.members[0].networks[0]

    @property
    def recipe_(self) -> Recipe:
        return self._fitted.ensemble.members[0].recipe

    @property
    @abstractmethod
    def _names(self) -> list[Any]:
        """Those of the outputs."""

    @property
    @abstractmethod
    def _usual_metric(self) -> str: ...

    @abstractmethod
    def _labelled(self, given: Given, labels: Any, known: Collection[Any] = ()) -> GraphData:
        """The data with `labels`, or with its own. The classes that the model has are `known`."""

    @abstractmethod
    def _task(self, data: GraphData, validation: Nodes | None) -> Task:
        """Learn what the outputs stand for."""

    @abstractmethod
    def _calibrate(self, task: Task, result: fitting.Result) -> None:
        """Learn how logits become answers."""

    @abstractmethod
    def _outcome(self, logits: Floats, data: GraphData, nodes: Nodes) -> Outcome:
        """Its first columns are the classes or the targets of `data`."""
