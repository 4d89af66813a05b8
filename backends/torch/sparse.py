"""Sparse matrices as tensors: validated once, and stored with the transpose that gradients walk."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

from pprcore._helpers.sparse import CsrArrays
from pprcore.graph import as_graph
from pprcore.neighbors import checked_arrays, graph_neighbors, neighbor_arrays


@dataclass(frozen=True, eq=False, repr=False)
class _Csr:
    indptr: Tensor
    indices: Tensor
    values: Tensor
    transposed_indptr: Tensor
    transposed_indices: Tensor
    transposed_values: Tensor

    @classmethod
    def _from_arrays(cls, arrays: CsrArrays, columns: int, **options: Any) -> Self:
        return cls(*map(torch.from_numpy, (*arrays, *arrays.transposed(columns))), **options)

    @property
    def shape(self) -> tuple[int, int]:
        return self.indptr.shape[0] - 1, self.transposed_indptr.shape[0] - 1

    @property
    def device(self) -> torch.device:
        return self.indptr.device

    @property
    def csr(self) -> list[Tensor]:
        return [self.indptr, self.indices, self.values]

    @property
    def transposed_csr(self) -> list[Tensor]:
        return [self.transposed_indptr, self.transposed_indices, self.transposed_values]

    @property
    def is_constant(self) -> bool:
        """False if the values are learned, or were edited in place, which leaves the transpose's copy stale."""
        if self.values.requires_grad:
            return False
        unversioned = torch.compiler.is_compiling() or self.values.is_inference()
        return unversioned or self.values._version == self.transposed_values._version

    def to(self, device: torch.device | str) -> Self:
        """A copy on another device. The values stay float32."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        moved: dict[str, Any] = {
            name: part.to(torch.device(device)) for name, part in parts.items() if isinstance(part, Tensor)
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
    def from_csr(cls, ppr: Any, targets_first: bool = False) -> Self:
        """Copy a SciPy matrix, such as the result of ``pprcore.ppr_neighbors``.

        With `targets_first`, a matrix of m rows means that the first m rows of the features are
        the targets. A Boolean matrix has no scores, and serves plain GAT only.
        """
        return cls._from_arrays(neighbor_arrays(ppr, targets_first), ppr.shape[1], scored=bool(ppr.dtype != bool))

    @classmethod
    def from_graph(cls, graph: Any, num_nodes: int | None = None) -> Self:
        """Each node's out-neighbours and itself, without scores, for plain GAT."""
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
    def from_scipy(cls, matrix: Any) -> Self:
        return cls._from_arrays(checked_arrays("x", matrix), matrix.shape[1])


def entry_rows(indptr: Tensor, indices: Tensor) -> Tensor:
    return torch.repeat_interleave(indptr.diff(), output_size=indices.shape[0])


for _class in (Neighbors, SparseMatrix):
    torch.export.register_dataclass(_class, serialized_type_name=f"backends.torch.{_class.__name__}")
torch.serialization.add_safe_globals([Neighbors, SparseMatrix])
