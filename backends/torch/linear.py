"""A linear map that takes sparse features."""

import torch
from torch import Tensor, nn

from backends.torch.functional import Features, product


class Linear(nn.Module):
    """``x @ weight + bias``. The weight is (in, out), the layout that a sparse product reads."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(in_channels, out_channels))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Features, rows: int | None = None, kernel: str = "auto") -> Tensor:
        """The map of x's first `rows` rows; by default, of all. `kernel` is for a sparse x."""
        if x.shape[1] != self.weight.shape[0]:
            raise ValueError(f"x has {x.shape[1]} features, but in_channels is {self.weight.shape[0]}")
        if x.device != self.weight.device:
            raise ValueError(f"x is on {x.device}, but the weights are on {self.weight.device}")
        if isinstance(x, Tensor) and not x.is_sparse:
            x = first_rows(x, rows)
            return x @ self.weight if self.bias is None else torch.addmm(self.bias, x, self.weight)
        out = first_rows(product(x, self.weight, kernel=kernel), rows)
        return out if self.bias is None else out + self.bias

    def extra_repr(self) -> str:
        return f"{self.weight.shape[0]}, {self.weight.shape[1]}, bias={self.bias is not None}"


def first_rows(x: Tensor, rows: int | None) -> Tensor:
    """A slice's gradient is a full-size copy, so take none when all rows are wanted."""
    return x if rows is None or rows == x.shape[0] else x[:rows]
