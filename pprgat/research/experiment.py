"""One recipe on one data set: the preparation that runs share, and the runs."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from pprcore import Graph, LazyNeighbors
from pprcore._helpers import checks
from pprcore.neighbors import gcn_neighbors, graph_neighbors
from pprcore.neighbors.lazy import for_targets
from pprgat.columns.scaling import equalize, scale
from pprgat.datasets import Dataset
from pprgat.names import BACKENDS
from pprgat.training.recipe import Recipe

#: Called with the epoch and the validation score.
Report = Callable[[int, float], None]


class Trained(NamedTuple):
    model: Any
    val_score: float
    epochs: int


class Trainer(Protocol):
    """The class in ``pprgat.<backend>_trainer``, which `Experiment` builds."""

    def fit(self, seed: int, report: Report) -> Trained:
        """Train a new model. The test labels are not read."""

    def score(self, model: Any, nodes: np.ndarray) -> float: ...


class Run(NamedTuple):
    seed: int
    val_score: float
    test_score: float
    epochs: int
    seconds: float


def neighbors_for(graph: Graph, recipe: Recipe, store: Any = None) -> Any:
    """What the model reads: a square matrix or, where it takes PPR, `LazyNeighbors`."""
    if recipe.architecture in ("pprgat", "pprgo"):
        return LazyNeighbors(graph, recipe.mode, recipe.alpha, recipe.eps, recipe.k, recipe.normalization, store=store)
    if store is not None:
        raise ValueError(f"a model of architecture {recipe.architecture!r} has no use for a PPR store")
    if recipe.architecture == "mlp":
        return sp.csr_array((graph.num_nodes, graph.num_nodes), dtype=bool)
    return gcn_neighbors(graph) if recipe.architecture == "appnp" else graph_neighbors(graph)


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
        self.clock, started = clock, clock()
        # No walk leaves its graph, so one call gives each of an inductive data set's graphs its own PPR.
        targets = np.concatenate([dataset.train, dataset.val, dataset.test])
        targets = np.arange(dataset.graph.num_nodes) if recipe.consistency else targets
        neighbors = for_targets(neighbors_for(dataset.graph, recipe), targets, recipe.hops)
        features = scale(dataset.features, recipe.scaling, dataset.train)
        if recipe.equalize:  # an inductive data set's other graphs stay unseen
            features = equalize(features, slice(None) if dataset.graph_ids is None else dataset.train)
        self.dataset = dataset
        self.trainer: Trainer = module.Trainer(dataset, recipe, features, neighbors, device, distributed)
        self.preparation_seconds = self.clock() - started

    def run(self, seed: int, report: Report = lambda epoch, score: None) -> Run:
        """Train and test. Each run is charged the whole preparation, PPR included."""
        started = self.clock()
        trained = self.trainer.fit(seed, report)
        test_score = self.trainer.score(trained.model, self.dataset.test)
        seconds = self.clock() - started + self.preparation_seconds
        return Run(seed, trained.val_score, test_score, trained.epochs, seconds)
