"""The torch side of `NodeClassifier`: training a network, and running it on some nodes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from backends.torch import training
from backends.torch.devices import choose_device, seeded
from backends.torch.training import Inputs, Objective
from pprcore.batches import Batch, receptive_field
from pprcore.progress import progress_bar
from pprcore.schedule import Check
from pprgat.recipe import Recipe
from pprgat.torch_trainer import build_model, schedule_of

import torch  # isort: skip  # after backends.torch, whose error names the missing extra

#: Features, and the nodes whose labels are learned or checked with them.
Lesson = tuple[Any, np.ndarray]


def objective(weights: np.ndarray, multi_label: bool, device: torch.device) -> Objective:
    tensor = torch.as_tensor(weights, dtype=torch.float32, device=device)
    if multi_label:
        return Objective(partial(torch.nn.functional.binary_cross_entropy_with_logits, pos_weight=tensor))

    def weighted_accuracy(logits: np.ndarray, labels: np.ndarray) -> float:
        return float(np.average(logits.argmax(axis=1) == labels, weights=weights[labels]))

    return Objective(partial(torch.nn.functional.cross_entropy, weight=tensor), weighted_accuracy)


def train(
    recipe: Recipe,
    neighbors: sp.csr_array,
    lessons: Sequence[Lesson],
    validation: Lesson,
    codes: np.ndarray,
    weights: np.ndarray,
    seed: int,
    device: str,
    progress: bool,
) -> tuple[torch.nn.Module, list[Check]]:
    """Each epoch takes the next of the `lessons`. The caller's random state is left as it was."""
    where = choose_device(device)

    def inputs(features: Any, nodes: np.ndarray) -> list[Inputs]:
        return [Inputs.gather(features, receptive_field(neighbors, nodes, recipe.hops), codes[nodes], where)]

    batches = [inputs(*lesson) for lesson in lessons]
    with (
        seeded(seed, where),
        torch.enable_grad(),
        progress_bar("Training", recipe.epochs, progress) as advance,
    ):
        model = build_model(recipe, validation[0].shape[1], len(weights)).to(where)
        history = training.fit(
            model,
            lambda epoch: batches[epoch % len(batches)],
            inputs(*validation),
            schedule_of(recipe),
            lambda check: advance(recipe.validate_every, f"epoch {check.epoch}, validation {check.val_score:.1%}"),
            objective(weights, codes.ndim > 1, where),
        )
    return model.eval(), history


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
