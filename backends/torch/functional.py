"""Attention, sparse products and dropout, each sent to the kernel that suits its tensors."""

from dataclasses import replace
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional as F

from backends.torch import ops, portable
from backends.torch.sparse import Neighbors, SparseMatrix
from pprcore.attention import Inputs

Features = Tensor | SparseMatrix


def suits_native(tensor: Tensor) -> bool:
    """Half precision is widened to float32 for the kernel; ``torch.func`` needs stock ops."""
    return (
        tensor.device.type == "cpu"
        and tensor.dtype in (torch.float32, torch.bfloat16, torch.float16)
        and not torch._C._are_functorch_transforms_active()
    )


def attend(
    neighbors: Neighbors,
    inputs: Inputs[Tensor],
    negative_slope: float,
    dropout: float,
    return_attention: bool,
    kernel: str,
) -> tuple[Tensor, Tensor]:
    """The output (targets, heads, channels) and the attention, both at least float32."""
    source = inputs.source
    fused = suits_native(source) and not neighbors.scores.requires_grad
    if kernel == "triton":
        raise NotImplementedError("kernel='triton' is not in this release; 'auto' takes the portable path on a GPU")
    if kernel == "native" and not fused:
        raise ValueError(
            f"kernel='native' takes CPU tensors of at most 32 bits (these are {source.dtype} on {source.device}), "
            "outside torch.func and without gradients for the scores; use kernel='auto'"
        )
    if fused and kernel != "portable":
        tensors = [None if tensor is None else tensor.float() for tensor in inputs]
        seed = ops.new_seed(dropout)
        return ops.attend(
            *tensors, neighbors.csr, neighbors.transposed_csr, seed, negative_slope, dropout, return_attention
        )
    factors = None
    if dropout:
        dtype = torch.promote_types(source.dtype, torch.float32)
        factors = F.dropout(source.new_ones(neighbors.indices.shape[0], source.shape[1], dtype=dtype), dropout)
    return portable.attend(neighbors.csr, inputs, negative_slope, factors)


def as_features(x: Any) -> Features:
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
    if not suits_native(x) or x.requires_grad:
        return x.to_sparse_coo().coalesce()
    if x.layout == torch.sparse_csr:
        parts: Any = x.values().float().numpy(), x.col_indices().numpy(), x.crow_indices().numpy()
        return SparseMatrix.from_scipy(sp.csr_array(parts, shape=x.shape))
    x = x.to_sparse_coo().coalesce()
    return SparseMatrix.from_scipy(sp.coo_array((x.values().float().numpy(), x.indices().numpy()), shape=x.shape))


def dropout(x: Features, rate: float, training: bool) -> Features:
    if not training or not rate:
        return x
    if isinstance(x, SparseMatrix):
        return replace(x, dropout=1 - (1 - x.dropout) * (1 - rate), seed=ops.new_seed(rate))
    if x.is_sparse:
        return _coo(x.indices(), F.dropout(x.values(), rate), x.shape)
    if suits_native(x):
        return ops.drop(x.float(), ops.new_seed(rate), rate).to(x.dtype)
    return F.dropout(x, rate)


def product(matrix: Features | Neighbors, dense: Tensor, entry_dropout: float = 0.0) -> Tensor:
    """``matrix @ dense``. A `Neighbors` matrix loses a fresh share of its entries at each call."""
    if isinstance(matrix, Tensor):
        return _coo_product(matrix, dense) if matrix.is_sparse else matrix @ dense
    if matrix.shape[1] != dense.shape[0]:
        raise ValueError(f"a sparse matrix of shape {matrix.shape} cannot multiply {dense.shape[0]} rows")
    if isinstance(matrix, SparseMatrix):
        rate, seed = matrix.dropout, matrix.seed
    else:
        rate, seed = entry_dropout, ops.new_seed(entry_dropout)
    if suits_native(dense):
        return ops.sparse_product(dense.float(), matrix.csr, matrix.transposed_csr, seed, rate, False).to(dense.dtype)
    values = matrix.values
    if seed is not None:
        values = values * ops.dropout_factors(matrix.csr, seed, max(matrix.shape), 1, rate)[:, 0]
    rows, columns = matrix.pairs()
    terms = dense.index_select(0, columns) * values[:, None].to(dense.dtype)
    return dense.new_zeros(matrix.shape[0], dense.shape[1]).index_add(0, rows, terms)


def _coo(indices: Tensor, values: Tensor, shape: torch.Size) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=True, check_invariants=False)


def _coo_product(matrix: Tensor, dense: Tensor) -> Tensor:
    with torch.autocast(dense.device.type, enabled=False):
        return torch.sparse.mm(matrix.to(dense.dtype), dense)
