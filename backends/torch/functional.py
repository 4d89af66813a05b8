"""Attention, sparse products and dropout, each sent to the kernel that suits its tensors."""

from dataclasses import replace
from importlib.util import find_spec

import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional as F

from backends.torch import _compat, ops, portable
from backends.torch.sparse import Neighbors, SparseMatrix, exports_onnx
from pprcore._helpers.rows import from_sparse_tensor
from pprcore.kernels.fused import AttentionInputs

Features = Tensor | SparseMatrix
type FeaturesLike = Features | sp.sparray | sp.spmatrix

#: Whether ``kernel="auto"`` takes Triton on CUDA. Set it once ``benchmarks/gpu.sh`` has passed on a GPU.
TRITON_BY_DEFAULT = False
#: A Triton program holds all of a head's channels in registers.
MOST_TRITON_CHANNELS = 8192
_HAS_TRITON = find_spec("triton") is not None


def _needs_stock_ops(kernel: str = "auto") -> bool:
    """Custom ops do not support ONNX, ``torch.func`` or forward mode. In doubt, a named kernel is trusted."""
    transforming = _compat.is_transforming()
    return exports_onnx() or (kernel == "auto" if transforming is None else transforming)


def _suits_kernels(tensor: Tensor, kernel: str = "auto") -> bool:
    """The kernels compute in float32."""
    return tensor.dtype in (torch.float32, torch.bfloat16, torch.float16) and not _needs_stock_ops(kernel)


def suits_native(tensor: Tensor) -> bool:
    """Half precision is widened to float32 for the CPU kernel."""
    return tensor.device.type == "cpu" and _suits_kernels(tensor)


def _wants_triton(kernel: str, tensor: Tensor) -> bool:
    return kernel == "triton" or (kernel == "auto" and TRITON_BY_DEFAULT and _HAS_TRITON and tensor.is_cuda)


def _attention_kernel(kernel: str, inputs: AttentionInputs[Tensor], neighbors: Neighbors) -> str:
    """Resolve ``"auto"``, and refuse a fused kernel that was asked for and does not suit."""
    source = inputs.source
    if inputs.edge_terms is not None and inputs.target is not None:
        return "portable"  # the fused kernels take only v1's edge terms
    if exports_onnx():
        return "portable"
    fused = _suits_kernels(source, kernel) and not neighbors.scores.requires_grad
    if _wants_triton(kernel, source) and fused and source.shape[2] <= MOST_TRITON_CHANNELS:
        return "triton"
    if kernel in ("auto", "native") and fused and source.device.type == "cpu":
        return "native"
    if kernel in ("auto", "portable"):
        return "portable"
    takes = "CPU tensors" if kernel == "native" else f"up to {MOST_TRITON_CHANNELS} channels per head"
    raise ValueError(
        f"kernel={kernel!r} takes {takes} of at most 32 bits (these are {source.shape[2]} channels of {source.dtype} "
        f"on {source.device}), outside torch.func and with scores that need no gradient; use kernel='auto'"
    )


def attend(
    neighbors: Neighbors,
    inputs: AttentionInputs[Tensor],
    negative_slope: float,
    dropout: float,
    return_attention: bool,
    kernel: str,
) -> tuple[Tensor, Tensor]:
    """The output (targets, heads, channels) and the attention, both at least float32."""
    source = inputs.source
    kernel = _attention_kernel(kernel, inputs, neighbors)
    if kernel != "portable":
        as_given = 2 if kernel == "triton" else 0  # Triton reads the source and target tables in half precision
        widened = [None if tensor is None else tensor.float() for tensor in inputs[as_given:]]
        options = ops.new_seed(dropout, source.device), negative_slope, dropout, return_attention, kernel
        return ops.call(ops.attend, *inputs[:as_given], *widened, neighbors.csr, *options)
    factors = None
    if dropout:
        dtype = torch.promote_types(source.dtype, torch.float32)
        factors = F.dropout(source.new_ones(neighbors.indices.shape[0], source.shape[1], dtype=dtype), dropout)
    return portable.attend(neighbors.csr, inputs, negative_slope, factors)


def as_features(x: FeaturesLike) -> Features:
    """A dense tensor, a COO tensor or a `SparseMatrix`. Nothing sparse is densified."""
    if isinstance(x, SparseMatrix):
        return x
    if not isinstance(x, Tensor):
        if sp.issparse(x):
            return SparseMatrix.from_scipy(x)
        raise TypeError(f"x must be a tensor or a sparse matrix, not {type(x).__name__}")
    if x.dim() != 2 or not x.is_floating_point():
        raise ValueError(f"x must hold floats of shape (nodes, features), not {x.dtype} of shape {tuple(x.shape)}")
    if x.layout == torch.strided:
        return x
    if not suits_native(x) or x.requires_grad or not ops.is_untraced(x):  # a tracer cannot follow x through SciPy
        return x.to_sparse_coo().coalesce()
    return SparseMatrix.from_scipy(from_sparse_tensor(x))


def dropout(x: Features, rate: float, training: bool) -> Features:
    if not training or not rate:
        return x
    if isinstance(x, SparseMatrix):
        return replace(x, dropout=1 - (1 - x.dropout) * (1 - rate), seed=ops.new_seed(rate, x.device))
    if x.is_sparse:
        return _coo(x.indices(), F.dropout(x.values(), rate), x.shape)
    if suits_native(x):
        return ops.call(ops.drop, x.float(), ops.new_seed(rate), rate).to(x.dtype)
    return F.dropout(x, rate)


def product(matrix: Features | Neighbors, dense: Tensor, entry_dropout: float = 0.0, kernel: str = "auto") -> Tensor:
    """``matrix @ dense``. A `Neighbors` matrix loses a fresh share of its entries at each call."""
    if isinstance(matrix, Tensor):
        return _coo_product(matrix, dense) if matrix.is_sparse else matrix @ dense
    if matrix.shape[1] != dense.shape[0]:
        raise ValueError(f"a sparse matrix of shape {matrix.shape} cannot multiply {dense.shape[0]} rows")
    if matrix.device != dense.device:
        raise ValueError(
            f"a sparse matrix on {matrix.device} cannot multiply a tensor on {dense.device}: use .to(device)"
        )
    if isinstance(matrix, SparseMatrix):
        rate, seed = matrix.dropout, matrix.seed
    else:
        rate, seed = entry_dropout, ops.new_seed(entry_dropout, matrix.device)
    if not (matrix.values.requires_grad or _needs_stock_ops()):
        arguments = matrix.csr, seed, rate, False
        if _wants_triton(kernel, dense) and _suits_kernels(dense):
            return ops.sparse_product(dense, *arguments, "triton")
        if suits_native(dense):
            return ops.call(ops.sparse_product, dense.float(), *arguments, "native").to(dense.dtype)
        if dense.device.type != "cpu":
            return ops.sparse_product(dense, *arguments, "portable")
    values = matrix.values
    if seed is not None:
        values = values * ops.dropout_factors(matrix.csr, seed, max(matrix.shape), 1, rate)[:, 0]
    rows, columns = matrix.pairs()
    terms = dense.index_select(0, columns) * values[:, None].to(dense.dtype)
    return portable.row_sums(terms, rows, matrix.shape[0])


def _coo(indices: Tensor, values: Tensor, shape: torch.Size) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=True, check_invariants=False)


def _coo_product(matrix: Tensor, dense: Tensor) -> Tensor:
    with torch.autocast(dense.device.type, enabled=False):
        return torch.sparse.mm(matrix.to(dense.dtype), dense)
