"""Mini-batches: the part of a graph that some targets' outputs depend on, at a cost that ignores the graph's size."""

from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import kernels
from pprcore._helpers import checks
from pprcore._helpers.rows import Rows, RowSource, checked_features, copy_runs, take_rows, take_sparse
from pprcore._helpers.sparse import check_structure, csr_from_arrays
from pprcore.batches import sharing
from pprcore.neighbors.lazy import for_targets


class Batch(NamedTuple):
    #: The rows of the features to feed, targets first.
    nodes: NDArray[np.int32]
    #: One matrix per layer, first layer first, for ``Neighbors.from_csr(..., targets_first=True)``.
    blocks: Sequence[sp.csr_array]


def receptive_field(neighbors: Any, targets: Any, layers: int) -> Batch:
    """Cut from a square CSR matrix or `LazyNeighbors` what `layers` attention layers need for distinct `targets`.

    The last layer's outputs equal the full graph's rows at `targets`, in that order.
    """
    nodes, blocks = field_rows(neighbors, targets, layers)
    return Batch(nodes, [csr_from_arrays(*block) for block in blocks])


def field_rows(neighbors: Any, targets: Any, layers: int) -> tuple[NDArray[np.int32], list[Rows]]:
    """`receptive_field`, with plain arrays for blocks."""
    is_csr = isinstance(neighbors, RowSource) or (sp.issparse(neighbors) and neighbors.format == "csr")
    if not is_csr or neighbors.shape[0] != neighbors.shape[1]:
        raise ValueError("neighbors must be a square CSR matrix")
    nodes = checks.nodes("targets", targets, neighbors.shape[0])
    if _repeats(nodes):
        raise ValueError("targets lists a node twice")
    blocks: list[Rows] = []
    for _ in range(checks.integer("layers", layers, 0)):
        data, columns, indptr, count = take_sparse(neighbors, nodes[len(blocks[-1].indptr) - 1 :] if blocks else nodes)
        nodes, indices = kernels.batch.renumber(nodes, columns, count)
        if blocks:  # nodes keep their numbers, so the next layer's rows are this one's first
            above = blocks[-1]
            data, indices = np.concatenate([above.data, data]), np.concatenate([above.indices, indices])
            indptr = np.concatenate([above.indptr, indptr[1:] + above.indptr[-1]])
        blocks.append(Rows(data, indices, indptr, len(nodes)))
    return nodes, blocks[::-1]


def renumbered(rows: sp.csr_array, nodes: NDArray[np.int32]) -> tuple[NDArray[np.int32], sp.csr_array]:
    """Distinct `nodes`, then the other columns that `rows` use, ascending; and `rows` with those as its columns."""
    nodes, columns = kernels.batch.renumber(nodes, rows.indices.astype(np.int32, copy=False), rows.shape[1])
    return nodes, csr_from_arrays(rows.data, columns, rows.indptr, len(nodes))


class NodeBatches:
    """The checked input of both backends' loaders, which document the arguments.

    Rows of `LazyNeighbors` are computed here, before any worker starts. A worker process gets large arrays as
    mapped files, not as copies.
    """

    def __init__(self, features: Any, ppr: Any, labels: Any, nodes: Any, layers: int) -> None:
        self.features, ppr = checked_pair(features, ppr)
        self.labels, count = None if labels is None else checks.array("labels", labels), ppr.shape[0]
        if self.labels is not None and self.labels.shape[:1] != (count,):
            raise ValueError(f"labels must have a row for each of the {count} nodes, not shape {self.labels.shape}")
        self.nodes, self.layers = _checked_nodes(nodes, count), checks.integer("layers", layers, 0)
        self.ppr = for_targets(ppr, self.nodes, self.layers)

    def cut(self, targets: NDArray[np.int32]) -> tuple[Any, Sequence[sp.csr_array], NDArray[Any] | None]:
        """The features, the blocks and the labels for some of `nodes`."""
        nodes, blocks = receptive_field(self.ppr, targets, self.layers)
        return take_rows(self.features, nodes), blocks, None if self.labels is None else self.labels[targets]


ForkingPickler.register(NodeBatches, sharing.reduce)


def checked_pair(features: Any, ppr: Any) -> tuple[Any, Any]:
    """Features and neighbourhoods of one graph, in the forms that `take_rows` reads."""
    if sp.issparse(ppr) and ppr.format != "csr":  # a CSR matrix's rows are checked as they are read
        check_structure("ppr", ppr)
        ppr = ppr.tocsr()
    elif not (sp.issparse(ppr) or isinstance(ppr, RowSource)):
        raise TypeError(f"ppr must be the SciPy matrix that ppr_neighbors(graph) gives, not {type(ppr).__name__}")
    features = checked_features(features)
    if ppr.shape != ((count := features.shape[0]), count):
        raise ValueError(f"features has {count} rows, so ppr must have shape {(count, count)}, not {ppr.shape}")
    return features, ppr


def take_floats(features: Any, nodes: NDArray[np.integer]) -> Any:
    """``as_floats(take_rows(features, nodes))``, in one pass where the features are float32."""
    if not isinstance(features, np.ndarray):
        return as_floats(take_rows(features, nodes))
    rows, finite = copy_runs(features, nodes)
    return rows if finite else as_floats(rows)


def as_floats(x: Any, dtype: Any = np.float32) -> Any:
    """Some rows of the features, refused unless they are finite."""
    with np.errstate(over="ignore"):
        x = x.astype(dtype, copy=False)
    if not np.isfinite(x.data if sp.issparse(x) else x).all():
        raise ValueError("features holds a value that is NaN, infinite or too large for float32")
    return x


def _repeats(nodes: NDArray[np.int32]) -> bool:
    ordered = np.sort(nodes)
    return bool((ordered[1:] == ordered[:-1]).any())


def _checked_nodes(nodes: Any, count: int) -> NDArray[np.int32]:
    if nodes is not None and (mask := checks.array("nodes", nodes)).dtype == bool:
        if mask.shape != (count,):
            raise ValueError(f"a mask for nodes must have shape {(count,)}, not {mask.shape}")
        nodes = np.flatnonzero(mask)
    indices = checks.nodes("nodes", nodes, count)
    if not len(indices):
        raise ValueError("nodes is empty")
    if _repeats(indices):  # most often a mask of 0 and 1
        raise ValueError("nodes lists a node twice; a mask must be Boolean")
    return indices
