"""One recipe on one data set: the preparation that runs share, and the runs."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from backends.common.schedule import best
from backends.common.tasks import Nodes, Task
from pprcore._helpers import checks
from pprgat.columns import Encoder
from pprgat.datasets import Dataset
from pprgat.names import BACKENDS
from pprgat.training.problem import Problem, Report, Trainer
from pprgat.training.recipe import Recipe
from pprgat.training.structure import Structure


class Run(NamedTuple):
    seed: int
    val_score: float
    test_score: float
    epochs: int
    seconds: float


def encoded(dataset: Dataset, scaling: str, equalize: bool = False) -> Any:
    """All the features. An inductive data set's other graphs stay unseen, and "standard" reads training rows only."""
    rows = dataset.train if dataset.graph_ids is not None or scaling == "standard" else None
    encoder = Encoder.fit(dataset.features, scaling, equalize, rows)
    return encoder.encode(dataset.features, note=lambda text: None).take(np.arange(dataset.graph.num_nodes))


class Experiment:
    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe,
        backend: str = "torch",
        device: str = "auto",
        clock: Callable[[], float] = time.perf_counter,
        distributed: bool = False,
    ) -> None:
        module = import_module(f"pprgat.training.{checks.choice('the backend', backend, BACKENDS)}_trainer")
        self.dataset, self.clock, started = dataset, clock, clock()
        self.task = Task.of(dataset.labels.astype(np.int32), dataset.classes, dataset.metric.lower().replace("-", "_"))
        # No walk leaves its graph, so one call gives each of an inductive data set's graphs its own PPR.
        structure = Structure(dataset.graph)
        if recipe.reads_ppr and (recipe.consistency or recipe.hops > 1):
            structure.ppr(recipe, whole=True)
        features = encoded(dataset, recipe.scaling, recipe.equalize)
        problem = Problem.of(structure, features, self.task, dataset.train, dataset.val, dataset.graph_ids)
        self.trainer: Trainer = module.Trainer(problem, recipe, device, distributed)
        self.preparation_seconds = self.clock() - started

    def score(self, model: Any, nodes: Nodes) -> float:
        return self.task.score(self.trainer.logits(model, nodes), nodes)

    def run(self, seed: int, report: Report = lambda check: None) -> Run:
        """Train and test. Each run is charged the whole preparation, PPR included."""
        started = self.clock()
        model, history, _ = self.trainer.fit(seed, report)
        test_score = self.score(model, self.dataset.test)
        seconds = self.clock() - started + self.preparation_seconds
        return Run(seed, best(history).val_score, test_score, history[-1].epoch, seconds)
