"""The networks of a fitted model, and their joint answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backends.common.tasks import Floats, Nodes
from pprcore.batches.layerwise import joined
from pprgat.estimators.blend import Blend
from pprgat.training.problem import Scene
from pprgat.training.recipe import Recipe
from pprgat.training.torch_models import output_chunks

#: Is told the number of nodes that a network has finished.
Advance = Callable[[int], None]


@dataclass(eq=False)
class Member:
    """Networks of one recipe, from different seeds or folds. Their logits are averaged."""

    name: str
    recipe: Recipe
    #: The number of columns of each named input.
    widths: dict[str, int]
    networks: list[Any]

    @property
    def knows_nodes(self) -> bool:
        """Whether it reads anything that depends on which node is which."""
        return bool(self.recipe.links or self.recipe.masked_labels or self.recipe.nearby_labels)

    def outputs(
        self, scene: Scene, nodes: Nodes | None, advance: Advance = lambda count: None, embed: bool = False
    ) -> Floats:
        """The mean logits of distinct `nodes`, by default all; with `embed`, the first network's embeddings."""
        route, networks = scene.structure.route(self.recipe), self.networks[:1] if embed else self.networks

        def run(network: Any, inputs: Any, nodes: Nodes | None) -> Iterator[Floats]:
            for chunk in output_chunks(network, self.recipe, inputs, route, nodes, embed, scene.structure.turns):
                advance(len(chunk))
                yield chunk

        def mean(fold: int, nodes: Nodes | None) -> Floats:
            inputs = scene.inputs(self.recipe, fold)
            first, *others = (
                joined(run(network, inputs, nodes), inputs.shape[0] if nodes is None else len(nodes))
                for network in networks
            )
            return sum(others, first) / len(networks) if others else first

        if not self.recipe.masked_labels:
            return mean(-1, nodes)
        # A labelled node is predicted while its fold's labels are hidden, as in training.
        nodes = np.arange(scene.known.count) if nodes is None else nodes
        folds = scene.known.fold_of(nodes)
        by_fold = np.concatenate([mean(fold, nodes[folds == fold]) for fold in np.unique(folds)])
        return by_fold[np.argsort(np.argsort(folds, kind="stable"))]


@dataclass(eq=False)
class Ensemble:
    #: The one of most weight first.
    members: list[Member]
    blend: Blend
    #: For nodes from which no path leads to a known label, such as all those of another graph.
    unlabelled_blend: Blend

    @property
    def knows_nodes(self) -> bool:
        return any(member.knows_nodes for member in self.members)

    def reached(self, scene: Scene, nodes: Nodes | None) -> NDArray[np.bool_]:
        """Whether `blend` answers for each node; one value if it is the same for all."""
        if not self.knows_nodes:
            return np.array([True])
        reached = scene.known.in_reach if nodes is None else scene.known.in_reach[nodes]
        return reached[:1] if reached.all() or not reached.any() else reached

    def blends(self, scene: Scene, nodes: Nodes | None) -> Blend:
        """The blend of each node, as (members, nodes) and (nodes, outputs); with one node if all have the same."""
        reached = self.reached(scene, nodes)
        weights, bias = (
            np.where(reached[:, None], *pair).astype(np.float32)
            for pair in zip(self.blend, self.unlabelled_blend, strict=True)
        )
        return Blend(weights.T, bias)

    def logits(self, scene: Scene, nodes: Nodes | None = None, advance: Advance = lambda count: None) -> Floats:
        """Of distinct `nodes`, by default all."""
        weights, bias = self.blends(scene, nodes)
        used = [(member, weight) for member, weight in zip(self.members, weights, strict=True) if weight.any()]
        attending = [member for member, _ in used if member.recipe.reads_ppr]
        passes = sum(len(member.networks) * (1 + bool(member.recipe.masked_labels)) for member in attending)
        for member in attending if nodes is None and passes > 1 else ():
            scene.structure.ppr(member.recipe, whole=True)
        total = None
        for member, weight in used:
            logits = member.outputs(scene, nodes, advance)
            logits *= weight[:, None]  # in place, since one copy may take gigabytes
            total = logits if total is None else np.add(total, logits, out=total)
        if total is None:
            total = np.zeros((scene.known.count if nodes is None else len(nodes), bias.shape[1]), np.float32)
        return np.add(total, bias, out=total)
