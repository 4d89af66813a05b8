"""Reading SciPy matrices whose arrays may be corrupt, which SciPy's own routines would crash on."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import kernels
from pprcore._helpers import checks

BLOCK = 2**18  # entries handled at once, where the arrays may be larger than memory


class CsrArrays(NamedTuple):
    """A sparse matrix in the types that the kernels take."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, matrix: Any) -> "CsrArrays":
        """Copy a checked CSR or CSC matrix."""
        with np.errstate(over="ignore"):
            return cls(
                matrix.indptr.astype(np.int64),
                matrix.indices.astype(np.int32),
                matrix.data.astype(np.float32),
            )

    def transposed(self, columns: int) -> "CsrArrays":
        """The transpose of checked arrays, which the backward pass walks."""
        return CsrArrays(*kernels.batch.transposed(*self, columns))


def check_structure(name: str, matrix: Any) -> None:
    """Raise unless every stored index of a two-dimensional sparse matrix lies inside it."""
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, not shape {matrix.shape}")
    rows, columns = matrix.shape
    if max(rows, columns) > checks.MAX_NODES:
        raise ValueError(f"{name} has shape {matrix.shape}, and the limit is {checks.MAX_NODES:,} nodes")
    if matrix.format == "coo":
        if not len(matrix.row) == len(matrix.col) == len(matrix.data):
            raise ValueError(f"{name} is corrupt: its rows, columns and values differ in length")
        checks.in_range(name, matrix.row, rows)
        checks.in_range(name, matrix.col, columns)
    elif matrix.format == "lil":
        if len(matrix.rows) != rows or list(map(len, matrix.rows)) != list(map(len, matrix.data)):
            raise ValueError(f"{name} is corrupt: its rows and values differ in length")
        checks.in_range(name, np.fromiter(chain.from_iterable(matrix.rows), np.int64), columns)
    elif matrix.format in ("csr", "csc", "bsr"):
        if matrix.format == "bsr":
            rows, columns = rows // matrix.blocksize[0], columns // matrix.blocksize[1]
        major, minor = (columns, rows) if matrix.format == "csc" else (rows, columns)
        check_compressed(name, matrix.indptr, matrix.indices, len(matrix.data), (major, minor))


def check_compressed(
    name: str, indptr: NDArray[Any], indices: NDArray[Any], values: int, shape: tuple[int, int]
) -> None:
    if indptr.dtype.kind not in "iu" or indices.dtype.kind not in "iu":
        raise TypeError(f"{name} is corrupt: indptr and indices must be integers")
    if indptr.shape != (shape[0] + 1,) or indptr[0] != 0 or not indptr[-1] == len(indices) == values:
        raise ValueError(f"{name} is corrupt: indptr, indices and the values disagree in length")
    if (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"{name} is corrupt: indptr decreases")
    checks.in_range(name, indices, shape[1])


def is_canonical(indptr: NDArray[Any], indices: NDArray[Any]) -> bool:
    """Whether each row of checked arrays is sorted and distinct."""
    for start in range(0, len(indices), BLOCK):
        block = indices[start : start + BLOCK + 1]
        rising = block[1:] > block[:-1]
        first, last = np.searchsorted(indptr, np.array([start, start + len(rising)], indptr.dtype), "right")
        rising[indptr[first:last] - (start + 1)] = True
        if not rising.all():
            return False
    return True


def blocks(indptr: NDArray[np.int64]) -> Iterator[tuple[slice, NDArray[np.int32]]]:
    """Consecutive ranges of entries, each with its entries' rows."""
    for start in range(0, indptr[-1], BLOCK):
        first, last = np.searchsorted(indptr, [start, start + BLOCK], "right")
        rows = row_of_entries(indptr[first - 1 : last + 1].clip(start, start + BLOCK))
        yield slice(start, start + BLOCK), rows + np.int32(first - 1)


def csr_from_arrays(values: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], columns: int) -> sp.csr_array:
    """Wrap trusted arrays. A 64-bit indptr would make SciPy copy the indices to 64 bits too."""
    if indptr[-1] < 2**31:
        indptr = indptr.astype(np.int32, copy=False)
    return sp.csr_array((values, indices, indptr), shape=(len(indptr) - 1, columns))


def row_of_entries(indptr: NDArray[Any]) -> NDArray[np.int32]:
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))
