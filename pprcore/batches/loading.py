"""What both backends' loaders share: their checked input, and the features of a batch."""

from collections.abc import Mapping, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers import checks
from pprcore._helpers.rows import RowSource, checked_features, copy_runs, take_rows
from pprcore.batches import sharing
from pprcore.batches.fields import receptive_field, repeats
from pprcore.batches.routes import Neighborhoods, precomputed, route_of


class NamedInputs(RowSource):
    """Several matrices with a row for each node, for a model that takes a dict of them."""

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self.parts = parts
        self.shape = next(iter(parts.values())).shape[0], sum(part.shape[1] for part in parts.values())

    def take(self, nodes: NDArray[np.integer]) -> dict[str, Any]:
        return {name: take_rows(part, nodes) for name, part in self.parts.items()}


class NodeBatches:
    """The checked input of both backends' loaders, which document the arguments.

    Rows of `LazyNeighbors` are computed here, before any worker starts. A worker process gets large arrays as
    mapped files, not as copies.
    """

    def __init__(self, features: Any, ppr: Neighborhoods, labels: Any, nodes: Any, layers: int) -> None:
        self.features = checked_features(features)
        self.labels, count = None if labels is None else checks.array("labels", labels), self.features.shape[0]
        route = route_of(ppr, layers, count)
        if self.labels is not None and self.labels.shape[:1] != (count,):
            raise ValueError(f"labels must have a row for each of the {count} nodes, not shape {self.labels.shape}")
        self.nodes = _checked_nodes(nodes, count)
        self.route = precomputed(route, self.nodes)

    def cut(self, targets: NDArray[np.int32]) -> tuple[Any, Sequence[Any], NDArray[Any] | None]:
        """The features, the blocks and the labels for some of `nodes`."""
        nodes, blocks = receptive_field(self.route, targets, len(self.route))
        return take_rows(self.features, nodes), blocks, None if self.labels is None else self.labels[targets]


ForkingPickler.register(NodeBatches, sharing.reduce)


def take_floats(features: Any, nodes: NDArray[np.integer]) -> Any:
    """``as_floats(take_rows(features, nodes))``, in one pass where the features are float32."""
    if isinstance(features, NamedInputs):
        return {name: take_floats(part, nodes) for name, part in features.parts.items()}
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


def _checked_nodes(nodes: Any, count: int) -> NDArray[np.int32]:
    if nodes is not None and (mask := checks.array("nodes", nodes)).dtype == bool:
        if mask.shape != (count,):
            raise ValueError(f"a mask for nodes must have shape {(count,)}, not {mask.shape}")
        nodes = np.flatnonzero(mask)
    indices = checks.nodes("nodes", nodes, count)
    if not len(indices):
        raise ValueError("nodes is empty")
    if repeats(indices):  # most often a mask of 0 and 1
        raise ValueError("nodes lists a node twice; a mask must be Boolean")
    return indices
