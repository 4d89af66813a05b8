"""Attention in ``keras.ops``: any backend, device and dtype, inside XLA and in exported models."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from keras import ops

from pprcore.kernels.fused import PRIOR_FLOOR, AttentionInputs

MISFIT = "neighbors does not fit x: it holds a node index that is out of range, or its arrays disagree in length"
LARGEST_EXACT = {"float32": 2**24, "float16": 2**11, "bfloat16": 2**8}


class Entries(NamedTuple):
    """Each entry's target, source and score."""

    rows: Any
    columns: Any
    scores: Any
    targets: Any


def entries_of(neighbors: Mapping[str, Any], nodes: Any, dtype: str, insist: Callable[[Any, str], None]) -> Entries:
    """Expand CSR arrays, and check them with ``insist(condition, message)``.

    Compiled code cannot raise, and clamps a bad index in silence. There the scores become NaN.
    """
    indptr, columns, scores = neighbors["indptr"], neighbors["indices"], neighbors["scores"]
    count, targets = ops.shape(columns)[0], ops.shape(indptr)[0] - 1
    conditions = [
        targets <= nodes,
        ops.shape(scores)[0] == count,
        indptr[0] == 0,
        indptr[-1] == ops.cast(count, indptr.dtype),
        ops.all(indptr[1:] >= indptr[:-1]),
        ops.all((columns >= 0) & (columns < ops.cast(nodes, columns.dtype))),
    ]
    fits = ops.all(ops.stack([ops.convert_to_tensor(condition, "bool") for condition in conditions]))
    message = MISFIT
    if limit := LARGEST_EXACT.get(ops.dtype(indptr)):  # Keras exports all inputs of a subclassed model as floats
        fits = ops.logical_and(fits, ops.maximum(count, nodes) <= limit)
        message += f", or its {ops.dtype(indptr)} indices cannot count past {limit:,}: export with an input_signature"
    insist(fits, message)

    starts = ops.clip(ops.cast(indptr[1:-1], "int32"), 0, count)
    rows = ops.cumsum(ops.segment_sum(ops.ones_like(starts), starts, count + 1))[:-1]
    scores = ops.cast(scores, dtype) + ops.cast(ops.where(fits, 0.0, float("nan")), dtype)
    return Entries(rows, ops.clip(ops.cast(columns, "int32"), 0, nodes - 1), scores, targets)


def softmax_terms(entries: Entries, inputs: AttentionInputs[Any], negative_slope: float) -> tuple[Any, Any]:
    """The softmax's numerators (entries, heads) and denominators (targets, heads), which are 1 for an empty row."""
    rows, columns, scores, targets = entries
    source, target, att, ppr_weight, beta, edge_terms = inputs
    ppr = scores[:, None]
    if target is None:
        target_terms, source_terms = ops.sum(source * att[0], -1), ops.sum(source * att[1], -1)
        score = _take(target_terms, rows) + _take(source_terms, columns) + ppr_weight * ppr
        score = _leaky_relu(score if edge_terms is None else score + edge_terms, negative_slope)
    else:
        mixed = _take(target, rows) + _take(source, columns) + ppr_weight * ppr[:, None]
        mixed = mixed if edge_terms is None else mixed + edge_terms
        score = ops.sum(_leaky_relu(mixed, negative_slope) * att, -1)
    score = score + beta * ops.log(ops.maximum(ppr, PRIOR_FLOOR))
    weights = ops.exp(score - _take(ops.segment_max(ops.stop_gradient(score), rows, targets), rows))
    totals = ops.segment_sum(weights, rows, targets)
    return weights, ops.where(ops.equal(totals, 0), ops.ones_like(totals), totals)


def attention(entries: Entries, weights: Any, totals: Any) -> Any:
    return weights / _take(totals, entries.rows)


def weighted_mean(entries: Entries, source: Any, weights: Any, totals: Any) -> Any:
    """Each target's output, (targets, heads, channels). Dividing last spares a pass over the entries."""
    sums = ops.segment_sum(_take(source, entries.columns) * weights[:, :, None], entries.rows, entries.targets)
    return sums / totals[:, :, None]


def _take(values: Any, rows: Any) -> Any:
    return ops.take(values, rows, axis=0)


def _leaky_relu(values: Any, slope: float) -> Any:
    # Some fused implementations compute max(x, slope * x).
    return ops.leaky_relu(values, slope) if 0 <= slope <= 1 else ops.where(values > 0, values, slope * values)
