"""Attention in stock torch ops: any device, any dtype, derivatives of any order."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from backends.torch.sparse import entry_rows
from pprcore.attention import PRIOR_FLOOR, Inputs


def attend(
    neighbors: Sequence[Tensor], inputs: Inputs[Tensor], negative_slope: float, factors: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The output and the attention, which is multiplied by the dropout `factors` (entries, heads)."""
    indptr, indices, scores = neighbors
    rows, columns, targets = entry_rows(indptr, indices), indices.long(), indptr.shape[0] - 1
    dtype = torch.promote_types(inputs.source.dtype, torch.float32)
    source, att, ppr_weight, beta = (t.to(dtype) for t in (inputs.source, *inputs[2:]))
    ppr = scores.to(dtype)[:, None]
    messages = source.index_select(0, columns)

    if inputs.target is None:
        target_terms, source_terms = (source * att[0]).sum(-1), (source * att[1]).sum(-1)
        score = target_terms.index_select(0, rows) + source_terms.index_select(0, columns) + ppr_weight * ppr
        score = F.leaky_relu(score, negative_slope)
    else:
        mixed = inputs.target.to(dtype).index_select(0, rows) + messages + ppr_weight * ppr[..., None]
        score = (F.leaky_relu(mixed, negative_slope) * att).sum(-1)
    score = score + beta * ppr.clamp(min=PRIOR_FLOOR).log()

    per_target = score.new_zeros(targets, score.shape[1])
    top = per_target.scatter_reduce(0, rows[:, None].expand_as(score), score.detach(), "amax", include_self=False)
    weights = (score - top.index_select(0, rows)).exp()
    attention = weights / per_target.index_add(0, rows, weights).index_select(0, rows)
    weights = attention if factors is None else attention * factors
    out = source.new_zeros(targets, *source.shape[1:]).index_add(0, rows, messages * weights[..., None])
    return out, attention
