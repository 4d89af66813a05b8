"""Running a fitted model on a graph."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from backends.common.tasks import Floats, Nodes
from backends.torch.devices import choose_device
from backends.torch.distributed import Team
from pprcore._helpers.progress import progress_bar
from pprcore.batches.turns import Turns
from pprgat.estimators.base.parameters import Parameters
from pprgat.estimators.explanations import explaining
from pprgat.estimators.fitted import Fitted
from pprgat.estimators.fitting import sample_digest
from pprgat.estimators.inputs.given import FeatureInput, Given, GraphInput, Ids
from pprgat.estimators.inputs.index import Wanted
from pprgat.estimators.inputs.recent import Recent
from pprgat.estimators.inputs.values import check_values
from pprgat.estimators.outputs import export
from pprgat.estimators.saving.origin import Origin
from pprgat.reading import GraphData
from pprgat.training.problem import Scene
from pprgat.training.structure import Store

if TYPE_CHECKING:
    import torch

#: From here on, predicting takes long enough for a progress bar.
MANY_NODES = 100_000


class Predicting(Parameters, ABC):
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
            check_values(given.data.features, self._allows_blanks(graph))
            scene = self._scene(given, ppr)
            if self.share_predictions:
                self._share(scene)
            return given.data, scene, None
        wanted = given.index.positions("nodes", nodes)
        self._check(given.data)
        self._recent = recent = Recent.of(self._fitted, given, ppr, self.note, self._allows_blanks(graph), recent)
        return given.data, recent.scene, wanted

    def _scene(self, given: Given, ppr: Store, whole: bool = True) -> Scene:
        self._check(data := given.data)
        return self._fitted.scene(data.graph, data.features, given.index.as_text, ppr, self.note, whole)

    def _share(self, scene: Scene) -> None:
        if (team := Team.on(self.device, distributed=True)).size > 1:
            first = (member.networks[0].parameters() for member in self._fitted.ensemble.members)
            team.insist_same("model", [next(weights).flatten()[:16].tolist() for weights in first])
            team.insist_same("graph and features", (scene.structure.graph.fingerprint, sample_digest(scene.features)))
            self._move()  # to the GPU that the team has given this process
            scene.structure.turns = Turns(team.rank, team.size, team.gather)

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

    @abstractmethod
    def _wording(self, target: str | None) -> explaining.Wording: ...

    @abstractmethod
    def _last_layer(self) -> "torch.nn.Module":
        """From logits to what users get."""
