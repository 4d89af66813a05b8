"""Checking the sparse matrices that users hand to a backend."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pprcore._helpers.sparse import CsrArrays, check_structure


def checked_arrays(name: str, matrix: Any) -> CsrArrays:
    """Copy a SciPy matrix of finite values. Explicit zeros stay, and so does the order of a CSR matrix."""
    if not sp.issparse(matrix):
        raise TypeError(f"{name} must be a SciPy sparse matrix, not {type(matrix).__name__}")
    check_structure(name, matrix)
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {matrix.dtype}")
    arrays = CsrArrays.of(matrix.tocsr())
    if not np.isfinite(arrays.values).all():
        raise ValueError(f"{name} holds a value that is NaN, infinite or too large for float32")
    return arrays


def neighbor_arrays(ppr: Any, targets_first: bool = False) -> CsrArrays:
    """Validate and copy the matrix that both backends' ``Neighbors.from_csr`` take."""
    arrays = checked_arrays("ppr", ppr)
    rows, columns = ppr.shape
    if rows > columns:
        raise ValueError(f"ppr has shape {ppr.shape}: more targets than nodes")
    if rows < columns and not targets_first:
        raise ValueError(
            f"ppr has shape {ppr.shape} and is not square. Pass targets_first=True if its rows belong to "
            f"the first {rows} nodes; pprcore.batches.receptive_field reorders other targets"
        )
    if arrays.values.size and arrays.values.min() < 0:
        raise ValueError("ppr holds a negative score")
    return arrays
