"""What `NodeClassifier` and `NodeRegressor` share: the parameters, the inputs, fitting, predicting and saving."""

import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl

from backends.common.metrics import METRICS, Outcome
from backends.common.tasks import Floats, Nodes, Task
from backends.torch.devices import choose_device
from backends.torch.distributed import Team
from pprcore._helpers import checks
from pprcore._helpers.progress import progress_bar
from pprgat.estimators import explaining, export, fitting, formats, inputs, saved, supervision
from pprgat.estimators.conventions import Conventions
from pprgat.estimators.fitted import Fitted
from pprgat.estimators.folders import Writer
from pprgat.estimators.index import Wanted
from pprgat.estimators.inputs import FeatureInput, Given, GraphInput, Ids, PerNode
from pprgat.estimators.origin import Origin
from pprgat.estimators.recent import Recent
from pprgat.estimators.report import Report, describe_trials
from pprgat.estimators.selection import Trial
from pprgat.reading import GraphData
from pprgat.reading.sources import Note
from pprgat.training.problem import Scene
from pprgat.training.recipe import Recipe
from pprgat.training.structure import Store

if TYPE_CHECKING:
    import torch

#: From here on, predicting takes long enough for a progress bar.
MANY_NODES = 100_000
#: Parameters that are facts of a run, and are not saved with the model.
OF_THE_RUN = "device", "progress", "distributed", "allow_unweighted", "note"


@dataclass(eq=False, repr=False)
class NodeEstimator(Conventions, ABC):
    """The base of `NodeClassifier` and `NodeRegressor`. Its `load` opens either.

    Every method takes the result of `read_graph`, or these:

    graph
        Anything that :class:`pprcore.Graph` takes. ``A[i, j]`` is an edge i → j, so an undirected graph lists both
        directions. To predict, it may be another graph than that of training.
    features
        A dense or sparse (nodes, features) matrix, a pandas or polars frame, or None.
    ids
        The nodes' names, in the order of the rows. By default, a NetworkX graph's nodes, or else positions. What has
        ids of its own (a dict, a pandas index, a column called ``id``) is joined by them.
    ppr
        The folder of ``approx_ppr_topk(graph, out=folder)``. Without it, the rows that are needed are computed.
    nodes
        Only these nodes, in this order: ids, a mask or, if no id is a number, positions. Further calls on the same
        ``Graph`` or ``GraphData`` object cost only what their nodes reach. By default, all nodes in the graph's order.

    Parameters
    ----------
    alpha, eps, k
        See :func:`pprcore.approx_ppr_topk`.
    epochs, lr
        The most epochs, and the learning rate. Training stops early on the validation nodes.
    settings
        Any other field of :class:`pprgat.training.recipe.Recipe`, such as ``{"hidden": 128}``. Naming `alpha`, `k`,
        `epochs`, `lr` or a setting of the network trains just that one network, whatever the `effort`.
    effort
        "fast" trains one network, "standard" tries several and blends the best, and "best" searches longer.
    metric
        What validation optimises, such as "macro_f1" or "mae". By default ROC AUC for two classes, accuracy for more,
        micro-F1 for several labels, and R² for numbers.
    validation_fraction
        The share of the labels that is held out, unless `fit` is given validation nodes.
    unlabelled
        The values that mean no label, beside None, NaN, "" and what is masked. By default a class of -1 does, and a
        value such as "unknown" or -100 is an error until it is listed here. ``[]`` takes every value as it is.
    fill_missing
        Take NaN in a matrix of features as a missing value. Otherwise it is an error. A frame may always have blanks.
    allow_unweighted
        Predict on a graph without weights, although the training graph had them. Otherwise that is an error.
    batch_size
        Labelled nodes per step and process. By default all, unless such a step would not fit in memory.
    random_state
        The same seed gives the same model.
    device
        "auto" is the GPU where there is one.
    distributed
        Under torchrun, train with all its processes. Each must call `fit` with the same data; only the first saves.
    progress
        Show a progress bar and, after `fit`, what was tried and kept.
    note
        Is told of what a user should know, such as a column that is left out.

    Attributes
    ----------
    validation_
        The model's ``score`` by its ``metric``, and what it was ``scored_on``. None for a model of format 1.
    trials_
        What was tried: each one's ``name``, ``outcome``, ``weight`` in the blend, ``score`` and ``networks``.
    model_, recipe_, history_
        The torch module that weighs most in the blend, its settings, and each check of the validation nodes.
    origin_
        The ``options`` and the ``schema`` for `read_graph`, and the training ``files``.
    n_features_in_
        The number of columns. None without features.
    metadata_
        A dict for anything of yours that JSON can hold, saved with the model.
    """

    alpha: float | None = None
    eps: float | str = "auto"
    k: int | None = None
    epochs: int | None = None
    lr: float | None = None
    _: KW_ONLY
    settings: dict[str, Any] | None = None
    effort: str = "standard"
    metric: str | None = None
    validation_fraction: float = 0.15
    unlabelled: Collection[str | float] | None = None
    fill_missing: bool = False
    allow_unweighted: bool = False
    batch_size: int | None = None
    random_state: int = 0
    device: str = "auto"
    distributed: bool = False
    progress: bool = False
    note: Note = warnings.warn

    _format: ClassVar[saved.Format]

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
        inputs.check_values(data.features, self._allows_blanks(graph))
        if labels is not None and isinstance(data.features, pl.DataFrame):
            data = replace(data, features=inputs.without_leaks(data.features, supervision.labels_of(data), self.note))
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

    def embed(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        *,
        nodes: Wanted | None = None,
        ids: Ids = None,
        ppr: Store = None,
    ) -> np.ndarray:
        """(nodes, hidden): what the last layer of `model_` receives."""
        _, scene, wanted = self._prepare(graph, features, nodes, ids, ppr)
        return self._outputs(scene, wanted, embed=True)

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

    def explain(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        node: Any = None,
        *,
        target: str | None = None,
        ids: Ids = None,
        ppr: Store = None,
    ) -> Any:
        """The nodes and the features that a prediction rests on.

        Parameters
        ----------
        node
            An id, or a list or an array of them. After a `GraphData` it may come second.
        target
            Which of a regressor's `targets_`; by default, the first.

        Returns
        -------
        An `Explanation`, or a list of them. ``print`` one, or read its tables ``neighbors`` and ``features``.
        """
        if node is None and isinstance(graph, GraphData):
            features, node = None, features
        if node is None:
            raise TypeError("explain needs a node")
        several = isinstance(node, list | range | pl.Series) or getattr(node, "ndim", 0) > 0
        data, scene, wanted = self._prepare(graph, features, node if several else [node], ids, ppr)
        found = explaining.explain_all(self._fitted, scene, wanted, data.ids, self._wording(target))
        return found if several else found[0]

    def to_torch(
        self, graph: GraphInput, features: FeatureInput = None, *, ids: Ids = None, ppr: Store = None
    ) -> export.Exportable:
        """The whole model as one torch module, with its arguments for this graph.

        Returns
        -------
        ``module, arguments, shapes``. ``module(*arguments)`` is `predict_proba` or, for a regressor, (nodes, targets)
        of `predict`. ``torch.export.export(module, arguments, dynamic_shapes=shapes)`` takes any graph's arguments.
        """
        self._check_fitted()
        scene = self._scene(Given.of(graph, features, ids, self.note), ppr, whole=False)
        return export.exportable(self._fitted, scene, self._last_layer())

    def save(self, folder: str | os.PathLike[str], extra: Mapping[str, Writer] | None = None) -> None:
        """Write JSON and safetensors. An earlier model in the folder stays whole until this one is.

        Parameters
        ----------
        folder
            Your other files in it are kept. An earlier model's ``predictions.csv`` and extra files leave with it;
            those that pprgat did not write as they are get a new name.
        extra
            Files that belong to this model: for each name, a function that writes it to the path that it is given, as
            in ``{"predictions.csv": table.write_csv}``.
        """
        self._check_fitted()
        if self.distributed and self._rank:
            return
        document, arrays = formats.state_of(self._fitted)
        parameters = {name: value for name, value in self.get_params(deep=False).items() if name not in OF_THE_RUN}
        manifest = saved.Manifest(
            format=self._format,
            classes=self._names,
            multi_label=getattr(self, "multi_label_", False),
            features=self.n_features_in_,
            parameters=parameters,
            history=self.history_,
            metadata=self.metadata_,
            origin=self.origin_,
            validation=self.validation_,
            trials=[trial._asdict() for trial in self.trials_],
            fitted=document,
        )
        saved.write(Path(folder), manifest, arrays | self._state(), extra or {}, self.note)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str = "auto") -> Self:
        """The estimator that `save` wrote, in this release or an earlier one."""
        from pprgat import NodeClassifier, NodeRegressor

        manifest, arrays = saved.read(Path(folder))
        kind: Any = cls
        if cls is NodeEstimator:
            kind = NodeClassifier if manifest.format == NodeClassifier._format else NodeRegressor
        if kind._format != manifest.format:
            raise ValueError(f"{folder} holds a {manifest.format}: open it with {manifest.format}.load")
        try:
            self = kind(**manifest.parameters, device=device)
            if old := manifest.fitted.get("format 1"):
                fitted = formats.from_format_1(old, arrays)
            else:
                fitted = formats.from_format_2(manifest.fitted, arrays, len(manifest.classes))
            self._restore(manifest, arrays)
            self.trials_ = [Trial(**trial) for trial in manifest.trials]
        except (TypeError, ValueError, KeyError) as error:
            raise ValueError(f"{Path(folder, saved.MANIFEST)} is damaged: {error}") from None
        self.validation_, self.history_ = manifest.validation, manifest.history
        self.n_features_in_, self.metadata_ = manifest.features, manifest.metadata
        self._keep(fitted, manifest.origin)
        self._move()
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": None}

    def _keep(self, fitted: Fitted, origin: Origin, rank: int = 0) -> None:
        self._fitted, self.origin_, self._rank = fitted, origin, rank
        self._recent: Recent | None = None

    def _prepare(
        self, graph: Any, features: Any, nodes: Any, ids: Any, ppr: Store
    ) -> tuple[GraphData, Scene, Nodes | None]:
        """The checked input, what the networks read of it, and the positions of `nodes`."""
        self._check_fitted()
        recent = self._recent
        if nodes is not None and recent and recent.has(graph, features, ids):
            given = recent.given
        else:
            given = Given.of(graph, features, ids, self.note, earlier=recent.given if recent else None)
        if nodes is None:
            inputs.check_values(given.data.features, self._allows_blanks(graph))
            return given.data, self._scene(given, ppr), None
        wanted = given.index.positions("nodes", nodes)
        self._check(given.data)
        self._recent = recent = Recent.of(self._fitted, given, ppr, self.note, self._allows_blanks(graph), recent)
        return given.data, recent.scene, wanted

    def _scene(self, given: Given, ppr: Store, whole: bool = True) -> Scene:
        self._check(data := given.data)
        return self._fitted.scene(data.graph, data.features, given.index.as_text, ppr, self.note, whole)

    def _check(self, data: GraphData) -> None:
        self._move()
        is_allowed = self.allow_unweighted or data.options.unweighted
        if self.origin_.weighted and data.graph.weights is None and data.graph.num_edges and not is_allowed:
            raise ValueError(
                "the model was trained on weighted edges, and this graph's all weigh the same. Give it its weights "
                "or, if it has none, set allow_unweighted=True (in a command, --weight-column none)"
            )
        ours, theirs = self.origin_.schema, data.schema
        if ours and theirs and "lists" == ours.kind == theirs.kind and ours.names != theirs.names:
            raise ValueError("the feature ids are not those of training: give read_graph schema=model.origin_.schema")

    def _outputs(self, scene: Scene, nodes: Nodes | None, embed: bool = False) -> Floats:
        """The logits or the embeddings of `nodes`, which may repeat."""
        ensemble, rows = self._fitted.ensemble, None
        if nodes is not None:
            rows = np.unique(nodes, return_inverse=True)[1]
            nodes = np.unique(nodes) if len(nodes) else np.zeros(1, np.int32)
        count = scene.known.count if nodes is None else len(nodes)
        members = ensemble.members
        total = count if embed else count * sum(len(member.networks) for member in members)
        with progress_bar("Predicting", total, self.progress and count > MANY_NODES) as advance:
            values = (
                members[0].outputs(scene, nodes, advance, embed) if embed else ensemble.logits(scene, nodes, advance)
            )
        if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
            raise FloatingPointError("the features are too far outside the range that the model was trained on")
        return values if rows is None else values[rows]

    def _tested(self, graph: Any, given: Given, data: GraphData, nodes: Nodes, ppr: Store) -> Outcome:
        inputs.check_values(data.features, self._allows_blanks(graph))
        return self._outcome(self._outputs(self._scene(given, ppr, whole=False), nodes), data, nodes)

    @property
    def _markers(self) -> Collection[Any] | None:
        """`unlabelled`, which may be given as one value."""
        return [self.unlabelled] if isinstance(self.unlabelled, str | Real) else self.unlabelled

    def _allows_blanks(self, graph: Any) -> bool:
        return self.fill_missing or isinstance(graph, GraphData)

    def _move(self) -> None:
        """The networks go to `device`, which may have been set since."""
        device = choose_device(self.device)
        for member in self._fitted.ensemble.members:
            for network in member.networks:
                if next(network.parameters()).device != device:
                    network.to(device)

    @staticmethod
    def _ids_of(data: GraphData, nodes: Nodes | None) -> pl.Series:
        return (data.ids if nodes is None else data.ids.gather(nodes)).alias("id")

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

    @abstractmethod
    def _wording(self, target: str | None) -> explaining.Wording: ...

    @abstractmethod
    def _last_layer(self) -> "torch.nn.Module":
        """From logits to what users get."""

    @abstractmethod
    def _state(self) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def _restore(self, manifest: saved.Manifest, arrays: Mapping[str, np.ndarray]) -> None: ...
