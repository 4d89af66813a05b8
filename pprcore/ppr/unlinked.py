"""`related`: the nodes of highest PPR among those that a source is not yet linked to."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pprcore._helpers import checks
from pprcore._helpers.threads import worker_count
from pprcore.graph import GraphLike, as_graph
from pprcore.graph.inputs import check_numbering
from pprcore.ppr.push import Push
from pprcore.ppr.seeds import Personalization, checked_starts
from pprcore.ppr.topk import compute

ALPHA, DISCOUNT = 0.85, 0.1  # chosen by benchmarks.reports.related


def related(
    graph: GraphLike,
    sources: ArrayLike | None = None,
    k: int = 10,
    among: ArrayLike | None = None,
    personalization: Personalization | None = None,
    *,
    alpha: float = ALPHA,
    discount: float = DISCOUNT,
    workers: int | None = None,
    progress: bool = False,
) -> sp.csr_array:
    """For each source, the k best nodes that it has no edge to.

    Parameters
    ----------
    graph, sources, personalization, alpha, workers, progress
        See :func:`approx_ppr_topk`. A seed set's row leaves out its seeds, and all that they have an edge to.
    k
        Entries per row. A row has fewer if the walk reaches fewer candidates.
    among
        The indices of the candidates, such as the items in a graph of users and items. By default, all nodes.
    discount
        From 0 to 1. A node's PPR is divided by its count of in-edges to this power, so more favours rarer nodes.

    Returns
    -------
    A float32 ``csr_array`` of shape (sources, nodes), which holds estimates of the discounted scores.

    Examples
    --------
    >>> path = [[0, 1, 2, 3], [1, 2, 3, 4]]
    >>> related(path, sources=[0], k=2).indices
    array([2, 3], dtype=int32)
    >>> related(path, sources=[0], k=2, among=[1, 4]).indices
    array([4], dtype=int32)
    """
    check_numbering(graph, sources=sources, among=among, personalization=personalization)
    graph = as_graph(graph, workers=workers)
    starts, seeds = checked_starts(sources, personalization, graph.num_nodes)
    push = Push.checked(graph, alpha, "auto", checks.integer("k", k, 1), "row", seeds)
    candidates = slice(None) if among is None else checks.nodes("among", among, graph.num_nodes)
    factors = np.zeros(graph.num_nodes, np.float32)
    factors[candidates] = np.maximum(graph.in_counts[candidates], 1) ** -checks.number("discount", discount, 0, 1)
    return compute(replace(push, factors=factors), starts, worker_count(workers), progress)
