"""Mini-batches of one graph as a ``DataLoader``."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from backends.torch.sparse import Neighbors, SparseMatrix
from pprcore._helpers import checks
from pprcore._helpers.rows import Rows
from pprcore._helpers.sparse import CsrArrays, csr_from_arrays
from pprcore.batches import NodeBatches
from pprcore.batches.fields import field_rows, unwrapped
from pprcore.batches.loading import take_floats
from pprcore.batches.routes import Neighborhoods, Route

Device = torch.device | str


class TensorBatch(NamedTuple):
    """A model's arguments for some targets, and their labels."""

    x: Any
    blocks: list[Any]
    labels: Tensor

    def to(self, device: Device) -> "TensorBatch":
        moved: dict[int, Any] = {}  # layers that share a block still do

        def move(part: Any) -> Any:
            if isinstance(part, dict):
                return {name: move(each) for name, each in part.items()}
            if isinstance(part, tuple):
                return tuple(map(move, part))
            return moved[id(part)] if id(part) in moved else moved.setdefault(id(part), part.to(device))

        return TensorBatch(move(self.x), list(map(move, self.blocks)), move(self.labels))


class _Targets(Dataset[TensorBatch]):
    def __init__(self, batches: NodeBatches) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches.nodes)

    def __getitems__(self, positions: Sequence[int]) -> TensorBatch:
        batches, targets = self.batches, self.batches.nodes[np.fromiter(positions, np.intp)]
        labels = None if batches.labels is None else batches.labels[targets]
        return cut_batch(batches.features, batches.route, targets, labels)


def cut_batch(features: Any, route: Route, targets: np.ndarray, labels: np.ndarray | None = None) -> TensorBatch:
    """What a model needs for `targets`, from checked features."""
    nodes, layers = field_rows(route, targets)
    distinct = {id(block): block for layer in layers for block in layer}
    neighbors = {key: neighbors_of(block) for key, block in distinct.items()}
    labels = np.empty(0) if labels is None else labels
    return TensorBatch(
        features_of(take_floats(features, nodes)),
        [unwrapped([neighbors[id(block)] for block in layer]) for layer in layers],
        torch.as_tensor(labels, dtype=torch.long if labels.ndim == 1 else torch.float32),
    )


def features_of(rows: Any) -> Any:
    """An array, a SciPy matrix or a dict of them, as a model takes it."""
    if isinstance(rows, dict):
        return {name: features_of(part) for name, part in rows.items()}
    return SparseMatrix.from_scipy(rows) if sp.issparse(rows) else torch.as_tensor(rows, dtype=torch.float32)


def neighbors_of(block: Rows) -> Neighbors:
    """A targets-first block, which is shared and not copied if it holds float32 scores."""
    data, indices, indptr, columns = block
    # Read as unsigned bits, a negative float32 or a NaN exceeds infinity.
    if data.dtype != np.float32 or data.view(np.uint32).max(initial=0) >= 0x7F800000:
        return Neighbors.from_csr(csr_from_arrays(*block), targets_first=True)
    return Neighbors.from_checked(CsrArrays(indptr, indices, data), columns)


class BatchLoader(DataLoader[TensorBatch]):
    """Yields ``(x, blocks, labels)``, and ``model(x, blocks)`` has one row per label.

    Parameters
    ----------
    features
        (nodes, features): an array, which may be memory-mapped, a tensor or a sparse matrix.
    ppr
        The square matrix of ``pprcore.ppr_neighbors`` or ``pprcore.open_ppr``, or a ``pprcore.LazyNeighbors``.
        For layers that read different matrices, a list with one, or a tuple of several, for each layer.
    labels
        A class or a row for each node of the graph. Without them, a batch's labels are empty.
    nodes
        The targets: indices, or a Boolean mask. The default is all nodes.
    layers
        How many times the model reads its neighbours: ``model.hops``.
    device
        Where the batches are sent.
    batch_size, options
        Those of ``DataLoader``, such as `shuffle` and `num_workers`. A sampler draws positions in `nodes`.

    Examples
    --------
    >>> loader = BatchLoader(np.ones((5, 3)), sp.eye_array(5), np.arange(5), layers=1, batch_size=2)
    >>> [labels.tolist() for x, blocks, labels in loader]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        features: Any,
        ppr: Neighborhoods,
        labels: Any = None,
        nodes: Any = None,
        *,
        layers: int,
        batch_size: int = 512,
        device: Device = "cpu",
        **options: Any,
    ) -> None:
        targets = _Targets(NodeBatches(features, ppr, labels, nodes, layers))
        super().__init__(targets, checks.integer("batch_size", batch_size, 1), collate_fn=_unchanged, **options)
        self.device = device

    def __iter__(self) -> Iterator[TensorBatch]:  # type: ignore[override]
        return (batch.to(self.device) for batch in super().__iter__())


def _unchanged(batch: Any) -> Any:
    return batch
