"""Whether the features given for prediction look like those of training."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import bdtrc

from pprgat.columns.curves import Floats, Integers, count_missing, sorted_columns
from pprgat.columns.frames import Column

#: The share of a feature's non-zero training values that lie on each side of its usual sizes.
TAIL = 0.05


def profile(sample: sp.csr_array) -> Floats:
    """(3, features): the share that is missing, and the bounds of the usual size of a value that is not 0."""
    sizes = sorted_columns(abs(sample))
    counts, values = np.diff(sizes.indptr), np.r_[sizes.data, 0]
    tail = (TAIL * counts).astype(np.int64)
    low, high = values[sizes.indptr[:-1] + tail], values[sizes.indptr[1:] - 1 - tail]
    enough = tail > 0  # a handful of values do not show what is usual
    return np.stack([count_missing(sample) / sample.shape[0], low * enough, np.where(enough, high, np.inf)])


def changes(
    sample: sp.csr_array, trained: Floats, owners: Integers, columns: list[Column] | None
) -> Iterator[tuple[str, Integers]]:
    """What is wrong, and the columns that it is wrong with."""
    (rows, width), (blank, low, high) = sample.shape, trained
    sizes, features, missing = abs(sample.data), sample.indices, count_missing(sample)
    yield "are blank, or mostly so", np.unique(owners[_unusual(missing, rows, blank)])

    # The slack lets float32 copies of the training values pass.
    outside = np.bincount(
        features[(sizes < 0.999999 * low[features]) | (sizes > 1.000001 * high[features])], None, width
    )
    far = _unusual(outside, np.bincount(features, minlength=width) - missing, 2 * TAIL)
    yield "are far from the training values, perhaps in other units", np.unique(owners[far])

    unseen = []
    for number, column in enumerate(columns or ()):
        if column.is_text:
            own = np.flatnonzero(owners == number)
            empty = np.count_nonzero(np.diff(sample[:, own].indptr) == 0)
            unseen += [number] if _unusual(empty, rows - missing[own[0]], column.unseen) else []
    yield "mostly hold values that training did not see", np.array(unseen, np.int64)


def _unusual(count: Any, total: Any, usual: Any) -> NDArray[np.bool_]:
    """Whether `count` of `total` is over halfway from the `usual` share to all, and not by chance."""
    return (2 * count > total * (1 + usual)) & (bdtrc(count - 1, total, np.maximum(usual, 0.02)) < 1e-6)
