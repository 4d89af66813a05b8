"""A graph seen from the ends of its edges, which ``eps="auto"`` needs to judge what a node may still receive."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pprcore import kernels
from pprcore._helpers.sparse import CsrArrays

#: A graph with more edges may not fit in memory twice, and goes without a reversed copy. Rows' bits depend on it.
MAX_REVERSED_EDGES = 2**25
MAX_HUBS = 1024
#: How much each step counts. Later ones say more, but in a graph without cycles nothing may be left by then.
STEP_SHARES = 0.1, 0.15, 0.25, 0.5


class Incoming(NamedTuple):
    """A node's inflow is what it holds after a few steps of walks that start with each node's count of out-edges."""

    #: The nodes of the largest inflows, largest first, and these inflows.
    hubs: NDArray[np.int32]
    hub_inflows: NDArray[np.float32]
    #: None for an undirected graph without weights, where they are those counts.
    inflows: NDArray[np.float32] | None
    #: Each node's in-edges, in CSR form, if they are kept.
    indptr: NDArray[np.int64] | None = None
    indices: NDArray[np.int32] | None = None
    #: What each of these edges carries in the first step. None without weights, where that is 1.
    flows: NDArray[np.float32] | None = None


def incoming_edges(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    out_weights: NDArray[np.float64] | None,
) -> Incoming:
    counts = np.diff(indptr)
    if weights is None and kernels.push.is_symmetric(indptr, indices):
        return Incoming(*_hubs(counts.astype(np.float32)), None, indptr, indices)
    flows = np.empty(len(indices), np.float32) if len(indices) <= MAX_REVERSED_EDGES else None
    held, inflows = counts.astype(np.float64), np.zeros(len(counts), np.float32)
    for step, share in enumerate(STEP_SHARES):
        held = kernels.push.walk_step(indptr, indices, weights, out_weights, held, None if step else flows)
        inflows += share * held
    if flows is None:
        return Incoming(*_hubs(inflows), inflows)
    reverse = CsrArrays(indptr, indices, flows).transposed(len(inflows))
    return Incoming(*_hubs(inflows), inflows, *reverse[:2], None if weights is None else reverse.values)


def _hubs(inflows: NDArray[np.float32]) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Nodes that tie at the end of the list are all left out, so that their numbers do not matter."""
    least = np.partition(inflows, -MAX_HUBS)[-MAX_HUBS] if len(inflows) > MAX_HUBS else 0
    hubs = np.flatnonzero(inflows > least).astype(np.int32)
    hubs = hubs[np.argsort(-inflows[hubs])]
    return hubs, inflows[hubs]
