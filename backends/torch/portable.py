"""Attention and sparse products in stock torch ops: any device, any dtype, and no wait for the host."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from backends.torch import hashing
from backends.torch.sparse import entry_rows, exports_onnx
from pprcore.kernels.fused import PRIOR_FLOOR, AttentionInputs

#: A GPU sums a bag one entry after another, so longer rows are cut into pieces.
LONGEST_BAG = 256


def attend(
    neighbors: Sequence[Tensor], inputs: AttentionInputs[Tensor], negative_slope: float, factors: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The output and the attention, which is multiplied by the dropout `factors` (entries, heads).

    It has derivatives of any order.
    """
    indptr, indices, scores = neighbors
    rows, columns, targets = entry_rows(indptr, indices), indices.long(), indptr.shape[0] - 1
    dtype = torch.promote_types(inputs.source.dtype, torch.float32)
    source, att, ppr_weight, beta = (t.to(dtype) for t in (inputs.source, inputs.att, inputs.ppr_weight, inputs.beta))
    ppr = scores.to(dtype)[:, None]
    messages = source.index_select(0, columns)

    def with_edge_terms(terms: Tensor) -> Tensor:
        return terms if inputs.edge_terms is None else terms + inputs.edge_terms

    if inputs.target is None:
        target_terms, source_terms = (source * att[0]).sum(-1), (source * att[1]).sum(-1)
        score = target_terms.index_select(0, rows) + source_terms.index_select(0, columns) + ppr_weight * ppr
        score = F.leaky_relu(with_edge_terms(score), negative_slope)
    else:
        mixed = inputs.target.to(dtype).index_select(0, rows) + messages + ppr_weight * ppr[..., None]
        score = (F.leaky_relu(with_edge_terms(mixed), negative_slope) * att).sum(-1)
    score = score + beta * ppr.clamp(min=PRIOR_FLOOR).log()

    lowest = score.new_full((targets, score.shape[1]), -torch.inf)
    top = lowest.scatter_reduce(0, rows[:, None].expand_as(score), score.detach(), "amax")
    weights = (score - top.index_select(0, rows)).exp()
    attention = weights / row_sums(weights, rows, targets).index_select(0, rows)
    weights = attention if factors is None else attention * factors
    return row_sums(messages * weights[..., None], rows, targets), attention


def row_sums(terms: Tensor, rows: Tensor, count: int) -> Tensor:
    """For each of `count` rows, the sum of its entries' terms."""
    zeros = terms.new_zeros(count, *terms.shape[1:])
    if exports_onnx():  # the tracing exporter's index_add keeps only one term of a row
        return zeros.scatter_add(0, rows.view(-1, *[1] * (terms.dim() - 1)).expand_as(terms), terms)
    return zeros.index_add(0, rows, terms)


def sparse_product(matrix: Sequence[Tensor], dense: Tensor, seed: Tensor | None, rate: float, mirrored: bool) -> Tensor:
    """See ``pprcore.kernels.fused.sparse_product``. It keeps nothing of size entries × width."""
    indptr, indices, values = matrix
    if seed is not None:
        rows = entry_rows(indptr, indices)
        pair = (indices, rows) if mirrored else (rows, indices)
        values = values * hashing.keep_factors(*pair, 1, seed, rate)[:, 0]
    wide = dense.to(torch.promote_types(dense.dtype, torch.float32))
    starts, cuts = indptr[:-1], torch.arange(0, indices.shape[0], LONGEST_BAG, device=dense.device)
    pieces = F.embedding_bag(
        indices.long(), wide, torch.cat([starts, cuts]).sort().values, mode="sum", per_sample_weights=values.to(wide)
    )
    first_pieces = torch.arange(starts.shape[0], device=dense.device) + (starts + LONGEST_BAG - 1) // LONGEST_BAG
    every_piece = torch.arange(pieces.shape[0], device=dense.device)
    return F.embedding_bag(every_piece, pieces, first_pieces, mode="sum").to(dense.dtype)
