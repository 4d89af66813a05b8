"""Predictions for all nodes of a graph of any size: the models, cut into the steps of ``pprcore.batches.layerwise``."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from backends.torch.baselines import APPNP, MLP, PPRGo, _weighted_sum
from backends.torch.loading import neighbors_of
from backends.torch.models import Network
from backends.torch.sparse import Neighbors
from backends.torch.training import features_of
from pprcore._helpers.rows import Rows
from pprcore.batches import checked_pair
from pprcore.batches.layerwise import Hop, joined, layer_by_layer


def predict(model: nn.Module, features: Any, ppr: Any, embed: bool = False) -> np.ndarray:
    """Every node's logits or, with `embed`, what the last layer receives, layer by layer in bounded memory.

    `model` is one of this package's, on any device; it is put in evaluation mode. `features` and `ppr` are
    as for `BatchLoader`.
    """
    return joined(predict_chunks(model, features, ppr, embed), ppr.shape[0])


def predict_chunks(model: nn.Module, features: Any, ppr: Any, embed: bool = False) -> Iterator[np.ndarray]:
    """The rows of `predict`, a few thousand consecutive nodes at a time."""
    features, ppr = checked_pair(features, ppr)
    steps, weight = _steps(model.eval(), embed), next(model.parameters())

    def tensor(x: Any) -> Any:
        if x is None:
            return None
        x = features_of(x).to(weight.device)
        return x.to(weight.dtype) if isinstance(x, Tensor) else x

    @torch.no_grad()
    def apply(function: Callable[..., Tensor], x: Any, *others: Any) -> np.ndarray:
        return function(tensor(x), *others).float().numpy(force=True)

    def receive(function: Callable[..., Tensor], messages: np.ndarray, block: Any, own: Any) -> np.ndarray:
        return apply(function, messages, neighbors_of(Rows.of(block)).to(weight.device), tensor(own))

    on_arrays = [
        Hop(partial(apply, step[0]), partial(receive, step[1]), step[2])
        if isinstance(step, tuple)
        else partial(apply, step)
        for step in steps
    ]
    return layer_by_layer(on_arrays, features, ppr)


def _steps(model: Any, embed: bool) -> list[Any]:
    """Functions of tensors, or triples as in `Hop`."""
    forward = type(model).forward
    if forward in (Network.forward, MLP.forward):
        if embed and len(model.stages) == 1:
            raise ValueError("a model of one layer has no embedding")
        steps = [
            _attention_hop(stage) if attends else partial(stage, neighbors=None)
            for stage, attends in zip(model.stages, model.attends, strict=True)
        ]
        return steps[:-1] if embed else steps
    if forward not in (PPRGo.forward, APPNP.forward):
        raise TypeError(f"the layers of a {type(model).__name__} are unknown: predict with it through a BatchLoader")
    if embed:
        raise ValueError(f"{type(model).__name__} has no embedding")
    if forward is PPRGo.forward:
        return [(model.mlp, lambda logits, block, _: _weighted_sum(block, logits, 0.0), False)]

    def teleport(spread: Tensor, block: Neighbors, own: Tensor) -> Tensor:
        logits = own[:, 1]
        return torch.stack([_weighted_sum(block, spread, 0.0).lerp(logits, model.alpha), logits], 1)

    def first(pair: Tensor) -> Tensor:
        return pair[:, 0]

    # Each node carries a pair: what has spread to it, and its own logits.
    return [lambda x: torch.stack([model.mlp(x)] * 2, 1), *[(first, teleport, True)] * model.hops, first]


def _attention_hop(stage: Any) -> tuple[Any, Any, bool]:
    """The messages are the layer's source projection. The rest is the stage's own code, run on a stand-in."""
    layer = stage.layer

    def receive(messages: Tensor, block: Neighbors, own: Any) -> Tensor:
        target = None if layer.lin_dst is None else _Known(layer.lin_dst(own))
        attended = _with(layer, lin_src=_Known(messages), lin_dst=target)(messages, block)
        return _with(stage, layer=_Known(attended))(own, block)

    return layer.lin_src, receive, layer.lin_dst is not None or stage.skip is not None or stage.residual


class _Known(nn.Module):
    """Stands in for a module whose output has been computed."""

    def __init__(self, output: Tensor) -> None:
        super().__init__()
        self.output = output

    def forward(self, *arguments: Any, **options: Any) -> Tensor:
        return self.output


def _with(module: nn.Module, **parts: nn.Module | None) -> nn.Module:
    """A shallow copy with other submodules."""
    twin = copy.copy(module)
    vars(twin).update(parts)
    return twin
