"""`NodeClassifier`: from a graph, features and some labels to predictions."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax

from backends.torch.devices import choose_device
from backends.torch.distributed import Team
from backends.torch.prediction import predict_chunks
from pprcore._helpers import checks
from pprcore._helpers.progress import progress_bar
from pprcore._helpers.rows import take_rows
from pprcore.batches import receptive_field
from pprcore.batches.layerwise import joined
from pprcore.neighbors.lazy import for_targets
from pprcore.store.renumbering import RenumberedStore
from pprgat.columns import labels as labelling
from pprgat.columns.scaling import Scaled, Scaler
from pprgat.estimators import edges, fitting, inputs, saved, seeds
from pprgat.estimators.defaults import recipe_for
from pprgat.estimators.explanation import Explanation, attention_table
from pprgat.estimators.inputs import Nodes
from pprgat.research.experiment import neighbors_for
from pprgat.training.recipe import Recipe

#: From here on, predicting takes long enough for a progress bar.
MANY_NODES = 100_000
#: Parameters that are facts of a run, and are not saved with the model.
OF_THE_RUN = "device", "progress", "distributed", "allow_unweighted"

Store = str | os.PathLike[str] | RenumberedStore | None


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

    alpha: float = 0.25
    eps: float = 1e-4
    k: int = 32
    epochs: int = 500
    lr: float = 0.01
    class_weight: str | None = "auto"
    validation_fraction: float = 0.15
    fill_missing: bool = False
    settings: dict[str, Any] | None = None
    random_state: int = 0
    device: str = "auto"
    progress: bool = False
    batch_size: int | None = None
    distributed: bool = False
    allow_unweighted: bool = False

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
        seed = checks.integer("random_state", self.random_state, 0)
        own = {name: getattr(self, name) for name in ("alpha", "eps", "k", "epochs", "lr", "batch_size")}
        recipe = recipe_for(nodes.features, own | (self.settings or {}))
        train, held_out = nodes.split(codes, validation, self.validation_fraction, seed)
        weights = labelling.class_weights(codes[train], len(classes), self.class_weight)
        neighbors, team = neighbors_for(nodes.graph, recipe, ppr), Team.on(self.device, self.distributed)
        if team.size > 1:
            team.insist_same("graph and features", nodes.digest())

        scaler, known = None, None
        if nodes.features is None:
            *lessons, check = seeds.lessons(nodes.graph, codes, len(classes), train, held_out, seed)
            known = seeds.Seeds.of(nodes, codes)
        else:
            scaler = Scaler.fit(nodes.features)
            x = Scaled(scaler, nodes.features)
            lessons, check = [(x, train)], (x, held_out)
        self.model_, history, batch_size = fitting.train(
            recipe, neighbors, lessons, check, codes, weights, seed, team, self.progress
        )
        recipe, self._rank = recipe.model_copy(update={"batch_size": batch_size}), team.rank
        self.history_: list[dict[str, float]] = [check._asdict() for check in history]
        self.classes_, self.multi_label_, self.recipe_ = classes, codes.ndim > 1, recipe
        self.n_features_in_ = None if scaler is None else nodes.features.shape[1]
        # The command line must not make a directed graph undirected.
        self.metadata_: dict[str, Any] = {"options": {"directed": edges.is_directed(nodes.graph)}}
        uses_weights = recipe.architecture in ("pprgat", "pprgo") or scaler is None
        self.metadata_["weighted"] = edges.relies_on_weights(nodes.graph) and uses_weights
        if columns := inputs.column_names(features):
            self.metadata_["schema"] = {"kind": "table", "names": columns, "categories": [None] * len(columns)}
        self._scaler, self._seeds = scaler, known
        return self

    def predict_proba(self, graph: Any, features: Any = None, *, ids: Any = None, ppr: Store = None) -> np.ndarray:
        """(nodes, classes), in the order of `classes_`. The graph may be a different one."""
        return self._for_all(self._probabilities, *self._prepare(graph, features, ids, ppr)[1:])

    def predict(self, graph: Any, features: Any = None, *, ids: Any = None, ppr: Store = None) -> np.ndarray:
        """Each node's class or, with several labels, its row of 0 and 1."""

        def choose(logits: np.ndarray) -> np.ndarray:
            chances = self._probabilities(logits)
            return (chances > 0.5).astype(int) if self.multi_label_ else self.classes_[chances.argmax(axis=1)]

        return self._for_all(choose, *self._prepare(graph, features, ids, ppr)[1:])

    def embed(self, graph: Any, features: Any = None, *, ids: Any = None, ppr: Store = None) -> np.ndarray:
        """(nodes, hidden): what the last layer receives."""
        return self._for_all(np.asarray, *self._prepare(graph, features, ids, ppr)[1:], embed=True)

    def score(self, graph: Any, features: Any, labels: Any, *, ids: Any = None, ppr: Store = None) -> float:
        """Accuracy or, with several labels, micro-F1, over the nodes that `labels` labels."""
        nodes, x, neighbors = self._prepare(graph, features, ids, ppr)
        codes, classes = nodes.encoded(labels)
        known = labelling.labelled(codes)
        if len(codes) != x.shape[0] or not len(known) or (codes.ndim > 1) != self.multi_label_:
            raise ValueError(f"labels must have {x.shape[0]:,} rows of the kind that fit was given, some labelled")
        return labelling.score_by_name(self._logits(x, neighbors, known), self.classes_, codes[known], classes)

    def explain(self, graph: Any, features: Any, node: Any, *, ids: Any = None, ppr: Store = None) -> Any:
        """The `Explanation` of a node's prediction; for a list or an array of nodes, a list of them."""
        nodes, x, neighbors = self._prepare(graph, features, ids, ppr)
        if self.recipe_.architecture != "pprgat":
            raise ValueError(f"a model of architecture {self.recipe_.architecture!r} has no PPR attention to show")
        several = isinstance(node, list | range) or getattr(node, "ndim", 0) > 0
        wanted = nodes.positions("node", node if several else [node.item() if hasattr(node, "item") else node])
        names, explanations = nodes.names(), []
        # The nodes attended to are labelled too, which reaches as far again.
        neighbors = for_targets(neighbors, wanted, 2 * self.recipe_.hops)
        for target in wanted:
            batch = receptive_field(neighbors, [target], self.recipe_.hops)
            weights = fitting.run(self.model_, "attention", x, batch, self._device())
            labels, confidences = self.decide(self._probabilities(self._logits(x, neighbors, batch.nodes)))
            table = attention_table(batch, weights, take_rows(neighbors, batch.nodes[:1]), names, labels)
            explanations.append(Explanation(names[target], labels[0], float(confidences[0]), table))
        return explanations if several else explanations[0]

    def decide(self, probabilities: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """Each row's class and its probability; with several labels, a list of them and the least sure decision's."""
        if not self.multi_label_:
            return self.classes_[probabilities.argmax(axis=1)].tolist(), probabilities.max(axis=1)
        labels = [self.classes_[row].tolist() for row in probabilities > 0.5]
        return labels, np.maximum(probabilities, 1 - probabilities).min(axis=1)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write JSON and safetensors. An earlier model in the folder stays whole until this one is."""
        self._check_fitted()
        if self.distributed and self._rank:
            return
        arrays = {f"network.{name}": array for name, array in fitting.weights_of(self.model_).items()}
        if self._scaler is not None:
            arrays |= {f"scaler.{name}": array for name, array in asdict(self._scaler).items() if array is not None}
        if self._seeds is not None:
            arrays["seeds.labels"] = self._seeds.codes
        parameters = {name: value for name, value in self.get_params().items() if name not in OF_THE_RUN}
        manifest = saved.Manifest(
            classes=self.classes_.tolist(),
            multi_label=self.multi_label_,
            features=self.n_features_in_,
            seed_ids=None if self._seeds is None else self._seeds.ids,
            parameters=parameters,
            recipe=self.recipe_.model_dump(),
            history=self.history_,
            metadata=self.metadata_,
        )
        saved.write(Path(folder), manifest, arrays)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str = "auto") -> Self:
        manifest, arrays = saved.read(Path(folder))

        def part(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        try:
            self = cls(**manifest.parameters, device=device)
            # A kernel is a fact of the machine, not of the model.
            self.recipe_, self.classes_ = Recipe.of(manifest.recipe | {"kernel": "auto"}), np.array(manifest.classes)
            width = manifest.features or seeds.feature_count(len(self.classes_))
            self.model_ = fitting.restore(self.recipe_, width, len(self.classes_), part("network."))
            self._scaler = Scaler(**part("scaler.")) if manifest.features else None
            self._seeds = None if manifest.features else seeds.Seeds(manifest.seed_ids or [], arrays["seeds.labels"])
        except (TypeError, ValueError, KeyError) as error:
            raise ValueError(f"{Path(folder, saved.MANIFEST)} is damaged: {error}") from None
        self.multi_label_, self.n_features_in_ = manifest.multi_label, manifest.features
        self.history_, self.metadata_, self._rank = manifest.history, manifest.metadata, 0
        self._device()
        return self

    def _expect_columns(self, order: np.ndarray) -> None:
        """After a fit on ``features[:, order]``, take `features` as they are."""
        assert self._scaler is not None
        self._scaler = replace(self._scaler, order=order)

    def _prepare(self, graph: Any, features: Any, ids: Any, ppr: Store) -> tuple[Nodes, Any, Any]:
        """The checked input, the network's features and the PPR neighbours."""
        self._check_fitted()
        nodes = inputs.checked(graph, inputs.by_name(features, self.metadata_.get("schema")), ids, self.fill_missing)
        width = None if nodes.features is None else nodes.features.shape[1]
        if width != self.n_features_in_:
            raise ValueError(f"the model was trained on {self.n_features_in_ or 'no'} features, not {width or 'none'}")
        unweighted = nodes.graph.weights is None and nodes.graph.num_edges > 0
        if unweighted and self.metadata_.get("weighted") and not self.allow_unweighted:
            raise ValueError(
                "the model was trained on weighted edges, and this graph's all weigh the same. Give it its weights "
                "or, if it has none, set allow_unweighted=True (in a command, --weight-column none)"
            )
        if self._scaler is None:
            assert self._seeds is not None
            x: Any = self._seeds.features(nodes, len(self.classes_))
        else:
            x = Scaled(self._scaler, nodes.features)
        return nodes, x, neighbors_for(nodes.graph, self.recipe_, ppr)

    def _for_all(self, finish: Callable[[np.ndarray], np.ndarray], x: Any, neighbors: Any, embed: bool = False) -> Any:
        """`finish` of each node's output."""
        self._device()

        def finished(advance: Callable[[int], None]) -> Iterator[np.ndarray]:
            for chunk in predict_chunks(self.model_, x, neighbors, embed):
                advance(len(chunk))
                yield finish(chunk)

        with progress_bar("Predicting", x.shape[0], self.progress and x.shape[0] > MANY_NODES) as advance:
            return joined(finished(advance), x.shape[0])

    def _logits(self, x: Any, neighbors: Any, nodes: np.ndarray) -> np.ndarray:
        return fitting.logits_at(self.model_, self.recipe_, x, neighbors, nodes, self._device())

    def _device(self) -> Any:
        """Move the network to `device`, which may have been set since."""
        device = choose_device(self.device)
        self.model_.to(device)
        return device

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        if not np.isfinite(logits).all():
            raise FloatingPointError("the features are too far outside the range that the model was trained on")
        return expit(logits) if self.multi_label_ else softmax(logits, axis=1)

    def _check_fitted(self) -> None:
        if not hasattr(self, "model_"):
            raise ValueError("this NodeClassifier is not fitted: call fit, or NodeClassifier.load")
