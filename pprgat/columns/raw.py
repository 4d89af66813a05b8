"""Features as numbers before they are scaled: a dense or sparse matrix, or a frame's two side by side."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers.rows import take_rows
from pprgat.columns.curves import Integers
from pprgat.columns.frames import Column
from pprgat.reading.sources import listed

BLOCK_CELLS = 2**20


class Part(NamedTuple):
    #: Dense or CSR.
    values: Any
    #: The feature that each of its columns holds.
    features: Integers


def parts_of(frame: pl.DataFrame, columns: list[Column]) -> list[Part]:
    """The numbers and the terms of `columns`, whose features are numbered in that order."""
    series = frame.to_dict()
    if lacking := [column.name for column in columns if column.name not in series]:
        raise ValueError(f"features lacks columns that the model was trained on: {listed(lacking)}")
    blocks = []
    for column in columns:
        cells = series[column.name]
        try:
            blocks.append(column.terms(cells) if column.is_text else column.numbers(cells))
        except (pl.exceptions.PolarsError, TypeError):
            held = f"a vector of {column.size} numbers" if column.kind == "vector" else f"the kind {column.kind!r}"
            raise ValueError(f"column {column.name!r} holds {cells.dtype}, but was trained as {held}") from None
    is_text = np.repeat([column.is_text for column in columns], [block.shape[1] for block in blocks])
    parts = []
    if dense := [block for block in blocks if not sp.issparse(block)]:
        parts.append(Part(np.ascontiguousarray(np.vstack([block.T for block in dense]).T), np.flatnonzero(~is_text)))
    if sparse := [block for block in blocks if sp.issparse(block)]:
        parts.append(Part(sp.hstack(sparse, format="csr"), np.flatnonzero(is_text)))
    return parts


def in_blocks(parts: list[Part], rows: NDArray[np.integer]) -> list[NDArray[np.integer]]:
    """`rows`, cut so that a dense copy of each piece is small."""
    dense_width = sum(len(features) for values, features in parts if not sp.issparse(values))
    return np.array_split(rows, len(rows) * dense_width // BLOCK_CELLS + 1)


def stacked(parts: list[Part], rows: NDArray[np.integer]) -> sp.csr_array:
    """Some rows of all the features, as float64 without stored zeros."""
    blocks = [
        sp.hstack([_as_csr(take_rows(values, block)) for values, _ in parts], format="csr")
        for block in in_blocks(parts, rows)
    ]
    sample = sp.csr_array(sp.vstack(blocks, format="csr"))
    sample.eliminate_zeros()
    features = np.concatenate([features for _, features in parts])
    return sp.csr_array((sample.data, features[sample.indices], sample.indptr), shape=sample.shape)


def _as_csr(values: Any) -> sp.csr_array:
    return sp.csr_array(values.astype(np.float64))


def spread(rows: int, most: int) -> Integers:
    """Up to `most` of the rows, always the same. A fixed stride could fall in step with the data."""
    return np.arange(rows) if rows <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def normalized(blocks: list[Any], order: int) -> list[Any]:
    """Matrices that stand side by side, with an L1 or L2 norm of 1 in each row that is not all 0."""
    blocks, sums = [block.astype(np.float64) for block in blocks], np.zeros(1)
    for block in blocks:
        powers = abs(block) ** order
        np.nan_to_num(powers.data if sp.issparse(powers) else powers, copy=False)
        sums = sums + np.asarray(powers.sum(axis=1)).ravel()
    return [sp.diags_array(np.where(sums, sums, 1) ** (-1 / order)) @ block for block in blocks]
