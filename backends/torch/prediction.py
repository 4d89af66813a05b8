"""Predictions for all nodes of a graph of any size, from a model's steps."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from backends.torch._compat import has_forward_hooks
from backends.torch.devices import explaining_memory
from backends.torch.loading import features_of, neighbors_of
from backends.torch.stepwise import Stepwise
from pprcore._helpers.rows import checked_features
from pprcore.batches.layerwise import Hop, Join, Step, joined, layer_by_layer
from pprcore.batches.routes import Neighborhoods, route_of
from pprcore.batches.turns import ALONE, Turns


def predict(model: nn.Module, features: Any, ppr: Neighborhoods, embed: bool = False) -> np.ndarray:
    """Run a model on all nodes, layer by layer and in bounded memory.

    Parameters
    ----------
    model
        One of this package's, on any device. It is put in evaluation mode.
    features, ppr
        As for `BatchLoader`.
    embed
        Stop before the last layer.

    Returns
    -------
    Every node's logits or, with `embed`, what the last layer receives.

    Examples
    --------
    >>> import scipy.sparse as sp
    >>> from backends.torch import PPRGAT
    >>> predict(PPRGAT(3, 8, 2), np.ones((5, 3)), sp.eye_array(5)).shape
    (5, 2)
    """
    features = checked_features(features)
    return joined(predict_chunks(model, features, ppr, embed), features.shape[0])


def predict_chunks(
    model: nn.Module, features: Any, ppr: Neighborhoods, embed: bool = False, turns: Turns = ALONE
) -> Iterator[np.ndarray]:
    """The rows of `predict`, which has the same parameters, a few thousand consecutive nodes at a time.

    `turns` are the processes that share the work.
    """
    if not isinstance(model, Stepwise):
        raise TypeError(f"the layers of a {type(model).__name__} are unknown: predict with it through a BatchLoader")
    # Of the modules that have parts, only a Sequential is always called whole.
    wholes = (part for part in model.modules() if any(part.children()) and not isinstance(part, nn.Sequential))
    if hooked := [type(part).__name__ for part in wholes if has_forward_hooks(part)]:
        raise ValueError(f"predict would skip the forward hook on {hooked[0]}: predict through a BatchLoader")
    features, weight = checked_features(features), next(model.parameters())
    steps = [_on_arrays(step, weight) for step in model.eval().steps(embed)]
    return layer_by_layer(steps, features, route_of(ppr, model.hops, features.shape[0]), turns)


def _inferring(function: Callable[..., Any]) -> Callable[..., Any]:
    return explaining_memory()(torch.no_grad()(function))


def _on_arrays(step: Step, like: Tensor) -> Step:
    def tensor(x: Any) -> Any:
        if isinstance(x, dict):
            return {name: tensor(part) for name, part in x.items()}
        x = None if x is None else features_of(x).to(like.device)
        return x.to(like.dtype) if isinstance(x, Tensor) else x

    def array(out: Tensor) -> np.ndarray:
        return out.float().numpy(force=True)

    if isinstance(step, Hop):

        def receive(messages: Any, blocks: Any, own: Any) -> np.ndarray:
            neighbors = [neighbors_of(block).to(like.device) for block in blocks]
            return array(step.receive(list(map(tensor, messages)), neighbors, tensor(own)))

        send = _inferring(lambda x: list(map(array, step.send(tensor(x)))))
        return Hop(send, _inferring(receive), step.reads_inputs)
    apply = step.apply if isinstance(step, Join) else step
    on_arrays = _inferring(lambda *inputs: array(apply(*map(tensor, inputs))))
    return Join(on_arrays, step.part) if isinstance(step, Join) else on_arrays
