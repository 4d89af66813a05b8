"""Checking tensors, choosing tile sizes and launching. Nothing here reads a tensor's values."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
import triton
from torch import Tensor

from backends.torch.hashing import threshold_and_scale
from backends.torch.triton_kernels.attention import RECORD, walk_rows, walk_sources
from backends.torch.triton_kernels.product import multiply_rows
from backends.torch.triton_kernels.tiles import SEGMENT
from pprcore._helpers import checks
from pprcore.kernels.fused import AttentionInputs

#: One warp reads this many values of a table's row at once, four per thread.
WARP_WIDTH = 128
#: Values per thread in a tile. With twice as many, kernels take up to 240 registers and half as many warps fit.
PER_THREAD = 16
#: `walk_sources` leaves partial sums per program, so beyond this many programs each takes several tasks.
ENOUGH_PROGRAMS = 4096
MOST_TASKS = 16

_TABLE_TYPES = torch.float32, torch.bfloat16, torch.float16
_INTERPRETED = not isinstance(walk_rows, triton.JITFunction)


def attend(
    neighbors: Sequence[Tensor],
    inputs: AttentionInputs[Tensor],
    seed: Tensor | None,
    negative_slope: float,
    dropout: float,
    return_attention: bool,
) -> tuple[Tensor, Tensor]:
    """The float32 output and attention. Unless it is asked for, the attention has no rows."""
    shared = _attention_arguments(neighbors, inputs, seed, negative_slope, dropout)
    matrix, (_, heads, channels) = _matrix(neighbors, inputs.source), inputs.source.shape
    targets, entries = matrix[0].shape[0] - 1, matrix[1].shape[0]
    out = _floats(inputs.source, targets, heads, channels)
    attention = out.new_zeros(entries if return_attention else 0, heads)
    groups, tile = _attention_tile(heads, channels)
    _launch(
        walk_rows, (targets, groups), out, attention if return_attention else None, None, None, *matrix, *shared, **tile
    )
    return out, attention


def attend_backward(
    neighbors: Sequence[Tensor],
    transposed: Sequence[Tensor],
    inputs: AttentionInputs[Tensor],
    grad_out: Tensor,
    seed: Tensor | None,
    negative_slope: float,
    dropout: float,
) -> AttentionInputs[Tensor]:
    """The gradients of `attend` under the same seed, each of its input's type."""
    shared = _attention_arguments(neighbors, inputs, seed, negative_slope, dropout)
    source, target = inputs.source, inputs.target
    matrix, transposed, (nodes, heads, channels) = _matrix(neighbors, source), _matrix(transposed, source), source.shape
    targets, entries = matrix[0].shape[0] - 1, matrix[1].shape[0]
    if (transposed[0].shape[0] - 1, transposed[1].shape[0]) != (nodes, entries):
        raise ValueError("neighbors is corrupt: its transpose has another shape")
    grad_out = _checked("grad_out", grad_out, source, (targets, heads, channels), _TABLE_TYPES)
    groups, tile = _attention_tile(heads, channels)

    records = _floats(source, targets, heads, RECORD.value)
    grad_terms = _floats(source, targets, heads) if target is None else target.new_empty(target.shape)
    _launch(walk_rows, (targets, groups), grad_terms, None, grad_out, records, *matrix, *shared, **tile)

    segments = entries // SEGMENT.value
    early, late = _programs(segments), _programs(nodes)
    sums, grad_source = _floats(source, segments, heads, channels), source.new_empty(source.shape)
    parts = [
        _floats(source, late + early, *parameter.shape) for parameter in (inputs.att, inputs.ppr_weight, inputs.beta)
    ]
    grad_edge_terms = places = None
    if inputs.edge_terms is not None:
        grad_edge_terms, places = records.new_zeros(entries, heads), matrix[1].argsort(stable=True)
    rest = grad_edge_terms, places, grad_out, grad_terms, records, *transposed, *shared
    _launch(walk_sources, (early, groups), sums, None, *(part[late:] for part in parts), *rest, **tile)
    _launch(walk_sources, (late, groups), grad_source, sums, *parts, *rest, **tile)
    grad_att, grad_ppr_weight, grad_beta = (part.sum(0) for part in parts)
    grad_target = None if target is None else grad_terms
    return AttentionInputs(grad_source, grad_target, grad_att, grad_ppr_weight, grad_beta, grad_edge_terms)


def sparse_product(matrix: Sequence[Tensor], dense: Tensor, seed: Tensor | None, rate: float, mirrored: bool) -> Tensor:
    """See ``pprcore.kernels.fused.sparse_product``. The result has the type of `dense`."""
    if dense.dim() != 2 or not dense.shape[1]:
        raise ValueError(f"dense must be a matrix with at least one column, not of shape {tuple(dense.shape)}")
    dense, matrix = _checked("dense", dense, dense, dense.shape, _TABLE_TYPES), _matrix(matrix, dense)
    rows, entries, (columns, width) = matrix[0].shape[0] - 1, matrix[1].shape[0], dense.shape
    seed, threshold, scale = _dropout(seed, rate, dense)
    block = min(triton.next_power_of_2(width), WARP_WIDTH)
    tile = {"MIRRORED": mirrored, "C": width, "BLOCK_C": block, **_entries_and_warps(block)}
    rest = *matrix, dense, seed, rows, columns, entries, threshold, scale
    segments, groups = entries // SEGMENT.value if rows else 0, -(-width // block)
    sums, out = _floats(dense, segments, width), dense.new_empty(rows, width)
    _launch(multiply_rows, (segments, groups), sums, None, *rest, **tile)
    _launch(multiply_rows, (rows, groups), out, sums, *rest, **tile)
    return out


def _launch(kernel: Any, grid: tuple[int, int], out: Tensor, *arguments: Any, **constants: Any) -> None:
    if not (out.is_cuda or _INTERPRETED):
        raise ValueError(
            f"kernel='triton' takes CUDA tensors, and these are on {out.device}. To check it on the CPU, "
            "slowly, set TRITON_INTERPRET=1 before Python starts"
        )
    if grid[0]:
        with torch.cuda.device_of(out):  # Triton launches on the current device
            kernel[grid](out, *arguments, **constants)


@cache
def _attention_tile(heads: int, channels: int) -> tuple[int, dict[str, int]]:
    """The number of head groups, and the kernels' constants. A head's channels stay in one program."""
    block_c = triton.next_power_of_2(channels)
    block_h = min(triton.next_power_of_2(heads), max(1, WARP_WIDTH // block_c))
    tile = {"H": heads, "C": channels, "BLOCK_H": block_h, "BLOCK_C": block_c}
    return triton.cdiv(heads, block_h), tile | _entries_and_warps(block_h * block_c)


def _entries_and_warps(width: int) -> dict[str, int]:
    """One warp where it can hold a row, since it needs no barriers to sum across its threads."""
    warps = min(max(1, width // WARP_WIDTH), 16)
    return {"BLOCK_E": min(max(1, PER_THREAD * 32 * warps // width), 32), "num_warps": warps, "enable_fp_fusion": True}


def _programs(tasks: int) -> int:
    return max(min(tasks, ENOUGH_PROGRAMS), tasks // MOST_TASKS)


def _floats(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.float32)


def _checked(name: str, tensor: Tensor, like: Tensor, shape: Sequence[int], dtypes: Sequence[torch.dtype]) -> Tensor:
    if tensor.shape != shape or tensor.dtype not in dtypes or tensor.device != like.device:
        raise ValueError(
            f"{name} must be {' or '.join(map(str, dtypes))} of shape {tuple(shape)} on {like.device}, "
            f"not {tensor.dtype} of shape {tuple(tensor.shape)} on {tensor.device}"
        )
    return tensor.contiguous()


def _matrix(csr: Sequence[Tensor], like: Tensor) -> list[Tensor]:
    indptr, indices, values = csr
    return [
        _checked("indptr", indptr, like, (max(1, indptr.numel()),), [torch.int64]),
        _checked("indices", indices, like, (indices.numel(),), [torch.int32]),
        _checked("scores", values, like, indices.shape, [torch.float32]),
    ]


def _dropout(seed: Tensor | None, rate: float, like: Tensor) -> tuple[Tensor | None, int, float]:
    threshold, scale = threshold_and_scale(checks.number("dropout", rate, 0, 1))
    if threshold and seed is None:
        raise ValueError("dropout needs a seed")
    return _checked("seed", seed, like, (), [torch.int64]) if threshold and seed is not None else None, threshold, scale


def _attention_arguments(
    neighbors: Sequence[Tensor],
    inputs: AttentionInputs[Tensor],
    seed: Tensor | None,
    negative_slope: float,
    dropout: float,
) -> tuple[Any, ...]:
    """What both kernels take, from `source` to `scale`."""
    source, target, att, ppr_weight, beta, edge_terms = inputs
    if edge_terms is not None and target is not None:
        raise ValueError("the Triton kernels take edge_terms for v1 only")
    if source.dim() != 3 or 0 in source.shape[1:]:
        raise ValueError(f"source must have shape (nodes, heads, channels), not {tuple(source.shape)}")
    (nodes, heads, channels), targets, v2 = source.shape, neighbors[0].numel() - 1, target is not None
    entries = neighbors[1].numel()
    if targets > nodes or (entries and not nodes):
        raise ValueError(f"neighbors does not fit {nodes} nodes")
    seed, threshold, scale = _dropout(seed, dropout, source)
    tables = (
        _checked("source", source, source, source.shape, _TABLE_TYPES),
        None if target is None else _checked("target", target, source, (targets, heads, channels), _TABLE_TYPES),
        _checked("att", att, source, (1 if v2 else 2, heads, channels), [torch.float32]),
        _checked("ppr_weight", ppr_weight, source, (heads, channels) if v2 else (heads,), [torch.float32]),
        _checked("beta", beta, source, (heads,), [torch.float32]),
        None if edge_terms is None else _checked("edge_terms", edge_terms, source, (entries, heads), [torch.float32]),
    )
    return *tables, seed, targets, nodes, entries, float(negative_slope), threshold, scale
