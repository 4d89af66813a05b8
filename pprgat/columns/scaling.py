"""Feature scaling. Sparse features stay sparse."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers.rows import RowSource, take_rows

ROW_LENGTH = 3.0  # chosen on validation scores
CENTRED_ABOVE, SPARSE_BELOW = 0.9, 0.4
BLOCK_CELLS = 2**16
#: The rows that decide whether scaled features are sparse.
SAMPLE_ROWS = 4096


def normalize_rows(features: Any, order: int) -> Any:
    """Give each row an L1 or L2 norm of 1. A row of zeros stays as it is."""
    norms = np.asarray((abs(features).astype(np.float64) ** order).sum(axis=1)).ravel() ** (1 / order)
    factors = 1 / np.where(norms > 0, norms, 1)
    return (sp.diags_array(factors) @ features).astype(np.float32)


def standardize(features: Any, rows: NDArray[np.integer]) -> Any:
    """Scale each column by its statistics on `rows`. A constant column is only centred, a sparse one never."""
    sample = features[rows].astype(np.float64)
    if sp.issparse(features):
        spread = np.sqrt(np.asarray(sample.power(2).mean(axis=0)).ravel())
        return (features @ sp.diags_array(1 / np.where(spread > 0, spread, 1))).astype(np.float32)
    spread = sample.std(axis=0)
    return ((features - sample.mean(axis=0)) / np.where(np.ptp(sample, axis=0) > 0, spread, 1)).astype(np.float32)


def equalize(features: Any, rows: NDArray[np.integer] | slice) -> Any:
    """Give all columns one root mean square on `rows`, and keep that of the whole: the lasso then treats them alike."""
    (squares,) = _column_sums(features[rows], lambda x, column: [np.square(x, dtype=np.float64)])
    factors = np.sqrt(squares.mean() / np.where(squares > 0, squares, squares.mean() or 1))
    return (features @ sp.diags_array(factors)).astype(np.float32)


def scale(features: Any, method: str, train: NDArray[np.integer]) -> Any:
    if method == "standard":
        return standardize(features, train)
    return features if method == "none" else normalize_rows(features, {"l1": 1, "l2": 2}[method])


@dataclass(frozen=True, eq=False)
class Scaler:
    """``(features - offset) * factor``, learned once and saved with a model. NaN stands for the column's `mean`."""

    mean: NDArray[np.float64]
    offset: NDArray[np.float64]
    factor: NDArray[np.float64]
    #: The input's columns, in the order of the above; None if that is their own.
    order: NDArray[np.int64] | None = None

    @classmethod
    def fit(cls, features: Any) -> "Scaler":
        """Standardise the columns that are nearly never 0, and give the others' non-zeros a typical size of 1.

        Word counts thus stay sparse and rare words are not blown up. One more factor gives rows a
        root-mean-square length of `ROW_LENGTH`, so that one learning rate suits any number of features.
        """
        missing, used, sums = _column_sums(features, _counts)
        known = np.maximum(features.shape[0] - missing, 1)
        mean = sums / known
        centred = used > CENTRED_ABOVE * known
        offset = np.where(centred, mean, 0)
        (squares,) = _column_sums(features, lambda x, column: [_squares(x, offset[column])])
        squares += (known - used) * offset**2
        # Below this, a column's spread is the rounding of its mean.
        varies = squares > known * (1e-9 * offset) ** 2
        factor = varies * np.sqrt(np.where(centred, known, used) / np.where(varies, squares, 1))
        length = np.sqrt((squares * factor**2).sum() / features.shape[0])
        return cls(mean, offset, factor * ROW_LENGTH / (length or 1))

    def transform(self, features: Any, sparse: bool | None = None) -> Any:
        """Float32. By default, sparse if most values are then 0, whichever way they came."""
        features = features if self.order is None else features[:, self.order]
        rows, width = features.shape
        if sp.issparse(features):
            scaled = sp.csr_array(features, dtype=np.float64, copy=True)
            scaled.data = np.where(np.isnan(scaled.data), self.mean[scaled.indices], scaled.data)
            if self.offset.any():
                scaled = scaled - sp.csr_array(np.ones((rows, 1))) @ sp.csr_array(self.offset[None])
            scaled.data *= self.factor[scaled.indices]
            scaled = scaled.astype(np.float32)
            scaled.eliminate_zeros()
            sparse = scaled.nnz < SPARSE_BELOW * rows * width if sparse is None else sparse
            return scaled if sparse else scaled.toarray()
        scaled = np.empty(features.shape, np.float32)
        for block in _blocks(*features.shape):
            values = features[block].astype(np.float64)
            if np.isnan(features[block].min()):
                np.copyto(values, self.mean, where=np.isnan(values))
            values -= self.offset
            values *= self.factor
            scaled[block] = values
        sparse = bool(np.count_nonzero(scaled) < SPARSE_BELOW * rows * width) if sparse is None else sparse
        return sp.csr_array(scaled) if sparse else scaled


class Scaled(RowSource):
    """Features that are scaled as their rows are read, so that they are never copied whole."""

    def __init__(self, scaler: Scaler, features: Any) -> None:
        self.scaler, self.features, self.shape = scaler, features, features.shape
        sample = np.linspace(0, self.shape[0] - 1, min(self.shape[0], SAMPLE_ROWS)).astype(np.intp)
        scaled = scaler.transform(take_rows(features, sample))
        self.sparse, self.whole = sp.issparse(scaled), scaled if len(sample) == self.shape[0] else None

    def take(self, nodes: NDArray[np.integer]) -> Any:
        if self.whole is not None:
            return take_rows(self.whole, nodes)
        if self.sparse and not sp.issparse(self.features) and len(nodes) > SAMPLE_ROWS:
            parts = np.array_split(nodes, -(-len(nodes) // SAMPLE_ROWS))  # dense, they would be far larger
            return sp.vstack(list(map(self.take, parts)), format="csr")
        return self.scaler.transform(take_rows(self.features, nodes), self.sparse)


def _blocks(rows: int, width: int) -> Iterator[slice]:
    """A few rows at a time, so that float64 copies stay in cache."""
    size = max(1, BLOCK_CELLS // width)
    return (slice(start, start + size) for start in range(0, rows, size))


def _counts(x: Any, column: Any) -> list[Any]:
    """Whether each value is missing, whether it is used, and the value. None stands for all 0."""
    if not np.isnan(x.min()):
        return [None, x != 0, x]
    x, missing = np.nan_to_num(x), np.isnan(x)
    return [missing, x != 0, x]


def _squares(x: Any, offset: Any) -> Any:
    """Of the used values' distances from `offset`."""
    distances = x.astype(np.float64)
    distances -= offset
    unused = (x == 0) | np.isnan(x)
    if unused.any():
        distances[unused] = 0
    return np.square(distances, out=distances)


def _column_sums(features: Any, terms: Callable[[Any, Any], list[Any]]) -> list[NDArray[np.float64]]:
    """The sums of each of ``terms(values, their columns)``, which must be 0 at 0, over a dense or a CSR matrix."""
    sparse, width = sp.issparse(features), features.shape[1]
    sums = [np.zeros(width) for _ in terms(np.zeros(1), 0)]
    for block in _blocks(features.nnz, 1) if sparse else _blocks(*features.shape):
        values = (features.data if sparse else features)[block]
        columns: Any = features.indices[block] if sparse else slice(None)
        for total, term in zip(sums, terms(values, columns), strict=True):
            if term is not None and sparse:
                np.add.at(total, columns, term.astype(np.float64))
            elif term is not None:
                total += term.sum(axis=0, dtype=np.int32 if term.dtype == bool else np.float64)
    return sums
