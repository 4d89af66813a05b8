"""`NodeClassifier`: from a graph, features and some labels to predictions."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from backends.common.metrics import Outcome, accuracy, micro_f1
from backends.common.tasks import OneLabel, SeveralLabels, Task
from backends.torch.devices import choose_device
from backends.torch.distributed import Team
from pprcore._helpers import checks
from pprcore._helpers.progress import progress_bar
from pprgat.columns import labels as labelling
from pprgat.estimators import edges, fitting, formats, inputs, saved
from pprgat.estimators.decisions import ClassWeight, lifts_for
from pprgat.estimators.inputs import Nodes
from pprgat.training.problem import Scene
from pprgat.training.structure import Store

#: From here on, predicting takes long enough for a progress bar.
MANY_NODES = 100_000
#: Parameters that are facts of a run, and are not saved with the model.
OF_THE_RUN = "device", "progress", "distributed", "allow_unweighted"


@dataclass(eq=False)
class NodeClassifier:
    """Classify a graph's nodes with PPR attention, in scikit-learn's manner.

    A graph is anything that :class:`pprcore.Graph` takes; ``A[i, j]`` is an edge i → j, so an
    undirected graph lists both directions. Features are a dense or sparse (nodes, features)
    matrix, or None. `ids` name the nodes; by default they are positions, or a NetworkX graph's nodes.
    `ppr` is the folder of ``approx_ppr_topk(graph, out=folder)``; without it, the rows that are needed are computed.

    Parameters
    ----------
    alpha, eps, k
        See :func:`pprcore.approx_ppr_topk`.
    epochs, lr
        The most epochs, and the learning rate. Training stops early on the validation nodes.
    class_weight
        ``"auto"`` lifts classes that are over three times rarer than the largest; or ``"balanced"``, or None.
    validation_fraction
        The share of each class's labels that is held out, unless `fit` is given validation nodes.
    fill_missing
        Take a feature that is NaN as its mean in training. Otherwise it is an error.
    settings
        Any other field of :class:`pprgat.training.recipe.Recipe`, such as ``{"hidden": 128}``.
    device
        ``"auto"`` is the GPU where there is one.
    batch_size
        Labelled nodes per step and process. By default all, unless such a step would not fit in memory.
    distributed
        Under torchrun, train with all its processes. Each must call `fit` with the same data; only the first saves.
    allow_unweighted
        Predict on a graph without weights, although the training graph had them. Otherwise that is an error.

    Attributes
    ----------
    classes_, multi_label_, n_features_in_, recipe_, model_
        What was learned, and how. `model_` is the torch module.
    history_
        Each check of the validation nodes: ``epoch``, ``train_loss``, ``val_loss`` and ``val_score``.
    metadata_
        A dict for anything else that JSON can hold, saved with the model.
    """

    alpha: float | None = None
    eps: float | str = "auto"
    k: int | None = None
    epochs: int | None = None
    lr: float | None = None
    class_weight: ClassWeight = "auto"
    validation_fraction: float = 0.15
    fill_missing: bool = False
    settings: dict[str, Any] | None = None
    random_state: int = 0
    device: str = "auto"
    progress: bool = False
    batch_size: int | None = None
    distributed: bool = False
    allow_unweighted: bool = False
    effort: str = "standard"
    metric: str | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        for name, value in parameters.items():
            setattr(self, checks.choice("a parameter", name, self.get_params()), value)
        return self

    def fit(
        self, graph: Any, features: Any, labels: Any, *, validation: Any = None, ids: Any = None, ppr: Store = None
    ) -> Self:
        """Learn from the labelled nodes.

        `labels` has one entry per node, or is a dict by id. An entry is a class, or for several
        labels a set of classes or a row of 0 and 1; -1, None, NaN and "" mean unlabelled.
        `validation` gives the labelled nodes that decide when to stop, as ids or a mask.
        """
        count = None if isinstance(labels, dict) else labels.shape[0] if hasattr(labels, "shape") else len(labels)
        nodes = inputs.checked(graph, features, ids, self.fill_missing, count)
        codes, classes = nodes.encoded(labels)
        if len(codes) != nodes.graph.num_nodes:
            raise ValueError(f"labels has {len(codes):,} rows for {nodes.graph.num_nodes:,} nodes; -1 means unlabelled")
        labelling.check_learnable(codes, classes)
        task, held_out = Task.of(codes, len(classes), self.metric), nodes.validation(codes, validation)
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
        result = fitting.fit(nodes.graph, nodes.features, _as_text(nodes), task, request, held_out, ppr)
        class_weight = None if self.class_weight == "auto" and self.metric == "accuracy" else self.class_weight
        self._lifts = lifts_for(class_weight, task, classes, task.probabilities(result.selection.logits))
        self._fitted, self._rank = result.fitted, Team.on(self.device, self.distributed).rank
        self.history_: list[dict[str, float]] = [check._asdict() for check in result.selection.history]
        self.trials_ = result.selection.trials
        self.classes_, self.multi_label_ = classes, codes.ndim > 1
        self.n_features_in_ = None if nodes.features is None else nodes.features.shape[1]
        # The command line must not make a directed graph undirected.
        self.metadata_: dict[str, Any] = {"options": {"directed": edges.is_directed(nodes.graph)}}
        uses_weights = self.recipe_.architecture in ("pprgat", "pprgo", "mixed") or nodes.features is None
        self.metadata_["weighted"] = edges.relies_on_weights(nodes.graph) and uses_weights
        return self

    @property
    def model_(self) -> Any:
        return self._fitted.ensemble.members[0].networks[0]

    @property
    def recipe_(self) -> Any:
        return self._fitted.ensemble.members[0].recipe

    def predict_proba(self, graph: Any, features: Any = None, *, ids: Any = None, ppr: Store = None) -> np.ndarray:
        """(nodes, classes), in the order of `classes_`. The graph may be a different one."""
        return self._probabilities(self._prepare(graph, features, ids, ppr)[1])

    def predict(self, graph: Any, features: Any = None, *, ids: Any = None, ppr: Store = None) -> np.ndarray:
        """Each node's class or, with several labels, its row of 0 and 1."""
        chosen = self._kind.decide(self.predict_proba(graph, features, ids=ids, ppr=ppr), self._lifts)
        return chosen.astype(int) if self.multi_label_ else self.classes_[chosen.argmax(axis=1)]

    def embed(self, graph: Any, features: Any = None, *, ids: Any = None, ppr: Store = None) -> np.ndarray:
        """(nodes, hidden): what the last layer receives."""
        scene = self._prepare(graph, features, ids, ppr)[1]
        return self._fitted.ensemble.members[0].outputs(scene, None, embed=True)

    def score(self, graph: Any, features: Any, labels: Any, *, ids: Any = None, ppr: Store = None) -> float:
        """Accuracy or, with several labels, micro-F1, over the nodes that `labels` labels."""
        nodes, scene = self._prepare(graph, features, ids, ppr)
        codes, classes = nodes.encoded(labels)
        known, count = labelling.labelled(codes), nodes.graph.num_nodes
        if len(codes) != count or not len(known) or (codes.ndim > 1) != self.multi_label_:
            raise ValueError(f"labels must have {count:,} rows of the kind that fit was given, some labelled")
        names = self.classes_.tolist()
        given = names if self.multi_label_ and np.array_equal(classes, np.arange(len(names))) else classes.tolist()
        names += [name for name in given if name not in names]  # classes that the model has never seen count as missed
        predicted, actual = np.zeros((2, len(known), len(names)), bool)
        predicted[:, : len(self.classes_)] = self._kind.decide(self._probabilities(scene, known), self._lifts)
        actual[:, list(map(names.index, given))] = Task.of(codes, len(given)).actual(known)
        return (micro_f1 if self.multi_label_ else accuracy)(Outcome(predicted.astype(float), predicted, actual))

    def decide(self, probabilities: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """Each row's class and its probability; with several labels, a list of them and the least sure decision's."""
        chosen = self._kind.decide(probabilities, self._lifts)
        if not self.multi_label_:
            return self.classes_[chosen.argmax(axis=1)].tolist(), probabilities[chosen]
        sureness = np.where(chosen, probabilities, 1 - probabilities)
        return [self.classes_[row].tolist() for row in chosen], sureness.min(axis=1)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write JSON and safetensors. An earlier model in the folder stays whole until this one is."""
        self._check_fitted()
        if self.distributed and self._rank:
            return
        document, arrays = formats.state_of(self._fitted)
        parameters = {name: value for name, value in self.get_params().items() if name not in OF_THE_RUN}
        manifest = saved.Manifest(
            classes=self.classes_.tolist(),
            multi_label=self.multi_label_,
            features=self.n_features_in_,
            parameters=parameters,
            fitted=document,
            history=self.history_,
            metadata=self.metadata_,
        )
        saved.write(Path(folder), manifest, arrays | {"lifts": self._lifts})

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str = "auto") -> Self:
        manifest, arrays = saved.read(Path(folder))

        try:
            self = cls(**manifest.parameters, device=device)
            self.classes_, self._lifts = np.array(manifest.classes), arrays.get("lifts", np.ones(len(manifest.classes)))
            if isinstance(manifest, saved.Manifest):
                self._fitted = formats.from_format_2(manifest.fitted, arrays, len(self.classes_))
            else:
                self._fitted = formats.from_format_1(manifest.model_dump(), arrays)
        except (TypeError, ValueError, KeyError) as error:
            raise ValueError(f"{Path(folder, saved.MANIFEST)} is damaged: {error}") from None
        self.multi_label_, self.n_features_in_ = manifest.multi_label, manifest.features
        self.history_, self.metadata_, self._rank = manifest.history, manifest.metadata, 0
        self._device()
        return self

    @property
    def _kind(self) -> type[Task]:
        return SeveralLabels if self.multi_label_ else OneLabel

    def _prepare(self, graph: Any, features: Any, ids: Any, ppr: Store) -> tuple[Nodes, Scene]:
        self._check_fitted()
        self._device()
        nodes = inputs.checked(graph, features, ids, self.fill_missing)
        unweighted = nodes.graph.weights is None and nodes.graph.num_edges > 0
        if unweighted and self.metadata_.get("weighted") and not self.allow_unweighted:
            raise ValueError(
                "the model was trained on weighted edges, and this graph's all weigh the same. Give it its weights "
                "or, if it has none, set allow_unweighted=True (in a command, --weight-column none)"
            )
        return nodes, self._fitted.scene(nodes.graph, nodes.features, _as_text(nodes), ppr)

    def _probabilities(self, scene: Scene, nodes: np.ndarray | None = None) -> np.ndarray:
        ensemble, count = self._fitted.ensemble, scene.known.count if nodes is None else len(nodes)
        total = count * sum(len(member.networks) for member in ensemble.members)
        with progress_bar("Predicting", total, self.progress and count > MANY_NODES) as advance:
            logits = ensemble.logits(scene, nodes, advance)
        for chunk in np.array_split(logits, count // MANY_NODES + 1):
            if not np.isfinite(chunk).all():
                raise FloatingPointError("the features are too far outside the range that the model was trained on")
            chunk[:] = self._kind.probabilities(chunk)
        return logits

    def _device(self) -> None:
        """Move the networks to `device`, which may have been set since."""
        device = choose_device(self.device)
        for member in self._fitted.ensemble.members:
            for network in member.networks:
                network.to(device)

    def _check_fitted(self) -> None:
        if not hasattr(self, "_fitted"):
            raise ValueError("this NodeClassifier is not fitted: call fit, or NodeClassifier.load")


def _as_text(nodes: Nodes) -> pl.Series | None:
    return None if nodes.ids is None else pl.Series(list(map(str, nodes.ids)), dtype=pl.String)
