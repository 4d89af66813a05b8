"""The torch side of `NodeClassifier`: training a network, and running it on some nodes."""

import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from backends.common.schedule import Check
from backends.torch import predict, training
from backends.torch.devices import seeded
from backends.torch.distributed import Team
from backends.torch.loading import batches_of
from backends.torch.training import Inputs, Objective
from pprcore._helpers.progress import progress_bar
from pprcore.batches import Batch, receptive_field
from pprcore.neighbors.lazy import KnownRows, for_targets
from pprgat.training.recipe import Recipe
from pprgat.training.torch_trainer import batch_size_on, build_model, schedule_of

import torch  # isort: skip  # after backends.torch, whose error names the missing extra

#: Features, and the nodes whose labels are learned or checked with them.
Lesson = tuple[Any, np.ndarray]


def objective(weights: np.ndarray, multi_label: bool, device: torch.device) -> Objective:
    tensor = torch.as_tensor(weights, dtype=torch.float32, device=device)
    if multi_label:
        return Objective(partial(torch.nn.functional.binary_cross_entropy_with_logits, pos_weight=tensor))

    def weighted_accuracy(logits: np.ndarray, labels: np.ndarray) -> float:
        return float(np.average(logits.argmax(axis=1) == labels, weights=weights[labels]))

    loss = partial(torch.nn.functional.cross_entropy, weight=tensor)
    return Objective(loss, weighted_accuracy, lambda labels: tensor[labels].sum().item())


def train(
    recipe: Recipe,
    neighbors: Any,
    lessons: Sequence[Lesson],
    validation: Lesson,
    codes: np.ndarray,
    weights: np.ndarray,
    seed: int,
    team: Team,
    progress: bool,
) -> tuple[torch.nn.Module, list[Check], int | None]:
    """The network, its checks and its batch size. Each epoch takes the next of the `lessons`.

    The caller's random state is left as it was.
    """
    parts = [*lessons, validation]
    digests = [(x.shape, zlib.crc32(nodes.tobytes() + codes[nodes].tobytes())) for x, nodes in parts]
    team.insist_same("nodes, labels and settings", (recipe, digests))
    parts = [(x, team.share(nodes)) for x, nodes in parts]
    targets = np.concatenate([nodes for _, nodes in parts])
    neighbors = for_targets(neighbors, targets, recipe.hops)
    size = batch_size_on(team, recipe, validation[0], neighbors, len(targets))
    *batches, checked = (
        batches_of(x, neighbors, codes, nodes, recipe.hops, size, team.device, shuffle=index < len(lessons))
        for index, (x, nodes) in enumerate(parts)
    )
    with (
        seeded(team.seed(seed), team.device),
        torch.enable_grad(),
        progress_bar("Training", recipe.epochs, progress and not team.rank) as advance,
    ):
        model = build_model(recipe, validation[0].shape[1], len(weights)).to(team.device)
        history = training.fit(
            model,
            lambda epoch: batches[epoch % len(batches)],
            checked,
            schedule_of(recipe),
            lambda check: advance(recipe.validate_every, f"epoch {check.epoch}, validation {check.val_score:.1%}"),
            objective(weights, codes.ndim > 1, team.device),
            team,
        )
    return model.eval(), history, size


def logits_at(
    model: torch.nn.Module, recipe: Recipe, features: Any, neighbors: Any, nodes: np.ndarray, device: torch.device
) -> np.ndarray:
    """Of distinct `nodes`: from their part of the graph or, if that may be most of it, along with all others."""
    if not isinstance(neighbors, KnownRows) and len(nodes) * recipe.k**recipe.hops > features.shape[0]:
        return predict(model, features, neighbors)[nodes]
    neighbors = for_targets(neighbors, nodes, recipe.hops)
    size = batch_size_on(Team(device=device), recipe, features, neighbors, len(nodes)) or len(nodes)
    batches = (
        receptive_field(neighbors, nodes[start : start + size], recipe.hops) for start in range(0, len(nodes), size)
    )
    return np.concatenate([run(model, "forward", features, batch, device) for batch in batches])


@torch.no_grad()
def run(model: torch.nn.Module, method: str, features: Any, batch: Batch, device: torch.device) -> Any:
    """The result of one of a network's methods on a batch, as NumPy arrays."""
    x, blocks, _ = Inputs.gather(features, batch, np.empty(0), device)
    result = getattr(model, method)(x, blocks)
    return [part.numpy(force=True) for part in result] if isinstance(result, list) else result.numpy(force=True)


def weights_of(model: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.numpy(force=True) for name, tensor in model.state_dict().items()}


def restore(recipe: Recipe, features: int, classes: int, weights: dict[str, np.ndarray]) -> torch.nn.Module:
    with torch.device("meta"):  # nothing is drawn, and nothing is allocated before the shapes are compared
        model = build_model(recipe, features, classes)
    try:
        model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, assign=True)
    except RuntimeError as error:
        raise ValueError(f"the weights do not fit the recipe: {str(error).splitlines()[1].strip()}") from None
    return model.eval()
