"""What the kernels share: walking a CSR row, reading tables, and dropout.

Every tile has the axes (entries, heads, channels), of length 1 where it does not vary. Offsets are
64-bit. Row bounds are clamped and columns are masked, so no value in a matrix can lead outside it.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from backends.torch import hashing

#: A run of this many entries that lies inside one row is summed by a program of its own.
SEGMENT = constexpr(256)

SEED_STEP, SEED_MIX = map(constexpr, hashing.SEED_FACTORS)
TARGET_STEP, SOURCE_STEP, HEAD_STEP = map(constexpr, hashing.COUNTER_STEPS)
FIRST_MIX, SECOND_MIX = map(constexpr, hashing.COUNTER_FACTORS)


@triton.jit
def read(table: tensor, node: tensor, width: constexpr, offsets: tensor, mask: tensor) -> tensor:
    return tl.load(table + node * width + offsets, mask, other=0.0).to(tl.float32)


@triton.jit
def write(table: tensor, node: tensor, width: constexpr, offsets: tensor, mask: tensor, values: tensor) -> None:
    tl.store(table + node * width + offsets, values.to(table.dtype.element_ty), mask)


@triton.jit
def over_entries(tile: tensor) -> tensor:
    return tl.sum(tile, 0, keep_dims=True)


@triton.jit
def over_channels(tile: tensor) -> tensor:
    return tl.sum(tile, 2, keep_dims=True)


@triton.jit
def row_bounds(indptr: tensor, row: tensor, entries: tensor) -> tuple:
    start = tl.minimum(tl.maximum(tl.load(indptr + row), 0), entries)
    return start, tl.minimum(tl.maximum(tl.load(indptr + row + 1), start), entries)


@triton.jit
def read_entries(indices: tensor, values: tensor, positions: tensor, present: tensor, columns: tensor) -> tuple:
    """The entries' columns and values, and which of them count."""
    column = tl.load(indices + positions, present, other=-1)
    return column.to(tl.int64), tl.load(values + positions, present, other=0.0), (column >= 0) & (column < columns)


@triton.jit
def share_of_work(indptr: tensor, task: tensor, rows: tensor, entries: tensor, SEGMENTS: constexpr) -> tuple:
    """A task's row, its entries from start to stop, and the segments first to last that it leaves out.

    With SEGMENTS the task is a segment, and has no entries unless one row holds all of it.
    Otherwise the task is a row, which leaves out just those segments.
    """
    if SEGMENTS:
        start, row, above = task * SEGMENT, task * 0, rows.to(tl.int64)
        while above - row > 1:
            middle = (row + above) // 2
            reached = tl.load(indptr + middle) <= start
            row, above = tl.where(reached, middle, row), tl.where(reached, above, middle)
        stop = tl.where(tl.load(indptr + row + 1) >= start + SEGMENT, start + SEGMENT, start)
        first, last = task, task
    else:
        row = task
        start, stop = row_bounds(indptr, row, entries)
        first = (start + SEGMENT - 1) // SEGMENT
        last = tl.maximum(stop // SEGMENT, first)
    return row, start, stop, first, last


@triton.jit
def next_positions(start: tensor, first: tensor, last: tensor, BLOCK_E: constexpr) -> tuple:
    """A block of positions that jumps over the segments first to last, and where the next one starts."""
    cut, gap = first * SEGMENT, (last - first) * SEGMENT
    positions, after = start + tl.arange(0, BLOCK_E)[:, None, None], start + BLOCK_E
    jump = tl.where(start <= cut, gap, 0)
    return positions + tl.where(positions >= cut, jump, 0), after + tl.where(after > cut, jump, 0)


@triton.jit
def add_segments(
    total: tensor, sums: tensor, first: tensor, last: tensor, width: constexpr, offsets: tensor, mask: tensor
) -> tensor:
    while first < last:
        segments = first + tl.arange(0, 4)[:, None, None]
        total += over_entries(read(sums, segments, width, offsets, mask & (segments < last)))
        first += 4
    return total


@triton.jit
def dropout_key(seed: tensor) -> tensor:
    """See `hashing`, which this and `keep_factors` follow bit for bit."""
    key = (tl.load(seed).to(tl.uint64) + 1) * SEED_STEP
    return (((key ^ (key >> 31)) * SEED_MIX) >> 32).to(tl.uint32)


@triton.jit
def keep_factors(key: tensor, target: tensor, source: tensor, head: tensor, threshold: tensor, scale: tensor) -> tensor:
    counter = key + head.to(tl.uint32) * HEAD_STEP
    counter += target.to(tl.uint32) * TARGET_STEP + source.to(tl.uint32) * SOURCE_STEP
    counter = (counter ^ (counter >> 16)) * FIRST_MIX
    counter = (counter ^ (counter >> 13)) * SECOND_MIX
    return tl.where((counter >> 8).to(tl.int32) < threshold, 0.0, scale)
