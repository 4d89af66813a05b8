"""The attention kernels. The tables' shapes are in `pprcore.kernels.fused`; `target` is None for v1.

As on the CPU, the forward pass saves nothing. The backward pass walks the rows again and leaves a
record per target and head, then walks the transposed rows. Every output has one writer, so there
are no atomics and results repeat bit for bit. The grid's second axis counts groups of BLOCK_H heads.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from backends.torch.triton_kernels.tiles import (
    SEGMENT,
    add_segments,
    dropout_key,
    keep_factors,
    next_positions,
    over_channels,
    over_entries,
    read,
    read_entries,
    row_bounds,
    share_of_work,
    write,
)
from pprcore.kernels.fused import PRIOR_FLOOR

FLOOR = constexpr(PRIOR_FLOOR)
#: A record holds the top score, 1 / the softmax's sum, the mean gradient and v1's target term.
RECORD = constexpr(4)
#: The top score of no entries. It is finite, so that subtracting it from -inf gives no NaN.
LOWEST = constexpr(-3e38)
#: Triton would compile again whenever one of these became 1 or a multiple of 16.
SIZES = ["targets", "nodes", "entries", "threshold"]


@triton.jit
def _lanes(H: constexpr, C: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr) -> tuple:
    """The program's heads, its offsets in a table's row, and which of those exist."""
    head = tl.program_id(1) * BLOCK_H + tl.arange(0, BLOCK_H)[None, :, None]
    channel = tl.arange(0, BLOCK_C)[None, None, :]
    return head, head * C + channel, (head < H) & (channel < C)


@triton.jit
def _gather(
    table: tensor, nodes: tensor, valid: tensor, H: constexpr, C: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr
) -> tensor:
    """The program's heads of some nodes. Given three axes, Triton 3.6 spreads a warp over entries, not along a row."""
    lane = tl.arange(0, BLOCK_H * BLOCK_C)[None, :]
    head, channel = tl.program_id(1) * BLOCK_H + lane // BLOCK_C, lane % BLOCK_C
    mask = valid.reshape(valid.shape[0], 1) & (head < H) & (channel < C)
    rows = read(table, nodes.reshape(nodes.shape[0], 1), H * C, head * C + channel, mask)
    return rows.reshape(nodes.shape[0], BLOCK_H, BLOCK_C)


@triton.jit
def _parameters(
    att: tensor, ppr_weight: tensor, beta: tensor, lanes: tl.tuple, H: constexpr, C: constexpr, V2: constexpr
) -> tuple:
    """a_dst, a_src, the PPR weight and β. In v2 the first two are both a."""
    head, offsets, real = lanes
    att_dst = tl.load(att + offsets, real, other=0.0)
    if V2:
        att_src, weight = att_dst, tl.load(ppr_weight + offsets, real, other=0.0)
    else:
        att_src = tl.load(att + H * C + offsets, real, other=0.0)
        weight = tl.load(ppr_weight + head, head < H, other=0.0)
    return att_dst, att_src, weight, tl.load(beta + head, head < H, other=0.0)


@triton.jit
def _score(term: tensor, message: tensor, ppr: tensor, parameters: tl.tuple, leak: tensor, V2: constexpr) -> tuple:
    """The score, the LeakyReLU's slope and result, and the prior's logarithm. `term` is the target's part."""
    _, att_src, ppr_weight, beta = parameters
    mixed = term + (message if V2 else over_channels(message * att_src)) + ppr_weight * ppr
    slope = tl.where(mixed > 0, 1.0, leak)
    activated, log_ppr = mixed * slope, tl.log(tl.maximum(ppr, FLOOR))
    score = (over_channels(activated * att_src) if V2 else activated) + beta * log_ppr
    return score, slope, activated, log_ppr


@triton.jit
def _with_edge(term: tensor, edge_terms: tensor, entry: tensor, valid: tensor, head: tensor, H: constexpr) -> tensor:
    """The target's term and, where v1 has them, the entries' own."""
    if edge_terms is not None:
        term = term + read(edge_terms, entry, H, head, valid & (head < H))
    return term


@triton.jit
def _softmax_step(score: tensor, valid: tensor, top: tensor) -> tuple:
    """A block's unnormalised weights, the new top score, and what earlier sums must be multiplied by."""
    score = tl.where(valid, score, float("-inf"))
    new_top = tl.maximum(top, tl.max(score, 0, keep_dims=True))
    return tl.exp(score - new_top), new_top, tl.exp(top - new_top)


@triton.jit
def _attention(score: tensor, top: tensor, inverse: tensor) -> tensor:
    # A score that is computed again may round above the top one.
    return tl.exp(tl.minimum(score - top, 0.0)) * inverse


@triton.jit(do_not_specialize=SIZES)
def walk_rows(
    out: tensor, attention: tensor, grad_out: tensor, records: tensor,
    indptr: tensor, indices: tensor, scores: tensor,
    source: tensor, target: tensor, att: tensor, ppr_weight: tensor, beta: tensor, edge_terms: tensor, seed: tensor,
    targets: tensor, nodes: tensor, entries: tensor, leak: tensor, threshold: tensor, scale: tensor,
    H: constexpr, C: constexpr, BLOCK_E: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:  # fmt: skip
    """One target per program, in one pass with a running softmax.

    Without `grad_out`, it writes the output and any `attention`. With it, `out` gets the gradient
    of the target's term, and `records` what `walk_sources` needs.
    """
    V2: constexpr = target is not None
    row = tl.program_id(0).to(tl.int64)
    head, offsets, real = _lanes(H, C, BLOCK_H, BLOCK_C)
    parameters = _parameters(att, ppr_weight, beta, (head, offsets, real), H, C, V2)
    if V2:
        term = read(target, row, H * C, offsets, real)
    else:
        term = over_channels(read(source, row, H * C, offsets, real) * parameters[0])
    if seed is not None:
        key = dropout_key(seed)
    top = tl.full((1, BLOCK_H, 1), LOWEST, tl.float32)
    total = tl.zeros((1, BLOCK_H, 1), tl.float32)
    if grad_out is None:
        result = tl.zeros((1, BLOCK_H, BLOCK_C), tl.float32)
    else:
        grad = read(grad_out, row, H * C, offsets, real)
        # Σ a (δ - mean) slope is kept as two sums, since the mean of δ is known only at the end.
        result, slopes, mean = tl.zeros_like(term), tl.zeros_like(term), tl.zeros_like(total)

    start, stop = row_bounds(indptr, row, entries)
    block, done = tl.arange(0, BLOCK_E)[:, None, None], start
    while done < stop:
        column, ppr, valid = read_entries(indices, scores, done + block, done + block < stop, nodes)
        message = _gather(source, column, valid, H, C, BLOCK_H, BLOCK_C)
        terms = _with_edge(term, edge_terms, done + block, valid, head, H)
        score, slope, _activated, _log_ppr = _score(terms, message, ppr, parameters, leak, V2)
        weight, top, fade = _softmax_step(score, valid, top)
        total = total * fade + over_entries(weight)
        kept = weight
        if seed is not None:
            kept *= keep_factors(key, row, column, head, threshold, scale)
        if grad_out is None:
            result = result * fade + over_entries(kept * message)
        else:
            delta = kept * over_channels(grad * message)
            mean = mean * fade + over_entries(delta)
            result = result * fade + over_entries(delta * slope)
            slopes = slopes * fade + over_entries(weight * slope)
        done += BLOCK_E

    inverse = 1 / tl.maximum(total, 1.0)  # only an empty row's total is below 1
    if grad_out is None:
        write(out, row, H * C, offsets, real, result * inverse)
    else:
        mean *= inverse
        result = (result - mean * slopes) * inverse
        record = records + (row * H + head) * RECORD
        tl.store(record, top, head < H)
        tl.store(record + 1, inverse, head < H)
        tl.store(record + 2, mean, head < H)
        if V2:
            write(out, row, H * C, offsets, real, result * parameters[0])
        else:
            tl.store(record + 3, term, head < H)
            write(out, row, H, head, head < H, result)

    if attention is not None:
        while start < stop:
            column, ppr, valid = read_entries(indices, scores, start + block, start + block < stop, nodes)
            message = _gather(source, column, valid, H, C, BLOCK_H, BLOCK_C)
            terms = _with_edge(term, edge_terms, start + block, valid, head, H)
            score = _score(terms, message, ppr, parameters, leak, V2)[0]
            write(attention, start + block, H, head, valid & (head < H), _attention(score, top, inverse))
            start += BLOCK_E


@triton.jit(do_not_specialize=[*SIZES, "att_parts", "ppr_weight_parts", "beta_parts"])
def walk_sources(
    out: tensor, segment_sums: tensor, att_parts: tensor, ppr_weight_parts: tensor, beta_parts: tensor,
    grad_edge_terms: tensor, places: tensor, grad_out: tensor, grad_terms: tensor, records: tensor,
    indptr: tensor, indices: tensor, scores: tensor,
    source: tensor, target: tensor, att: tensor, ppr_weight: tensor, beta: tensor, edge_terms: tensor, seed: tensor,
    targets: tensor, nodes: tensor, entries: tensor, leak: tensor, threshold: tensor, scale: tensor,
    H: constexpr, C: constexpr, BLOCK_E: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:  # fmt: skip
    """The sources' gradients, over the transposed matrix, and each program's part of the parameters'.

    A first launch, without `segment_sums`, sums the hubs' segments into `out`. The second takes
    those sums and does the rest. With `edge_terms`, `places` has each entry's position before transposing.
    """
    V2: constexpr = target is not None
    SEGMENTS: constexpr = segment_sums is None
    head, offsets, real = _lanes(H, C, BLOCK_H, BLOCK_C)
    parameters = _parameters(att, ppr_weight, beta, (head, offsets, real), H, C, V2)
    att_dst, att_src, own_ppr_weight, _ = parameters
    if seed is not None:
        key = dropout_key(seed)
    grad_att_dst, grad_att_src = tl.zeros_like(att_dst), tl.zeros_like(att_src)
    grad_ppr_weight, grad_beta = tl.zeros_like(own_ppr_weight), tl.zeros((1, BLOCK_H, 1), tl.float32)

    program = tl.program_id(0).to(tl.int64)
    task, tasks = program, entries // SEGMENT if SEGMENTS else nodes
    while task < tasks:
        node, start, stop, first, last = share_of_work(indptr, task, nodes, entries, SEGMENTS)
        message = read(source, node, H * C, offsets, real)
        result, grad_mixed = tl.zeros_like(message), tl.zeros_like(own_ppr_weight)
        while start < stop:
            positions, start = next_positions(start, first, last, BLOCK_E)
            row, ppr, valid = read_entries(indices, scores, positions, positions < stop, targets)
            grad = _gather(grad_out, row, valid, H, C, BLOCK_H, BLOCK_C)
            fields = _gather(records, row, valid, H, RECORD, BLOCK_H, RECORD)
            even, odd = tl.split(fields.reshape(BLOCK_E, BLOCK_H, 1, 2, 2))
            top, mean = tl.split(even)
            inverse, term = tl.split(odd)
            if V2:
                term = _gather(target, row, valid, H, C, BLOCK_H, BLOCK_C)
            if edge_terms is not None:
                entry = tl.load(places + positions, valid, other=0)
                term = _with_edge(term, edge_terms, entry, valid, head, H)
            score, slope, activated, log_ppr = _score(term, message, ppr, parameters, leak, V2)
            weight = _attention(score, top, inverse)
            kept = weight
            if seed is not None:
                kept *= keep_factors(key, row, node, head, threshold, scale)
            grad_score = kept * over_channels(grad * message) - weight * mean
            result += over_entries(kept * grad)
            grad_mixed += over_entries(grad_score * slope)
            grad_ppr_weight += over_entries(grad_score * slope * ppr)
            grad_beta += over_entries(grad_score * log_ppr)
            if V2:
                grad_att_dst += over_entries(grad_score * activated)
            if edge_terms is not None:
                write(grad_edge_terms, entry, H, head, valid & (head < H), grad_score * slope)

        result += grad_mixed * att_src
        if not V2:
            grad_att_src += grad_mixed * message
        if not SEGMENTS:
            result = add_segments(result, segment_sums, first, last, H * C, offsets, real)
            if not V2:
                grad_term = read(grad_terms, node, H, head, head < tl.where(node < targets, H, 0))
                result += grad_term * att_dst
                grad_att_dst += grad_term * message
        write(out, task, H * C, offsets, real, result)
        task += tl.num_programs(0)

    write(beta_parts, program, H, head, head < H, grad_beta)
    if V2:
        write(att_parts, program, H * C, offsets, real, grad_att_dst)
        write(ppr_weight_parts, program, H * C, offsets, real, grad_ppr_weight * att_dst)
    else:
        write(att_parts, 2 * program, H * C, offsets, real, grad_att_dst)
        write(att_parts, 2 * program + 1, H * C, offsets, real, grad_att_src)
        write(ppr_weight_parts, program, H, head, head < H, grad_ppr_weight)
