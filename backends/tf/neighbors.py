"""Neighbourhoods as plain dicts of arrays, which survive saving and exporting."""

from collections.abc import Mapping
from typing import Any

import keras

from pprcore.neighbors import neighbor_arrays

DTYPES = {"indptr": "int32", "indices": "int32", "scores": "float32"}
MOST_ENTRIES = 2**31 - 2


class Neighbors:
    """Makes the CSR dicts that the layers take: row i lists the nodes that i attends to, with their PPR scores."""

    @staticmethod
    def from_csr(ppr: Any, targets_first: bool = False) -> dict[str, Any]:
        """Validate and copy a SciPy matrix, such as the result of ``pprcore.ppr_neighbors``.

        With `targets_first`, a matrix of m rows means that the first m rows of the features are the targets.
        """
        indptr, indices, scores = neighbor_arrays(ppr, targets_first)
        if ppr.dtype == bool:
            raise ValueError("ppr is Boolean and has no PPR scores: build it with ppr_neighbors(graph)")
        if len(indices) > MOST_ENTRIES:
            raise ValueError(f"ppr has {len(indices):,} entries, and the limit is {MOST_ENTRIES:,}: use mini-batches")
        return {"indptr": indptr.astype("int32"), "indices": indices, "scores": scores}

    @staticmethod
    def inputs(name: str | None = None) -> dict[str, Any]:
        """Symbolic neighbours of any size. A model that takes several gives each a `name`."""
        prefix = f"{name}_" if name else ""
        return {key: keras.Input((), dtype=dtype, name=prefix + key) for key, dtype in DTYPES.items()}


def check_form(neighbors: Any) -> None:
    if not isinstance(neighbors, Mapping):
        raise TypeError(
            "neighbors must be Neighbors.from_csr(ppr_neighbors(graph)), which has the scores, "
            f"not {type(neighbors).__name__}"
        )
    for key in DTYPES:
        if len(getattr(neighbors.get(key), "shape", ())) != 1:
            raise ValueError(f"neighbors needs a flat array {key!r}: build it with Neighbors.from_csr(ppr)")
