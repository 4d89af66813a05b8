"""The part of a graph that some targets' outputs depend on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import checks
from pprcore.sparse import csr_from_arrays


class Batch(NamedTuple):
    #: The rows of the features to feed, targets first.
    nodes: NDArray[np.int32]
    #: One matrix per layer, first layer first, for ``Neighbors.from_csr(..., targets_first=True)``.
    blocks: Sequence[sp.csr_array]


def receptive_field(neighbors: sp.csr_array, targets: Any, layers: int) -> Batch:
    """Cut from a square CSR matrix what `layers` attention layers need for distinct `targets`.

    The last layer's outputs equal the full graph's rows at `targets`, in that order.
    """
    if not sp.issparse(neighbors) or neighbors.format != "csr" or neighbors.shape[0] != neighbors.shape[1]:
        raise ValueError("neighbors must be a square CSR matrix")
    nodes = checks.nodes("targets", targets, neighbors.shape[0])
    position = np.zeros(neighbors.shape[0], np.int32)  # counted from 1, so that the pages stay untouched
    position[nodes] = np.arange(1, len(nodes) + 1)
    if (position[nodes] != np.arange(1, len(nodes) + 1)).any():
        raise ValueError("targets lists a node twice")
    blocks = []
    for _ in range(checks.integer("layers", layers, 0)):
        rows = neighbors[nodes]
        new = np.unique(rows.indices[position[rows.indices] == 0]).astype(np.int32)
        position[new] = np.arange(len(nodes) + 1, len(nodes) + len(new) + 1)
        nodes = np.concatenate([nodes, new])
        blocks.append(csr_from_arrays(rows.data, position[rows.indices] - 1, rows.indptr, len(nodes)))
    return Batch(nodes, blocks[::-1])
