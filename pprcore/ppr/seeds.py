"""Seed sets: walks that start from, and jump back to, several nodes."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from pprcore._helpers import checks
from pprcore._helpers.sparse import check_structure, row_of_entries

#: (queries, nodes), dense or sparse. A row holds the weights of one seed set.
type Personalization = ArrayLike | sp.sparray | sp.spmatrix


class SeedSets(NamedTuple):
    """A CSR matrix with a row for each query. Its nodes are distinct, and their shares add up to 1."""

    indptr: NDArray[np.int64]
    nodes: NDArray[np.int32]
    shares: NDArray[np.float64]

    def digest(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in self)).hexdigest()[:32]


def checked_starts(
    sources: ArrayLike | None, personalization: Personalization | None, num_nodes: int
) -> tuple[NDArray[np.int32], SeedSets | None]:
    """The nodes that walks start from, or the numbers of the seed sets and these sets."""
    if personalization is None:
        return checks.nodes("sources", sources, num_nodes), None
    if sources is not None:
        raise ValueError("personalization takes the place of sources: pass only one of them")
    seeds = _seed_sets(personalization, num_nodes)
    return np.arange(len(seeds.indptr) - 1, dtype=np.int32), seeds


def _seed_sets(personalization: Personalization, num_nodes: int) -> SeedSets:
    given: Any = personalization if sp.issparse(personalization) else checks.array("personalization", personalization)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"personalization must be a dense or sparse matrix of real numbers, not {given.dtype}")
    if given.ndim not in (1, 2) or given.shape[-1] != num_nodes:
        raise ValueError(f"personalization must have shape (queries, {num_nodes}), not {given.shape}")
    given = given.reshape(1, -1) if given.ndim == 1 else given
    if sp.issparse(given):
        check_structure("personalization", given)
    entries = sp.coo_array(given.astype(np.float64))
    if len(bad := np.flatnonzero(~(np.isfinite(entries.data) & (entries.data >= 0)))):
        raise ValueError(
            f"personalization holds {entries.data[bad[0]]} in row {entries.row[bad[0]]}, at node "
            f"{entries.col[bad[0]]}, and weights must be finite and not negative"
        )
    largest = np.zeros(given.shape[0])
    np.maximum.at(largest, entries.row, entries.data)
    if not largest.all():
        raise ValueError(f"personalization has no positive weight in row {largest.argmin()}")
    entries.data /= largest[entries.row]  # so that no sum overflows
    matrix = entries.tocsr()
    matrix.eliminate_zeros()
    rows = row_of_entries(matrix.indptr)
    shares = matrix.data / np.bincount(rows, matrix.data)[rows]
    return SeedSets(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), shares)
