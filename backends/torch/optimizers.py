"""The optimizers that a schedule can ask for."""

import torch
from torch import nn

from backends.torch.linear import Linear


def build(model: nn.Module, name: str, lr: float, weight_decay: float) -> list[torch.optim.Optimizer]:
    """Adam with L2 decay for everything or, for ``"muon"``, Muon with decoupled decay for the weight matrices."""
    if name == "adam":
        return [torch.optim.Adam(model.parameters(), lr, weight_decay=weight_decay, fused=True)]
    matrices = [module.weight for module in model.modules() if isinstance(module, Linear)]
    others = [parameter for parameter in model.parameters() if all(parameter is not matrix for matrix in matrices)]
    return [
        torch.optim.Muon(matrices, lr, weight_decay, momentum=0.8, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, lr, fused=True),
    ]
