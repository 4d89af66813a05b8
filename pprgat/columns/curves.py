"""How each feature is scaled: a piecewise linear curve, fitted on a sample of rows."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import ndtri

from pprcore import kernels
from pprcore._helpers.sparse import row_of_entries

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

ROW_LENGTH = 3.0  # chosen on validation scores
#: Between -3 and 3, a curve stays within this distance of the exact normal scores.
STEP = 0.4
#: All the words together, or one column of vectors, may weigh as much as this many columns of numbers.
MOST_WEIGHT = 16.0
LARGEST = float(np.finfo(np.float32).max)


class Curves(NamedTuple):
    """In the layout that `pprcore.kernels.curves.interpolate` describes."""

    starts: Integers
    knots: Floats
    levels: Floats
    slopes: Floats
    fill: Floats

    @classmethod
    def lines(cls, offset: Floats, factor: Floats, missing: Floats) -> "Curves":
        """``(x - offset) * factor``, where NaN stands for `missing`."""
        return cls(np.arange(len(offset) + 1), offset, np.zeros(len(offset)), factor, (missing - offset) * factor)

    def at(self, values: NDArray[Any], features: NDArray[np.integer], dtype: type = np.float64) -> NDArray[Any]:
        """The levels of `values`, whose last axis runs over `features`."""
        precision = np.float32 if values.dtype == np.float32 else np.float64
        rows: NDArray[Any] = np.ascontiguousarray(np.atleast_2d(values), precision)
        out: NDArray[Any] = np.empty(rows.shape, dtype)
        if not kernels.curves.interpolate(rows, features.astype(np.int64, copy=False), *self, out):
            raise ValueError("features holds a value that is infinite or too large for float32")
        return out.reshape(values.shape)

    def at_zero(self) -> Floats:
        return self.at(np.zeros(len(self.fill)), np.arange(len(self.fill)))

    def times(self, factors: Floats) -> "Curves":
        each = np.repeat(factors, np.diff(self.starts))
        return self._replace(levels=self.levels * each, slopes=self.slopes * each, fill=self.fill * factors)

    def mean_squares(self, sample: sp.csr_array) -> Floats:
        zeros = sample.shape[0] - np.bincount(sample.indices, minlength=sample.shape[1])
        stored = np.bincount(sample.indices, self.at(sample.data, sample.indices) ** 2, sample.shape[1])
        return (stored + zeros * self.at_zero() ** 2) / sample.shape[0]

    def equalized(self, sample: sp.csr_array) -> "Curves":
        """Give all features one root mean square, and keep that of the whole: the lasso then treats them alike."""
        squares = self.mean_squares(sample)
        return self.times(np.sqrt(squares.mean() / np.where(squares > 0, squares, squares.mean() or 1)))


def sorted_columns(sample: sp.csr_array) -> sp.csr_array:
    """A row for each column, with its values in rising order. NaN is left out."""
    order = np.argsort(sample.data)[: np.count_nonzero(~np.isnan(sample.data))]
    places = sample.indices[order], np.arange(len(order))
    return sp.csr_array((sample.data[order].clip(-LARGEST, LARGEST), places), shape=(sample.shape[1], len(order) + 1))


def count_missing(sample: sp.csr_array) -> Integers:
    return np.bincount(sample.indices[np.isnan(sample.data)], minlength=sample.shape[1])


def standard(sample: sp.csr_array, centred: NDArray[np.bool_]) -> Curves:
    """Mean 0 where `centred`, and a root mean square of 1. A constant feature is only centred."""
    known = np.maximum(sample.shape[0] - count_missing(sample), 1)
    offset = centred * np.bincount(sample.indices, np.where(np.isnan(sample.data), 0, sample.data), len(known)) / known
    curves = Curves.lines(offset, np.ones(len(known)), offset)
    spread = np.sqrt(curves.mean_squares(sample) * sample.shape[0] / known)
    return curves.times(1 / np.where(spread > 1e-11 * abs(offset), spread, 1))  # below this, the mean's rounding


def robust(sample: sp.csr_array, owners: Integers, partial: bool) -> Curves:
    """Each value goes to the normal score of its rank, so that no outlier, sentinel or unit matters.

    `owners` gives each feature's column. `partial` says that the sample left rows out.
    """
    feature, value, count = _distinct(sample, partial)

    def total(terms: NDArray[Any]) -> Floats:
        return np.bincount(feature, terms, sample.shape[1]).astype(np.float64)

    # Zeros take at most half the ranks, or a rare word's counts would all be squeezed into the far tail.
    known, is_zero = total(count), value == 0
    ranked = np.where(is_zero, np.minimum(count, np.maximum(known[feature] - count, 1)), count)
    ranks = total(ranked)
    score = ndtri((np.cumsum(ranked) - ranked / 2 - (np.cumsum(ranks) - ranks)[feature]) / ranks[feature])

    # A feature that is mostly 0 keeps its zeros, and one that is never 0 is centred. Between them, it is a blend.
    kept = np.minimum(2 * total(count * is_zero) / known, 1)
    level = score - (kept * total(score * is_zero) + (1 - kept) * total(count * score) / known)[feature]

    # Values other than the commonest get a typical size of 1, so that rare words are not blown up.
    others = known - np.maximum.reduceat(count, np.searchsorted(feature, np.arange(len(known))))
    factors = np.sqrt(others / np.maximum(total(count * level**2), 1e-30))
    weights = others / sample.shape[0]
    gains = _balance(weights, others / known, owners)
    level *= (factors * np.sqrt(gains / ((gains * weights).sum() or 1)) * ROW_LENGTH)[feature]

    # The knots are the values on both sides of each step in the score, so a gap beside a sentinel costs nothing.
    steps = (np.diff(np.floor(score.clip(-3, 3) / STEP)) != 0) | (np.diff(feature) != 0)
    knot = np.r_[True, steps] | np.r_[steps, True] | is_zero
    feature, value, level = feature[knot], value[knot], level[knot]
    slopes = np.zeros(len(value))
    np.divide(np.diff(level), np.maximum(np.diff(value), 1e-300), out=slopes[:-1], where=np.diff(feature) == 0)
    return Curves(np.searchsorted(feature, np.arange(len(known) + 1)), value, level, slopes, np.zeros(len(known)))


def _distinct(sample: sp.csr_array, partial: bool) -> tuple[NDArray[np.integer], Floats, Integers]:
    """Each feature's distinct values in rising order, at least one, and how often each occurs."""
    columns = sorted_columns(sample)
    feature, stored = row_of_entries(columns.indptr), np.diff(columns.indptr)
    first = np.flatnonzero((np.diff(columns.data, prepend=np.nan) != 0) | (np.diff(feature, prepend=-1) != 0))
    distinct = feature[first], columns.data[first], np.diff(first, append=len(feature))
    zeros = np.maximum(sample.shape[0] - count_missing(sample) - stored, stored == 0)
    with_zeros = np.flatnonzero(zeros)
    unseen = np.flatnonzero((stored == 0) & partial)  # perhaps a rare word, so it is given a 1
    extra = np.r_[with_zeros, unseen], np.r_[0.0 * with_zeros, np.ones(len(unseen))]
    counts = np.r_[zeros[with_zeros], np.ones(len(unseen), np.int64)]
    feature, value, count = (np.concatenate(pair) for pair in zip(distinct, (*extra, counts), strict=True))
    order = np.argsort(3 * feature + np.sign(value), kind="stable")
    return feature[order], value[order], count[order]


def _balance(weights: Floats, variety: Floats, owners: Integers) -> Floats:
    """Factors for the features' mean squares, so that many words or a long vector do not drown a few numbers."""
    gains = MOST_WEIGHT / np.maximum(np.bincount(owners, weights), MOST_WEIGHT)[owners]
    numeric = np.maximum(2 * variety - 1, 0)  # 1 where values hardly repeat, 0 where most are the same
    words, numbers = (gains * weights) @ (1 - numeric), (gains * weights) @ numeric
    return gains * (1 + numeric * max(words / max(numbers, MOST_WEIGHT) - 1, 0))
