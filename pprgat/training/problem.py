"""What a trainer is given, whatever the backend and wherever the data came from, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import scipy.sparse as sp

from backends.common.schedule import Check
from backends.common.tasks import Floats, Nodes, Task
from pprcore.batches import NamedInputs
from pprgat.training.known_labels import FOLDS, KnownLabels
from pprgat.training.recipe import Recipe
from pprgat.training.structure import Structure


@dataclass(frozen=True, eq=False)
class Scene:
    """A graph as networks see it."""

    structure: Structure
    #: Encoded: an array, a CSR matrix or a row source. None if the graph has no features.
    features: Any
    known: KnownLabels
    #: (nodes, training nodes), with a 1 where two are the same node. None for the training graph itself.
    matches: sp.csr_array | None = None

    def inputs(self, recipe: Recipe, fold: int = -1) -> Any:
        """The rows that the recipe's network takes, with the labels of one fold hidden."""
        if recipe.architecture != "mixed":
            return self.known.spread(fold) if self.features is None else self.features
        structure, parts = self.structure, {} if self.features is None else {"features": self.features}
        if recipe.degrees or not (parts or recipe.links):
            parts["degrees"] = structure.degrees
        if recipe.links:
            parts["links"] = structure.links if self.matches is None else structure.links @ self.matches
        if recipe.masked_labels:
            parts["labels"] = self.known.visible(fold)
        if recipe.nearby_labels:
            parts["nearby"] = self.known.nearby(recipe.nearby_labels)
        return NamedInputs(parts)


def widths_of(inputs: Any) -> dict[str, int]:
    parts = inputs.parts if isinstance(inputs, NamedInputs) else {"features": inputs}
    return {name: part.shape[1] for name, part in parts.items()}


@dataclass(frozen=True, eq=False)
class Problem:
    scene: Scene
    #: Holds the labels of the training and validation nodes, and no others.
    task: Task
    train: Nodes
    validation: Nodes
    #: Each node's graph, if a step should take one graph at a time.
    graph_ids: Nodes | None = None

    @classmethod
    def of(
        cls, structure: Structure, features: Any, task: Task, train: Nodes, validation: Nodes, graph_ids: Any = None
    ) -> Self:
        """Only the training nodes' labels become inputs."""
        shuffled = np.random.default_rng(0).permutation(train)
        scene = Scene(structure, features, KnownLabels(structure, shuffled, task.actual(shuffled)))
        return cls(scene, task.only(np.r_[train, validation]), train, validation, graph_ids)

    def lessons(self, recipe: Recipe) -> list[tuple[Any, Nodes]]:
        """Inputs, and the nodes that are learned from them. Labels that stand in for features hide one fold each."""
        if self.scene.features is not None or recipe.architecture == "mixed":
            return [(self.scene.inputs(recipe), self.train)]
        folds = self.scene.known.fold_of(self.train)
        return [(self.scene.inputs(recipe, at), self.train[folds == at]) for at in range(min(FOLDS, len(folds)))]

    def by_graph(self, nodes: Nodes) -> list[Nodes]:
        if self.graph_ids is None:
            return [nodes]
        return [nodes[self.graph_ids[nodes] == graph] for graph in np.unique(self.graph_ids[nodes])]

    def check(self, epoch: int, train_loss: float, logits: Floats) -> Check:
        task, nodes = self.task, self.validation
        return Check(epoch, train_loss, task.mean_loss(logits, nodes), task.score(logits, nodes))


#: Is shown each check, and may end the training by returning True.
Report = Callable[[Check], bool | None]


class Trained(NamedTuple):
    #: With the weights of its best check.
    model: Any
    history: list[Check]
    #: Of the validation nodes, at that check.
    logits: Floats


class Trainer(Protocol):
    """Each backend has one, made from a problem, a recipe, a device and whether torchrun's processes take part."""

    def fit(self, seed: int, report: Report = ...) -> Trained: ...

    def logits(self, model: Any, nodes: Nodes) -> Floats: ...
