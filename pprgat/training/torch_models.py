"""A recipe as a torch module: building it, restoring it, and running it on some nodes or on all."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from backends.common.tasks import Floats, Nodes
from backends.torch import APPNP, GAT, MLP, PPRGAT, PPRGo, functional
from backends.torch.devices import explaining_memory
from backends.torch.distributed import Team
from backends.torch.loading import cut_batch
from backends.torch.mixed import Mixed
from backends.torch.prediction import predict_chunks
from pprcore._helpers import checks
from pprcore.batches.layerwise import joined
from pprcore.batches.routes import Route, precomputed
from pprcore.batches.turns import ALONE, Turns
from pprgat.training.batching import StepCosts
from pprgat.training.recipe import Recipe

import torch  # isort: skip  # after backends.torch, whose error names the missing extra


def build_model(recipe: Recipe, widths: Mapping[str, int], outputs: int) -> torch.nn.Module:
    """`widths` has the number of columns of each named input."""
    options = recipe.network()
    if recipe.architecture == "mixed":
        own = {"hidden", "heads", "dense_layers", "attention_layers", "edge_layers", "batch_norm"}
        del options["output_layers"], options["out_heads"]
        return Mixed(widths, outputs, **options | recipe.model_dump(include=own))
    sizes = widths["features"], recipe.channels, outputs
    if recipe.has_attention:
        return (PPRGAT if recipe.architecture == "pprgat" else GAT)(*sizes, **options)
    options["layers"] = options.pop("dense_layers")
    del options["attention_layers"], options["heads"]
    if recipe.architecture == "appnp":
        return APPNP(*sizes, recipe.steps, recipe.alpha, recipe.attention_dropout, **options)
    if recipe.architecture == "pprgo":
        return PPRGo(*sizes, recipe.attention_dropout, **options)
    return MLP(*sizes, **options)


def weights_of(model: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.numpy(force=True) for name, tensor in model.state_dict().items()}


def restore(recipe: Recipe, widths: Mapping[str, int], outputs: int, weights: Mapping[str, np.ndarray]) -> Any:
    with torch.device("meta"):  # nothing is drawn, and nothing is allocated before the shapes are compared
        model = build_model(recipe, widths, outputs)
    try:
        model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, assign=True)
    except RuntimeError as error:
        raise ValueError(f"the weights do not fit the recipe: {' '.join(str(error).split()[:40])}") from None
    return model.eval()


def step_costs(recipe: Recipe, inputs: Any, route: Route, count: int, device: torch.device) -> StepCosts:
    triton = recipe.kernel == "triton" or functional.TRITON_BY_DEFAULT
    return StepCosts(recipe, inputs, route, count, recipe.kernel != "portable" and (device.type != "cuda" or triton))


def memory_of(team: Team) -> int:
    """What each of the team's processes may use."""
    on_gpu = team.device.type == "cuda"
    return torch.cuda.mem_get_info(team.device)[1] if on_gpu else checks.memory_bytes() // team.on_machine


def output_chunks(
    model: Any,
    recipe: Recipe,
    inputs: Any,
    route: Route,
    nodes: Nodes | None,
    embed: bool = False,
    turns: Turns = ALONE,
) -> Iterator[Floats]:
    """The outputs of distinct `nodes`, in their order and at the cost of what they reach; by default, of all."""
    if nodes is None:
        yield from predict_chunks(model, inputs, route, embed, turns)
        return
    device, count = next(model.parameters()).device, inputs.shape[0]
    size = recipe.batch_size or len(nodes)
    if len(nodes) > 16:  # fewer are not worth an estimate
        costs = step_costs(recipe.changed(batch_size=None), inputs, route, count, device)
        size = costs.batch_size(len(nodes), memory_of(Team(device=device))) or len(nodes)
        if len(nodes) / size * costs.of(size).work > costs.of(count).work:
            yield joined(predict_chunks(model, inputs, route, embed), count)[nodes]
            return
    route = precomputed(route, nodes) if len(route) > 1 or len(nodes) > size else route
    for start in range(0, len(nodes), size):
        with torch.no_grad(), explaining_memory():
            x, blocks, _ = cut_batch(inputs, route, nodes[start : start + size]).to(device)
            out = (model.eval().embed if embed else model.eval())(x, blocks)
        yield out.float().numpy(force=True)
