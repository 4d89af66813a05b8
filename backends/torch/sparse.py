"""Sparse matrices as tensors, validated once."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import scipy.sparse as sp
import torch
from torch import Tensor

from backends.torch import _compat
from backends.torch.caching import cached
from pprcore._helpers.sparse import CsrArrays
from pprcore.graph import as_graph
from pprcore.neighbors import checked_arrays, graph_neighbors, neighbor_arrays


@dataclass(frozen=True, eq=False, repr=False)
class _Csr:
    indptr: Tensor
    indices: Tensor
    values: Tensor
    #: Of shape (columns, 0). As a size, unlike an int, the number of columns can vary in an exported program.
    extent: Tensor

    @classmethod
    def from_checked(cls, arrays: CsrArrays, columns: int) -> Self:
        """Share arrays that this package has already validated: nothing is checked or copied."""
        indptr, indices, values = map(torch.from_numpy, arrays)
        return cls(indptr, indices, values, values.new_empty(columns, 0))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "extent" not in state:  # version 0.2.0 saved the transpose in its place
            state["extent"] = state["values"].new_empty(len(state["transposed_indptr"]) - 1, 0)
        vars(self).update({field.name: state[field.name] for field in fields(self)})

    @property
    def shape(self) -> tuple[int, int]:
        return self.indptr.shape[0] - 1, self.extent.shape[0]

    @property
    def device(self) -> torch.device:
        return self.indptr.device

    @property
    def csr(self) -> list[Tensor]:
        return [self.indptr, self.indices, self.values]

    def to(self, device: torch.device | str) -> Self:
        """The same matrix on `device`. The values stay float32."""
        moved: dict[str, Any] = {
            field.name: part.to(torch.device(device))
            for field in fields(self)
            if isinstance(part := getattr(self, field.name), Tensor)
        }
        return replace(self, **moved)

    def pairs(self) -> tuple[Tensor, Tensor]:
        """Each entry's row and column, in the order of `indices`."""
        return entry_rows(self.indptr, self.indices), self.indices.long()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, entries={len(self.indices)}, device={self.device})"


@dataclass(frozen=True, eq=False, repr=False)
class Neighbors(_Csr):
    """Row i lists the nodes that i attends to, with their PPR scores."""

    scored: bool = True

    @classmethod
    def from_csr(cls, ppr: sp.sparray | sp.spmatrix, targets_first: bool = False) -> Self:
        """Copy a SciPy matrix, such as the result of ``pprcore.ppr_neighbors``.

        Parameters
        ----------
        ppr
            The scores, none negative. A Boolean matrix has no scores, and serves plain GAT only.
        targets_first
            Allow a matrix of m rows and more columns, whose targets are the first m rows of the features.

        Examples
        --------
        >>> Neighbors.from_csr(sp.csr_array([[0.7, 0.3], [0.0, 1.0]])).scores
        tensor([0.7000, 0.3000, 1.0000])
        """
        refuse_tracing("Building Neighbors")
        neighbors = cls.from_checked(neighbor_arrays(ppr, targets_first), ppr.shape[1])
        return replace(neighbors, scored=False) if ppr.dtype == bool else neighbors

    @classmethod
    def from_graph(cls, graph: Any, num_nodes: int | None = None) -> Self:
        """Each node's out-neighbours and itself, without scores, for plain GAT.

        Parameters
        ----------
        graph, num_nodes
            As for `pprcore.Graph`.

        Examples
        --------
        >>> Neighbors.from_graph(torch.tensor([[0], [1]]))
        Neighbors(shape=(2, 2), entries=3, device=cpu)
        """
        return cls.from_csr(graph_neighbors(as_graph(graph, num_nodes=num_nodes)))

    @property
    def scores(self) -> Tensor:
        return self.values


@dataclass(frozen=True, eq=False, repr=False)
class SparseMatrix(_Csr):
    """Sparse features, converted once instead of at every call."""

    # Dropout is applied inside the product, from these.
    dropout: float = 0.0
    seed: Tensor | None = None

    @classmethod
    def from_scipy(cls, matrix: sp.sparray | sp.spmatrix) -> Self:
        """Copy a SciPy matrix of finite values, (nodes, features).

        Examples
        --------
        >>> SparseMatrix.from_scipy(sp.eye_array(2, 5))
        SparseMatrix(shape=(2, 5), entries=2, device=cpu)
        """
        return cls.from_checked(checked_arrays("x", matrix), matrix.shape[1])


def refuse_tracing(name: str) -> None:
    """``torch.jit.trace`` records what NumPy computes as a constant, so every later graph would be ignored."""
    if _compat.is_jit_tracing():
        raise RuntimeError(f"{name} cannot be traced, as one graph would be fixed in the model: do it beforehand")


def exports_onnx() -> bool:
    """Asking ``torch.onnx`` imports it, so only a tracer makes us ask."""
    return (torch.compiler.is_exporting() or _compat.is_jit_tracing()) and torch.onnx.is_in_onnx_export()


def _running_counts(places: Tensor, size: int) -> Tensor:
    """For each number below `size`, how many of `places` are at most that. ONNX can neither repeat nor search."""
    return places.new_zeros(size + 1).scatter_add(0, places, torch.ones_like(places)).cumsum(0)[:-1]


def entry_rows(indptr: Tensor, indices: Tensor) -> Tensor:
    if exports_onnx():
        return _running_counts(indptr[1:], indices.shape[0])
    return torch.repeat_interleave(indptr.diff(), output_size=indices.shape[0])


def sorted_by_row(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The indptr of entries in these `count` rows, and the stable order that sorts them. No GPU waits for the host."""
    if exports_onnx():
        return _running_counts(rows.long() + 1, count + 1), rows.sort()[1]  # ONNX always sorts stably
    rows, order = rows.sort(stable=True)
    return torch.searchsorted(rows, torch.arange(count + 1, dtype=rows.dtype, device=rows.device)), order


def transposed(matrix: Sequence[Tensor], columns: int) -> list[Tensor]:
    """The transpose of ``[indptr, indices, values]``, which the backward pass walks."""
    indptr, indices, values = matrix
    if indptr.is_cpu:
        arrays = CsrArrays(*(part.contiguous().numpy(force=True) for part in matrix))
        return [torch.from_numpy(array) for array in arrays.transposed(columns)]
    starts, order = sorted_by_row(indices, columns)
    return [starts, entry_rows(indptr, indices).int()[order], values[order]]


#: Built by the first backward pass, so a matrix that only predicts never has one.
cached_transpose = cached(transposed)

for _class in (Neighbors, SparseMatrix):
    torch.export.register_dataclass(_class, serialized_type_name=f"backends.torch.{_class.__name__}")
torch.serialization.add_safe_globals([Neighbors, SparseMatrix])
