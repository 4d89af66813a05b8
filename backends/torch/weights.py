"""Moving weights to and from the plain arrays of ``backends.common.weights``."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from backends.common.weights import NamedWeights, matched


def to_arrays(module: nn.Module) -> NamedWeights:
    """A copy of a layer's or a model's weights, in at least float32."""
    return {
        name: tensor.to("cpu", torch.promote_types(tensor.dtype, torch.float32), copy=True).numpy()
        for name, tensor in module.state_dict().items()
    }


def load_arrays(module: nn.Module, arrays: Mapping[str, Any]) -> None:
    """Set all weights or, if the arrays do not fit, none."""
    found = matched(arrays, {name: tensor.shape for name, tensor in module.state_dict().items()})
    module.load_state_dict({name: torch.tensor(array) for name, array in found.items()})
