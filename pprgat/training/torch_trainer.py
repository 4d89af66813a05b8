"""A recipe as a torch model and its batches."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np

from backends.common.schedule import best
from backends.torch import APPNP, GAT, MLP, PPRGAT, PPRGo, functional, training
from backends.torch.devices import seeded
from backends.torch.distributed import Team
from backends.torch.loading import batches_of
from backends.torch.training import Batches, Inputs, Schedule
from pprcore._helpers import checks
from pprcore.batches import receptive_field
from pprgat.datasets import Dataset
from pprgat.research.experiment import Report, Trained
from pprgat.training.batching import batch_size_for
from pprgat.training.recipe import Recipe

import torch  # isort: skip  # after backends.torch, whose error names the missing extra

MOST_UNLABELLED_BATCHES = 24


def build_model(recipe: Recipe, in_channels: int, classes: int) -> torch.nn.Module:
    sizes, options = (in_channels, recipe.channels, classes), recipe.network()
    if recipe.has_attention:
        return (PPRGAT if recipe.architecture == "pprgat" else GAT)(*sizes, **options)
    options["layers"] = options.pop("dense_layers")
    del options["attention_layers"], options["heads"]
    if recipe.architecture == "appnp":
        return APPNP(*sizes, recipe.steps, recipe.alpha, recipe.attention_dropout, **options)
    if recipe.architecture == "pprgo":
        return PPRGo(*sizes, recipe.attention_dropout, **options)
    return MLP(*sizes, **options)


def schedule_of(recipe: Recipe) -> Schedule:
    return Schedule(**recipe.model_dump(include={field.name for field in fields(Schedule)}))


def batch_size_on(team: Team, recipe: Recipe, features: Any, neighbors: Any, targets: int) -> int | None:
    """The smallest that any of the team's processes needs for its `targets` nodes."""
    on_gpu = team.device.type == "cuda"
    memory = torch.cuda.mem_get_info(team.device)[1] if on_gpu else checks.memory_bytes() // team.on_machine
    fused = recipe.kernel != "portable" and (not on_gpu or recipe.kernel == "triton" or functional.TRITON_BY_DEFAULT)
    sizes = team.gather(batch_size_for(recipe, features, neighbors, targets, memory, fused))
    return min(filter(None, sizes), default=None)


class Trainer:
    """Each batch holds only the nodes that its targets' outputs depend on."""

    def __init__(
        self, dataset: Dataset, recipe: Recipe, features: Any, neighbors: Any, device: str, distributed: bool
    ) -> None:
        self.team = Team.on(device, distributed)
        if recipe.consistency and (dataset.labels.ndim > 1 or dataset.graph_ids is not None):
            raise ValueError("consistency needs a single graph with one class per node")
        self.dataset, self.recipe, self.features, self.neighbors = dataset, recipe, features, neighbors
        targets = len(self.team.share(dataset.train)) + len(self.team.share(dataset.val))
        self.batch_size = batch_size_on(self.team, recipe, features, neighbors, targets)
        self.train, self.validation = self.batches(dataset.train, shuffle=True), self.batches(dataset.val)

    def batches(self, nodes: np.ndarray, shuffle: bool = False) -> Batches:
        """This process's share. Without a batch size, one batch per graph."""
        if self.batch_size is None and self.dataset.graph_ids is not None:
            return [self._inputs(group, group) for group in self.team.share(self.dataset.by_graph(nodes))]
        data = self.features, self.neighbors, self.dataset.labels, self.team.share(nodes)
        return batches_of(*data, self.recipe.hops, self.batch_size, self.team.device, shuffle)

    def fit(self, seed: int, report: Report) -> Trained:
        with seeded(self.team.seed(seed), self.team.device):
            model = build_model(self.recipe, self.features.shape[1], self.dataset.classes).to(self.team.device)
            train = self._with_unlabelled(seed) if self.recipe.consistency else lambda epoch: self.train
            history = training.fit(
                model,
                train,
                self.validation,
                schedule_of(self.recipe),
                lambda check: report(check.epoch, check.val_score),
                team=self.team,
            )
        return Trained(model, best(history).val_score, history[-1].epoch)

    def score(self, model: torch.nn.Module, nodes: np.ndarray) -> float:
        return training.evaluate(model, self.batches(nodes), team=self.team)[1]

    def _inputs(self, targets: np.ndarray, labelled: np.ndarray) -> Inputs:
        batch = receptive_field(self.neighbors, targets, self.recipe.hops)
        return Inputs.gather(self.features, batch, self.dataset.labels[labelled], self.team.device)

    def _with_unlabelled(self, seed: int) -> Callable[[int], Sequence[Inputs]]:
        """Each epoch adds the next group of other nodes to the training nodes, without their labels."""
        train = self.dataset.train
        others = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(self.features.shape[0]), train))
        groups = np.array_split(others, max(1, round(len(others) / self.recipe.unlabelled)))[:MOST_UNLABELLED_BATCHES]
        train, groups = self.team.share(train), list(map(self.team.share, groups))
        batch = cache(lambda index: self._inputs(np.concatenate([train, groups[index]]), train))
        return lambda epoch: [batch(epoch % len(groups))] if len(train) else []
