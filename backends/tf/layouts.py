"""The transposed layouts that the backward kernel walks, built once for each distinct matrix.

A callback gets fresh copies of its arrays at every step, so a matrix is recognised by its content.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pprcore._helpers import checks
from pprcore._helpers.sparse import CsrArrays, check_compressed
from pprcore.neighbors.grouping import group_by_row

MOST_BYTES = 2**28
MOST_MATRICES = 256
#: Kept whatever their size: a large graph's features and each layer's neighbours.
FEWEST_MATRICES = 4

_lock = Lock()
_recent: OrderedDict[Any, tuple[list[NDArray[Any]], Any, int]] = OrderedDict()


def remembered(build: Callable[..., Any]) -> Callable[..., Any]:
    """Cache a function from arrays to a tuple of arrays. A sample finds the entry; a full comparison confirms it."""

    @wraps(build)
    def recall(*arrays: NDArray[Any]) -> Any:
        key = build, *((a.shape, a.dtype, a[:: 1 + len(a) // 64].tobytes()) for a in arrays)
        with _lock:
            entry = _recent.pop(key, None)
        if entry is None or not all(map(np.array_equal, entry[0], arrays)):
            copies = [array.copy() for array in arrays]
            result = build(*copies)
            entry = copies, result, sum(array.nbytes for array in (*copies, *result))
        with _lock:
            _recent[key] = entry
            while len(_recent) > FEWEST_MATRICES and (
                len(_recent) > MOST_MATRICES or sum(size for *_, size in _recent.values()) > MOST_BYTES
            ):
                _recent.popitem(last=False)
        return entry[1]

    return recall


@remembered
def transposed(indptr: NDArray[Any], indices: NDArray[Any], scores: NDArray[Any], shape: NDArray[Any]) -> CsrArrays:
    rows, columns = map(int, shape)
    check_compressed("neighbors", indptr, indices, len(scores), (rows, columns))
    return CsrArrays(indptr, indices, scores).transposed(columns)


class Layout(NamedTuple):
    """A CSR pattern, and where each of its entries stands among a COO matrix's values."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    order: NDArray[np.int32]

    def filled(self, values: NDArray[np.float32]) -> CsrArrays:
        return CsrArrays(self.indptr, self.indices, values.take(self.order))


@remembered
def compressed(pairs: NDArray[Any], shape: NDArray[Any], axis: NDArray[Any]) -> Layout:
    """The layout of a COO matrix (`axis` is [0]) or of its transpose ([1]). Dropout changes only the values."""
    major, minor = int(axis[0]), 1 - int(axis[0])
    for side in (major, minor):
        checks.in_range("x", pairs[:, side], int(shape[side]))
    indptr, order = group_by_row(pairs[:, major], int(shape[major]))
    return Layout(indptr, pairs[order, minor].astype(np.int32), order)
