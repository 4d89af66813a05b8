"""Some rows of a matrix that may be sparse, memory-mapped or computed on demand, at the cost of those rows alone."""

from abc import ABC, abstractmethod
from math import prod
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import kernels
from pprcore._helpers import checks
from pprcore._helpers.sparse import check_structure, csr_from_arrays

Positions = NDArray[np.int64]


class RowSource(ABC):
    """A matrix that is never held whole."""

    shape: tuple[int, int]

    @abstractmethod
    def take(self, nodes: NDArray[np.integer]) -> Any:
        """The rows of checked `nodes`, as an array or a ``csr_array``."""


class Rows(NamedTuple):
    """Checked CSR rows. A SciPy matrix takes longer to make than a small batch's rows take to copy."""

    data: NDArray[Any]
    indices: NDArray[np.int32]
    indptr: Positions
    columns: int

    @classmethod
    def of(cls, matrix: sp.csr_array) -> "Rows":
        indices, indptr = matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64, copy=False)
        return cls(matrix.data, indices, indptr, matrix.shape[1])


def take_rows(matrix: Any, nodes: NDArray[np.integer]) -> Any:
    """A copy of the rows of checked `nodes`, from an array, a CSR matrix or a `RowSource`."""
    if isinstance(matrix, RowSource):
        return matrix.take(nodes)
    return csr_from_arrays(*take_sparse(matrix, nodes)) if sp.issparse(matrix) else copy_runs(matrix, nodes)[0]


def take_sparse(matrix: Any, nodes: NDArray[np.integer]) -> Rows:
    """SciPy's indexing would trust `indptr`, and copy all indices whose type differs from it."""
    if isinstance(matrix, RowSource):
        return Rows.of(matrix.take(nodes))
    runs = _runs(matrix.indptr, nodes, min(len(matrix.indices), len(matrix.data)))
    indices, data = copy_runs(matrix.indices, *runs)[0], copy_runs(matrix.data, *runs)[0]
    checks.in_range("a sparse matrix", indices, matrix.shape[1])
    return Rows(data, indices.astype(np.int32, copy=False), runs[1], matrix.shape[1])


def locate_rows(indptr: NDArray[Any], nodes: NDArray[np.integer], stored: int) -> tuple[Positions, Positions]:
    """The offsets of some CSR rows put end to end, and where their entries stand among the `stored` ones."""
    starts, offsets = _runs(indptr, nodes, stored)
    return offsets, _entries(starts, offsets)


def _runs(indptr: NDArray[Any], nodes: NDArray[np.integer], stored: int) -> tuple[Positions, Positions]:
    indptr = indptr if indptr.dtype == np.int32 else indptr.astype(np.int64, copy=False)
    return kernels.batch.locate_runs(indptr, nodes.astype(np.int64), stored)


def _entries(starts: NDArray[np.integer], offsets: Positions) -> Positions:
    return np.repeat(starts - offsets[:-1], np.diff(offsets)) + np.arange(offsets[-1])


def copy_runs(array: Any, starts: NDArray[np.integer], offsets: Positions | None = None) -> tuple[Any, bool]:
    """Runs of rows, by default of one each, and whether they are known to be finite float32."""
    words, rest = divmod(array.itemsize * prod(array.shape[1:]), 4)
    if rest or array.dtype.kind not in "biuf" or not (array.flags.c_contiguous and array.flags.aligned):
        return array[starts if offsets is None else _entries(starts, offsets)], False
    offsets = np.arange(len(starts) + 1) if offsets is None else offsets
    rows = np.empty((offsets[-1], *array.shape[1:]), array.dtype)
    source, out = (np.ndarray((len(part), words), np.uint32, part) for part in (array, rows))
    finite = kernels.batch.copy_runs(source, np.ascontiguousarray(starts, np.int64), offsets, out)
    return rows, finite and array.dtype == np.float32


def checked_features(features: Any) -> Any:
    """An array, a CSR matrix or a `RowSource` of numbers. What is one of these already is not copied."""
    if isinstance(features, RowSource):
        return features
    if hasattr(features, "to_sparse_coo") and "sparse" in str(features.layout):
        features = from_sparse_tensor(features)
    if sp.issparse(features):
        check_structure("features", features)
        features = features.tocsr()
    else:
        features = checks.array("features", features)
    if features.dtype.kind not in "biuf":
        raise TypeError(f"features must hold numbers, not {features.dtype}")
    if features.ndim != 2 or not features.shape[1]:
        raise ValueError(f"features must have shape (nodes, features), not {features.shape}")
    return features


def from_sparse_tensor(tensor: Any) -> Any:
    """A SciPy view of a sparse torch matrix, with half precision widened."""
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if str(tensor.layout) == "torch.sparse_csr":
        parts = tensor.values().numpy(), tensor.col_indices().numpy(), tensor.crow_indices().numpy()
        return sp.csr_array(parts, shape=tensor.shape)
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((tensor.values().numpy(), tensor.indices().numpy()), shape=tensor.shape)
