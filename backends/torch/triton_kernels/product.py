"""A sparse matrix times a dense one, with dropout on the sparse one's entries."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from backends.torch.triton_kernels import tiles


@triton.jit(do_not_specialize=["rows", "columns", "entries", "threshold"])
def multiply_rows(
    out: tensor, segment_sums: tensor, indptr: tensor, indices: tensor, values: tensor, dense: tensor, seed: tensor,
    rows: tensor, columns: tensor, entries: tensor, threshold: tensor, scale: tensor,
    MIRRORED: constexpr, C: constexpr, BLOCK_E: constexpr, BLOCK_C: constexpr,
) -> None:  # fmt: skip
    """One row per program or, in a first launch without `segment_sums`, one segment."""
    SEGMENTS: constexpr = segment_sums is None
    task = tl.program_id(0).to(tl.int64)
    channel = tl.program_id(1) * BLOCK_C + tl.arange(0, BLOCK_C)[None, None, :]
    if seed is not None:
        key = tiles.dropout_key(seed)
    row, start, stop, first, last = tiles.share_of_work(indptr, task, rows, entries, SEGMENTS)
    result = tl.zeros((1, 1, BLOCK_C), tl.float32)
    while start < stop:
        positions, start = tiles.next_positions(start, first, last, BLOCK_E)
        column, weight, valid = tiles.read_entries(indices, values, positions, positions < stop, columns)
        if seed is not None:
            if MIRRORED:
                weight *= tiles.keep_factors(key, column, row, task * 0, threshold, scale)
            else:
                weight *= tiles.keep_factors(key, row, column, task * 0, threshold, scale)
            valid &= weight != 0  # dropout takes most of the features, so read only the rest
        result += tiles.over_entries(weight * tiles.read(dense, column, C, channel, valid & (channel < C)))
    if not SEGMENTS:
        result = tiles.add_segments(result, segment_sums, first, last, C, channel, channel < C)
    tiles.write(out, task, C, channel, channel < C, result)
