"""A linear map that takes sparse features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.lazy import LazyModuleMixin

from backends.torch import ops
from backends.torch.functional import Features, product

#: From here on (in rows × inputs × (outputs + 32)), oneDNN's lead is worth its set-up for each new shape.
ONEDNN_WORK = 2**25
#: With fewer outputs, MKL is 2 to 3 times as fast at the transposed product, whose copies pay from this size of x on.
NARROW, NARROW_INPUTS = 16, 2**17
_PREFERS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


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
            return _affine(first_rows(x, rows), self.weight, self.bias)
        out = first_rows(product(x, self.weight, kernel=kernel), rows)
        return out if self.bias is None else out + self.bias

    def extra_repr(self) -> str:
        return f"{self.weight.shape[0]}, {self.weight.shape[1]}, bias={self.bias is not None}"


class LazyLinear(LazyModuleMixin, Linear):
    """A `Linear` that takes its number of inputs from its first call, or from a state dict."""

    cls_to_become = Linear

    def __init__(self, out_channels: int, bias: bool = True) -> None:
        super().__init__(0, out_channels, bias)
        self.out_channels, self.weight = out_channels, nn.UninitializedParameter()  # type: ignore[assignment]

    def reset_parameters(self) -> None:
        if not nn.parameter.is_lazy(self.weight):
            super().reset_parameters()

    def initialize_parameters(self, x: Features, *arguments: object, **options: object) -> None:
        if isinstance(self.weight, nn.UninitializedParameter):
            with torch.inference_mode(False):  # or the weight could never be trained
                self.weight.materialize((x.shape[1], self.out_channels))
                self.reset_parameters()

    def extra_repr(self) -> str:
        return f"-1, {self.out_channels}, bias={self.bias is not None}"


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        _PREFERS_ONEDNN
        and ops.is_untraced(x)
        and x.numel() * (weight.shape[1] + 32) >= ONEDNN_WORK
        and not (x.requires_grad and weight.shape[1] < NARROW)
        and x.layout == torch.strided
        and x.is_cpu
        and weight.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


def _affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Torch sends a float32 product to MKL and a 1 × 1 convolution to oneDNN, which is 2 to 3 times as fast on AMD."""
    if not _suits_onednn(x, weight):
        return _plain_affine(x, weight, bias)
    # oneDNN keeps memory for every shape that it meets, and mini-batches never repeat one. So it gets a round count.
    spare = len(x) % (1 << max(len(x).bit_length() - 5, 0))
    most, rest = x.split([len(x) - spare, spare])
    image = most.reshape(1, 1, *most.shape).permute(0, 3, 1, 2)  # channels last, so nothing is copied
    out = F.conv2d(image, weight.T[:, :, None, None], bias).permute(0, 2, 3, 1).reshape(len(most), -1)
    return torch.cat([out, _plain_affine(rest, weight, bias)])


def _plain_affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.shape[1] < NARROW and x.is_cpu and ops.is_untraced(x) and x.numel() >= NARROW_INPUTS:
        out = (weight.T.contiguous() @ x.T).T.contiguous()
        return out if bias is None else out + bias.to(out.dtype)
    return x @ weight if bias is None else torch.addmm(bias, x, weight)


def first_rows(x: Tensor, rows: int | None) -> Tensor:
    """A slice's gradient is a full-size copy, so take none when all rows are wanted."""
    return x if rows is None or rows == x.shape[0] else x[:rows]
